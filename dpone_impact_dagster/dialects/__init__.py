"""Per engine: quoting, case rules, type aliases, and splitting a script."""

from dpone_impact_dagster.dialects.dialect import Dialect, dialect_for

__all__ = ["Dialect", "dialect_for"]
