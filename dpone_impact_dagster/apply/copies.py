"""Reading a backfill's SELECT: which expression over the old table fills which new column.

This is a pack's `shadow.projection`, taken from the SQL that the pack's id covers.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dpone_impact_dagster.apply.steps import Step
from dpone_impact_dagster.changes import actions as act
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

    def relation(self, table: TableName, dialect: Dialect, *, final: bool = False) -> str:
        named = f"{dialect.quote_table(table)} AS {self.alias}{' FINAL' if final else ''}"
        return f"{named} WHERE ({self.where})" if self.where else f"{named} WHERE true"


def read_copy(
    fill: Step, source: TableName, old: TableShape, new: TableShape | None, dialect: Dialect
) -> Copy | None:
    """None unless the step copies row for row from `source` alone."""
    action = fill.actions[0]
    if len(fill.actions) > 1 or not isinstance(action, act.Insert | act.CreateTable):
        return None
    if not action.query:
        return None
    select = _Select(action.query, [column.name for column in old.columns], dialect)
    if (copy := select.copy_of(source)) is None:
        return None
    if isinstance(action, act.CreateTable):
        names = [column.name for column in action.columns]
    elif re.search(r"(?i)\bBY\s+NAME\b", fill.sql):
        names = []
    else:
        names = list(action.columns) or [column.name for column in (new.columns if new else ())]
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
        tokens = [t for t in tokenize(self._sql, self._dialect) if t.kind != "comment"]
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

    def _item(self, item: _Tokens) -> list[Carried] | None:
        if [token.key for token in item[1:3]] == [".", "*"]:
            item = item[2:]
        if not item or item[0].key == "COLUMNS":
            return None
        if item[0].key == "*":
            return self._star(item[1:])
        expression, alias = _cut(item, "AS")
        if not alias and len(item) > 1 and _is_bare_alias(item[-2], item[-1]):
            expression, alias = item[:-1], item[-1:]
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
        keys = [tokens[at].key for at in _outer(tokens)]
        if len(tokens) == 1 or (len(tokens) == 3 and tokens[1].key == "."):
            is_name = tokens[-1].kind in ("word", "name")
            return self._columns.get(self.name(tokens[-1])) if is_name else None
        if len(keys) == 3 and keys[1] == "(" and _CONVERTS.fullmatch(keys[0]):
            return self.source(_cut(tokens[2:-1], "AS", ",")[0])
        value, type_ = _cut(tokens, "::", ":")
        plain = all(t.kind != "symbol" or t.key in "::(),[]." for t in type_)
        return self.source(value) if value and type_ and plain else None

    def name(self, token: Token) -> str:
        return self._dialect.fold_column(unquote(token, self._dialect), quoted=token.kind == "name")

    def _text(self, tokens: _Tokens) -> str:
        return self._sql[tokens[0].start : tokens[-1].end]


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
