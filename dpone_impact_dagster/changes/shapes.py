"""How one shape of a table differs from another."""

import re
from collections.abc import Iterator

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing.cursor import Unreadable
from dpone_impact_dagster.changes.parsing.definitions import column_type, default_of
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.rules import change_for
from dpone_impact_dagster.dialects import Dialect, tokenize, unquote
from dpone_impact_dagster.model.changes import Change, LayoutPart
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
    flagged = not dialect.null_in_type
    yield from (act.DropColumn(table, name) for name in before if name not in after)
    for name, column in after.items():
        type_, default = _declared(column.type, dialect)
        if name not in before:
            required = flagged and not column.nullable
            yield act.AddColumn(table, act.ColumnDefinition(name, type_, required, default))
            continue
        old_type, _ = _declared(before[name].type, dialect)
        if not dialect.same_type(type_, old_type):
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


def differing_parts(
    old: TableShape, new: TableShape, dialect: Dialect
) -> Iterator[tuple[LayoutPart, str | None, str | None]]:
    before, after = _layout(old), _layout(new)
    for part in LayoutPart:
        if _plain(before[part], dialect) != _plain(after[part], dialect):
            yield part, before[part], after[part]


def layout_differences(
    table: TableName, old: TableShape, new: TableShape, dialect: Dialect, *, complete: bool
) -> Iterator[Change]:
    """Unless `new` is `complete`, what it leaves out stays as it was."""
    for part, before, after in differing_parts(old, new, dialect):
        if part != LayoutPart.TTL and (after or complete):
            yield change_for("change_layout", table, before=before, after=after, detail=part)
        elif after:
            yield change_for("expire_rows", table, after=after, detail="a TTL")


def _layout(shape: TableShape) -> dict[LayoutPart, str | None]:
    # A primary key that repeats the sort key says nothing more.
    sort_key, primary_key = (
        ", ".join(k).replace("`", "") for k in (shape.order_by, shape.primary_key)
    )
    return {
        LayoutPart.ENGINE: shape.engine,
        LayoutPart.SORT_KEY: sort_key or None,
        LayoutPart.PRIMARY_KEY: primary_key if primary_key not in ("", sort_key) else None,
        LayoutPart.PARTITION_KEY: shape.partition_by,
        LayoutPart.TTL: shape.ttl,
    }


def _plain(expression: str | None, dialect: Dialect) -> list[str]:
    """Without what a catalog prints otherwise than a person writes it."""
    sql = re.sub(r"(?i)\bINTERVAL\s+(\d+)\s+([a-z]+?)s?\b", r"toInterval\2(\1)", expression or "")
    sql = re.sub(r"(?i)\btoInterval[a-z]+", lambda call: call[0].lower(), sql)
    idle = ("(", ")", "TUPLE", "DELETE")
    tokens = (t for t in tokenize(sql, dialect) if t.kind != "comment" and t.key not in idle)
    return [unquote(token, dialect) for token in tokens]


def _declared(text: str, dialect: Dialect) -> tuple[str, str | None]:
    """dpone lets a default or a codec ride in a column's type."""
    try:
        [cursor] = cursors(text, dialect)
        return column_type(cursor), default_of(cursor)
    except (ValueError, Unreadable):
        return text, None
