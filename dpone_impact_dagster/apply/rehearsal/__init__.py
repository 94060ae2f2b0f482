"""Trying a migration, and its consumers, in a scratch copy."""
