"""What it means that other SQL ran under a migration's name, or its SQL under another name."""

from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.run.stops import blocked
from dpone_impact_dagster.changes.steps import Step, words_in
from dpone_impact_dagster.dialects import Dialect, dialect_for
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration


def earlier_versions(ledger: Ledger, migration: Migration) -> dict[str, LedgerState]:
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


def undone_by(ledger: Ledger, migration: Migration, steps: Sequence[Step]) -> str | None:
    """For finished SQL that comes back under a new name: a later migration that may have undone it.

    Then the file may be meant to run again, and it must not pass for applied.
    """
    if migration.pack or ledger.knows_name or not ledger.state.stage.finished:
        return None
    tables = {table.name.casefold() for step in steps for table in step.tables}
    dialect = dialect_for(migration.engine)
    for name, sql in ledger.ran_since():
        if not tables or tables & words_in(sql, dialect):
            return name
    return None


def inheritance(
    ledger: Ledger, migration: Migration, steps: Sequence[Step]
) -> tuple[str | None, list[events.Event]]:
    """The unfinished version that this one corrects, and the events that carry its steps over."""
    name = migration.name
    for pack_id, other in earlier_versions(ledger, migration).items():
        # dpone writes each new pack for a table to the same file, and drift guards those.
        if other.stage.is_applied and migration.pack is None:
            raise blocked(
                Code.EDITED_SINCE_APPLIED.finding(
                    name=name, was=short(pack_id), now=short(migration.pack_id)
                )
            )
        if other.stage == Stage.PARTIAL:
            return pack_id, _carried_over(other, name, steps)
    return None, []


def _carried_over(other: LedgerState, name: str, steps: Sequence[Step]) -> list[events.Event]:
    ours = {step.number: step.sql for step in steps}
    for event in other.started:
        if ours.get(event.step) != event.sql:
            raise blocked(
                Code.STARTED_STEP_EDITED.finding(name=name, step=event.step, sql=event.sql)
            )
    carried: list[events.Event] = [
        replace(done, known_by="earlier_version") for done in other.done.values()
    ]
    carried += [seen for seen in other.witnessed.values() if other.has_started(seen.step)]
    carried += [events.Reopened((n,), "carried over", sql) for n, sql in other.to_clear.items()]
    if doubt := other.in_doubt:
        carried += filter(None, [doubt, other.failures.get(doubt.step)])
    return carried
