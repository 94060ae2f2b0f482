"""What it means that other SQL ran under a migration's name, or its SQL under another name."""

from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import History
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.run.stops import blocked
from dpone_impact_dagster.changes.steps import Step, words_in
from dpone_impact_dagster.dialects import Dialect, dialect_for
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration


def earlier_versions(ledger: Ledger, migration: Migration) -> dict[str, History]:
    """Packs often share a file name, so another one counts only if it changes the same table."""
    if migration.pack is None:
        return ledger.other_versions()
    table, dialect = migration.pack.table.name.casefold(), dialect_for(migration.engine)
    return {
        pack_id: other
        for pack_id, other in ledger.other_versions().items()
        if any(_names(event.sql, table, dialect) for event in other.started)
    }


def _names(sql: str, table: str, dialect: Dialect) -> bool:
    shadow = f"__dpone_shadow_{table}_"
    return any(word == table or word.startswith(shadow) for word in words_in(sql, dialect))


def repetition(ledger: Ledger, migration: Migration, steps: Sequence[Step]) -> Finding:
    """A note on finished content that comes back under a new name.

    A script may mean to redo what a later one undid, and then it must not pass for applied.
    """
    ran = f"The same SQL already ran here as {ledger.recorded_as}"
    tables = {table.name.casefold() for step in steps for table in step.tables}
    dialect = dialect_for(migration.engine)
    for name, sql in ledger.ran_since() if migration.pack is None else ():
        if not tables or tables & words_in(sql, dialect):
            raise blocked(
                "migration.repeated",
                f"{ran}, and {name} may have undone it since. To run it again, give it an id of "
                "its own: begin the file with `-- dpone-impact: phase again`. If the file was "
                "only renamed, run `dpone-impact mark-applied`.",
            )
    return Finding("migration.same_content", f"{ran}, so it was not run again.")


def inheritance(
    ledger: Ledger, migration: Migration, steps: Sequence[Step]
) -> tuple[str | None, list[events.Event]]:
    """The unfinished version that this one corrects, and the events that carry its steps over."""
    name = migration.name
    for pack_id, other in earlier_versions(ledger, migration).items():
        # dpone writes each new pack for a table to the same file, and drift guards those.
        if other.stage.is_applied and migration.pack is None:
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
    for event in other.started:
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
