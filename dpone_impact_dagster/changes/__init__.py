"""A migration in, typed changes with risks out."""

from dpone_impact_dagster.changes.files import (
    declared_engine,
    is_migration_file,
    natural_key,
    read_migration,
)
from dpone_impact_dagster.changes.scripts import parse_script

__all__ = [
    "declared_engine",
    "is_migration_file",
    "natural_key",
    "parse_script",
    "read_migration",
]
