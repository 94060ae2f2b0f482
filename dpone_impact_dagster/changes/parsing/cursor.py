"""Steps through the tokens of a statement. A phrase is keywords, with `_` for any one token."""

from collections.abc import Iterator
from functools import cache

from dpone_impact_dagster.dialects import Dialect, Token, unquote
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName

MAX_NESTING = 200

_PAIRS = {"(": ")", "[": "]", "{": "}"}
_END = Token("symbol", "", "", 0)
# No harmless clause holds these, so they mean that a semicolon or a comma is missing.
_STRAYS = (
    *(f"DROP {kind}" for kind in ("TABLE", "COLUMN", "VIEW", "SCHEMA", "DATABASE", "PARTITION")),
    *("ALTER TABLE", "TRUNCATE TABLE", "DELETE FROM", "MERGE INTO", "EXCHANGE TABLES"),
    *("RENAME TO", "RENAME COLUMN", "RENAME TABLE", "CREATE OR"),
)


class Unreadable(Exception):
    """The message says what was met."""


class Cursor:
    """Searches and splits stay at the cursor's own level: they step over brackets."""

    def __init__(
        self, sql: str, tokens: list[Token], dialect: Dialect, closers: dict[int, int]
    ) -> None:
        self.dialect, self.engine = dialect, dialect.engine
        self._sql, self._tokens, self._closers = sql, tokens, closers
        self._at, self._stop = 0, len(tokens)

    @classmethod
    def over(cls, sql: str, tokens: list[Token], dialect: Dialect) -> "Cursor":
        return cls(sql, tokens, dialect, _closers(tokens, dialect))

    def __bool__(self) -> bool:
        """Whether anything is left."""
        return self._at < self._stop

    @property
    def text(self) -> str:
        """What is left, as it was written."""
        if not self:
            return ""
        return self._sql[self._tokens[self._at].start : self._tokens[self._stop - 1].end]

    def peek(self, ahead: int = 0) -> Token:
        index = self._at + ahead
        return self._tokens[index] if 0 <= index < self._stop else _END

    @property
    def tokens(self) -> list[Token]:
        return self._tokens[self._at : self._stop]

    def without_last(self) -> "Cursor":
        return self._span(self._at, self._stop - 1)

    def copy(self) -> "Cursor":
        return self._span(self._at, self._stop)

    def step(self) -> Token:
        """Pass one token, or one bracket with all that it holds."""
        if not self:
            raise self.unexpected()
        token = self.peek()
        self._at = self._closers.get(self._at, self._at) + 1
        return token

    def sees(self, *phrases: str) -> str:
        """The first of the phrases that comes next, or an empty string."""
        for phrase, keys in _by_first_key(phrases).get(self.peek().key, ()):
            if all(key in (self.peek(ahead).key, "_") for ahead, key in enumerate(keys)):
                return phrase
        return ""

    def take(self, *phrases: str) -> str:
        phrase = self.sees(*phrases)
        self._at += len(phrase.split())
        return phrase

    def take_all(self, *phrases: str) -> set[str]:
        return set(iter(lambda: self.take(*phrases), ""))

    def expect(self, *phrases: str) -> str:
        if phrase := self.take(*phrases):
            return phrase
        raise self.unexpected()

    def until(self, *phrases: str) -> "Cursor":
        """Pass, and return, all that comes before any of the phrases."""
        start = self._at
        while self and not (self.sees(*phrases) and self.peek(-1).key != "."):
            self.step()
        return self._span(start, self._at)

    def after(self, *phrases: str) -> "Cursor":
        """What follows the first of the phrases. This cursor stays where it is."""
        ahead = self.copy()
        ahead.until(*phrases)
        ahead.take(*phrases)
        return ahead

    def holds(self, *phrases: str) -> str:
        ahead = self.copy()
        ahead.until(*phrases)
        return ahead.sees(*phrases)

    def group(self) -> "Cursor":
        """Pass the parentheses that come next, and return what they hold."""
        if not self.sees("("):
            raise self.unexpected()
        start = self._at
        self.step()
        return self._span(start + 1, self._at - 1)

    def unwrapped(self) -> "Cursor":
        """What is left, without any parentheses around the whole of it."""
        inner = self.copy()
        while inner.sees("(") and self._closers[inner._at] == inner._stop - 1:
            inner = inner.group()
        return inner

    def split(self, separator: str = ",") -> list["Cursor"]:
        pieces = [self.until(separator)]
        while self.take(separator):
            pieces.append(self.until(separator))
        return pieces

    def find_all(self, *phrases: str) -> Iterator["Cursor"]:
        """A cursor at each place where a phrase stands, at any depth, up to its bracket's end."""
        firsts, stops = _by_first_key(phrases), [self._stop]
        for index in range(self._at, self._stop):
            if index == stops[-1]:
                stops.pop()
            if self._tokens[index].key in firsts:
                found = self._span(index, stops[-1])
                if found.sees(*phrases):
                    yield found
            if index in self._closers:
                stops.append(self._closers[index])

    def skip(self) -> None:
        """Pass the rest, which changes nothing that we judge."""
        self.until(*_STRAYS)
        self.end()

    def end(self) -> None:
        if self:
            raise self.unexpected()

    def column(self) -> str:
        """A nested field keeps its dots."""
        return ".".join(self.dialect.fold_column(n, quoted=quoted) for n, quoted in self._parts())

    def columns(self) -> tuple[str, ...]:
        """The name that each item of a list in parentheses starts with."""
        return tuple(item.column() for item in self.group().split())

    def name(self) -> list[str]:
        return [self.dialect.fold(part, quoted=quoted) for part, quoted in self._parts()]

    def table(self) -> TableName:
        return table_of(self.name())

    def schema(self, word: str = "SCHEMA") -> TableName:
        """All the tables of a schema, or of a database when `word` says so."""
        if word != "SCHEMA" and self.engine not in ("clickhouse", "mysql", "databricks"):
            return table_of([*self.name(), "", EVERY_TABLE])
        return table_of([*self.name(), EVERY_TABLE])

    def string(self) -> str:
        if self.peek().kind != "string":
            raise self.unexpected()
        return unquote(self.step(), self.dialect)

    def cluster(self) -> None:
        if self.take("ON CLUSTER"):
            self.step()

    def unexpected(self) -> Unreadable:
        if not self:
            return Unreadable("it ends too early")
        return Unreadable(f"`{' '.join(self.text[:200].split())[:40]}` is not understood")

    def _parts(self) -> list[tuple[str, bool]]:
        parts: list[tuple[str, bool]] = []
        while not parts or self.take("."):
            token = self.peek()
            if parts and token.key == "." and self.engine in ("mssql", "snowflake"):
                parts.append((self.dialect.default_schema or "PUBLIC", True))
            elif token.kind not in ("word", "name") or self.sees("IDENTIFIER ("):
                raise self.unexpected()
            elif self.engine == "bigquery":
                parts += [(part, True) for part in self._dashed().split(".")]
            else:
                parts.append((unquote(self.step(), self.dialect), token.kind == "name"))
        if not all(part for part, _ in parts):
            raise Unreadable("a name is empty")
        return parts

    def _dashed(self) -> str:
        """A BigQuery project may be written `my-project-1` without quotes."""
        text = unquote(self.step(), self.dialect)
        while self.peek().start == self.peek(-1).end and (
            self.sees("-") or ("-" in text and self.peek().kind in ("word", "number"))
        ):
            text += self.step().text
        return text

    def _span(self, start: int, stop: int) -> "Cursor":
        span = Cursor(self._sql, self._tokens, self.dialect, self._closers)
        span._at, span._stop = start, stop
        return span


