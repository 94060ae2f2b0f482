"""The types that a team's own source or engine is written against."""

from dpone_impact_dagster.lineage import SourcePlugin
from dpone_impact_dagster.model.snapshots import Dependent, Snapshot, TableRead
from dpone_impact_dagster.model.tables import Column, TableName, TableShape
from dpone_impact_dagster.targets import Connection, SqlError, Target

__all__ = [
    "Column",
    "Connection",
    "Dependent",
    "Snapshot",
    "SourcePlugin",
    "SqlError",
    "TableName",
    "TableRead",
    "TableShape",
    "Target",
]
