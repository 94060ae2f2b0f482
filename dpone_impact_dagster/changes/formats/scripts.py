"""A plain `.sql` file as a migration. Comments mark its phases, validations and rollback."""

import re
from collections.abc import Iterator
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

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
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import MAIN_PHASE, Migration, Phase, Statement

MAX_SCRIPT_CHARACTERS = 16 * 2**20
MAX_PHASES = 100

_OURS = re.compile(
    r"dpone[-_ ]impact(?:\s*:|\s+(?=(?:phase|engine)\s+\S+$|validate$|rollback$))(.*)",
    re.IGNORECASE | re.DOTALL,
)
_ENGINE = re.compile(
    r"^[ \t]*(?:--+|/\*+)[ \t]*dpone[-_ ]impact[ \t]*:?[ \t]*engine[ \t]+([\w-]+)",
    re.IGNORECASE | re.MULTILINE,
)
# dbmate, goose and sql-migrate name both parts; tern and MyBatis only the second.
_DIRECTION = re.compile(
    r"(?:migrate:\s*|\+\s*(?:goose|migrate)\s+)(up|down)\b|create above / drop below|//\s*@UNDO",
    re.IGNORECASE,
)
_ODD_SPACE = re.compile(r"[\s\u200b\ufeff]")
_USAGE = {
    "phase": r"[\w.-]+",
    "validate": "",
    "rollback": r"(until [\w.-]+)?",
    "engine": r"[\w-]+",
}
_EXPECTED = "`phase NAME`, `validate`, `rollback`, `rollback until PHASE` or `engine NAME`"


class _Marker(Struct, frozen=True):
    word: str
    argument: str
    line: int


def marked_engine(text: str) -> str | None:
    """The engine marker is found by its line alone, since lexing needs to know the engine."""
    match = _ENGINE.search(text)
    return dialect_for(match[1]).engine if match else None


def parse_script(text: str, name: str, engine: str | None, *, source: object = None) -> Migration:
    """Read a script. `source` is what error messages call it, by default `name`."""
    source = source or name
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
    script = _Script(source, dialect.engine)
    for item in _items(text, dialect, source):
        if isinstance(item, _Marker):
            script.mark(item)
        else:
            script.statements.append(item)
    return script.migration(name)


def _items(text: str, dialect: Dialect, source: object) -> Iterator[_Marker | ScriptStatement]:
    """Markers and statements, in the order of the file."""
    start = counted = depth = 0
    first_line = line = 1

    def statements(end: int) -> list[ScriptStatement]:
        found = split_script(text[start:end], dialect)
        return [ScriptStatement(s.sql, s.line + first_line - 1, s.start + start) for s in found]

    within_statement = False
    for token in tokenize(text, dialect):
        if token.kind != "comment":
            within_statement = token.key != ";" and (token.key, dialect.engine) != ("GO", "mssql")
            step = (token.key in ("(", "[")) - (token.key in (")", "]"))
            depth = max(depth + step, 0) if within_statement else 0
            if flaw := _flaw(token, depth):
                line += text.count("\n", counted, token.start)
                raise InputError(f"{source}, line {line}: {flaw}")
            continue
        line, counted = line + text.count("\n", counted, token.start), token.start
        if marker := _marker(token.text, line, source):
            # The other tools let a part end without a semicolon.
            if within_statement and marker.word not in ("up", "down"):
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
    if token.kind == "word" and (space := _ODD_SPACE.search(token.text)):
        return (
            f"the invisible character U+{ord(space[0]):04X}, which the engine would read as a part "
            "of a name. Type a plain space."
        )
    return None


def _marker(comment: str, line: int, source: object) -> _Marker | None:
    body = comment.removeprefix("/*").removesuffix("*/").lstrip("-#*").strip()
    if direction := _DIRECTION.match(body):
        return _Marker((direction[1] or "down").lower(), "", line)
    if re.match(r"\+goose\s+ENVSUB\s+ON", body, re.IGNORECASE):
        raise InputError(
            f"{source}, line {line}: goose's ENVSUB would change the SQL after its approval. "
            "Write the values into the file."
        )
    if not (ours := _OURS.match(body)):
        return None
    word, _, argument = " ".join(ours[1].split()).partition(" ")
    usage = _USAGE.get(word.lower())
    if usage is None or not re.fullmatch(usage, argument, re.IGNORECASE):
        raise InputError(
            f"{source}, line {line}: unknown marker {ours[1].strip()[:60]!r}; expected {_EXPECTED}"
        )
    return _Marker(word.lower(), argument.rpartition(" ")[2], line)


class _Script:
    """Sorts statements into parts. `statements` is the part that the last marker opened."""

    def __init__(self, source: object, engine: str) -> None:
        self.source, self.engine = source, engine
        self.statements: list[ScriptStatement] = []
        self.phases: dict[str, tuple[list[ScriptStatement], list[ScriptStatement]]] = {
            MAIN_PHASE: (self.statements, [])
        }
        self.rollbacks: list[list[ScriptStatement]] = []
        self.until: _Marker | None = None
        self.rolling_back = self.directed = False

    def mark(self, marker: _Marker) -> None:
        operations, validations = next(reversed(self.phases.values()))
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
            self.until = marker if marker.argument else self.until
        elif self.rolling_back:
            raise self._error(marker, f"`{marker.word}` follows the rollback, which must come last")
        elif marker.word == "validate":
            self.statements = validations
        else:
            self._open_phase(marker)

    def _open_phase(self, marker: _Marker) -> None:
        if self.phases.get(MAIN_PHASE) == ([], []):
            del self.phases[MAIN_PHASE]
        if marker.argument in self.phases:
            raise self._error(marker, f"the phase {marker.argument!r} is given twice")
        if len(self.phases) == MAX_PHASES:
            raise self._error(marker, f"more than the limit of {MAX_PHASES} phases")
        self.statements = []
        self.phases[marker.argument] = (self.statements, [])

    def migration(self, name: str) -> Migration:
        until = "contract" if self.rollbacks and "contract" in self.phases else None
        if self.until and (until := self.until.argument) not in self.phases:
            raise self._error(self.until, f"no phase {until!r}; there are {', '.join(self.phases)}")
        numbers = count(1)
        phases = tuple(
            Phase(
                name=phase,
                operations=_numbered(operations, phase, numbers),
                validations=_numbered(validations, f"{phase}_check", numbers),
            )
            for phase, (operations, validations) in self.phases.items()
        )
        rollback = _numbered([s for part in self.rollbacks for s in part], "rollback", numbers)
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
    statements: list[ScriptStatement], prefix: str, numbers: Iterator[int]
) -> tuple[Statement, ...]:
    return tuple(
        Statement(number=next(numbers), name=f"{prefix}_{index}", sql=found.sql, line=found.line)
        for index, found in enumerate(statements, 1)
    )
