"""The assets from a migration's file to its verdict. They are one op, so that a run plans once."""

from collections.abc import Iterator
from itertools import pairwise

import dagster as dg

from dpone_impact_dagster.gate import Gate, MigrationStatus, Proposal, Review, State
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import sentences
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.board import renew_board
from dpone_impact_dagster.orchestration.deployment import (
    Deployment,
    StepContext,
    failure,
    migration_of,
    proposal_of,
)
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.orchestration.hosting import is_branch_deployment
from dpone_impact_dagster.orchestration.instance import step_gate
from dpone_impact_dagster.report.markdown import as_markdown
from dpone_impact_dagster.report.results import rehearsal_page
from dpone_impact_dagster.report.review import harm, ruling

Result = dg.MaterializeResult[None]
# Each depends on the one before it.
_ASSETS = {
    "migration_pack": "The migration's file, read into changes and their risks.",
    "dependency_graph": "All that lies downstream of the changed tables, from every source.",
    "impact_plan": "Who the migration hurts, and what needs approval.",
    "rehearsal": "The migration run in a scratch copy, and probes of the live data.",
    "gate_verdict": "Whether it may be applied, what is still needed, and the link to approve.",
}


def review_assets(deployment: Deployment) -> dg.AssetsDefinition:
    names = [name for name in _ASSETS if name != "rehearsal" or deployment.project().rehearses]
    parents = {child: {parent} for parent, child in pairwise(names)}
    parents["gate_verdict"].add("impact_plan")
    specs = [
        dg.AssetSpec(
            deployment.key(name),
            deps=[deployment.key(parent) for parent in sorted(parents.get(name, ()))],
            description=_ASSETS[name],
            group_name=deployment.group,
            partitions_def=deployment.partitions,
            skippable=True,
        )
        for name in names
    ]

    @dg.multi_asset(
        name=deployment.op_name("review"),
        specs=specs,
        can_subset=True,
        required_resource_keys=deployment.resource_keys,
    )
    def review(context: dg.AssetExecutionContext) -> Iterator[Result]:
        wanted = {key.path[-1] for key in context.selected_asset_keys}
        with step_gate(deployment, context, on_branches=True) as gate:
            for name, facts, content_id in _reviewed(context, deployment, gate, wanted):
                if name in wanted:
                    # With this version, a repeated verdict leaves the approval in sync.
                    version = dg.DataVersion(content_id)
                    yield dg.MaterializeResult(
                        asset_key=deployment.key(name), metadata=facts, data_version=version
                    )

    return review


def _reviewed(
    step: StepContext, deployment: Deployment, gate: Gate, wanted: set[str]
) -> Iterator[tuple[str, metadata.Metadata, str]]:
    """Each asset's name, with what it shows and the id of that."""
    name = migration_of(step)
    if "migration_pack" in wanted:
        gate.generate(name)
    status = gate.statuses.named(name)
    if status.state in (State.UNREADABLE, State.DELETED) or (
        _is_over(status) and wanted == {"gate_verdict"}
    ):
        renew_board(step, deployment, gate)
        yield "gate_verdict", *_without_plan(gate, status)
        if status.state == State.UNREADABLE:
            raise failure(sentences(status.notes))
        return
    proposal = proposal_of(step, gate)
    yield "migration_pack", metadata.pack_metadata(proposal), proposal.pack_id
    # A branch may share production's store and targets, so it records, tells and opens nothing.
    is_branch = is_branch_deployment()
    if "dependency_graph" in wanted and not is_branch:
        for unread in gate.sources.refresh([proposal]):
            step.log.warning(unread.message)
    rehearsed = _rehearsed(gate, proposal) if "rehearsal" in wanted and not is_branch else {}
    review = (
        gate.details(proposal, None)
        if _is_over(status) or is_branch
        else reviewed(step, deployment, gate, proposal)
    )
    plan = review.plan
    yield "dependency_graph", metadata.graph_metadata(plan), plan.impact_plan_id
    yield "impact_plan", metadata.plan_metadata(plan), plan.impact_plan_id
    yield "rehearsal", rehearsed, proposal.pack_id
    # The first version of a contract is in force as soon as it is planned.
    if _is_over(status := gate.statuses.named(name)):
        renew_board(step, deployment, gate)
        yield "gate_verdict", *_without_plan(gate, status)
    elif "gate_verdict" in wanted:
        verdict = review.verdict if is_branch else gate.announce(review)
        step.log.info(f"{ruling(verdict)}: {harm(plan)}")
        launchpad = deployment.launchpad(step, gate.project.dagster_url)
        assets = Host.of(step, deployment).impacted(plan)
        briefing = gate.briefings.of(proposal, plan)
        facts = metadata.verdict_metadata(plan, verdict, status, briefing, launchpad, assets)
        renew_board(step, deployment, gate, {name: plan} if is_branch else None)
        yield "gate_verdict", facts, plan.impact_plan_id


def reviewed(step: StepContext, deployment: Deployment, gate: Gate, proposal: Proposal) -> Review:
    """Plan, judge and record. A plan that is new is shown on the assets that it would hurt."""
    review = gate.review(proposal)
    if review.unrecorded:
        raise ImpactError(review.unrecorded)
    if review.is_new:
        show_on_consumers(step, deployment, review.plan, "pending")
    return review


def show_on_consumers(step: StepContext, deployment: Deployment, plan: Plan, stage: str) -> None:
    host = Host.of(step, deployment)
    for consumer in plan.impacted_consumers:
        if (key := host.key_of(consumer.id)) and host.observing_is_harmless(key):
            facts: metadata.Metadata = {
                f"{stage}_migration": plan.migration,
                "effect": f"{consumer.effect}: {consumer.reason}",
                "verdict": dg.MetadataValue.asset(deployment.key("gate_verdict")),
            }
            step.log_event(dg.AssetObservation(key, metadata=facts))


def _is_over(status: MigrationStatus) -> bool:
    return status.stage.finished and status.state != State.EDITED


def _without_plan(gate: Gate, status: MigrationStatus) -> tuple[metadata.Metadata, str]:
    last = gate.history.latest_plan(status.migration) if status.stage.finished else None
    ending = gate.board.finished(status.migration) if status.stage.finished else None
    return metadata.status_metadata(
        status, ending
    ), last.impact_plan_id if last else status.state.value


def _rehearsed(gate: Gate, proposal: Proposal) -> metadata.Metadata:
    if not gate.needs_rehearsal(proposal):
        return {"result": "not needed"}
    try:
        rehearsal = gate.rehearse(proposal)
    except ImpactError as error:
        # The verdict must still be shown, and it blocks for want of a rehearsal.
        return {"result": "not run", "reason": str(error)}
    return {
        "result": "failed" if rehearsal.blockers else "passed",
        "blockers": metadata.findings(rehearsal.blockers),
        "consumers_failed": len(rehearsal.consumers_failed),
        "report": dg.MetadataValue.md(as_markdown(rehearsal_page(proposal.name, rehearsal))),
    }
