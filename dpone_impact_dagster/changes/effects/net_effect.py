"""A migration's changes: from its SQL, and for a pack also from what it says of the table."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import Background
from dpone_impact_dagster.changes.effects.columns import ColumnHistory
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.effects.replay import Replay
from dpone_impact_dagster.changes.parsing import tables_read
from dpone_impact_dagster.changes.rules import change_for
from dpone_impact_dagster.changes.search_path import SearchPath
from dpone_impact_dagster.changes.shapes import column_differences, layout_differences
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.dialects import Dialect, dialect_for
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.migration import Migration, Pack
from dpone_impact_dagster.model.tables import TableName

_ALIASES = ("rename_alias", "target_alias_only")
# Comparing `actual` with `desired` finds these again.
_COMPARED = (
    *("create_or_verify", "column_missing", "column_type"),
    *("engine", "order_by", "primary_key", "partition_by", "ttl"),
)


def find_changes(migration: Migration, background: Background | None = None) -> tuple[Change, ...]:
    """The net effect of all phases, in order. The rollback is no part of it."""
    dialect, pack = dialect_for(migration.engine), migration.pack
    shapes = {pack.table: pack.actual} if pack and pack.actual else {}
    replay = Replay(dialect, shapes, background or Background())
    for step in migration_steps(migration):
        replay.run(step)
    changes = replay.journal.since()
    if pack:
        changes += _intended(pack, changes, dialect)
    return tuple(dict.fromkeys(changes))


def touched_tables(migration: Migration) -> frozenset[TableName]:
    """Every table that the migration creates, changes or reads, under each of its names."""
    dialect, path = dialect_for(migration.engine), SearchPath()
    found = {migration.pack.table} if migration.pack else set()
    for step in migration_steps(migration):
        named = tables_read(step.sql, dialect)
        for action in step.actions:
            path.follow(action)
            named.update(_named_in(action))
        found.update(table for name in named for table in path.candidates(name))
    return frozenset(found)


def _named_in(action: act.Action) -> Iterator[TableName]:
    if isinstance(action, act.Block):
        yield from action.reads
        yield from (table for inner in action.actions for table in _named_in(inner))
    elif isinstance(action, act.TableAction):
        values = (getattr(action, field) for field in action.__struct_fields__)
        yield from (value for value in values if isinstance(value, TableName))


def _intended(pack: Pack, from_sql: Sequence[Change], dialect: Dialect) -> list[Change]:
    """What the pack means to change, where its SQL does not already show it."""
    table, journal = pack.table, Journal()
    done = [change for change in from_sql if change.table == table]
    renamed = [c for c in done if c.kind == "rename_column"]
    columns_done = {c.column for c in done} | {c.after for c in renamed}
    if pack.actual:
        columns = ColumnHistory(pack.actual.columns)
        for action in column_differences(table, pack.actual, pack.desired, dialect):
            columns.judge(action, table, journal)
        for change in layout_differences(table, pack.actual, pack.desired, dialect, complete=False):
            if not any(c.kind == change.kind for c in done):
                journal.append(change)
    found = [c for c in journal.since() if c.column is None or c.column not in columns_done]

    for listed in pack.listed_changes:
        if listed.change_type in _ALIASES:
            old, new = (
                dialect.fold_column(str(n), quoted=True) for n in (listed.actual, listed.desired)
            )
            if not any(c.column == old for c in renamed):
                alias = change_for("rename_alias", table, column=old, before=old, after=new)
                found.append(_beside(alias, [c for c in done if c.column == new]))
        elif listed.change_type.startswith("table_setting"):
            if not any(c.kind in ("tune_table", "cutover") for c in done):
                name = listed.path.rpartition(".")[2]
                found.append(change_for("tune_table", table, detail=f"setting {name}"))
        elif listed.change_type not in _COMPARED:
            detail = f"{listed.change_type} at {listed.path}"
            found.append(change_for("listed_change", table, detail=detail))
    return found


def _beside(change: Change, others: Sequence[Change]) -> Change:
    """The change, at the statement of the first of the others."""
    return (
        replace(change, phase=others[0].phase, statement=others[0].statement) if others else change
    )
