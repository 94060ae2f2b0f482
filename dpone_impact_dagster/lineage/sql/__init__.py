"""Column flow through SQL: one walk over a query, which carries the damage to its inputs along.

Importing any module here but `relations` and `trail` imports sqlglot.
"""
