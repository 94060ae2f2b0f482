"""What the ledger says, as the model's types."""

from collections.abc import Collection, Iterable
from typing import Literal

from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.ledger.versions import undone_by
from dpone_impact_dagster.apply.run.stops import Stop
from dpone_impact_dagster.changes.steps import ROLLBACK_PHASE, migration_steps, statements_of
from dpone_impact_dagster.model.execution import Outcome, OutcomeStatus, Progress, Stage, StepReport
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.times import utc_now
from dpone_impact_dagster.targets import Target

_Status = Literal["pending", "started", "executed", "done", "failed"]


def progress(target: Target, migration: Migration) -> Progress:
    """Where the migration stands. It takes no lock and writes nothing."""
    ledger = Ledger(target, migration)
    is_in_doubt = undone_by(ledger, migration, migration_steps(migration, target.home()))
    return progress_from(migration, LedgerState() if is_in_doubt else ledger.state)


def progress_from(migration: Migration, recorded: LedgerState) -> Progress:
    return Progress(
        stage=recorded.stage,
        steps=step_reports(migration, recorded),
        phases_done=tuple(recorded.phases_done),
        authorization=recorded.authorization if recorded.stage != Stage.PENDING else None,
    )


def step_reports(
    migration: Migration,
    recorded: LedgerState,
    executed: Collection[int] = (),
    *,
    rollback: bool = False,
) -> tuple[StepReport, ...]:
    errors = {number: failure.error for number, failure in recorded.failures.items()}

    def status(number: int) -> _Status:
        if number in recorded.done:
            return "executed" if number in executed else "done"
        if number in errors:
            return "failed"
        return "started" if recorded.has_started(number) else "pending"

    undoing = [(ROLLBACK_PHASE, statement, False) for statement in migration.rollback]
    return tuple(
        StepReport(
            number=statement.number,
            name=statement.name,
            phase=phase,
            operation_type="validation" if validates else "sql",
            sql=statement.sql,
            status=status(statement.number),
            error=errors.get(statement.number),
        )
        for phase, statement, validates in (undoing if rollback else statements_of(migration))
    )


def outcome(
    migration: Migration,
    recorded: LedgerState,
    status: OutcomeStatus,
    operations: Iterable[StepReport] = (),
    stop: Stop | None = None,
) -> Outcome:
    return Outcome(
        status=status,
        migration=migration.name,
        pack_id=migration.pack_id,
        stage=recorded.stage,
        finished_at=utc_now(),
        phases_done=tuple(recorded.phases_done),
        operations=tuple(operations),
        blockers=stop.findings if stop else (),
        transient=bool(stop and stop.transient),
    ).under(recorded.authorization)
