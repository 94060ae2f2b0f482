"""When owners are told. `notifying` knows how."""

from typing import Literal

from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.report.links import Launchpad


def announce(
    bench: Workbench,
    proposal: Proposal,
    plan: Plan,
    event: Literal["planned", "applied", "failed", "emergency"],
    detail: str = "",
    link: str | None = None,
) -> None:
    if not any(team.channel for team in proposal.policy.teams.values()):
        return
    from dpone_impact_dagster.notify.delivery import notify

    base = bench.project.dagster_url
    link = link or (Launchpad(base).approve(plan) if base and event == "planned" else None)
    notify(
        bench.history,
        plan,
        proposal.policy,
        event,
        now=bench.now(),
        link=link,
        detail=detail,
        run_id=bench.run_id,
    )
    if proposal.contract and event == "planned":
        from dpone_impact_dagster.gate.contracts.notices import give_notice

        give_notice(bench, proposal, plan)


def undelivered_warnings(bench: Workbench, plan: Plan) -> tuple[Finding, ...]:
    if not bench.history.entries(plan.migration, ("notified",)):
        return ()
    from dpone_impact_dagster.notify.delivery import undelivered

    return tuple(
        Finding(f"notification.undelivered:{d.owner}", f"{d.owner} was not told yet: {d.error}")
        for d in undelivered(bench.history, plan)
    )
