"""A migration's statements, each with what it does."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from msgspec import Struct

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing import parse_statement
from dpone_impact_dagster.dialects import Dialect, dialect_for, tokenize, unquote
from dpone_impact_dagster.model.migration import Migration, Statement
from dpone_impact_dagster.model.tables import TableName

ROLLBACK_PHASE = "rollback"
_NOWHERE = TableName("")
WRITES = (act.Insert, act.Update, act.Delete, act.Truncate)
MOVES = (act.RenameTable, act.ExchangeTables)
TRACELESS = (act.Query, act.SessionSetting, act.Transaction)

A = TypeVar("A", bound=act.Action)


class Step(Struct, frozen=True, kw_only=True, dict=True):
    number: int
    name: str
    phase: str
    sql: str
    validates: bool
    actions: tuple[act.Action, ...]
    dialect: Dialect
    # Where a name without a schema is taken to be, before the session exists to be asked.
    home: TableName
    autocommit: bool = False

    def __str__(self) -> str:
        return f"step {self.number} ({self.name})"

    @cached_property
    def words(self) -> frozenset[str]:
        """Every word and quoted name in the SQL, in lower case."""
        return words_in(self.sql, self.dialect)

    def each(self, kind: type[A]) -> list[A]:
        return [action for action in self.actions if isinstance(action, kind)]

    def does(self, *kinds: type[act.Action]) -> bool:
        return any(isinstance(action, kinds) for action in self.actions)

    def only(self, *kinds: type[act.Action]) -> bool:
        return all(isinstance(action, kinds) for action in self.actions)

    def mentions(self, table: TableName) -> bool:
        return table.name.casefold() in self.words

    def full(self, table: TableName) -> TableName:
        """One spelling for each table, so that steps can be compared."""
        database = "" if table.database == self.home.database else table.database
        return TableName(table.name, table.schema or self.home.schema, database)

    @property
    def written_tables(self) -> tuple[TableName, ...]:
        """The tables that it changes, as its SQL names them."""
        names = [action.table for action in self.each(act.TableAction)]
        names += [action.to for action in self.each(act.RenameTable)]
        names += [action.other for action in self.each(act.ExchangeTables)]
        return tuple(dict.fromkeys(names))

    @property
    def tables(self) -> frozenset[TableName]:
        return frozenset(map(self.full, self.written_tables))

    @property
    def verb(self) -> str | None:
        verb = next((action.verb for action in self.each(act.Transaction)), None)
        return "savepoint" if verb == "rollback" and "to" in self.words else verb

    @property
    def changes_nothing(self) -> bool:
        return self.only(*TRACELESS)


def statements_of(migration: Migration) -> Iterator[tuple[str, Statement, bool]]:
    """Each statement in order, with its phase and whether it is a validation."""
    for phase in migration.phases:
        yield from ((phase.name, statement, False) for statement in phase.operations)
        yield from ((phase.name, statement, True) for statement in phase.validations)


def migration_steps(migration: Migration, home: TableName = _NOWHERE) -> list[Step]:
    """`home` is where the target puts a table whose name has no schema."""
    return _read(dialect_for(migration.engine), home, statements_of(migration))


def rollback_steps(migration: Migration, home: TableName) -> list[Step]:
    statements = ((ROLLBACK_PHASE, statement, False) for statement in migration.rollback)
    return _read(dialect_for(migration.engine), home, statements)


def words_in(sql: str, dialect: Dialect) -> frozenset[str]:
    named = (t for t in tokenize(sql, dialect) if t.kind in ("word", "name"))
    return frozenset(unquote(token, dialect).casefold() for token in named)


def between(steps: Sequence[Step], first: Step, last: Step) -> list[Step]:
    """The steps after `first` and before `last`."""
    return [step for step in steps if first.number < step.number < last.number]


def _read(
    dialect: Dialect, home: TableName, statements: Iterable[tuple[str, Statement, bool]]
) -> list[Step]:
    steps = []
    for phase, statement, validates in statements:
        step = Step(
            number=statement.number,
            name=statement.name,
            phase=phase,
            sql=statement.sql,
            validates=validates,
            actions=tuple(parse_statement(statement.sql, dialect)),
            dialect=dialect,
            home=home,
            autocommit=statement.autocommit,
        )
        steps.append(step)
        for use in step.each(act.UseSchema):
            schemas = [place.schema for place in use.path if place.schema != "$user"]
            home = TableName(home.name, next(iter(schemas), home.schema), home.database)
    return steps
