"""What a column would hold if a migration's backfills ran now, as SQL over the live row."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.plain_updates import PlainUpdate, plain_updates
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.timeline import Timeline
from dpone_impact_dagster.changes.unblocking import unblocked
from dpone_impact_dagster.dialects import Dialect, Token, tokenize, unquote
from dpone_impact_dagster.model.tables import TableName

# What the expressions call the table, whatever their UPDATE did.
ALIAS = "backfilled"

_UNREPEATABLE = re.compile(
    r"now(64)?|today|yesterday|age|nextval|rand(om|32|64|canonical)?|gen_salt|timeofday"
    r"|(clock|statement|transaction)_timestamp|uuid(v\d|_generate_v[14]\w*)?|gen_random_\w+"
    r"|generateuuid\w+"
)
_CLOCKS = {"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"}
_OF_A_RANGE = {*"<>=().-", "AND", "BETWEEN", "IS", "NULL", "DATE", "TIMESTAMP"}
_LONGEST_SQL = 100_000


@dataclass
class CopiedColumn:
    """A column that UPDATEs filled. Names are those that the columns have now."""

    name: str
    # Its expected value. Where that is the column itself, nothing is known.
    expected: str
    # The value of the latest UPDATE that read another column, without its condition.
    latest: str = ""
    # The other tables of `UPDATE … FROM`, and the condition that joins them.
    sources: str = ""
    join: str = "true"
    # Why a row may rightly differ from `expected`.
    doubt: str | None = None
    # Why `expected` must not, or cannot, be computed at all.
    obstacle: str | None = None
    # The migration has overwritten these since the backfill read them.
    overwritten: frozenset[str] = frozenset()
    # Whether it was added and nothing has filled it, and the value that ranges alone have given it.
    is_fresh: bool = False
    ranged: str | None = None


def copies_of(
    column: str, table: TableName, earlier: Sequence[Step], older: Sequence[Step] = ()
) -> list[CopiedColumn]:
    """The columns that were filled from `column`, followed through their renames.

    `earlier` are the migration's own steps, and `older` those of the files before it.
    """
    if any(map(_updates_in, earlier)):
        copies = _History.of(table, earlier).readers(column)
        if copies := copies or list(_unread_copies(column, table, earlier)):
            return copies
    if not older:
        return []
    # In an old file, a column that only chose the rows was not being moved.
    history = _History.of(table, [*older, *earlier])
    return [copy for copy in history.readers(column) if history.reads(copy.latest, column)]


def is_unrepeatable(sql: str, dialect: Dialect) -> bool:
    """Whether it reads a clock, a sequence or a random number."""
    tokens = [token for token in tokenize(sql, dialect) if token.kind != "comment"]
    called = (token.text for token, after in pairwise(tokens) if after.key == "(")
    return any(token.key in _CLOCKS for token in tokens) or any(
        _UNREPEATABLE.fullmatch(function.lower()) for function in called
    )


def drops_in(step: Step) -> list[act.DropColumn]:
    """With those of a DO block, unless it updates too, and so may bring the copy up to date."""
    actions = step.actions if _updates_in(step) else list(unblocked(step.actions))
    return [action for action in actions if isinstance(action, act.DropColumn)]


def _updates_in(step: Step) -> list[act.Update]:
    return [action for action in unblocked(step.actions) if isinstance(action, act.Update)]


def _unread_copies(
    column: str, table: TableName, earlier: Sequence[Step]
) -> Iterator[CopiedColumn]:
    """Those that a DO block, a MERGE or the like may have filled from `column`."""
    for step in earlier:
        if re.search(rf"(?i)\b{re.escape(column)}\b", step.sql):
            read = {name for update in plain_updates(step) for name in update.values}
            for update in _updates_in(step):
                if step.full(update.table) == table:
                    why = f"{step} is no plain UPDATE"
                    names = (name for name in update.columns if name not in {column, *read})
                    yield from (CopiedColumn(name, "", obstacle=why) for name in names)


class _History:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self.copies: dict[str, CopiedColumn] = {}

    @classmethod
    def of(cls, table: TableName, steps: Sequence[Step]) -> "_History":
        history = cls(steps[0].dialect)
        for step, action in Timeline.of(steps).get(table).log:
            history.follow(step, action)
        return history

    def follow(self, step: Step, action: act.TableAction) -> None:
        match action:
            case act.AddColumn(column=added) if not added.generated:
                start = added.default or self._unset(added.type)
                self.copies[added.name] = CopiedColumn(added.name, start, is_fresh=True)
            case act.Update():
                self._update(step)
            case act.RenameColumn(column=name, to=to):
                self._rename(name, to)
            case act.DropColumn(column=name):
                self.copies.pop(name, None)
                for copy in self.readers(name):
                    copy.obstacle = f"its backfill also read {name}, which is gone"
            case act.ChangeType(column=name):
                for copy in self.readers(name):
                    copy.doubt = f"{name} was retyped after the backfill"
                if action.computes and name in self.copies:
                    self.copies[name].doubt = f"{name} was computed anew by USING"

    def reads(self, sql: str, column: str) -> bool:
        return any(name == column for name, _, _ in self._mentions(sql))

    def readers(self, column: str) -> list[CopiedColumn]:
        others = (copy for copy in self.copies.values() if copy.name != column)
        return [copy for copy in others if self.reads(f"{copy.expected} {copy.join}", column)]

    def _unset(self, type_: str) -> str:
        if self._dialect.null_in_type:
            return f"defaultValueOfTypeName({self._dialect.literal(type_)})"
        return "NULL"

    def _update(self, step: Step) -> None:
        updates = plain_updates(step)
        for update in updates:
            for name, value in update.values.items():
                self._assign(step, update, name, value)
        assigned = {name for update in updates for name in update.values}
        for name in {c for update in step.each(act.Update) for c in update.columns} | assigned:
            for copy in self.readers(name):
                copy.overwritten |= {name}
            if name not in assigned and name in self.copies:
                self.copies[name].doubt = f"{step} wrote it in another way"

    def _assign(self, step: Step, update: PlainUpdate, name: str, written: str) -> None:
        itself = f"{ALIAS}.{self._dialect.quote(name)}"
        copy = self.copies.setdefault(name, CopiedColumn(name, itself))
        value, where, sources = (
            self._aliased(sql, update.alias) for sql in (written, update.where, update.sources)
        )
        if copy.obstacle:
            return
        if step.does(act.Unknown) or is_unrepeatable(f"{value} {where}", self._dialect):
            copy.obstacle = f"{step} may give another value each time it runs"
        if copy.sources:
            copy.doubt = "it was filled by a join, and then changed"
        if self.reads(value, name) and self.reads(copy.expected, name):
            copy.doubt = "its backfill read what it held before"
        if any(mention != name for mention, _, _ in self._mentions(value)):
            copy.latest = value
        # Batches are meant to cover the table, so a row that came after the last one counts too.
        is_range = not (sources or self.reads(value, name)) and self._is_range(where, name)
        is_next_batch = is_range and value == copy.ranged
        copy.ranged = value if is_next_batch or (is_range and copy.is_fresh) else None
        copy.is_fresh = False
        value, where = (self._replaced(sql, name, f"({copy.expected})") for sql in (value, where))
        if sources:
            copy.expected, copy.sources, copy.join = value, sources, where or "true"
        elif is_next_batch or where.lower() in ("", "1", "true"):
            copy.expected = value
        else:
            copy.expected = self._when(where, value, copy.expected)
        if len(copy.expected) > _LONGEST_SQL:
            copy.obstacle = "too many statements filled it"

    def _is_range(self, condition: str, filled: str) -> bool:
        """Whether it only bounds one column, and perhaps asks that `filled` is still NULL."""
        rest = self._replaced(condition, filled, "")
        tokens = [t for t in self._tokens(rest) if t.kind not in ("number", "string")]
        columns = {self._name(t) for t in tokens if t.key not in _OF_A_RANGE} - {ALIAS}
        keys = "".join(token.key for token in tokens)
        return len(columns) == 1 and "<>" not in keys and bool(re.search("[<>]|BETWEEN", keys))

    def _when(self, condition: str, value: str, otherwise: str) -> str:
        if otherwise == "NULL":
            return f"CASE WHEN ({condition}) THEN ({value}) END"
        return f"CASE WHEN ({condition}) THEN ({value}) ELSE ({otherwise}) END"

    def _rename(self, name: str, to: str) -> None:
        if moved := self.copies.pop(name, None):
            moved.name, self.copies[to] = to, moved
        new = f"{ALIAS}.{self._dialect.quote(to)}"
        for copy in self.copies.values():
            copy.expected, copy.latest, copy.join = (
                self._replaced(sql, name, new) for sql in (copy.expected, copy.latest, copy.join)
            )
            copy.overwritten = frozenset(to if c == name else c for c in copy.overwritten)

    def _aliased(self, sql: str, alias: str) -> str:
        """With `ALIAS.` for each `alias.` and `schema.alias.`."""
        tokens = self._tokens(sql)
        for at in reversed(range(len(tokens) - 1)):
            if tokens[at + 1].key == "." and self._name(tokens[at]) == alias:
                first = tokens[at - 2] if at > 1 and tokens[at - 1].key == "." else tokens[at]
                sql = sql[: first.start] + ALIAS + sql[tokens[at].end :]
        return sql

    def _replaced(self, sql: str, column: str, replacement: str) -> str:
        for name, start, end in reversed(list(self._mentions(sql))):
            if name == column:
                sql = sql[:start] + replacement + sql[end:]
        return sql

    def _mentions(self, sql: str) -> Iterator[tuple[str, int, int]]:
        """Each name that may be a column of the table, with where it starts and ends."""
        tokens = self._tokens(sql)
        keys = ["", *(token.key for token in tokens), ""]
        for at, token in enumerate(tokens):
            before, after, name = keys[at], keys[at + 2], self._name(token)
            if not name or after in ("(", ".") or before in ("::", ":", "AS"):
                continue
            if before != ".":
                yield name, token.start, token.end
            elif tokens[at - 2].text == ALIAS:
                yield name, tokens[at - 2].start, token.end

    def _name(self, token: Token) -> str:
        if token.kind not in ("word", "name") or token.key in ("NULL", "TRUE", "FALSE"):
            return ""
        return self._dialect.fold_column(unquote(token, self._dialect), quoted=token.kind == "name")

    def _tokens(self, sql: str) -> list[Token]:
        return [token for token in tokenize(sql, self._dialect) if token.kind != "comment"]
