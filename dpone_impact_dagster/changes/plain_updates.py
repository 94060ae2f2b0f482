"""An UPDATE as the text of its parts, so that its expressions can be computed again."""

from dataclasses import dataclass

from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.steps import Step

_ENDS = ("RETURNING", "SETTINGS", "IN PARTITION")


@dataclass(frozen=True)
class PlainUpdate:
    alias: str
    values: dict[str, str]
    sources: str
    where: str


def plain_updates(step: Step) -> list[PlainUpdate]:
    try:
        return [update for cursor in cursors(step.sql, step.dialect) if (update := _read(cursor))]
    except Unreadable:
        return []


def _read(cursor: Cursor) -> PlainUpdate | None:
    """`UPDATE t [AS a] SET …`, or ClickHouse's `ALTER TABLE t UPDATE …`."""
    verb = cursor.take("UPDATE ONLY", "UPDATE", "ALTER TABLE")
    if not verb:
        return None
    alias = cursor.table().name
    cursor.cluster()
    if verb == "ALTER TABLE":
        cursor = cursor.after("UPDATE")
    else:
        cursor.take("AS")
        alias = alias if cursor.sees("SET") else cursor.column()
        cursor.expect("SET")
    values = _assignment(cursor)
    while cursor.take(","):
        values |= _assignment(cursor)
    sources = cursor.until("WHERE", *_ENDS).text if cursor.take("FROM") else ""
    where = cursor.until(*_ENDS, ",").text if cursor.take("WHERE") else ""
    return PlainUpdate(cursor.dialect.fold_column(alias, quoted=True), values, sources, where)


def _assignment(cursor: Cursor) -> dict[str, str]:
    """Pass `a = 1` or `(a, b) = (1, 2)`."""
    several = cursor.sees("(")
    names = cursor.columns() if several else (cursor.column(),)
    cursor.expect("=")
    value = cursor.until(",", "FROM", "WHERE", *_ENDS)
    text = value.text
    while cursor.peek(-1).key == "DISTINCT" and cursor.take("FROM"):
        text += " FROM " + cursor.until(",", "FROM", "WHERE", *_ENDS).text
    if not several:
        return {} if text.upper() == "DEFAULT" else {names[0]: text}
    value.take("ROW")
    items = value.unwrapped().split()
    if value.unwrapped().sees("SELECT", "WITH") or len(items) != len(names):
        return {}
    return {name: item.text for name, item in zip(names, items, strict=True)}
