"""The scheduled look at every pending migration. It applies nothing."""

import dagster as dg

from dpone_impact_dagster.gate import Gate, MigrationStatus, Proposal, State
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.board import renew_board
from dpone_impact_dagster.orchestration.assets.review import reviewed
from dpone_impact_dagster.orchestration.deployment import Deployment, StepContext
from dpone_impact_dagster.orchestration.instance import step_gate
from dpone_impact_dagster.report.markdown import as_markdown
from dpone_impact_dagster.report.page import Listing, Page
from dpone_impact_dagster.report.review import harm


def observe_schedule(deployment: Deployment, cron: str) -> dg.ScheduleDefinition:
    @dg.op(
        name=deployment.op_name("observe"),
        required_resource_keys=deployment.resource_keys,
        out=dg.Out(dg.Nothing),
    )
    def observe_pending(context: dg.OpExecutionContext) -> None:
        with step_gate(deployment, context) as gate:
            # An abandoned migration is shown for as long as its file is there.
            statuses = [status for status in gate.statuses.all() if not status.stage.is_applied]
            judged = [
                s.migration
                for s in statuses
                if s.state not in (State.UNREADABLE, State.DELETED, State.ABANDONED)
            ]
            proposals = {
                name: gate.proposals.read(gate.project.migrations()[name]) for name in judged
            }
            for unread in gate.sources.refresh(list(proposals.values())):
                context.log.warning(unread.message)
            rows = [
                _row(context, deployment, gate, status, proposals.get(status.migration))
                for status in statuses
            ]
            seen = Listing(
                "Pending", ("Migration", "State", "The gate would", "Impact", "Why"), rows
            )
            report = dg.MetadataValue.md(as_markdown(Page("What observe_job saw", blocks=[seen])))
            renew_board(context, deployment, gate, more={"Observed": report})
        pending = sum(not status.stage.finished for status in statuses)
        context.add_output_metadata({"pending": pending, "migrations": metadata.table(seen)})

    @dg.job(name=deployment.name("observe_job"), executor_def=dg.in_process_executor)
    def observe_job() -> None:
        """Plan every pending migration, and record what the gate would say."""
        observe_pending()

    return deployment.schedule("observe", observe_job, cron)


def _row(
    step: StepContext,
    deployment: Deployment,
    gate: Gate,
    status: MigrationStatus,
    proposal: Proposal | None,
) -> tuple[str, ...]:
    name, state = status.migration, status.state.value
    if proposal is None:
        return name, state, state, "", metadata.findings(status.notes)
    try:
        review = reviewed(step, deployment, gate, proposal)
        verdict = gate.announce(review)
    except ImpactError as error:
        step.log.error(f"{name}: {error}")
        return name, state, "fail", "", str(error)
    blockers = verdict.blockers + verdict.would_block
    would = "block" if blockers else "wait" if review.verdict.holds else "allow"
    return (
        name,
        state,
        would,
        harm(review.plan),
        metadata.findings((*blockers, *verdict.holds, *status.notes)),
    )
