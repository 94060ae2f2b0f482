"""The `applied_migration` asset. It is one op, so that no selection can skip the check."""

from collections.abc import Iterator

import dagster as dg

from dpone_impact_dagster.gate import Request
from dpone_impact_dagster.model.execution import StepReport
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.board import renew_board
from dpone_impact_dagster.orchestration.assets.review import show_on_consumers
from dpone_impact_dagster.orchestration.deployment import Deployment, failure, proposal_of
from dpone_impact_dagster.orchestration.instance import step_gate

# Dagster puts one of these on each run that no person launched. A tag can only tighten the check.
_AUTOMATION_TAGS = {"dagster/sensor_name", "dagster/schedule_name", "dagster/auto_materialize"}


def applied_asset(deployment: Deployment) -> dg.AssetsDefinition:
    @deployment.asset("applied_migration", after="approval")
    def applied_migration(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None]]:
        """Takes the target's lock, plans and judges again, and only then runs the SQL."""

        def log(step: StepReport) -> None:
            context.log.info(f"Step {step.number} ({step.phase}) {step.status}: {step.name}")

        automatic = not _AUTOMATION_TAGS.isdisjoint(context.run.tags)
        request = Request(execute=True, on_step=log, automatic=automatic)
        with step_gate(deployment, context) as gate:
            outcome, review = gate.apply(proposal_of(context, gate), request)
            renew_board(context, deployment, gate)
        facts = metadata.outcome_metadata(outcome)
        if outcome.blockers:
            raise failure(f"{outcome.status}: {metadata.findings(outcome.blockers)}", facts)
        if review and outcome.status == "applied":
            show_on_consumers(context, deployment, review.plan, "applied")
        if outcome.stage.finished:
            yield dg.MaterializeResult(metadata=facts)
        else:
            key = deployment.key("applied_migration")
            context.log_event(dg.AssetObservation(key, partition=outcome.migration, metadata=facts))

    return applied_migration
