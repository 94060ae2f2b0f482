"""The part of a catalog that is watched, and how two states of it differ."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dpone_impact_dagster.changes.rules import change_for
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.drift.loaders import is_scratch, variant_of
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.drift import KnownColumn, KnownTable
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import TableName

Tables = dict[TableName, KnownTable]


def by_name(tables: Iterable[KnownTable]) -> Tables:
    return {known.table: known for known in tables}


def tables_in(snapshot: Snapshot) -> Tables:
    """Partitions come and go by design, and have the columns of their parent."""
    found = [
        KnownTable(
            relation.table,
            tuple(KnownColumn(c.name, c.type, c.nullable) for c in relation.columns),
            is_view=relation.kind.lower().endswith("view"),
        )
        for relation in snapshot.relations
        if not relation.parents
    ]
    if not snapshot.is_complete:
        found = [KnownTable(t.table, tuple(map(KnownColumn, t.columns))) for t in snapshot.tables]
    # Without the database, as a migration names it: dbt may have been compiled against another.
    named = (replace(known, table=replace(known.table, database="")) for known in found)
    return by_name(known for known in named if not is_scratch(known.table))


def with_newcomers(known: Tables, now: Tables) -> Tables:
    """Remember what has appeared, so that it is missed if it goes again."""
    grown = dict(known)
    for name, table in now.items():
        if (old := known.get(name)) is None:
            grown[name] = replace(table, is_new=True)
            continue
        present, names = {c.name: c for c in table.columns}, {c.name for c in old.columns}
        kept = [
            column if column.type else present.get(column.name, column) for column in old.columns
        ]
        added = [replace(c, is_new=True) for c in table.columns if c.name not in names]
        grown[name] = replace(old, columns=(*kept, *added), is_view=table.is_view)
    return grown


def differences(known: Tables, now: Tables, dialect: Dialect) -> Iterator[Change]:
    """`known` has been through `with_newcomers`."""
    for name, old in sorted(known.items()):
        noun = "view" if old.is_view else "table"
        if (table := now.get(name)) is None:
            yield change_for(f"drop_{noun}", name, detail=noun)
            continue
        if old.is_new:
            yield change_for("create_table", name, detail=noun)
        present = {column.name: column for column in table.columns}
        for column in old.columns:
            yield from _of_column(name, column, present, dialect)


def was_new(change: Change, known: Tables) -> bool:
    """Whether it only takes back something that had appeared."""
    if not (change.table and change.kind.startswith("drop_") and change.kind != "drop_not_null"):
        return False
    old = known[change.table]
    if change.column is None:
        return old.is_new
    return any(column.is_new for column in old.columns if column.name == change.column)


def without(known: Tables, gone: Iterable[Change]) -> Tables:
    left = dict(known)
    for change in gone:
        assert change.table
        table = left.pop(change.table)
        if change.column:
            columns = tuple(column for column in table.columns if column.name != change.column)
            left[change.table] = replace(table, columns=columns)
    return left


def _of_column(
    table: TableName, old: KnownColumn, present: dict[str, KnownColumn], dialect: Dialect
) -> Iterator[Change]:
    if (column := present.get(old.name)) is None:
        yield change_for("drop_column", table, column=old.name)
        return
    if old.is_new and (original := variant_of(old.name)) in present:
        yield change_for("companion_column", table, column=original, after=old.name)
    elif old.is_new:
        yield change_for("add_column", table, column=old.name)
    if old.type != column.type and not dialect.same_type(old.type, column.type):
        yield change_for("change_type", table, column=old.name, before=old.type, after=column.type)
    elif old.nullable != column.nullable:
        kind = "drop_not_null" if column.nullable else "set_not_null"
        yield change_for(kind, table, column=old.name)
