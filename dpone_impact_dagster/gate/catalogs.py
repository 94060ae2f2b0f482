"""Reading targets' catalogs into the snapshots that `sources.database` names."""

from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.evidence.snapshots import save_snapshot
from dpone_impact_dagster.gate.plans import database_snapshot
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.project.config import TargetConfig
from dpone_impact_dagster.project.connections import opened
from dpone_impact_dagster.project.manifests import policy_of, read_manifest
from dpone_impact_dagster.targets import can_execute, read_connection


def save_catalog(bench: Workbench, name: str, target: TargetConfig, sources: Sources) -> str:
    with opened(bench.project, name, target, read_only=True) as database:
        snapshot = database.snapshot(sources.query_log)
    return save_snapshot(bench, snapshot, sources.database, database_snapshot(name))


def save_catalogs(
    bench: Workbench, manifest: Path | None, connection: Path | None
) -> dict[str, str]:
    """Each target's name, with where its snapshot went."""
    project = bench.project
    given = read_manifest(manifest) if manifest else None
    sources = policy_of(project.defaults, [given], project.settings.floor).sources
    engine = read_connection(connection).type if connection else given and given.engine
    targets = {name: t for name, t in project.targets.items() if engine in (None, t.type)}
    if connection:
        targets = targets or {str(engine): TargetConfig(type=str(engine))}
        targets = {n: replace(t, connection=str(connection.resolve())) for n, t in targets.items()}
    targets = {name: t for name, t in targets.items() if t.connection and can_execute(t.type)}
    if not targets:
        raise InputError("No target has a connection. Pass --target-connection.")
    if len(targets) > 1 and (connection or isinstance(sources.database, str)):
        raise InputError(
            f"One snapshot cannot stand for the targets {', '.join(targets)}. "
            "Use `sources.database: true`."
        )
    return {name: save_catalog(bench, name, target, sources) for name, target in targets.items()}
