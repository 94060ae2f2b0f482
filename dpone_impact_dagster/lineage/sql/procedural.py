"""The body of a function, in PL/pgSQL or plain SQL, as the pieces that can touch a table.

Control flow is left out: every branch is taken to run.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dpone_impact_dagster.dialects import Dialect, tokenize, unquote
from dpone_impact_dagster.dialects.lexer import Token
from dpone_impact_dagster.lineage.trace.damage import Unfollowed

Path = tuple[str, ...]
Tokens = Sequence[Token]


class Sql(NamedTuple):
    """A statement. `into` is the record or cursor that then has its columns."""

    text: str
    into: str = ""


class Named(NamedTuple):
    """A dotted name in an expression, such as `NEW.amount`."""

    path: Path


class Declared(NamedTuple):
    """A variable. `like` is the record, cursor or table whose columns it may have."""

    name: str
    like: Path = ()


class Maintained(NamedTuple):
    """DDL or upkeep on a table. Any of `words` can be a column of it."""

    table: Path
    words: tuple[str, ...]


Piece = Sql | Named | Declared | Maintained

_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE")
# Each opens a block, and holds an expression up to the word beside it.
_HEADS = dict.fromkeys(("IF", "ELSIF", "ELSEIF", "CASE", "WHEN"), "THEN")
_HEADS |= dict.fromkeys(("WHILE", "FOREACH"), "LOOP")
_EXPRESSIONS = ("RETURN", "RAISE", "ASSERT", "EXIT", "CONTINUE", "CALL")
_NO_COLUMNS = {
    *("END", "NULL", "GET", "CLOSE", "MOVE", "COMMIT", "ROLLBACK", "SET", "RESET", "NOTIFY"),
    *("LISTEN", "UNLISTEN", "GRANT", "REVOKE", "DROP", "DISCARD", "CHECKPOINT", "START", "USE"),
}
_UPKEEP = ("ALTER", "ANALYZE", "CLUSTER", "COMMENT", "LOCK", "REFRESH", "TRUNCATE", "VACUUM")
_BEFORE_A_TABLE = {
    *_UPKEEP,
    *("TABLE", "ONLY", "IF", "EXISTS", "MATERIALIZED", "VIEW", "CONCURRENTLY", "ON", "COLUMN"),
}


def pieces_of(body: str, dialect: Dialect) -> list[Piece]:
    """Raises `Unfollowed` where the body builds SQL, which could then name anything."""
    tokens = [token for token in tokenize(body, dialect) if token.kind != "comment"]
    if any(token.kind == "broken" for token in tokens):
        raise Unfollowed("cannot be parsed")
    reader, found, start = _Reader(body, dialect), [], 0
    for end in [*(at for at, token in enumerate(tokens) if token.key == ";"), len(tokens)]:
        found += list(reader.statement(tokens[start:end]))
        start = end + 1
    return found


class _Reader:
    def __init__(self, body: str, dialect: Dialect) -> None:
        self._body, self._dialect = body, dialect
        self._declaring = False

    def statement(self, tokens: Tokens) -> Iterator[Piece]:
        """All up to a semicolon: the heads of any blocks, and then one statement."""
        while tokens:
            key = tokens[0].key
            if key == "<":  # <<label>>
                tokens = tokens[5:]
            elif key == "#":  # #variable_conflict use_column
                tokens = tokens[3:]
            elif key in ("DECLARE", "BEGIN"):
                self._declaring, tokens = key == "DECLARE", tokens[1:]
            elif self._declaring:
                yield from self._declaration(tokens)
                return
            elif key in ("ELSE", "LOOP", "EXCEPTION", "ATOMIC", "TRANSACTION"):
                tokens = tokens[1:]
            elif key in _HEADS:
                head, tokens = _cut(tokens[1:], _HEADS[key])
                yield from self._expression(head)
            elif key == "FOR":
                head, tokens = _cut(tokens[1:], "LOOP")
                targets, rows = _cut(head, "IN")
                yield from self._rows(rows, targets)
            else:
                yield from self._simple(tokens)
                return

    def _declaration(self, tokens: Tokens) -> Iterator[Piece]:
        name, (head, query) = self._word(tokens[0]), _cut(tokens, "FOR", "IS")
        if any(token.key == "CURSOR" for token in head):
            yield from self._rows(query, tokens[:1])
            return
        kind, value = _cut([t for t in tokens[1:] if t.key != "CONSTANT"], "=", "DEFAULT")
        if [token.key for token in kind[:2]] == ["ALIAS", "FOR"]:
            kind = kind[2:]
        path, end = self._path(kind, 0)
        if [token.key for token in kind[end : end + 2]] == ["%", "TYPE"] and path[1:]:
            yield Maintained(path[:-1], path[-1:])
            path = ()
        yield Declared(name, path)
        yield from self._expression(value)

    def _simple(self, tokens: Tokens) -> Iterator[Piece]:
        key, second = tokens[0].key, tokens[1].key if tokens[1:] else ""
        _, after_name = self._path(tokens, 0)
        following = tokens[after_name].key if tokens[after_name:] else ""
        if following in (":", "=") or (following == "[" and key not in ("SELECT", "RETURN")):
            target, value = _cut(tokens, "=")
            if len(value) == after_name == 1:
                yield Declared(self._word(target[0]), (self._word(value[0]),))
            else:
                yield from self._expression(target)
                yield from self._expression(value)
        elif key == "EXECUTE":
            raise Unfollowed("builds SQL as it runs")
        elif (key, second) == ("RETURN", "QUERY"):
            if tokens[2:]:
                yield from self._simple(tokens[2:])
        elif key == "OPEN":
            yield from self._rows(_cut(tokens, "FOR")[1], tokens[1:2])
        elif key == "FETCH":
            cursor, targets = _cut(tokens, "INTO")
            yield from self._rows(cursor[-1:], targets)
        elif key == "PERFORM":
            yield Sql(f"SELECT {self._text(tokens[1:])}")
        elif key in _EXPRESSIONS:
            # `RETURN NEW` hands the row back, whatever its columns are.
            if tokens[2:]:
                yield from self._expression(tokens[1:])
        elif key in _UPKEEP or (key == "CREATE" and second in ("INDEX", "UNIQUE")):
            yield self._maintained(_cut(tokens, "ON")[1] if key == "CREATE" else tokens, key)
        elif key not in _NO_COLUMNS:
            yield from self._sql(tokens)

    def _rows(self, source: Tokens, targets: Tokens) -> Iterator[Piece]:
        """What a loop or a cursor goes over: a query, another cursor, or a range."""
        into = self._word(targets[0]) if len(targets) == 1 else ""
        first = next((token.key for token in source if token.key != "("), "")
        if first == "EXECUTE":
            raise Unfollowed("builds SQL as it runs")
        is_range = ".." in (source[at].text + source[at - 1].text for at in _outermost(source))
        if first in (*_QUERIES, "INSERT", "UPDATE", "DELETE") and not is_range:
            yield Sql(self._text(source), into)
        elif source:
            yield Declared(into, self._path(source, 0)[0][:1])
            yield from self._expression(source[1:] if source[0].kind == "word" else source)
        if targets[1:]:
            yield from self._expression(targets)

    def _sql(self, tokens: Tokens) -> Iterator[Piece]:
        """Without its `INTO variables`, which is no part of the SQL."""
        for at in _outermost(tokens):
            if tokens[at].key == "INTO" and at and tokens[at - 1].key not in ("INSERT", "MERGE"):
                strict = any(token.key == "STRICT" for token in tokens[at + 1 : at + 2])
                first = end = at + 1 + strict
                while (end := self._path(tokens, end)[1]) < len(tokens) and tokens[end].key == ",":
                    end += 1
                into = self._word(tokens[first]) if end == first + 1 else ""
                yield Sql(f"{self._text(tokens[:at])} {self._text(tokens[end:])}", into)
                if not into:
                    yield from self._expression(tokens[first:end])
                return
        yield Sql(self._text(tokens))

    def _expression(self, tokens: Tokens) -> Iterator[Piece]:
        """Only its subqueries need parsing. The rest can name nothing but variables."""
        for at in _outermost(tokens):
            if tokens[at].key == "FROM" and tokens[at - 1].key != "DISTINCT":
                yield Sql(f"SELECT {self._text(tokens)}")
                return
        at = 0
        while at < len(tokens):
            if tokens[at].key == "(" and tokens[at + 1 :] and tokens[at + 1].key in _QUERIES:
                query, _ = _cut(tokens[at + 1 :], ")")
                exists = at and tokens[at - 1].key == "EXISTS"
                text = self._text(query)
                yield Sql(f"SELECT EXISTS ({text})" if exists else text)
                at += len(query) + 2
                continue
            path, end = self._path(tokens, at)
            if path and not (tokens[end:] and tokens[end].key == "("):
                yield Named(path)
            at = max(end, at + 1)

    def _maintained(self, tokens: Tokens, verb: str) -> Maintained:
        start = next((at for at, t in enumerate(tokens) if t.key not in _BEFORE_A_TABLE), 0)
        table, end = self._path(tokens, start)
        if verb == "COMMENT" and tokens[start - 1].key == "COLUMN":
            return Maintained(table[:-1], table[-1:])
        named = (token for token in tokens[end:] if token.kind in ("word", "name"))
        return Maintained(table, tuple(map(self._word, named)))

    def _path(self, tokens: Tokens, at: int) -> tuple[Path, int]:
        """The dotted name that starts there, and where it ends."""
        parts = []
        while at < len(tokens) and tokens[at].kind in ("word", "name"):
            parts.append(self._word(tokens[at]))
            at += 1
            if not (tokens[at + 1 : at + 2] and tokens[at].key == "."):
                break
            at += 1
        return tuple(parts), at

    def _word(self, token: Token) -> str:
        return self._dialect.fold(unquote(token, self._dialect), quoted=token.kind == "name")

    def _text(self, tokens: Tokens) -> str:
        return self._body[tokens[0].start : tokens[-1].end] if tokens else ""


def _outermost(tokens: Tokens) -> Iterator[int]:
    """The positions that are outside all brackets and CASE expressions."""
    depth = 0
    for at, token in enumerate(tokens):
        if not depth:
            yield at
        if token.key in ("(", "[", "CASE"):
            depth += 1
        elif depth and token.key in (")", "]", "END"):
            depth -= 1


def _cut(tokens: Tokens, *keys: str) -> tuple[Tokens, Tokens]:
    """What stands before the first of these words, and what after."""
    at = next((at for at in _outermost(tokens) if tokens[at].key in keys), len(tokens))
    return tokens[:at], tokens[at + 1 :]
