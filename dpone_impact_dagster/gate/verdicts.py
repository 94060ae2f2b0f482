"""The verdict on a plan, with everything that the project and the store know."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.evidence.records import RESPONSES, Observation
from dpone_impact_dagster.gate.approvals import gather
from dpone_impact_dagster.gate.ordering import LedgerStage, holds
from dpone_impact_dagster.gate.plan_files import HandedPlan
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Findings, Plan
from dpone_impact_dagster.impact.standing import standing
from dpone_impact_dagster.impact.verdict import Circumstances, Verdict, judge
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short


def verdict_on(
    bench: Workbench,
    proposal: Proposal,
    plan: Plan,
    *,
    approval_files: Sequence[Path] = (),
    handed: HandedPlan | None = None,
    phases_done: tuple[str, ...] | None = None,
    ledger: LedgerStage | None = None,
) -> Verdict:
    """`phases_done` and `ledger` come from the target. Without them the store's copy stands in."""
    policy = proposal.policy
    gathered = gather(bench, plan, policy, approval_files)
    responses = [r.response for r in bench.history.about(plan.pack_id, RESPONSES) if r.response]

    def earlier_plan(plan_id: str) -> Plan | None:
        if handed and handed.plan and handed.impact_plan_id == plan_id:
            return handed.plan
        return bench.project.store.plan(plan_id)

    decided = standing(plan, policy, gathered.approvals, responses, bench.now(), earlier_plan)
    decided = replace(decided, void=decided.void + gathered.refused)
    rehearsed = _rehearsal(bench, proposal, [c for a in decided.approvals for c in a.accept_loss])
    around = Circumstances(
        phases_done=_phases_done(bench, proposal) if phases_done is None else phases_done,
        damage=_edited_after_apply(bench, proposal),
        blockers=(handed.mismatch(plan) if handed else ()) + rehearsed.blockers,
        lacking=_unrehearsed(bench, proposal),
        holds=tuple(holds(bench, proposal, ledger)),
        warnings=rehearsed.warnings,
    )
    verdict = judge(plan, policy, decided, around)
    if not (proposal.contract or bench.project.config.contracts):
        return verdict
    from dpone_impact_dagster.gate.contracts.obligations import obligations

    owed = obligations(bench, proposal, plan, around.phases_done)
    around = replace(
        around,
        # What stands before a phase that the approvals do not reach is in nobody's way yet.
        blockers=around.blockers + owed.within(plan.phases, verdict.through_phase),
        holds=(*around.holds, *owed.holds),
        warnings=(*around.warnings, *owed.warnings),
    )
    return replace(judge(plan, policy, decided, around), deprecations=tuple(owed.deprecations))


def observe(bench: Workbench, plan: Plan, verdict: Verdict) -> None:
    """Note what the gate says or would say, once a day or when that changes."""
    seen = Observation(
        verdict.blockers + verdict.would_block,
        tuple(consumer.id for consumer in plan.impacted_consumers if not consumer.owner),
    )
    last = bench.history.latest(plan.migration, ("observed",))
    now = (plan.impact_plan_id, seen, bench.now().date())
    if not last or (last.impact_plan_id, last.observation, last.at.date()) != now:
        bench.record(
            "observed",
            plan.migration,
            plan.pack_id,
            impact_plan_id=plan.impact_plan_id,
            observation=seen,
        )


def _phases_done(bench: Workbench, proposal: Proposal) -> tuple[str, ...]:
    if not bench.project.declared or bench.stage(proposal) != Stage.PARTIAL:
        return ()
    return bench.phases_done(proposal, Stage.PARTIAL)


def _edited_after_apply(bench: Workbench, proposal: Proposal) -> tuple[Finding, ...]:
    applied = bench.history.applied_as(proposal.name)
    is_script = proposal.path.suffix.lower() == ".sql"
    if not (bench.project.declared and is_script and applied) or short(proposal.pack_id) in applied:
        return ()
    message = (
        f"{proposal.name} was applied as {applied[-1]} and has been edited since, so running it "
        "could repeat work. Restore the file, and put the change in a new migration."
    )
    return (Finding("migration.edited_after_apply", message),)


def _unrehearsed(bench: Workbench, proposal: Proposal) -> tuple[Finding, ...]:
    if (
        proposal.contract
        or not proposal.policy.rehearse
        or bench.history.about(proposal.pack_id, ("rehearsed", "started"))
    ):
        return ()
    message = "Policy requires a rehearsal, and this SQL has had none. Run `dpone-impact rehearse`."
    return (Finding("schema_impact.rehearsal_required", message),)


def _rehearsal(bench: Workbench, proposal: Proposal, accepted: Sequence[str]) -> Findings:
    record = bench.history.latest(proposal.name, ("rehearsed",), proposal.pack_id)
    if not (record and record.rehearsal) or bench.history.is_under_way(
        proposal.name, proposal.pack_id
    ):
        return Findings()
    rehearsal = record.rehearsal
    failures = tuple(
        Finding(
            f"rehearsal.consumer_failed:{name}",
            f"In rehearsal, {name} failed: {error.rstrip('.')}.",
        )
        for name, error in rehearsal.consumers_failed.items()
    )
    faults = tuple(Finding(f.code, f"In rehearsal: {f.message}") for f in rehearsal.blockers)
    waived = {column.casefold() for column in accepted}

    def is_waived(fault: Finding) -> bool:
        kind, _, column = fault.code.partition(":")
        return kind.startswith("probe.") and column.casefold() in waived

    blocking = tuple(f for f in faults if proposal.policy.rehearse and not is_waived(f))
    return Findings(blocking, tuple(f for f in faults if f not in blocking) + failures)
