"""Planning a proposal against the evidence as it is now."""

from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.gate.conform_advice import conform_advice
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.planner import build_plan, plan_to_resume
from dpone_impact_dagster.model.execution import Progress, Stage
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.project.project import Project

DAGSTER_SNAPSHOT = "snapshots/dagster.json"


def plan_of(bench: Workbench, proposal: Proposal, started: Plan | None = None) -> Plan:
    """`started` is the plan in the target's ledger. Without it, the store's copy stands in."""
    radius = lineage.blast_radius(graph_for(bench, proposal), proposal.changes)
    environment = bench.project.environment
    fresh = build_plan(proposal.migration, proposal.changes, radius, proposal.policy, environment)
    fresh = replace(fresh, recommendations=fresh.recommendations + conform_advice(bench, proposal))
    started = started or _stored_start(bench, proposal)
    return plan_to_resume(started, fresh) if started else fresh


def publish(bench: Workbench, proposal: Proposal, plan: Plan, approval_form: str = "") -> None:
    """Save a plan, and note it in the history unless it is the one noted last."""
    bench.project.store.save_plan(plan)
    where = {"approval_form": approval_form} if approval_form else {}
    if not bench.project.declared and proposal.manifest:
        where = {
            "manifest": bench.relative(proposal.manifest),
            "path": bench.relative(proposal.path),
        }
    last = bench.history.latest(proposal.name, ("planned",))
    noted = (plan.impact_plan_id, where.get("manifest"), where.get("path"), bool(bench.run_id))
    if not last or (last.impact_plan_id, last.manifest, last.path, bool(last.run_id)) != noted:
        bench.record(
            "planned", proposal.name, plan.pack_id, impact_plan_id=plan.impact_plan_id, **where
        )
    if proposal.contract or bench.project.config.contracts:
        from dpone_impact_dagster.gate.contracts.registry import adopt_first_versions

        adopt_first_versions(bench, proposal.path if proposal.contract else None)


def approval_link(bench: Workbench, plan: Plan) -> str | None:
    """There is none until Dagster has made this very plan."""
    for record in reversed(bench.history.records(plan.migration, ("planned",))):
        if record.approval_form and record.impact_plan_id == plan.impact_plan_id:
            return bench.project.dagster_url + record.approval_form
    return None


def graph_for(bench: Workbench, proposal: Proposal) -> lineage.Graph:
    sources, engine = proposal.policy.sources, proposal.migration.engine
    return graph_of(bench, sources, proposal.target_name, engine, proposal.manifest)


def graph_of(
    bench: Workbench, sources: Sources, target_name: str, engine: str, manifest: Path | None
) -> lineage.Graph:
    located = located_sources(bench.project, sources, target_name)
    # Each dpone manifest has a graph of its own, so only the last is kept for each dbt project.
    project = msgspec.json.encode((located.dbt_manifest, located.aliases, engine))
    wanted = (located, manifest)
    loaded_for, graph = bench.graphs.get(project, (None, None))
    if graph is None or loaded_for != wanted:
        graph = lineage.load_graph(located, engine, manifest, like=graph)
        bench.graphs[project] = (wanted, graph)
    return graph


def located_sources(project: Project, sources: Sources, target_name: str) -> Sources:
    """Turn each `true` into the files that it stands for."""
    if sources.manifests is True and project.config.manifests:
        sources = replace(sources, manifests=tuple(map(str, project.manifest_files())))
    if sources.database is True:
        sources = replace(
            sources, database=str(project.store.local_path(database_snapshot(target_name)))
        )
    if sources.dagster is True:
        sources = replace(sources, dagster=str(project.store.local_path(DAGSTER_SNAPSHOT)))
    return sources


def database_snapshot(target_name: str) -> str:
    return f"snapshots/database.{quote(target_name, safe='')}.json"


def started_plan(progress: Progress | None) -> Plan | None:
    if not (progress and progress.authorization and progress.stage == Stage.PARTIAL):
        return None
    plan = msgspec.json.decode(progress.authorization.plan, type=Plan)
    return plan if plan.content_id() == progress.authorization.impact_plan_id else None


def _stored_start(bench: Workbench, proposal: Proposal) -> Plan | None:
    if not bench.history.is_under_way(proposal.name, proposal.pack_id):
        return None
    start = bench.history.latest(proposal.name, ("started",), proposal.pack_id)
    return bench.project.store.plan(start.impact_plan_id or "") if start else None
