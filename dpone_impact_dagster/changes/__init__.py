"""A migration in, typed changes with risks out."""

from dpone_impact_dagster.changes.effects.net_effect import find_changes, touched_tables
from dpone_impact_dagster.changes.formats.files import (
    declared_engine,
    is_migration_file,
    migration_name,
    natural_key,
    read_migration,
)
from dpone_impact_dagster.changes.formats.scripts import parse_script
from dpone_impact_dagster.changes.parsing import parse_statement

__all__ = [
    "declared_engine",
    "find_changes",
    "is_migration_file",
    "migration_name",
    "natural_key",
    "parse_script",
    "parse_statement",
    "read_migration",
    "touched_tables",
]
