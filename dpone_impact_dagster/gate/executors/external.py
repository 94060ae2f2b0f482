"""`apply: external`: after the gate, the team's own tool does the work.

No ledger is in reach, so the evidence store alone keeps the command from running twice.
"""

from collections.abc import Callable

from msgspec.structs import replace

from dpone_impact_dagster.changes import read_migration
from dpone_impact_dagster.gate.outcomes import outcome_of
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import Authorization, Outcome, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.project.commands import filled_command, run_command


def apply_externally(
    bench: Workbench, proposal: Proposal, authorize: Callable[[], Authorization]
) -> Outcome:
    place = f"{bench.project.file}: targets.{proposal.target_name}.command"
    values = {"path": str(proposal.path.resolve()), "name": proposal.name}
    command = filled_command(proposal.target.command, values, place)
    if bench.history.open_starts(proposal.name):
        return _unknown(bench, proposal)
    leave = authorize()
    # Each applier records its start and then looks, so of two at once, one sees the other.
    bench.forget()
    if bench.stage(proposal).finished:
        return outcome_of(bench, proposal, status="already_applied")
    if len(bench.history.open_starts(proposal.name)) != 1:
        return _unknown(bench, proposal)
    if leave.through_phase:
        raise Refusal(
            f"The approval stops at the phase {leave.through_phase}, and an external apply cannot "
            "stop there. Approve the whole migration.",
            code="migration.external_runs_whole",
        )
    done = outcome_of(
        bench,
        proposal,
        status="awaiting_external",
        impact_plan_id=leave.impact_plan_id,
        basis=leave.basis,
        approvers=leave.approvers,
    )
    if not command:
        return done
    if read_migration(proposal.path, proposal.migration.engine) != proposal.migration:
        raise Refusal(f"{proposal.path} was edited after it was judged.", code="migration.edited")
    ids = {"DPONE_IMPACT_PACK_ID": proposal.pack_id, "DPONE_IMPACT_PLAN_ID": leave.impact_plan_id}
    if problem := run_command(command, bench.project.root, ids):
        problem += " If it ran any of the SQL, check the database before applying again."
        return replace(
            done, status="failed", blockers=(Finding("migration.external_failed", problem),)
        )
    phases = proposal.migration.phase_names
    return replace(
        done, status="applied", stage=Stage.APPLIED, phases_done=phases, finished_at=bench.now()
    )


def _unknown(bench: Workbench, proposal: Proposal) -> Outcome:
    message = (
        f"An external apply of {proposal.name} began and has not reported back. Once it has "
        "ended, check the database, then run `dpone-impact mark-applied` if the migration ran, "
        "or `dpone-impact settle --not-ran` if it did not."
    )
    return outcome_of(
        bench,
        proposal,
        status="outcome_unknown",
        blockers=(Finding("migration.outcome_unknown", message),),
    )
