"""How one shape of a table differs from another."""

from collections.abc import Iterator

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing.cursor import Unreadable
from dpone_impact_dagster.changes.parsing.definitions import column_type, default_of
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.rules import change_for
from dpone_impact_dagster.dialects import Dialect, canonical_type, tokenize, unquote
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.tables import Column, TableName, TableShape


def shape_of(table: act.CreateTable) -> TableShape:
    return TableShape(
        columns=tuple(Column(c.name, c.type, not c.not_null) for c in table.columns),
        engine=table.engine,
        order_by=table.order_by,
        primary_key=table.primary_key,
        partition_by=table.partition_by,
        ttl=table.ttl,
    )


def column_differences(
    table: TableName, old: TableShape, new: TableShape, dialect: Dialect
) -> Iterator[act.TableAction]:
    """The actions that would turn the old columns into the new."""
    before, after = ({c.name: c for c in shape.columns} for shape in (old, new))
    # On ClickHouse it is the type that admits NULL.
    flagged = dialect.engine != "clickhouse"
    yield from (act.DropColumn(table, name) for name in before if name not in after)
    for name, column in after.items():
        type_, default = _declared(column.type, dialect)
        if name not in before:
            required = flagged and not column.nullable
            yield act.AddColumn(table, act.ColumnDefinition(name, type_, required, default))
            continue
        old_type, _ = _declared(before[name].type, dialect)
        if canonical_type(type_, dialect) != canonical_type(old_type, dialect):
            yield act.ChangeType(table, name, type_)
        if flagged and column.nullable != before[name].nullable:
            loosened = act.Alteration(table, "drop_not_null", name)
            yield loosened if column.nullable else act.SetNotNull(table, name)


def moved_column(old: TableShape, new: TableShape) -> str | None:
    """The first column that stands elsewhere among those that both shapes have."""
    before, after = ([c.name for c in shape.columns] for shape in (old, new))
    shared = set(before) & set(after)
    pairs = zip(*([n for n in names if n in shared] for names in (before, after)), strict=True)
    return next((now for was, now in pairs if was != now), None)


def layout_differences(
    table: TableName, old: TableShape, new: TableShape, dialect: Dialect, *, complete: bool
) -> Iterator[Change]:
    """Unless `new` is `complete`, what it leaves out stays as it was."""
    before, after = _layout(old), _layout(new)
    for part, value in after.items():
        if (value or complete) and _plain(value, dialect) != _plain(before[part], dialect):
            if part != "TTL":
                yield change_for(
                    "change_layout", table, before=before[part], after=value, detail=part
                )
            elif value:
                yield change_for("expire_rows", table, after=value, detail="a TTL")


def _layout(shape: TableShape) -> dict[str, str | None]:
    # A primary key that repeats the sort key says nothing more.
    sort_key, primary_key = (
        ", ".join(k).replace("`", "") for k in (shape.order_by, shape.primary_key)
    )
    return {
        "engine": shape.engine,
        "sort key": sort_key or None,
        "primary key": primary_key if primary_key not in ("", sort_key) else None,
        "partition key": shape.partition_by,
        "TTL": shape.ttl,
    }


def _plain(expression: str | None, dialect: Dialect) -> list[str]:
    tokens = tokenize(expression or "", dialect)
    return [unquote(t, dialect) for t in tokens if t.kind != "comment" and t.key not in ("(", ")")]


def _declared(text: str, dialect: Dialect) -> tuple[str, str | None]:
    """dpone lets a default or a codec ride in a column's type."""
    try:
        [cursor] = cursors(text, dialect)
        return column_type(cursor), default_of(cursor)
    except (ValueError, Unreadable):
        return text, None
