"""Opening a target late and closing it early: embedded engines admit one process at a time."""

from contextlib import AbstractContextManager

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.config import TargetConfig
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import (
    Connection,
    Target,
    connection_from,
    open_target,
    read_connection,
)


def connection_of(project: Project, name: str, target: TargetConfig) -> Connection:
    if target.connection is None:
        raise InputError(
            f"There is no connection to the target {name}. Pass --target-connection, "
            "or give the target a connection in impact.yaml."
        )
    if isinstance(target.connection, str):
        connection = read_connection(project.path(target.connection))
    else:
        settings = {"type": target.type} | target.connection
        source = f"{project.file}: targets.{name}.connection"
        connection = connection_from(settings, project.root, source)
    if dialect_for(connection.type).engine != target.type:
        raise InputError(f"The connection is to {connection.type}, and {target.type} is needed.")
    return connection


def opened(
    project: Project, name: str, target: TargetConfig, *, read_only: bool = False
) -> AbstractContextManager[Target]:
    return open_target(connection_of(project, name, target), read_only=read_only)
