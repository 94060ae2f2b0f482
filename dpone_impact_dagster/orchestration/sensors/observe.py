"""The scheduled look at every pending migration. It applies nothing."""

import dagster as dg

from dpone_impact_dagster.gate.ordering import unfinished
from dpone_impact_dagster.gate.verdicts import observe, verdict_on
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.review import (
    published_plan,
    refresh_snapshots,
    tell_owners,
)
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.report.page import Listing
from dpone_impact_dagster.report.review import harm


def observe_schedule(deployment: Deployment, cron: str) -> dg.ScheduleDefinition:
    @dg.op(
        name=deployment.op_name("observe"),
        required_resource_keys=deployment.resource_keys,
        out=dg.Out(dg.Nothing),
    )
    def observe_pending(context: dg.OpExecutionContext) -> None:
        rows, proposals = [], []
        with deployment.working(context) as bench:
            for file in unfinished(bench):
                try:
                    proposals.append(bench.proposal(file))
                except InputError as error:
                    context.log.error(str(error))
                    rows.append((file.name, "unreadable", "", str(error)))
            refresh_snapshots(context, deployment, bench, proposals)
            for proposal in proposals:
                plan = published_plan(context, deployment, bench, proposal)
                verdict = verdict_on(bench, proposal, plan)
                observe(bench, plan, verdict)
                tell_owners(context, deployment, bench, proposal, plan)
                why = metadata.findings(verdict.blockers + verdict.would_block)
                rows.append((proposal.name, "block" if why else "allow", harm(plan), why))
        seen = metadata.table(Listing("", ("Migration", "The gate would", "Impact", "Why"), rows))
        context.add_output_metadata({"pending": len(rows), "migrations": seen})

    @dg.job(name=deployment.name("observe_job"), executor_def=dg.in_process_executor)
    def observe_job() -> None:
        """Plan every pending migration, and record what the gate would say."""
        observe_pending()

    return dg.ScheduleDefinition(
        name=deployment.name("observe_schedule"),
        job=observe_job,
        cron_schedule=cron,
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
