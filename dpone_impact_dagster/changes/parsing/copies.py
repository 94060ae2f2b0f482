"""Reading a backfill's SELECT: which expression over the old table fills which new column.

This is a pack's `shadow.projection`, taken from the SQL that the pack's id covers.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.dialects import Dialect, Token, tokenize, unquote
from dpone_impact_dagster.model.tables import TableName, TableShape

_Tokens = Sequence[Token]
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


class Output(Struct, frozen=True):
    """The rows that any backfill writes, under the names of the new columns."""

    rows: str
    # The same rows before the conversions of `carried`, whose expressions read from these.
    raw_rows: str
    carried: tuple[Carried, ...]


def read_output(
    fill: Step, old: TableShape, filled: Sequence[str], dialect: Dialect
) -> Output | None:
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
    return Output(rows, raw_rows, (*carried, *rest))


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
    if spare < 0 or (spare and dialect.engine != "postgres"):
        return None
    pairs = zip(names, copy.columns, strict=False)
    return Copy(tuple(Carried(n, c.expression, c.source) for n, c in pairs), copy.alias, copy.where)


def copies_of(column: str, step: Step, dialect: Dialect) -> Iterator[str]:
    """The columns that an UPDATE of every row sets to `column`, converted or as it is."""
    whole = ("1", "true", "1 = 1")
    if not any(u.fills_nulls or (u.where or "1").lower() in whole for u in step.each(act.Update)):
        return
    tokens = [token for token in tokenize(step.sql, dialect) if token.kind != "comment"]
    assignments = _cut(tokens, "UPDATE" if tokens[0].key == "ALTER" else "SET")[1]
    reader = _Select(step.sql, [column], dialect)
    for assignment in _listed(_cut(assignments, "WHERE")[0]):
        name, value = _cut(assignment, "=")
        if len(name) == 1 and reader.source(value):
            yield reader.name(name[0])


class _Select:
    def __init__(self, sql: str, columns: Sequence[str], dialect: Dialect) -> None:
        self._sql, self._dialect = sql, dialect
        self._columns = {dialect.fold_column(name, quoted=True): name for name in columns}

    def copy_of(self, source: TableName) -> Copy | None:
        tokens = self._tokens()
        outer = {tokens[at].key for at in _outer(tokens)}
        items, origin = _cut(tokens, "FROM")
        if outer & {"DISTINCT", *_REGROUPS} or not origin or (items and items[0].key != "SELECT"):
            return None
        origin, where = _cut(_cut(origin, "SETTINGS", "ORDER")[0], "WHERE")
        named = [token for token in origin if token.key not in ("AS", "FINAL", "ONLY")]
        dots = sum(token.key == "." for token in named)
        if any(t.kind not in ("word", "name") and t.key != "." for t in named):
            return None
        if len(named) - 2 * dots not in (1, 2):
            return None
        if unquote(named[2 * dots], self._dialect).casefold() != source.name.casefold():
            return None
        columns: list[Carried] = []
        for item in _listed(items[1:]) if items else [[Token("symbol", "*", "*", 0)]]:
            if (carried := self._item(item)) is None:
                return None
            columns += carried
        return Copy(tuple(columns), named[-1].text, self._text(where) if where else None)

    def raw(self, names: Sequence[str]) -> tuple[str, list[Carried]]:
        """The query without its conversions of old columns, and how to convert each afterwards."""
        listing, rest = _cut(_cut(self._tokens(), "SELECT")[1], "FROM")
        if len(listing) > 1 and listing[0].key == "DISTINCT":
            listing = _cut(listing, ")")[1] if listing[1].key == "ON" else listing[1:]
        items = list(_listed(listing))
        regroups = any(rest[at].key in ("GROUP", "UNION") for at in _outer(rest))
        starred = any(map(_is_star, items))
        if regroups or starred or (names and len(names) != len(items)):
            return self._sql, []
        sql = self._sql
        carried: list[Carried] = []
        for at, item in reversed(list(enumerate(items))):
            expression, alias = _aliased(item)
            if not (value := self._converted(expression)):
                continue
            name = names[at] if names else self.name((alias or value)[-1])
            start, end = expression[0].start, expression[-1].end
            conversion = sql[start : value[0].start], sql[value[-1].end : end]
            quoted = self._dialect.quote(name)
            carried.insert(0, Carried(name, quoted.join(conversion), self.source(value)))
            sql = sql[:start] + self._text(value) + sql[end:]
        return sql, carried

    def _tokens(self) -> _Tokens:
        tokens = [t for t in tokenize(self._sql, self._dialect) if t.kind != "comment"]
        while tokens[0].key == "(" and list(_outer(tokens)) == [0, len(tokens) - 1]:
            tokens = tokens[1:-1]
        return tokens

    def _item(self, item: _Tokens) -> list[Carried] | None:
        if [token.key for token in item[1:3]] == [".", "*"]:
            item = item[2:]
        if not item or item[0].key == "COLUMNS":
            return None
        if item[0].key == "*":
            return self._star(item[1:])
        expression, alias = _aliased(item)
        source = self.source(expression)
        name = self.name(alias[0]) if alias else source
        return [Carried(name or "", self._text(expression), source)]

    def _star(self, modifiers: _Tokens) -> list[Carried] | None:
        quote = self._dialect.quote
        columns = {key: Carried(name, quote(name), name) for key, name in self._columns.items()}
        starts = [at for at in _outer(modifiers) if modifiers[at].key not in ("(", ")")]
        for start, end in zip(starts, [*starts[1:], len(modifiers)], strict=False):
            word, inside = modifiers[start].key, modifiers[start + 2 : end - 1]
            if word not in ("EXCEPT", "EXCLUDE", "REPLACE") or not inside:
                return None
            for item in _listed(inside):
                if word != "REPLACE":
                    columns.pop(self.name(item[-1]), None)
                elif replaced := self._item(item):
                    columns[replaced[0].column] = replaced[0]
        return list(columns.values())

    def source(self, tokens: _Tokens) -> str | None:
        value = self._converted(tokens)
        return self._columns[self.name(value[-1])] if value else None

    def _converted(self, tokens: _Tokens) -> _Tokens:
        """The mention of an old column, if the expression does no more than convert it."""
        keys = [tokens[at].key for at in _outer(tokens)]
        if len(tokens) == 1 or (len(tokens) == 3 and tokens[1].key == "."):
            is_name = tokens[-1].kind in ("word", "name")
            return tokens if is_name and self.name(tokens[-1]) in self._columns else ()
        if len(keys) == 3 and keys[1] == "(" and _CONVERTS.fullmatch(keys[0]):
            return self._converted(_cut(tokens[2:-1], "AS", ",")[0])
        value, type_ = _cut(tokens, "::", ":")
        plain = all(t.kind != "symbol" or t.key in "::(),[]." for t in type_)
        return self._converted(value) if value and type_ and plain else ()

    def name(self, token: Token) -> str:
        return self._dialect.fold_column(unquote(token, self._dialect), quoted=token.kind == "name")

    def _text(self, tokens: _Tokens) -> str:
        return self._sql[tokens[0].start : tokens[-1].end]


def _is_star(item: _Tokens) -> bool:
    keys = [token.key for token in item]
    return keys[:1] in (["*"], ["COLUMNS"]) or (".", "*") in pairwise(keys)


def _aliased(item: _Tokens) -> tuple[_Tokens, _Tokens]:
    expression, alias = _cut(item, "AS")
    if not alias and len(item) > 1 and _is_bare_alias(item[-2], item[-1]):
        return item[:-1], item[-1:]
    return expression, alias


def _is_bare_alias(before: Token, last: Token) -> bool:
    ends_a_value = before.key == ")" or before.kind in ("name", "string")
    return ends_a_value and last.kind in ("word", "name") and last.key not in ("END", "ISNULL")


def _outer(tokens: _Tokens) -> Iterator[int]:
    """The places of the tokens that no bracket encloses."""
    depth = 0
    for at, token in enumerate(tokens):
        depth -= token.key in (")", "]", "}")
        if depth == 0:
            yield at
        depth += token.key in ("(", "[", "{")


def _cut(tokens: _Tokens, *keys: str) -> tuple[_Tokens, _Tokens]:
    at = next((at for at in _outer(tokens) if tokens[at].key in keys), len(tokens))
    return tokens[:at], tokens[at + 1 :]


def _listed(tokens: _Tokens) -> Iterator[_Tokens]:
    while tokens:
        item, tokens = _cut(tokens, ",")
        yield item
