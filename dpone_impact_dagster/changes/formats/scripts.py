"""A plain `.sql` file as a migration. Comments mark its phases, validations and rollback."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from dpone_impact_dagster.changes.formats.markers import (
    NO_TRANSACTION,
    WHOLE_FILE,
    Marker,
    items_as_written,
    marked_engine,
    refuses_placeholders,
    script_items,
)
from dpone_impact_dagster.changes.formats.placeholders import fill, name_of, unfilled
from dpone_impact_dagster.dialects import (
    ScriptStatement,
    dialect_for,
)
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import MAIN_PHASE, Migration, Phase, Statement

MAX_SCRIPT_CHARACTERS = 16 * 2**20
MAX_PHASES = 100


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
    if refuses_placeholders(text):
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
    migration = script.read(script_items(text, dialect, source), name)
    if placeholders is None:
        return migration
    return replace(migration, blockers=_unfilled(migration, in_strings=not strings_are_plain))


def first_release_id(text: str, engine: str) -> str | None:
    """The id that release 0.1 gave it, which knew no placeholders, inline rows or breakpoints."""
    # DuckDB's scripts are split like PostgreSQL's, but for the rows.
    dialect = dialect_for("duckdb" if engine == "postgres" else engine)
    with suppress(InputError):
        return (
            _Script("", engine)
            .read(items_as_written(text, dialect, "", breakpoints=False), "")
            .pack_id
        )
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
        self.until: Marker | None = None
        self.rolling_back = self.directed = self.has_parts = False

    def read(self, items: Iterator[Marker | ScriptStatement], name: str) -> Migration:
        for item in items:
            if isinstance(item, ScriptStatement):
                self.statements.append(item)
            elif item.word == "no":
                self._switch_off(item)
            elif item.word != "break":
                self._mark(item)
        return self._migration(name)

    def _switch_off(self, marker: Marker) -> None:
        what = marker.argument.lower()
        at_top = not (self.statements or self.has_parts)
        if what == WHOLE_FILE or (what == NO_TRANSACTION and at_top):
            self.autocommit = True
        elif what == NO_TRANSACTION:
            if self.statements:
                raise self._error(
                    marker, "`no transaction` goes first in the file, a phase or the rollback"
                )
            self.autocommit_parts.append(self.statements)

    def _mark(self, marker: Marker) -> None:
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

    def _open_phase(self, marker: Marker) -> None:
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

    def _error(self, marker: Marker, problem: str) -> InputError:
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
