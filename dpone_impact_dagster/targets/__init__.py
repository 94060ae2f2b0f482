"""Databases that migrations run on: one file per engine, behind `Target`."""

from dpone_impact_dagster.targets.connection import Connection, connection_from, read_connection
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.registry import can_execute, open_target
from dpone_impact_dagster.targets.target import Move, Row, Scratch, TableState, Target

__all__ = [
    "Connection",
    "Fault",
    "Move",
    "Row",
    "Scratch",
    "SqlError",
    "TableState",
    "Target",
    "can_execute",
    "connection_from",
    "open_target",
    "read_connection",
]
