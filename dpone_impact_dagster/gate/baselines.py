"""Recording what happened by other means: baselines, abandoning, settling, rolling back."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dpone_impact_dagster import apply
from dpone_impact_dagster.changes import natural_key
from dpone_impact_dagster.gate.ordering import is_finished, unfinished
from dpone_impact_dagster.gate.outcomes import keep_outcome, outcome_of
from dpone_impact_dagster.gate.proposals import Hints, Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.documents import read_bytes, read_json
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.settings import suggestion
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.project.connections import opened
from dpone_impact_dagster.project.project import MigrationFile


def mark_applied(
    bench: Workbench, file: MigrationFile, hints: Hints, by: str, reason: str
) -> Outcome:
    """The store is enough. The ledger hears of it too when a connection is handed in."""
    try:
        proposal = bench.proposal(file, hints)
    except InputError:
        if not (bench.project.declared and file.is_script) or hints != Hints():
            raise
        # An old script need not be readable to be part of the past.
        outcome = _marked(bench, file.name, fingerprint(read_bytes(file.path).hex()), by, reason)
    else:
        if hints.connection:
            with opened(bench.project, proposal.target_name, proposal.target) as target:
                outcome = apply.mark_applied(target, proposal.migration, by=by, reason=reason)
        elif bench.history.stage(file.name, proposal.pack_id).is_applied:
            outcome = outcome_of(bench, proposal, status="already_applied")
        else:
            outcome = _marked(bench, file.name, proposal.pack_id, by, reason)
    keep_outcome(bench, outcome)
    return outcome


def baseline(bench: Workbench, through: str) -> list[MigrationFile]:
    """The unfinished migrations of one target, up to a name or a version such as V200."""
    known = bench.project.migrations()
    stem = Path(through).name
    matches = [n for n, f in known.items() if stem in (n, f.path.name)]
    matches = matches or bench.project.names_of_version(stem)
    if len(matches) != 1:
        raise InputError(
            f"{through!r} names no single migration. {suggestion(through, matches or known)}"
        )
    last = known[matches[0]]
    return [
        file
        for file in known.values()
        if natural_key(file.name) <= natural_key(last.name)
        and file.target == last.target
        and not is_finished(bench, file)
    ]


def in_dpone_ledger(bench: Workbench, path: Path) -> tuple[list[MigrationFile], list[str]]:
    """The unfinished packs that dpone has applied whole, and notes on those it only began."""
    ledger = read_json(path)
    records = ledger.get("records") if isinstance(ledger, dict) else None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path}: expected dpone's ledger, with a list of records")
    whole, notes = [], []
    for file in unfinished(bench):
        if file.path.suffix.lower() != ".json":
            continue
        migration = bench.proposal(file).migration
        needed = {phase.name for phase in migration.phases if phase.operations}
        done: set[str] = set()
        seen = [record for record in records if record.get("pack_id") == migration.pack_id]
        for record in seen:
            if record.get("status") == "rolled_back":
                done.clear()
            elif record.get("status") == "baseline" or (
                record.get("status") == "applied" and _executed(record)
            ):
                done |= {record["phase"]} if record.get("phase") else needed
            elif record.get("status") == "phase_applied" and _executed(record):
                done.add(str(record.get("phase")))
        if seen and needed <= done:
            whole.append(file)
        elif seen:
            left = listed(sorted(needed - done))
            notes.append(f"{file.name} stays pending: the ledger does not show that {left} ran.")
    return whole, notes


def abandon(bench: Workbench, proposal: Proposal, by: str, reason: str) -> Outcome:
    if proposal.target.has_ledger:
        with opened(bench.project, proposal.target_name, proposal.target) as target:
            outcome = apply.abandon(target, proposal.migration, by=by, reason=reason)
    elif bench.stage(proposal).is_applied:
        raise Refusal(
            f"{proposal.name} is applied, so it cannot be abandoned.",
            code="migration.already_applied",
        )
    else:
        outcome = outcome_of(
            bench, proposal, status="abandoned", stage=Stage.ABANDONED, approvers=(by,)
        )
        outcome = replace(outcome, warnings=(Finding("migration.reason", reason),))
    keep_outcome(bench, outcome)
    return outcome


def settle(bench: Workbench, proposal: Proposal, step: int | None, ran: bool, by: str) -> Outcome:
    if proposal.target.apply == "external":
        if ran:
            outcome = _marked(bench, proposal.name, proposal.pack_id, by, "Its external apply ran.")
        else:
            outcome = outcome_of(bench, proposal, status="awaiting_external", approvers=(by,))
    elif step is None:
        raise InputError("Say which step with --step. `dpone-impact status` lists them.")
    else:
        with opened(bench.project, proposal.target_name, proposal.target) as target:
            outcome = apply.settle(target, proposal.migration, step=step, ran=ran, by=by)
    keep_outcome(bench, outcome)
    return outcome


def roll_back(bench: Workbench, proposal: Proposal, by: str, *, execute: bool) -> Outcome:
    if proposal.contract:
        raise Refusal(
            f"{proposal.name} is a contract's version. Restore the earlier file, and that is "
            "planned as a migration of its own.",
            code="migration.no_rollback",
        )
    if proposal.target.apply == "external":
        raise Refusal(
            f"{proposal.name} is applied by another tool, so roll it back there.",
            code="migration.external",
        )
    with opened(
        bench.project, proposal.target_name, proposal.target, read_only=not execute
    ) as target:
        outcome = apply.rollback_migration(target, proposal.migration, by=by, execute=execute)
    if execute:
        keep_outcome(bench, outcome)
    return outcome


def _marked(bench: Workbench, name: str, pack_id: str, by: str, reason: str) -> Outcome:
    return Outcome(
        status="marked_applied",
        migration=name,
        pack_id=pack_id,
        stage=Stage.MARKED,
        finished_at=bench.now(),
        approvers=(by,),
        warnings=(Finding("migration.reason", reason),) if reason else (),
    )


def _executed(record: dict[str, Any]) -> bool:
    """dpone records a dry run as applied too. Only its operations, which lack a status, differ."""
    operations = record.get("operations") or []
    return bool(operations) and all(
        isinstance(o, dict) and o.get("status") == "executed" for o in operations
    )
