"""What a person tells the ledger."""

from collections.abc import Iterator, Sequence

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import History
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.ledger.versions import earlier_versions
from dpone_impact_dagster.apply.run.applier import locked
from dpone_impact_dagster.apply.run.reports import outcome, step_reports
from dpone_impact_dagster.changes import parse_statement
from dpone_impact_dagster.changes.steps import TRACELESS
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.targets import Target


def mark_applied(target: Target, migration: Migration, *, by: str, reason: str) -> Outcome:
    """Record that the migration's effect is there, without running it."""
    with locked(target, migration, execute=True):
        ledger = Ledger(target, migration)
        if ledger.history.stage.is_applied and ledger.knows_name:
            return outcome(migration, ledger.history, status="already_applied")
        ledger.append(events.Marked(by, reason))
    return _said(migration, ledger.history, "marked_applied", by, reason)


def abandon(target: Target, migration: Migration, *, by: str, reason: str) -> Outcome:
    """Retire the migration, and list what it left behind. Nothing is dropped.

    If what is half applied is an earlier version of the file, that version is retired instead.
    """
    with locked(target, migration, execute=True):
        ledger = Ledger(target, migration)
        if ledger.history.stage.is_applied:
            raise Refusal(
                f"{migration.name} is applied, so it cannot be abandoned. Roll it back, or undo "
                "it with a new migration.",
                code="migration.already_applied",
            )
        versions = earlier_versions(ledger, migration)
        earlier = {id_: other for id_, other in versions.items() if other.stage == Stage.PARTIAL}
        notes = []
        for pack_id, history in earlier.items():
            ledger.append(events.Abandoned(by, reason), pack_id=pack_id)
            message = f"The half-applied earlier version {short(pack_id)} was abandoned."
            notes += [Finding("migration.earlier_version", message), *_left(target, history)]
        if not earlier or ledger.history.stage == Stage.PARTIAL:
            if ledger.history.stage != Stage.ABANDONED:
                ledger.append(events.Abandoned(by, reason))
            notes += _left(target, ledger.history)
    return _said(migration, ledger.history, "abandoned", by, reason, notes)


def settle(target: Target, migration: Migration, *, step: int, ran: bool, by: str) -> Outcome:
    """Record what a person found out about a step, or that they did a failed one by hand."""
    with locked(target, migration, execute=True):
        ledger = Ledger(target, migration)
        history = ledger.history
        reports = step_reports(migration, history) + step_reports(migration, history, rollback=True)
        open_steps = {
            report.number: report.sql
            for report in reports
            if report.operation_type == "sql"
            and report.status in ("started", "failed")
            and (history.in_doubt is None or history.in_doubt.step == report.number)
        }
        if step not in open_steps:
            which = f"Step {min(open_steps)} does." if open_steps else "No step does."
            raise Refusal(
                f"Step {step} of {migration.name} does not wait to be settled. {which}",
                code="migration.nothing_to_settle",
            )
        target.await_background_work(())
        done = events.Done(step, open_steps[step], "person", by)
        ledger.append(done if ran else events.NotRun(step, by))
    note = f"Step {step} is recorded as {'done' if ran else 'not run'}. Apply again to go on."
    return _said(migration, history, "phase_applied", by, "", [Finding("migration.settled", note)])


def _left(target: Target, history: History) -> Iterator[Finding]:
    for number, done in sorted(history.done.items()):
        tables = [seen.table for seen in done.created if target.observe(seen.table)]
        for table in tables:
            message = f"The table {table} is still there. Look at what it holds before dropping it."
            yield Finding(f"migration.left_behind:{table}", message)
        actions = parse_statement(done.sql, target.dialect)
        if not done.created and not all(isinstance(action, TRACELESS) for action in actions):
            yield Finding("migration.left_behind", f"Step {number} stays in effect: {done.sql}")
    if doubt := history.in_doubt:
        message = f"Step {doubt.step} may have run, in whole or in part: {doubt.sql}"
        yield Finding("migration.left_behind", message)


def _said(
    migration: Migration,
    history: History,
    status: str,
    by: str,
    reason: str,
    notes: Sequence[Finding] = (),
) -> Outcome:
    given = [Finding("migration.reason", reason)] if reason else []
    return outcome(
        migration,
        history,
        status=status,
        approvers=(by,),
        operations=step_reports(migration, history),
        warnings=(*given, *notes),
    )
