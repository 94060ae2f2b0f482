"""Who reads a table or a column, with no migration."""

from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.dialects import engine_named
from dpone_impact_dagster.gate.plans import graph_of
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.planner import with_default_owner
from dpone_impact_dagster.model.blast_radius import BlastRadius
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.manifests import Manifest, policy_of, read_manifest


def readers_of(
    bench: Workbench, name: str, manifest: Path | None, engine: str | None
) -> BlastRadius:
    """In a project with several engines and no hint, the one that knows most readers answers."""
    project = bench.project
    given = read_manifest(manifest) if manifest else _loading(bench, name)
    if not (given or project.declared):
        raise InputError("Pass --manifest, or run inside a project, to say where the evidence is.")
    policy = policy_of(project.defaults, [given], project.settings.floor)
    engine = given.engine if given else engine and engine_named(engine, "--engine")
    targets = {n: t.type for n, t in project.targets.items() if engine in (None, t.type)}
    if not (targets or engine):
        raise InputError(f"{project.file} has no target. Say which engine with --engine.")
    graphs = (
        graph_of(bench, policy.sources, target, kind, given.path if given else None)
        for target, kind in (targets or {str(engine): str(engine)}).items()
    )
    radius = max((lineage.readers(g, name) for g in graphs), key=lambda r: len(r.consumers))
    return replace(radius, consumers=with_default_owner(radius.consumers, policy))


def _loading(bench: Workbench, name: str) -> Manifest | None:
    dotted = f".{name.casefold()}."
    return next(
        (m for m in bench.project.manifests if m.table and f".{m.table}.".casefold() in dotted),
        None,
    )
