"""What it means that other SQL once ran under a migration's name."""

from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply import events
from dpone_impact_dagster.apply.history import History
from dpone_impact_dagster.apply.ledger import Ledger
from dpone_impact_dagster.apply.steps import Step
from dpone_impact_dagster.apply.stops import blocked
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration


def inheritance(
    ledger: Ledger, migration: Migration, steps: Sequence[Step]
) -> tuple[str | None, list[events.Event]]:
    """The unfinished version that this one corrects, and the events that carry its steps over."""
    name = migration.name
    for pack_id, other in ledger.other_versions().items():
        # dpone writes each new pack for a table to the same file, and drift guards those.
        if other.stage in (Stage.APPLIED, Stage.MARKED) and migration.pack is None:
            raise blocked(
                "migration.edited",
                f"{name} was already applied as {short(pack_id)}, and has been edited since: it "
                f"is now {short(migration.pack_id)}. Restore the file, and put the further change "
                "in a new migration.",
            )
        if other.stage == Stage.PARTIAL:
            return pack_id, _carried_over(other, name, steps)
    return None, []


def _carried_over(other: History, name: str, steps: Sequence[Step]) -> list[events.Event]:
    ours = {step.number: step.sql for step in steps}
    started: list[events.Done | events.Intent] = [*other.done.values()]
    started += [other.in_doubt] if other.in_doubt else []
    for event in started:
        if ours.get(event.step) != event.sql:
            raise blocked(
                "migration.edited",
                f"An earlier version of {name} is half applied, and its step {event.step} has "
                f"been edited since it ran: {event.sql}. Only steps that have not started may "
                "change. Restore that step, or retire the earlier version with "
                "`dpone-impact abandon`.",
            )
    carried: list[events.Event] = [
        replace(done, known_by="earlier_version") for done in other.done.values()
    ]
    carried += [seen for seen in other.witnessed.values() if other.has_started(seen.step)]
    carried += [events.Reopened((n,), "carried over", sql) for n, sql in other.to_clear.items()]
    if doubt := other.in_doubt:
        error = other.errors.get(doubt.step)
        carried += [doubt, events.Failed(doubt.step, error)] if error else [doubt]
    return carried
