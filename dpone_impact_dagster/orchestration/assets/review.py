"""The assets from a migration's file to its verdict.

No asset hands a value to the next. Each works from the files, so none can be fed a stale one.
"""

from collections.abc import Iterable

import dagster as dg
from msgspec.structs import replace

from dpone_impact_dagster.gate.catalogs import save_catalog
from dpone_impact_dagster.gate.notices import announce, undelivered_warnings
from dpone_impact_dagster.gate.plans import plan_of, publish
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.rehearsals import rehearse
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.statuses import unreviewed_emergencies
from dpone_impact_dagster.gate.verdicts import observe, verdict_on
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.deployment import (
    Deployment,
    Step,
    migration_of,
    proposal_of,
)
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.project.generators import generate
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.markdown import as_markdown
from dpone_impact_dagster.report.results import rehearsal_page
from dpone_impact_dagster.report.review import harm, ruling

Result = dg.MaterializeResult[None]


def review_assets(deployment: Deployment) -> list[dg.AssetsDefinition]:
    @deployment.asset("migration_pack")
    def migration_pack(context: dg.AssetExecutionContext) -> Result:
        """The migration's file, read into changes and their risks."""
        with deployment.working(context) as bench:
            generate(bench, migration_of(context))
            proposal = proposal_of(context, bench)
            return _result(metadata.pack_metadata(proposal), proposal.pack_id)

    @deployment.asset("dependency_graph", after=["migration_pack"])
    def dependency_graph(context: dg.AssetExecutionContext) -> Result:
        """All that lies downstream of the changed tables, from every source of evidence."""
        with deployment.working(context) as bench:
            proposal = proposal_of(context, bench)
            refresh_snapshots(context, deployment, bench, [proposal])
            plan = plan_of(bench, proposal)
            return _result(metadata.graph_metadata(plan), plan.impact_plan_id)

    @deployment.asset("impact_plan", after=["dependency_graph"])
    def impact_plan(context: dg.AssetExecutionContext) -> Result:
        """Who the migration hurts, and what needs approval."""
        with deployment.working(context) as bench:
            proposal = proposal_of(context, bench)
            plan = published_plan(context, deployment, bench, proposal)
            return _result(metadata.plan_metadata(plan), plan.impact_plan_id)

    @deployment.asset("rehearsal", after=["impact_plan"])
    def rehearsal(context: dg.AssetExecutionContext) -> Result:
        """The migration run in a scratch copy, and probes of the live data."""
        with deployment.working(context) as bench:
            proposal = proposal_of(context, bench)
            return _result(_rehearsed(bench, proposal), proposal.pack_id)

    rehearses = _rehearses(deployment.project())
    before_verdict = ["impact_plan", "rehearsal"] if rehearses else ["impact_plan"]

    @deployment.asset("gate_verdict", after=before_verdict)
    def gate_verdict(context: dg.AssetExecutionContext) -> Result:
        """Whether the migration may be applied, what is still needed, and the link to approve."""
        with deployment.working(context) as bench:
            return _verdict(context, deployment, bench, proposal_of(context, bench))

    assets = [migration_pack, dependency_graph, impact_plan, gate_verdict]
    return [*assets, rehearsal] if rehearses else assets


def refresh_snapshots(
    step: Step, deployment: Deployment, bench: Workbench, proposals: Iterable[Proposal]
) -> None:
    """A target that is busy or down leaves its last snapshot in use. Apply reads it again."""
    wanted = list(proposals)
    for setting in {proposal.policy.sources.dagster for proposal in wanted}:
        Host.of(step, deployment).save(bench, step.instance, setting)
    for proposal in {(p.target_name, p.policy.sources.database): p for p in wanted}.values():
        if proposal.policy.sources.database is True and proposal.target.connection:
            try:
                save_catalog(bench, proposal.target_name, proposal.target, proposal.policy.sources)
            except ImpactError as error:
                step.log.warning(f"The catalog of {proposal.target_name} was not read. {error}")


