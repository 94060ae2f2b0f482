"""A plain `.sql` file as a migration. Comments mark its phases, validations and rollback."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, groupby

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.changes.formats.placeholders import fill, name_of, unfilled
from dpone_impact_dagster.changes.parsing.cursor import MAX_NESTING
from dpone_impact_dagster.dialects import (
    Dialect,
    ScriptStatement,
    Token,
    dialect_for,
    split_script,
    tokenize,
)
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import MAIN_PHASE, Migration, Phase, Statement

MAX_SCRIPT_CHARACTERS = 16 * 2**20
MAX_PHASES = 100

_OURS = re.compile(
    r"dpone[-_ ]impact(?:\s*:|\s+(?=(?:phase|engine)\s+\S+$|validate$|rollback$"
    r"|no[-_ ]transaction$))(.*)",
    re.IGNORECASE | re.DOTALL,
)
# A line of the rollback that stays a comment to every other reader of the file.
_UNDO = re.compile(r"--[ \t]*dpone[-_ ]impact[ \t]*:[ \t]*undo(?:[ \t](.*))?\n?", re.IGNORECASE)
_ENGINE = re.compile(
    r"^[ \t]*(?:--+|/\*+)[ \t]*dpone[-_ ]impact[ \t]*:?[ \t]*engine[ \t]+([\w-]+)",
    re.IGNORECASE | re.MULTILINE,
)
# dbmate, goose and sql-migrate name both parts; tern and MyBatis only the second.
_DIRECTION = re.compile(
    r"(?:migrate:\s*|\+\s*(?:goose|migrate)\s+)(up|down)\b|create above / drop below|//\s*@UNDO",
    re.IGNORECASE,
)
_NO_PLACEHOLDERS = re.compile(
    r"^[ \t]*(?:--+|/\*+)[ \t]*dpone[-_ ]impact[ \t]*:[ \t]*no[-_ \t]+placeholders\b",
    re.IGNORECASE | re.MULTILINE,
)
# dbmate and sql-migrate say it of one part, after its direction.
_PART_WITHOUT_TRANSACTION = re.compile(r"\s(?:transaction:false|notransaction)\b", re.IGNORECASE)
# goose and tern say it of the file.
_FILE_WITHOUT_TRANSACTION = re.compile(
    r"\+\s*goose\s+NO\s+TRANSACTION\b|tern:\s*disable-tx\b", re.IGNORECASE
)
_ODD_SPACE = re.compile(r"[\s\u200b\ufeff]")
_USAGE = {
    "phase": r"[\w.-]+",
    "validate": "",
    "rollback": r"(until [\w.-]+)?",
    "engine": r"[\w-]+",
    "no": "transaction|placeholders",
}
_EXPECTED = (
    "`phase NAME`, `validate`, `rollback`, `rollback until PHASE`, `engine NAME`, "
    "`undo SQL`, `no transaction` or `no placeholders`"
)
_NO_TRANSACTION, _WHOLE_FILE = "transaction", "file"


class _Marker(Struct, frozen=True):
    word: str
    argument: str
    line: int


def marked_engine(text: str) -> str | None:
    """The engine marker is found by its line alone, since lexing needs to know the engine."""
    match = _ENGINE.search(text)
    return dialect_for(match[1]).engine if match else None


def parse_script(
    text: str,
    name: str,
    engine: str | None,
    *,
    source: object = None,
    placeholders: Mapping[str, str] | None = None,
    strings_are_plain: bool = False,
    autocommit: bool = False,
) -> Migration:
    """Read a script. `source` is what error messages call it, by default `name`.

    With `placeholders`, even none, they are filled in, and one that is left blocks the script.
    """
    source = source or name
    if _NO_PLACEHOLDERS.search(text):
        placeholders = None
    text = fill(text, placeholders or {})
    if len(text) > MAX_SCRIPT_CHARACTERS:
        raise InputError(
            f"{source}: longer than the limit of {MAX_SCRIPT_CHARACTERS // 2**20} MB for a script. "
            "Load bulk data from a file instead."
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not (engine := engine or marked_engine(text)):
        raise InputError(
            f"{source}: the engine of this script is not known. Pass --manifest with a "
            "`sink.type`, or start the file with a line such as `-- dpone-impact: engine postgres`."
        )
    dialect = dialect_for(engine)
    script = _Script(source, dialect.engine, autocommit=autocommit)
    migration = script.read(_with_undo_lines_read(text, dialect, source), name)
    if placeholders is None:
        return migration
    return replace(migration, blockers=_unfilled(migration, in_strings=not strings_are_plain))


def first_release_id(text: str, engine: str) -> str | None:
    """The id that release 0.1 gave it, which knew no placeholders, inline rows or breakpoints."""
    # DuckDB's scripts are split like PostgreSQL's, but for the rows.
    dialect = dialect_for("duckdb" if engine == "postgres" else engine)
    with suppress(InputError):
        return _Script("", engine).read(_items(text, dialect, "", breakpoints=False), "").pack_id
    return None


def _unfilled(migration: Migration, *, in_strings: bool) -> tuple[Finding, ...]:
    dialect = dialect_for(migration.engine)
    found: dict[str, Finding] = {}
    for statement in (*migration.statements, *migration.rollback):
        for placeholder in unfilled(statement.sql, dialect, in_strings=in_strings):
            if (name := name_of(placeholder)) not in found:
                line = (statement.line or 1) + statement.sql.partition(placeholder)[0].count("\n")
                found[name] = Code.PLACEHOLDER_UNFILLED.finding(
                    name, placeholder=placeholder, line=line
                )
    return tuple(found.values())


def _with_undo_lines_read(
    text: str, dialect: Dialect, source: object
) -> Iterator[_Marker | ScriptStatement]:
    """Each run of `undo` lines, as a rollback marker and the statements that they hold."""
    items, lines = _items(text, dialect, source), list[_Marker]()
    for undoes, run in groupby(items, lambda i: isinstance(i, _Marker) and i.word == "undo"):
        if not undoes:
            for item in run:
                if lines and isinstance(item, ScriptStatement):
                    raise InputError(
                        f"{source}, line {item.line}: SQL follows `undo`, which must come last"
                    )
                yield item
            continue
        lines = [item for item in run if isinstance(item, _Marker)]
        yield _Marker("rollback", "", lines[0].line)
        # The empty lines keep the file's own numbers in an error.
        sql = "\n" * (lines[0].line - 1) + "\n".join(line.argument for line in lines)
        for item in _items(sql, dialect, source):
            if isinstance(item, _Marker):
                raise InputError(f"{source}, line {item.line}: `undo` takes SQL, not a marker")
            yield item


def _items(
    text: str, dialect: Dialect, source: object, *, breakpoints: bool = True
) -> Iterator[_Marker | ScriptStatement]:
    """Markers and statements, in the order of the file."""
    start = counted = depth = 0
    first_line = line = 1

    def statements(end: int) -> list[ScriptStatement]:
        found = split_script(text[start:end], dialect)
        return [ScriptStatement(s.sql, s.line + first_line - 1, s.start + start) for s in found]

    within_statement = False
    for token in tokenize(text, dialect):
        if token.kind != "comment":
            ends_batch = (token.key, dialect.engine) == ("GO", "mssql")
            within_statement = not (token.key == ";" or token.kind == "rows" or ends_batch)
            step = (token.key in ("(", "[")) - (token.key in (")", "]"))
            depth = max(depth + step, 0) if within_statement else 0
            if flaw := _flaw(token, depth):
                line += text.count("\n", counted, token.start)
                raise InputError(f"{source}, line {line}: {flaw}")
            continue
        line, counted = line + text.count("\n", counted, token.start), token.start
        marker = _marker(token.text, line, source)
        if marker and (breakpoints or marker.word != "break"):
            # The other tools let a part end without a semicolon.
            if within_statement and marker.word not in ("up", "down", "break"):
                raise InputError(
                    f"{source}, line {line}: this marker stands inside a statement. "
                    "End the statement before it with `;`."
                )
            yield from statements(token.start)
            yield marker
            start, first_line, within_statement = token.start, line, False
    yield from statements(len(text))


def _flaw(token: Token, depth: int) -> str | None:
    if depth > MAX_NESTING:
        return f"nested more than {MAX_NESTING} deep"
    if "\0" in token.text:
        return "a NUL character, at which a driver would cut the statement short"
    if token.kind == "broken" and token.text.startswith(";"):
        return "COPY … FROM stdin needs its rows on the next lines, and then a line with only `\\.`"
    if token.kind == "word" and (space := _ODD_SPACE.search(token.text)):
        return (
            f"the invisible character U+{ord(space[0]):04X}, which the engine would read as a part "
            "of a name. Type a plain space."
        )
    return None


def _marker(comment: str, line: int, source: object) -> _Marker | None:
    if undo := _UNDO.fullmatch(comment):
        return _Marker("undo", undo[1] or "", line)
    body = comment.removeprefix("/*").removesuffix("*/").lstrip("-#*").strip()
    if direction := _DIRECTION.match(body):
        argument = _NO_TRANSACTION if _PART_WITHOUT_TRANSACTION.search(body) else ""
        return _Marker((direction[1] or "down").lower(), argument, line)
    if _FILE_WITHOUT_TRANSACTION.match(body):
        return _Marker("no", _WHOLE_FILE, line)
    if body == "> statement-breakpoint":  # Drizzle
        return _Marker("break", "", line)
    if re.match(r"\+goose\s+ENVSUB\s+ON", body, re.IGNORECASE):
        raise InputError(
            f"{source}, line {line}: goose's ENVSUB would change the SQL after its approval. "
            "Write the values into the file."
        )
    if not (ours := _OURS.match(body)):
        return None
    said = re.sub(r"(?i)^no[-_]", "no ", " ".join(ours[1].split()))
    word, _, argument = said.partition(" ")
    usage = _USAGE.get(word.lower())
    if usage is None or not re.fullmatch(usage, argument, re.IGNORECASE):
        raise InputError(
            f"{source}, line {line}: unknown marker {ours[1].strip()[:60]!r}; expected {_EXPECTED}"
        )
    return _Marker(word.lower(), argument.rpartition(" ")[2], line)


class _Script:
    """Sorts statements into parts. `statements` is the part that the last marker opened."""

    def __init__(self, source: object, engine: str, *, autocommit: bool = False) -> None:
        self.source, self.engine, self.autocommit = source, engine, autocommit
        self.autocommit_parts: list[list[ScriptStatement]] = []
        self.statements: list[ScriptStatement] = []
        self.phases: dict[str, tuple[list[ScriptStatement], list[ScriptStatement]]] = {
            MAIN_PHASE: (self.statements, [])
        }
        self.rollbacks: list[list[ScriptStatement]] = []
        self.until: _Marker | None = None
        self.rolling_back = self.directed = self.has_parts = False

    def read(self, items: Iterator[_Marker | ScriptStatement], name: str) -> Migration:
        for item in items:
            if isinstance(item, ScriptStatement):
                self.statements.append(item)
            elif item.word == "no":
                self._switch_off(item)
            elif item.word != "break":
                self._mark(item)
        return self._migration(name)

    def _switch_off(self, marker: _Marker) -> None:
        what = marker.argument.lower()
        at_top = not (self.statements or self.has_parts)
        if what == _WHOLE_FILE or (what == _NO_TRANSACTION and at_top):
            self.autocommit = True
        elif what == _NO_TRANSACTION:
            if self.statements:
                raise self._error(
                    marker, "`no transaction` goes first in the file, a phase or the rollback"
                )
            self.autocommit_parts.append(self.statements)

    def _mark(self, marker: _Marker) -> None:
        operations, validations = next(reversed(self.phases.values()))
        self.has_parts |= marker.word != "engine"
        if marker.word == "engine":
            if (named := dialect_for(marker.argument).engine) != self.engine:
                raise self._error(
                    marker,
                    f"the script is marked for {named}, but is being read for {self.engine}. "
                    "Correct the marker, or use the manifest of its own target.",
                )
        elif marker.word == "up":
            if operations and not self.directed:
                raise self._error(marker, "statements come before the up marker; move them below")
            self.statements, self.rolling_back, self.directed = operations, False, True
        elif marker.word in ("down", "rollback"):
            if not self.rolling_back:
                # With several up and down pairs, the last is undone first.
                self.statements, self.rolling_back = [], True
                self.rollbacks.insert(0, self.statements)
            if marker.word == "rollback" and marker.argument:
                self.until = marker
        elif self.rolling_back:
            raise self._error(marker, f"`{marker.word}` follows the rollback, which must come last")
        elif marker.word == "validate":
            self.statements = validations
        else:
            self._open_phase(marker)
        if marker.word in ("up", "down") and marker.argument:
            self.autocommit_parts.append(self.statements)

    def _open_phase(self, marker: _Marker) -> None:
        if self.phases.get(MAIN_PHASE) == ([], []):
            del self.phases[MAIN_PHASE]
        if marker.argument in self.phases:
            raise self._error(marker, f"the phase {marker.argument!r} is given twice")
        if len(self.phases) == MAX_PHASES:
            raise self._error(marker, f"more than the limit of {MAX_PHASES} phases")
        self.statements = []
        self.phases[marker.argument] = (self.statements, [])

    def _migration(self, name: str) -> Migration:
        until = "contract" if self.rollbacks and "contract" in self.phases else None
        if self.until and (until := self.until.argument) not in self.phases:
            raise self._error(self.until, f"no phase {until!r}; there are {', '.join(self.phases)}")
        numbers = count(1)
        parts = self.autocommit_parts
        if self.autocommit:
            parts = [*(operations for operations, _ in self.phases.values()), *self.rollbacks]
        alone = {statement.start for part in parts for statement in part}
        phases = tuple(
            Phase(
                name=phase,
                operations=_numbered(operations, phase, numbers, alone),
                validations=_numbered(validations, f"{phase}_check", numbers, alone),
            )
            for phase, (operations, validations) in self.phases.items()
        )
        undoing = [statement for part in self.rollbacks for statement in part]
        rollback = _numbered(undoing, "rollback", numbers, alone)
        content = {
            "engine": self.engine,
            "phases": [
                [p.name, [s.sql for s in p.operations], [s.sql for s in p.validations]]
                for p in phases
            ],
            "rollback": [s.sql for s in rollback],
            "rollback_until": until,
        }
        migration = Migration(
            name=name,
            engine=self.engine,
            pack_id=fingerprint(content),
            phases=phases,
            rollback=rollback,
            rollback_until=until,
        )
        if migration.is_empty:
            return replace(migration, warnings=(Code.EMPTY.finding(name=name),))
        return migration

    def _error(self, marker: _Marker, problem: str) -> InputError:
        return InputError(f"{self.source}, line {marker.line}: {problem}")


def _numbered(
    statements: list[ScriptStatement], prefix: str, numbers: Iterator[int], alone: set[int]
) -> tuple[Statement, ...]:
    return tuple(
        Statement(
            number=next(numbers),
            name=f"{prefix}_{index}",
            sql=found.sql,
            line=found.line,
            autocommit=found.start in alone,
        )
        for index, found in enumerate(statements, 1)
    )
