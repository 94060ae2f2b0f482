"""Results that come from the workflow itself, and the store's copy of every result."""

from collections.abc import Sequence
from typing import Any

from dpone_impact_dagster.gate.ordering import WINDOW_CLOSED
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.findings import Finding


def outcome_of(bench: Workbench, proposal: Proposal, **fields: Any) -> Outcome:
    fields.setdefault("stage", bench.stage(proposal))
    if fields["stage"] == Stage.PARTIAL:
        # A refusal undoes no phase.
        fields.setdefault("phases_done", bench.phases_done(proposal, Stage.PARTIAL))
    return Outcome(
        migration=proposal.name, pack_id=proposal.pack_id, finished_at=bench.now(), **fields
    )


def refusal(
    bench: Workbench, proposal: Proposal, plan: Plan | None, why: Sequence[Finding]
) -> Outcome:
    passing = all(f.code == WINDOW_CLOSED or f.code.startswith("migration.waits_for") for f in why)
    return outcome_of(
        bench,
        proposal,
        status="blocked",
        impact_plan_id=plan.impact_plan_id if plan else None,
        blockers=tuple(why),
        transient=passing,
    )


def keep_outcome(bench: Workbench, outcome: Outcome) -> None:
    known = bench.history.stage(outcome.migration, outcome.pack_id)
    if outcome.status != "already_applied" or known != outcome.stage:
        kind = Stage(outcome.stage).value
        bench.record(
            kind,
            outcome.migration,
            outcome.pack_id,
            impact_plan_id=outcome.impact_plan_id,
            outcome=outcome,
        )
