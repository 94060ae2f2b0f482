"""The `applied_migration` asset. It is one op, so that no selection can skip the check."""

from collections.abc import Iterator

import dagster as dg

from dpone_impact_dagster.gate.attempts import Attempt
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.execution import StepReport
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.review import Result, show_on_consumers
from dpone_impact_dagster.orchestration.deployment import Deployment, failure, proposal_of
from dpone_impact_dagster.orchestration.host import Host

# Dagster puts one of these on each run that no person launched. A tag can only tighten the check.
_AUTOMATION_TAGS = {"dagster/sensor_name", "dagster/schedule_name", "dagster/auto_materialize"}
_UNRELEASED = Finding(
    "schema_impact.not_released",
    "A run that no person launched applies only in gate mode, on a target with automatic release, "
    "and after a current approval has been materialized.",
)


def applied_asset(deployment: Deployment) -> dg.AssetsDefinition:
    @deployment.asset("applied_migration", after=["approval"], output_required=False)
    def applied_migration(context: dg.AssetExecutionContext) -> Iterator[Result]:
        """Takes the target's lock, plans and judges again, and only then runs the SQL."""

        def released(plan: Plan, verdict: Verdict) -> list[Finding]:
            if _AUTOMATION_TAGS.isdisjoint(context.run.tags):
                return []
            shown = deployment.materialized(context.instance).of(plan.migration)
            automatic = proposal.policy.enforced and proposal.target.release == "automatic"
            approved = any(approval.digest in shown for approval in verdict.approvals)
            return [] if automatic and approved else [_UNRELEASED]

        def log(step: StepReport) -> None:
            context.log.info(f"Step {step.number} ({step.phase}) {step.status}: {step.name}")

        with deployment.working(context) as bench:
            proposal = proposal_of(context, bench)
            host = Host.of(context, deployment)
            host.save(bench, context.instance, proposal.policy.sources.dagster)
            attempt = Attempt(bench, proposal, execute=True, on_step=log, insist=released)
            outcome = attempt.run()
        facts = metadata.outcome_metadata(outcome)
        if outcome.blockers:
            raise failure(f"{outcome.status}: {metadata.findings(outcome.blockers)}", facts)
        if attempt.plan and outcome.status == "applied":
            show_on_consumers(context, deployment, attempt.plan, "applied")
        if outcome.stage.finished:
            yield dg.MaterializeResult(metadata=facts)
        else:
            key = deployment.key("applied_migration")
            context.log_event(dg.AssetObservation(key, partition=proposal.name, metadata=facts))

    return applied_migration