@cache
def _by_first_key(phrases: tuple[str, ...]) -> dict[str, list[tuple[str, list[str]]]]:
    found: dict[str, list[tuple[str, list[str]]]] = {}
    for phrase in phrases:
        keys = phrase.split()
        found.setdefault(keys[0], []).append((phrase, keys))
    return found


def _closers(tokens: list[Token], dialect: Dialect) -> dict[int, int]:
    """Where each bracket closes."""
    generics = ("ARRAY", "STRUCT", "MAP") if dialect.engine in ("bigquery", "databricks") else ()
    closers = {}
    waiting: list[tuple[int, str]] = []
    before = ""
    for index, token in enumerate(tokens):
        key = token.key
        if token.kind == "broken":
            raise Unreadable("a quote, comment or block is left open, or a comment holds code")
        if before + key in ("${", "{{", "{%"):
            raise Unreadable("it holds a placeholder, which could stand for any SQL")
        if key in _PAIRS or (key == "<" and before in generics):
            waiting.append((index, _PAIRS.get(key, ">")))
            if len(waiting) > MAX_NESTING:
                raise Unreadable(f"it is nested more than {MAX_NESTING} deep")
        elif waiting and key == waiting[-1][1]:
            closers[waiting.pop()[0]] = index
        elif key in (")", "]", "}"):
            raise Unreadable(f"`{key}` closes nothing")
        before = key
    if waiting:
        raise Unreadable(f"`{waiting[-1][1]}` is missing")
    return closers
