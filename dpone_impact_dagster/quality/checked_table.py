"""A contracted table as it stands in a database, and SQL for its columns there."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Protocol
from zoneinfo import ZoneInfo

from dpone_impact_dagster.contracts.contract import UTC, Contract, Table
from dpone_impact_dagster.contracts.zones import is_zone
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType
from dpone_impact_dagster.model.tables import Column, TableName, TableShape


class Database(Protocol):
    dialect: Dialect

    def query(self, sql: str) -> list[tuple[Any, ...]]: ...

    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """On a server, in a read-only transaction that is rolled back, with its settings."""

    def shape(self, table: TableName) -> TableShape | None: ...


class CannotRun(Exception):
    """The message says what keeps a check from running."""


class CheckedTable:
    """`name` is the table that is read: the published one, or else a `staging` table."""

    def __init__(
        self,
        database: Database,
        contract: Contract,
        table: Table,
        *,
        environment: str = "",
        staging: TableName | None = None,
    ) -> None:
        self.database, self.contract, self.table = database, contract, table
        self.dialect, self.environment = database.dialect, environment
        self.times = self.dialect.times()
        self.published = self.locate(table)
        self.name = staging or self.published
        self.sql = self.dialect.quote_table(self.name)
        self.shape = database.shape(self.name)

    @property
    def is_staging(self) -> bool:
        return self.name != self.published

    def beside(self, table: Table) -> "CheckedTable":
        """The published form of a table of the same contract."""
        return CheckedTable(self.database, self.contract, table, environment=self.environment)

    def locate(self, table: Table) -> TableName:
        name = self.contract.location(table, self.dialect.engine, self.environment)
        # The connection has chosen the database already.
        exact = TableName(name.name, name.schema)
        folded = TableName(self.dialect.fold(name.name), self.dialect.fold(name.schema))
        return exact if exact == folded or self.database.shape(exact) else folded

    def find(self, name: str) -> Column | None:
        columns = self.shape.columns if self.shape else ()
        exact = (column for column in columns if column.name == name)
        folded = (c for c in columns if c.name == self.dialect.fold_column(name))
        loose = (c for c in columns if self.dialect.fold_column(c.name) == name.lower())
        ignores_case = self.dialect.case == "ignore"
        return next(exact, None) or next(loose if ignores_case else folded, None)

    def column(self, name: str) -> str:
        return self.dialect.quote(self._found(name).name)

    def type(self, name: str) -> ValueType:
        return self.dialect.parse_type(self._found(name).type)

    def text(self, name: str) -> str:
        column = self.column(name)
        if self.type(name).kind == Kind.TEXT:
            return column
        return self.dialect.as_text(column)

    def zone(self, name: str) -> ZoneInfo:
        field = self.table.field(name)
        zone = (field and field.zone) or self.type(name).zone or UTC
        if not is_zone(zone):
            raise CannotRun(f"{zone!r} is not a time zone such as Europe/Berlin")
        return ZoneInfo(zone)

    def wall(self, name: str, value: str = "") -> str:
        """A date or time column, or `value` made from it, on the clock of the column's zone."""
        value = value or self.column(name)
        if self._is_instant(name):
            return self.times.to_wall(self.times.stored_instant(value), self.zone(name).key)
        if self.type(name).kind == Kind.TIMESTAMP:
            return self.times.stored_wall(value)
        return self.times.stored_date(value)

    def day(self, name: str) -> str:
        if self.type(name).kind == Kind.DATE:
            return self.column(name)
        return self.dialect.as_date(self.wall(name))

    def compared(self, name: str, operator: str, moment: datetime) -> str:
        """Compare a date or time column with a moment, which is in its zone unless it says."""
        zone = self.zone(name)
        local = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
        if self._is_instant(name):
            bound = self.times.to_instant(self._literal(local.astimezone(ZoneInfo(UTC))), UTC)
            return f"{self.column(name)} {operator} {bound}"
        return f"{self.wall(name)} {operator} {self._literal(local)}"

    def together(self, expressions: Sequence[str]) -> str:
        return expressions[0] if len(expressions) == 1 else f"({', '.join(expressions)})"

    def _literal(self, moment: datetime) -> str:
        return self.times.wall_literal(moment.replace(tzinfo=None).isoformat(" "))

    def _is_instant(self, name: str) -> bool:
        stored, field = self.type(name), self.table.field(name)
        if stored.kind not in (Kind.DATE, Kind.TIMESTAMP):
            raise CannotRun(f"{name} is stored as {self._found(name).type}, not as a date or time")
        if stored.kind == Kind.TIMESTAMP and self.dialect.times_are_instants:
            # All of its times are instants, so only the contract can say that one is not.
            if field is None or field.zone is None or (stored.zone and field.is_utc_in_any_type):
                return True
            return field.is_zoned(self.dialect)
        return stored.zoned

    def _found(self, name: str) -> Column:
        if (column := self.find(name)) is None:
            raise CannotRun(f"{self.name} has no column {name}")
        return column
