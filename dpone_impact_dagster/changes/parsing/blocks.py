"""PL/pgSQL, as in a DO block or a function: the plain statements among its control flow."""

import re
from collections.abc import Callable, Iterable, Iterator

from dpone_impact_dagster.changes.actions import (
    Action,
    AssignNew,
    Block,
    CreateTable,
    Query,
    Unknown,
)
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.queries import tables_read
from dpone_impact_dagster.changes.parsing.writes import QUERIES, WRITES, effects_within
from dpone_impact_dagster.dialects import Dialect, statement_tokens

StatementReader = Callable[[Cursor], Iterable[Action]]

OPAQUE = Unknown("it runs code that is stored elsewhere or put together as it runs")
_PROCEDURAL = "it is procedural code"
# Words that open a branch or a loop, each with the word that ends its condition.
_HEADS = {
    **dict.fromkeys(("IF", "ELSIF", "ELSEIF", "WHEN"), "THEN"),
    **dict.fromkeys(("WHILE", "FOR", "FOREACH"), "LOOP"),
    "CASE": "WHEN",
}
_JUMPS = ("RETURN QUERY", "RETURN NEXT", "RETURN", "EXIT", "CONTINUE")
_ONLY_EVALUATE = ("PERFORM", "RAISE", "ASSERT", "NULL", "GET", "FETCH", "MOVE", "CLOSE")
# In a template of format(): a bare `%s`, or a string or comment that an argument could close.
_UNDOES_QUOTING = re.compile(r"%(?![IL])|['\"]|[$](?!\d)|--|/[*]")


def do(cursor: Cursor, read: StatementReader) -> Iterator[Action]:
    language, body = "plpgsql", None
    while cursor:
        if cursor.take("LANGUAGE"):
            language = cursor.step().text.strip("'\"").lower()
        elif body is None:
            body = code_in(cursor)
        else:
            raise cursor.unexpected()
    yield read_code(body or "", language, cursor.dialect, read)


def code_in(cursor: Cursor) -> str:
    """The string that comes next. Empty if it has escapes, which could spell anything."""
    text, code = cursor.peek().text, cursor.string()
    return "" if text[0] in "Ee" and "\\" in text else code


def read_code(body: str, language: str, dialect: Dialect, read: StatementReader) -> Unknown:
    """A `Block`, unless the code is missing or in a language that is not read."""
    if dialect.engine != "postgres" or language not in ("plpgsql", "sql") or not body:
        return OPAQUE
    reader, actions = _Plpgsql(read), list[Action]()
    is_sql = language == "sql"
    for tokens in statement_tokens(body, dialect):
        try:
            cursor = Cursor.over(body, tokens, dialect)
            plain = is_sql and not cursor.sees("RETURN")
            actions.extend(read(cursor) if plain else reader.statement(cursor))
        except Unreadable as error:
            actions.append(Unknown(str(error)))
    reads = tuple(sorted(tables_read(body, dialect)))
    return Block(_PROCEDURAL, actions=tuple(actions), reads=reads, straight=reader.straight)


class _Plpgsql:
    """Reads all that stands between two semicolons: what opens there, and then one statement."""

    def __init__(self, read: StatementReader) -> None:
        self.straight = True
        self._read, self._declaring = read, False

    def statement(self, cursor: Cursor) -> Iterator[Action]:
        yield from self._openings(cursor)
        if not cursor:
            return
        if self._declaring:
            yield from self._value(cursor.after("=", "DEFAULT", "FOR", "IS"))
        elif _assigns(cursor):
            yield from _fields_of_new(cursor.until(":", "="))
            yield from effects_within(cursor)
        elif cursor.take("END"):
            cursor.skip()
        elif cursor.take("COMMIT", "ROLLBACK"):
            cursor.skip()
            yield Unknown("it ends its own transactions, so what it does cannot be checked first")
        elif cursor.take(*_JUMPS):
            self.straight = False
            yield from self._value(cursor)
        elif cursor.take("OPEN"):
            cursor.step()
            yield from self._value(cursor.after("FOR") or cursor)
        elif cursor.take(*_ONLY_EVALUATE):
            yield from effects_within(cursor)
        elif cursor.sees("EXECUTE", *QUERIES, *WRITES):
            yield from _fields_of_new(cursor.after("INTO STRICT", "INTO").until("FROM", "USING"))
            yield from self._value(cursor)
        else:
            yield from self._read(cursor)

    def _openings(self, cursor: Cursor) -> Iterator[Action]:
        while True:
            if cursor.take("< < _ > >", "# VARIABLE_CONFLICT _"):
                continue
            if word := cursor.take("DECLARE", "BEGIN"):
                self._declaring = word == "DECLARE"
                continue
            if self._declaring or _assigns(cursor):
                return
            if not (word := cursor.take("ELSE", "LOOP", "EXCEPTION", *_HEADS)):
                return
            self.straight = False
            if word in _HEADS:
                condition = cursor.until(_HEADS[word])
                if word != "CASE":
                    cursor.expect(_HEADS[word])
                yield from self._value(condition.after("IN") if word == "FOR" else condition)

    def _value(self, cursor: Cursor) -> Iterator[Action]:
        """An expression, or a statement whose result goes into variables."""
        if cursor.take("EXECUTE"):
            yield from self._dynamic(cursor)
        elif cursor.unwrapped().sees("SELECT", "WITH", "EXPLAIN", *WRITES):
            # Here SELECT ... INTO fills variables, and makes no table.
            yield from (a for a in self._read(cursor.unwrapped()) if not isinstance(a, CreateTable))
        else:
            yield from effects_within(cursor)

    def _dynamic(self, cursor: Cursor) -> Iterator[Action]:
        command = cursor.until("INTO", "USING").unwrapped()
        yield from effects_within(cursor)
        if command.sees("FORMAT (") and command.take("FORMAT"):
            arguments = command.group()
            yield OPAQUE if command else self._formatted(arguments.until(","))
        else:
            yield read_code(_literal_code(command), "sql", cursor.dialect, self._read)

    def _formatted(self, template: Cursor) -> Unknown:
        """`%I` and `%L` are quoted, so they cannot turn a query of no table into anything else."""
        sql = _literal_code(template)
        if _UNDOES_QUOTING.search(sql):
            return OPAQUE
        sql = sql.replace("%I", "any_name").replace("%L", "''")
        code = read_code(sql, "sql", template.dialect, self._read)
        is_inert = isinstance(code, Block) and not code.reads and set(code.actions) == {Query()}
        return code if is_inert else OPAQUE


def _literal_code(cursor: Cursor) -> str:
    """Empty unless it is one string and no more."""
    return code_in(cursor) if len(cursor.tokens) == 1 and cursor.peek().kind == "string" else ""


def _assigns(cursor: Cursor) -> bool:
    """Whether `name := ...` or `name.field[1] = ...` comes next."""
    ahead = cursor.copy()
    if ahead.peek().kind not in ("word", "name"):
        return False
    ahead.step()
    while ahead.sees("[") or (ahead.take(".") and ahead):
        ahead.step()
    return bool(ahead.sees(": =", "="))


def _fields_of_new(targets: Cursor) -> Iterator[Action]:
    for target in targets.split():
        if target.take("NEW ."):
            yield AssignNew(target.column().partition(".")[0])
        elif target.sees("NEW"):
            yield AssignNew("")
