"""Frozen types, ids and errors, and reading a file into them."""
