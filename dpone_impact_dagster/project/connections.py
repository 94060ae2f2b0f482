"""Opening a target late and closing it early: embedded engines admit one process at a time."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from pathlib import Path

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.variables import expand_variables
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import Target, connection_from, open_target, read_connection
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.urls import is_url


def connect(
    project: Project, target: ProjectTarget, *, read_only: bool = False
) -> AbstractContextManager[Target]:
    connection = _connection_of(project, target)
    own = project.targets.get(target.name)
    if not read_only and own != target and _place_of(project, own) != connection.place:
        _refuse_another_environment(project, connection)
    return open_target(connection, read_only=read_only)


def _refuse_another_environment(project: Project, connection: Connection) -> None:
    """The approvals, the window and the record would be those of the wrong environment."""
    for name in sorted(project.config.environments.keys() - {project.environment}):
        other = Project(project.file, name)
        if any(_place_of(other, target) == connection.place for target in other.targets.values()):
            raise InputError(
                f"--target-connection leads to the database of the environment {name}, and this "
                f"command is for {project.environment}. To change it, pass --environment {name}."
            )


def _place_of(project: Project, target: ProjectTarget | None) -> tuple[object, ...] | None:
    try:
        return _connection_of(project, target).place if target else None
    except InputError:
        # Another environment's variables are seldom set here.
        return None


def _connection_of(project: Project, target: ProjectTarget) -> Connection:
    if target.connection is None:
        raise InputError(
            f"There is no connection to the target {target.name}. Pass --target-connection, "
            "or give the target a connection in impact.yaml."
        )
    written, source = target.connection, f"{project.file}: targets.{target.name}.connection"
    if not isinstance(written, str):
        connection = connection_from({"type": target.type} | written, project.root, source)
    elif is_url(expanded := expand_variables(written, source)):
        connection = connection_from({"type": target.type, "url": written}, project.root, source)
    else:
        connection = read_connection(project.path(expanded))
    if connection.type != target.type:
        raise InputError(f"The connection is to {connection.type}, and {target.type} is needed.")
    return connection


def listed_target(project: Project, key: str, path: Path) -> ProjectTarget | None:
    """The target that the project names for a file, or for its folder, under `key`."""
    file = path.resolve()
    for folder in project.folders(key):
        if folder.target and project.path(folder.path) in (file, *file.parents):
            return project.targets[folder.target]
    return None


def sole_target(project: Project, engines: Collection[str], source: object) -> ProjectTarget:
    """The one target of any of these engines. No engine stands for all."""
    targets = [t for t in project.targets.values() if t.type in engines or not engines]
    targets = targets or [ProjectTarget(name=engine, type=engine) for engine in sorted(engines)]
    if len(targets) == 1:
        return targets[0]
    names = " or ".join(target.name for target in targets)
    raise InputError(
        f"{source} {f'could be for {names}' if names else 'has no target'}. Pass "
        "--target-connection or --engine, or in impact.yaml list it as {path: ..., target: ...}."
    )
