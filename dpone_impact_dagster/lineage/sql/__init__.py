"""How damage to columns flows through a SELECT. The only package that imports sqlglot."""
