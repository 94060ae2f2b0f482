"""What a person tells the ledger."""

from collections.abc import Iterator, Sequence

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.ledger.versions import earlier_versions
from dpone_impact_dagster.apply.run.applier import locked
from dpone_impact_dagster.apply.run.reports import outcome, step_reports
from dpone_impact_dagster.changes import parse_statement
from dpone_impact_dagster.changes.steps import TRACELESS
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import Outcome, OutcomeStatus, Stage
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.targets import Target


def mark_applied(target: Target, migration: Migration, *, by: str, reason: str) -> Outcome:
    """Record that the migration's effect is there, without running it."""
    with locked(target, migration, execute=True):
        ledger = Ledger(target, migration)
        if ledger.state.stage.is_applied and ledger.knows_name:
            return outcome(migration, ledger.state, "already_applied")
        ledger.append(events.Marked(by, reason))
    return _said(migration, ledger.state, "marked_applied", by, reason)


def abandon(target: Target, migration: Migration, *, by: str, reason: str) -> Outcome:
    """Retire the migration, and list what it left behind. Nothing is dropped.

    If what is half applied is an earlier version of the file, that version is retired instead.
    """
    with locked(target, migration, execute=True):
        ledger = Ledger(target, migration)
        if ledger.state.stage.is_applied:
            raise Refusal(Code.CANNOT_ABANDON.finding(migration=migration.name))
        versions = earlier_versions(ledger, migration)
        earlier = {id_: other for id_, other in versions.items() if other.stage == Stage.PARTIAL}
        notes = []
        for pack_id, recorded in earlier.items():
            ledger.append(events.Abandoned(by, reason), pack_id=pack_id)
            notes += [
                Code.EARLIER_VERSION.finding(pack_id=short(pack_id)),
                *_left(target, recorded),
            ]
        if not earlier or ledger.state.stage == Stage.PARTIAL:
            if ledger.state.stage != Stage.ABANDONED:
                ledger.append(events.Abandoned(by, reason))
            notes += _left(target, ledger.state)
    return _said(migration, ledger.state, "abandoned", by, reason, notes)


def settle(target: Target, migration: Migration, *, step: int, ran: bool, by: str) -> Outcome:
    """Record what a person found out about a step, or that they did a failed one by hand."""
    with locked(target, migration, execute=True):
        ledger = Ledger(target, migration)
        recorded = ledger.state
        reports = step_reports(migration, recorded) + step_reports(
            migration, recorded, rollback=True
        )
        open_steps = {
            report.number: report.sql
            for report in reports
            if report.operation_type == "sql"
            and report.status in ("started", "failed")
            and (recorded.in_doubt is None or recorded.in_doubt.step == report.number)
        }
        if step not in open_steps:
            which = f"Step {min(open_steps)} does." if open_steps else "No step does."
            raise Refusal(
                Code.NOTHING_TO_SETTLE.finding(step=step, migration=migration.name, which=which)
            )
        target.await_background_work(())
        done = events.Done(step, open_steps[step], "person", by)
        ledger.append(done if ran else events.NotRun(step, by))
    return _said(
        migration,
        recorded,
        "phase_applied",
        by,
        "",
        [Code.SETTLED.finding(step=step, finding="done" if ran else "not run")],
    )


def _left(target: Target, recorded: LedgerState) -> Iterator[Finding]:
    for number, done in sorted(recorded.done.items()):
        tables = [seen.table for seen in done.created if target.observe(seen.table)]
        for table in tables:
            yield Code.TABLE_LEFT_BEHIND.finding(table)
        actions = parse_statement(done.sql, target.dialect)
        if not done.created and not all(isinstance(action, TRACELESS) for action in actions):
            yield Code.STEP_LEFT_BEHIND.finding(step=number, sql=done.sql)
    if doubt := recorded.in_doubt:
        yield Code.STEP_LEFT_IN_DOUBT.finding(step=doubt.step, sql=doubt.sql)


def _said(
    migration: Migration,
    recorded: LedgerState,
    status: OutcomeStatus,
    by: str,
    reason: str,
    notes: Sequence[Finding] = (),
) -> Outcome:
    result = outcome(migration, recorded, status, step_reports(migration, recorded))
    return result.decided_by(by, reason).noting(*notes)