def published_plan(
    step: Step, deployment: Deployment, bench: Workbench, proposal: Proposal
) -> Plan:
    """Plan and save. A plan that is new is shown on the assets that it would hurt."""
    plan = plan_of(bench, proposal)
    if bench.stage(proposal).finished:
        return plan
    last = bench.history.latest_plan(proposal.name, by_dagster=True)
    publish(bench, proposal, plan, deployment.launchpad(step).approve(plan))
    if not last or last.impact_plan_id != plan.impact_plan_id:
        show_on_consumers(step, deployment, plan, "pending")
    return plan


def show_on_consumers(step: Step, deployment: Deployment, plan: Plan, stage: str) -> None:
    host = Host.of(step, deployment)
    for consumer in plan.impacted_consumers:
        if (key := host.key_of(consumer.id)) and host.observing_is_harmless(key):
            facts: metadata.Metadata = {
                f"{stage}_migration": plan.migration,
                "effect": f"{consumer.effect}: {consumer.reason}",
                "verdict": dg.MetadataValue.asset(deployment.key("gate_verdict")),
            }
            step.log_event(dg.AssetObservation(key, metadata=facts))


def tell_owners(
    step: Step, deployment: Deployment, bench: Workbench, proposal: Proposal, plan: Plan
) -> None:
    base = bench.project.dagster_url
    link = deployment.launchpad(step, base).approve(plan) if base else None
    announce(bench, proposal, plan, "planned", link=link)


def _verdict(step: Step, deployment: Deployment, bench: Workbench, proposal: Proposal) -> Result:
    flags = tuple(unreviewed_emergencies(bench.history, proposal.name))
    if (stage := bench.stage(proposal)).finished:
        last = bench.history.latest_plan(proposal.name)
        facts = {"verdict": stage.value, "pack_id": proposal.pack_id}
        facts |= {"warnings": metadata.findings(flags)} if flags else {}
        return _result(facts, last.impact_plan_id if last else proposal.pack_id)
    plan = published_plan(step, deployment, bench, proposal)
    verdict = verdict_on(bench, proposal, plan)
    observe(bench, plan, verdict)
    tell_owners(step, deployment, bench, proposal, plan)
    more: tuple[Finding, ...] = (
        flags + undelivered_warnings(bench, plan) + _last_failure(bench, plan)
    )
    verdict = replace(verdict, warnings=verdict.warnings + more)
    step.log.info(f"{ruling(verdict)}: {harm(plan)}")
    launchpad = deployment.launchpad(step, bench.project.dagster_url)
    assets = Host.of(step, deployment).impacted(plan)
    return _result(metadata.verdict_metadata(plan, verdict, launchpad, assets), plan.impact_plan_id)


def _last_failure(bench: Workbench, plan: Plan) -> tuple[Finding, ...]:
    outcome = bench.history.latest_outcome(plan.migration, plan.pack_id)
    if not (outcome and outcome.blockers):
        return ()
    message = f"The last apply ended as {outcome.status}: {metadata.findings(outcome.blockers)}"
    return (Finding("migration.last_apply", message),)


def _rehearsed(bench: Workbench, proposal: Proposal) -> metadata.Metadata:
    started = bench.history.about(proposal.pack_id, ("started",))
    if not proposal.policy.rehearse or started:
        return {"result": "not needed"}
    try:
        rehearsal = rehearse(bench, proposal)
    except ImpactError as error:
        # The verdict must still be shown, and it blocks for want of a rehearsal.
        return {"result": "not run", "reason": str(error)}
    return {
        "result": "failed" if rehearsal.blockers else "passed",
        "blockers": metadata.findings(rehearsal.blockers),
        "consumers_failed": len(rehearsal.consumers_failed),
        "report": dg.MetadataValue.md(as_markdown(rehearsal_page(proposal.name, rehearsal))),
    }


def _rehearses(project: Project) -> bool:
    layers = [project.defaults, *(manifest.schema_impact for manifest in project.manifests)]
    floor = project.settings.floor
    return bool(floor and floor.rehearse) or any(
        layer and layer.get("rehearse") for layer in layers
    )


def _result(facts: metadata.Metadata, content_id: str) -> Result:
    """With a content id as its version, a repeated verdict leaves the approval in sync."""
    return dg.MaterializeResult(metadata=facts, data_version=dg.DataVersion(content_id))
