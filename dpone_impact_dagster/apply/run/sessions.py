"""Giving a new connection what earlier steps left in the old one."""

from collections.abc import Sequence

from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.run.stops import Stop
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.copied_columns import is_unrepeatable
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.wording import listed


def is_temporary(step: Step, steps: Sequence[Step]) -> bool:
    """Whether all that the step changes ends with the connection."""
    made = (c for s in steps if s.number <= step.number for c in s.each(act.CreateTable))
    temporary = {create.table.name for create in made if create.temporary}
    return bool(step.written_tables) and all(
        table.name in temporary and table.schema in ("", "temp", "pg_temp")
        for table in step.written_tables
    )


def steps_to_replay(steps: Sequence[Step], recorded: LedgerState) -> list[Step]:
    """Done steps that set something, or built a temporary table that is still needed."""
    done = [step for step in steps if step.number in recorded.done and not step.validates]
    left = [step for step in steps if step.number not in recorded.done]
    temporary = {c.table.name for s in done for c in s.each(act.CreateTable) if c.temporary}
    needed = sorted(name for name in temporary if any(name.casefold() in s.words for s in left))
    building = [step for step in done if needed and is_temporary(step, done)]
    if building:
        _check_rebuildable(building, done, needed)
    return [
        step
        for step in done
        if step in building
        or (step.changes_nothing and any(not s.local for s in step.each(act.SessionSetting)))
    ]


def _check_rebuildable(building: list[Step], done: list[Step], needed: list[str]) -> None:
    """Refuse if, built again, it could hold other rows than those that later steps have used."""
    for step in done:
        if step.number < building[0].number or step.changes_nothing:
            continue
        earlier = [b for b in building if b.number < step.number]
        if step in building:
            differs = step.does(act.Unknown)  # and the code that it calls would run twice
        else:
            is_used = any(name.casefold() in step.words for name in needed)
            differs = (
                not step.tables
                or any(b.mentions(table) for b in earlier for table in step.tables)
                or (is_used and any(is_unrepeatable(b.sql, b.dialect) for b in earlier))
            )
        if differs:
            lost = Code.TEMPORARY_TABLE_LOST.finding(tables=listed(needed), step=step)
            raise Stop("outcome_unknown", lost)
