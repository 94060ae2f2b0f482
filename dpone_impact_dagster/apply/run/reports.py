"""What the ledger says, as the model's types."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, Literal

from dpone_impact_dagster.apply.ledger.state import History
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.changes.steps import ROLLBACK_PHASE, statements_of
from dpone_impact_dagster.model.execution import Outcome, Progress, Stage, StepReport
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.targets import Target

_Status = Literal["pending", "started", "executed", "done", "failed"]


def progress(target: Target, migration: Migration) -> Progress:
    """Where the migration stands. It takes no lock and writes nothing."""
    return progress_from(migration, Ledger(target, migration).history)


def progress_from(migration: Migration, history: History) -> Progress:
    return Progress(
        stage=history.stage,
        steps=step_reports(migration, history),
        phases_done=tuple(history.phases_done),
        authorization=history.authorization if history.stage != Stage.PENDING else None,
    )


def step_reports(
    migration: Migration,
    history: History,
    executed: Collection[int] = (),
    *,
    rollback: bool = False,
) -> tuple[StepReport, ...]:
    def status(number: int) -> _Status:
        if number in history.done:
            return "executed" if number in executed else "done"
        if number in history.errors:
            return "failed"
        return "started" if history.has_started(number) else "pending"

    undoing = [(ROLLBACK_PHASE, statement, False) for statement in migration.rollback]
    return tuple(
        StepReport(
            number=statement.number,
            name=statement.name,
            phase=phase,
            operation_type="validation" if validates else "sql",
            sql=statement.sql,
            status=status(statement.number),
            error=history.errors.get(statement.number),
        )
        for phase, statement, validates in (undoing if rollback else statements_of(migration))
    )


def outcome(migration: Migration, history: History, **fields: Any) -> Outcome:
    if leave := fields.pop("leave", history.authorization):
        given = {"impact_plan_id": leave.impact_plan_id, "basis": leave.basis}
        fields = given | {"approvers": leave.approvers} | fields
    return Outcome(
        migration=migration.name,
        pack_id=migration.pack_id,
        stage=history.stage,
        finished_at=datetime.now(UTC),
        phases_done=tuple(history.phases_done),
        **fields,
    )
