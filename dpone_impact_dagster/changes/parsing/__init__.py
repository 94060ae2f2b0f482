"""One statement as typed actions. What is not understood becomes `Unknown`, never nothing."""

from dpone_impact_dagster.changes.parsing.queries import tables_read
from dpone_impact_dagster.changes.parsing.statements import parse_routine, parse_statement

__all__ = ["parse_routine", "parse_statement", "tables_read"]
