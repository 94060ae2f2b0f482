"""Reading a backfill's SELECT: which expression over the old table fills which new column.

This is a pack's `shadow.projection`, taken from the SQL that the pack's id covers.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.dialects import Dialect, Token, unquote
from dpone_impact_dagster.model.tables import TableName, TableShape

_CONVERTS = re.compile(r"(TRY_|ACCURATE)?CAST\w*|TO(U?INT|FLOAT|DECIMAL|DATE|DATETIME)\d*(OR\w+)?")
_REGROUPS = {"JOIN", "GROUP", "HAVING", "QUALIFY", "LIMIT", "UNION", "INTERSECT", "ON", "PREWHERE"}


class Carried(Struct, frozen=True):
    column: str
    expression: str
    # The old column, if the expression does no more than convert it.
    source: str | None = None


class Copy(Struct, frozen=True):
    columns: tuple[Carried, ...]
    # What the expressions call the old table.
    alias: str
    where: str | None = None


class BackfillRows(Struct, frozen=True):
    """The rows that any backfill writes, under the names of the new columns."""

    rows: str
    # The same rows before the conversions of `carried`, whose expressions read from these.
    raw_rows: str
    carried: tuple[Carried, ...]


def read_output(
    fill: Step, old: TableShape, filled: Sequence[str], dialect: Dialect
) -> BackfillRows | None:
    """`filled` are the columns that an INSERT without a list writes. None if it has no query."""
    if not (query := _query_of(fill)):
        return None
    names = _columns_named(fill, filled)
    raw, carried = _Select(query, [column.name for column in old.columns], dialect).raw(names)
    header = f"({', '.join(map(dialect.quote, names))})" if names else ""
    rows, raw_rows = (f"({sql}\n) AS written{header} WHERE true" for sql in (query, raw))
    read = {column.column for column in carried}
    # The rest are computed or hidden in a star, and are judged by their names.
    rest = [Carried(name, dialect.quote(name)) for name in names or filled if name not in read]
    return BackfillRows(rows, raw_rows, (*carried, *rest))


def _query_of(fill: Step) -> str | None:
    action = fill.actions[0]
    return action.query if isinstance(action, act.Insert | act.CreateTable) else None


def _columns_named(fill: Step, filled: Sequence[str]) -> list[str]:
    """The columns that the query fills, in order. Empty if it names them itself."""
    action = fill.actions[0]
    if isinstance(action, act.CreateTable):
        return [column.name for column in action.columns]
    if not isinstance(action, act.Insert) or re.search(r"(?i)\bBY\s+NAME\b", fill.sql):
        return []
    return list(action.columns or filled)


def read_copy(
    fill: Step, source: TableName, old: TableShape, new: TableShape | None, dialect: Dialect
) -> Copy | None:
    """None unless the step copies row for row from `source` alone."""
    if len(fill.actions) > 1 or not (query := _query_of(fill)):
        return None
    select = _Select(query, [column.name for column in old.columns], dialect)
    if (copy := select.copy_of(source)) is None:
        return None
    names = _columns_named(fill, [column.name for column in (new.columns if new else ())])
    if not names:
        return copy if all(carried.column for carried in copy.columns) else None
    # Only PostgreSQL lets a SELECT leave out the last columns.
    spare = len(names) - len(copy.columns)
    if spare < 0 or (spare and not dialect.pads_short_inserts):
        return None
    pairs = zip(names, copy.columns, strict=False)
    return Copy(tuple(Carried(n, c.expression, c.source) for n, c in pairs), copy.alias, copy.where)


def only_converts(expression: str, column: str, dialect: Dialect) -> bool:
    """Whether the expression is `column`, converted or as it is."""
    reader = _Select(expression, [column], dialect)
    return any(reader.source(cursor) for cursor in cursors(expression, dialect))


class _Select:
    def __init__(self, sql: str, columns: Sequence[str], dialect: Dialect) -> None:
        self._sql, self._dialect = sql, dialect
        self._columns = {dialect.fold_column(name, quoted=True): name for name in columns}

    def copy_of(self, source: TableName) -> Copy | None:
        select = self._cursor()
        if not select or select.holds("DISTINCT", *_REGROUPS):
            return None
        items = select.until("FROM")
        if not select.take("FROM") or (items and not items.take("SELECT")):
            return None
        if not (alias := self._alias(select.until("WHERE", "SETTINGS", "ORDER"), source)):
            return None
        where = select.until("SETTINGS", "ORDER").text if select.take("WHERE") else None
        # DuckDB lets a query start with FROM.
        carried = [self._item(item) for item in items.split()] if items else [self._star(items)]
        if None in carried:
            return None
        return Copy(tuple(column for item in carried if item for column in item), alias, where)

    def raw(self, names: Sequence[str]) -> tuple[str, list[Carried]]:
        """The query without its conversions of old columns, and how to convert each afterwards."""
        if not (select := self._cursor()):
            return self._sql, []
        rest = select.after("SELECT")
        if rest.take("DISTINCT") and rest.take("ON"):
            rest.step()
        items = rest.until("FROM").split()
        if (
            rest.holds("GROUP", "UNION")
            or any(map(_is_star, items))
            or (names and len(names) != len(items))
        ):
            return self._sql, []
        sql = self._sql
        carried: list[Carried] = []
        for at, item in reversed(list(enumerate(items))):
            expression, alias = _aliased(item)
            if not (value := self._converted(expression)):
                continue
            name = names[at] if names else self.name(alias or value.tokens[-1])
            start, end = expression.tokens[0].start, expression.tokens[-1].end
            conversion = sql[start : value.tokens[0].start], sql[value.tokens[-1].end : end]
            carried.insert(
                0, Carried(name, self._dialect.quote(name).join(conversion), self.source(value))
            )
            sql = sql[:start] + value.text + sql[end:]
        return sql, carried

    def source(self, expression: Cursor) -> str | None:
        value = self._converted(expression)
        return self._columns[self.name(value.tokens[-1])] if value else None

    def name(self, token: Token) -> str:
        return self._dialect.fold_column(unquote(token, self._dialect), quoted=token.kind == "name")

    def _cursor(self) -> Cursor | None:
        return next((cursor.unwrapped() for cursor in cursors(self._sql, self._dialect)), None)

    def _alias(self, origin: Cursor, source: TableName) -> str | None:
        """What the query calls `source`, if that is all that its FROM clause holds."""
        origin.take("ONLY")
        try:
            if origin.table().name.casefold() != source.name.casefold():
                return None
        except Unreadable:
            return None
        own = origin.peek(-1)
        alias = [token for token in origin.tokens if token.key not in ("AS", "FINAL")] or [own]
        return alias[0].text if len(alias) == 1 and alias[0].kind in ("word", "name") else None

    def _item(self, item: Cursor) -> list[Carried] | None:
        if item.peek(1).key == "." and item.peek(2).key == "*":
            item.step()
            item.step()
        if not item or item.sees("COLUMNS"):
            return None
        if item.take("*"):
            return self._star(item)
        expression, alias = _aliased(item)
        source = self.source(expression)
        return [Carried((self.name(alias) if alias else source) or "", expression.text, source)]

    def _star(self, modifiers: Cursor) -> list[Carried] | None:
        quote = self._dialect.quote
        columns = {key: Carried(name, quote(name), name) for key, name in self._columns.items()}
        while modifiers:
            word = modifiers.take("EXCEPT", "EXCLUDE", "REPLACE")
            if not (word and modifiers.sees("(") and (inside := modifiers.group())):
                return None
            for item in filter(None, inside.split()):
                if word != "REPLACE":
                    columns.pop(self.name(item.tokens[-1]), None)
                elif replaced := self._item(item):
                    columns[replaced[0].column] = replaced[0]
        return list(columns.values())

    def _converted(self, expression: Cursor) -> Cursor | None:
        """The mention of an old column, if the expression does no more than convert it."""
        rest, tokens = expression.copy(), expression.tokens
        if len(tokens) == 1 or (len(tokens) == 3 and tokens[1].key == "."):
            is_name = tokens[-1].kind in ("word", "name")
            return rest if is_name and self.name(tokens[-1]) in self._columns else None
        value = rest.until("::", ":")
        if rest.take("::", ":"):
            is_type = all(t.kind != "symbol" or t.key in "::(),[]." for t in rest.tokens)
            return self._converted(value) if value and rest and is_type else None
        if not (value and _CONVERTS.fullmatch(value.step().key) and value.sees("(")):
            return None
        argument = value.group().until("AS", ",")
        return None if value else self._converted(argument)


def _is_star(item: Cursor) -> bool:
    keys = [token.key for token in item.tokens]
    return bool(item.sees("*", "COLUMNS")) or (".", "*") in pairwise(keys)


def _aliased(item: Cursor) -> tuple[Cursor, Token | None]:
    rest, tokens = item.copy(), item.tokens
    expression = rest.until("AS")
    if rest.take("AS") and rest:
        return expression, rest.peek()
    if len(tokens) > 1 and (tokens[-2].key == ")" or tokens[-2].kind in ("name", "string")):
        last = tokens[-1]
        if last.kind in ("word", "name") and last.key not in ("END", "ISNULL"):
            return item.without_last(), last
    return expression, None
