"""A DuckDB file."""

import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import duckdb

from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import Column, TableName, TableShape
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.duckdb.casts import DuckDBCasts
from dpone_impact_dagster.targets.duckdb.catalog import read_snapshot
from dpone_impact_dagster.targets.duckdb.scratch import scratch_copy
from dpone_impact_dagster.targets.duckdb.witness import DuckDBWitness
from dpone_impact_dagster.targets.embedded import existing_path, open_when_free, thread_lock
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.row_values import without_values
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, Row, Scratch, Target

_HELD = ("Could not set lock", "different configuration", "being used by another process")
_INDEXED = ("index depends on", "contains duplicates", "duplicate key", "is still referenced")
# These come before any row is read, or name only tables and constraints.
_ABOUT_NAMES = re.compile(
    r"(Binder|Catalog|Parser|Dependency|Permission|IO|Out of Memory|Not implemented) Error"
    r"|Invalid Input Error: Cannot (execute|change|alter|drop)|Invalid Configuration Error"
    r"|Constraint Error: (NOT NULL|CHECK) constraint failed|TransactionContext Error(?!.*onstraint)"
)


class DuckDBTarget(Target):
    cast_checks = DuckDBCasts

    def __init__(self, connection: Connection, *, read_only: bool = False) -> None:
        super().__init__(connection, read_only=read_only)
        self._file = open_when_free(connection, self._connect)
        self._session = self._new_session()
        self.database: str = self.query("SELECT current_database()")[0][0]

    def _connect(self) -> duckdb.DuckDBPyConnection:
        try:
            return duckdb.connect(existing_path(self.connection), read_only=self.read_only)
        except duckdb.Error as error:
            raise _translated(error) from None

    def _new_session(self) -> duckdb.DuckDBPyConnection:
        session = self._file.cursor()
        session.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        return session

    @contextmanager
    def _statement(self, sql: str) -> Iterator[None]:
        limit = self.connection.statement_timeout
        timer = threading.Timer(limit, self._session.interrupt)
        timer.daemon = True
        if limit:
            timer.start()
        try:
            yield
        except duckdb.InterruptException:
            raise SqlError(
                f"stopped after the statement_timeout of {limit:g} s", Fault.TIMED_OUT
            ) from None
        except duckdb.Error as error:
            raise _without_values(error, sql) from None
        finally:
            timer.cancel()

    def query(self, sql: str) -> list[Row]:
        with self._statement(sql):
            return self._session.execute(sql).fetchall()

    def execute(self, sql: str) -> None:
        # A SELECT is lazy: it has not run, or failed, until its rows are fetched.
        last = deque(self.stream(sql), maxlen=1)
        # A write answers with its count.
        self.row_count = last[0][0] if last and isinstance(last[0][0], int) else None

    def stream(self, sql: str) -> Iterator[Row]:
        with self._statement(sql):
            result = self._session.execute(sql)
            while rows := result.fetchmany(10_000):
                yield from rows

    def lock(self, holder: str) -> AbstractContextManager[None]:
        return thread_lock(self.connection, holder)

    def close(self) -> None:
        self._session.close()
        self._file.close()

    def reset_session(self) -> None:
        self._session.close()
        self._session = self._new_session()

    def ledger_table(self) -> TableName:
        return TableName("ledger", LEDGER_SCHEMA, self.database)

    def locate(self, table: TableName) -> TableName:
        if table.database:
            return table
        name, prefix = (self.dialect.literal(part.lower()) for part in (table.name, table.schema))
        # Of two parts, the first is a schema or else a database.
        place = (
            f"(lower(table_schema) = {prefix} AND table_catalog = current_database())"
            f" OR (lower(table_catalog) = {prefix} AND table_schema = 'main')"
            if table.schema
            else "in_search_path(table_catalog, table_schema)"
        )
        found = self.query(
            "SELECT table_name, table_schema, table_catalog FROM information_schema.tables"
            f" WHERE lower(table_name) = {name} AND ({place})"
            " ORDER BY table_catalog <> 'temp', table_schema <> current_schema(),"
            " list_position(current_schemas(true), table_schema)"
        )
        if found:
            return TableName(*found[0])
        [(database, schema)] = self.query("SELECT current_database(), current_schema()")
        if table.schema.lower() == database.lower():
            return TableName(table.name, "main", database)
        return TableName(table.name, table.schema or schema, database)

    def shape(self, table: TableName) -> TableShape | None:
        rows = self.query(
            "SELECT column_name, data_type, is_nullable FROM duckdb_columns()"
            f" WHERE {self._is_about(table)} ORDER BY column_index"
        )
        return TableShape(columns=tuple(Column(*row) for row in rows)) if rows else None

    def primary_key(self, table: TableName) -> tuple[str, ...]:
        rows = self.query(
            "SELECT constraint_column_names FROM duckdb_constraints()"
            f" WHERE {self._is_about(table)} AND constraint_type = 'PRIMARY KEY'"
        )
        return tuple(rows[0][0]) if rows else ()

    def _is_about(self, table: TableName) -> str:
        database, schema, name = map(self.dialect.literal, self.locate(table).parts)
        return (
            f"lower(database_name) = lower({database})"
            f" AND lower(schema_name) = lower({schema}) AND lower(table_name) = lower({name})"
        )

    def spreads_writes(self, table: TableName) -> bool:
        return False

    def delete_cascades_to(self, table: TableName) -> str | None:
        return None

    def row_hash(self, expressions: Sequence[str]) -> str:
        digest = f"md5_number(CAST(row({', '.join(expressions)}) AS VARCHAR))"
        # Unsigned, its sum would be a double, which depends on the order of the rows.
        return f"CAST({digest} >> 64 AS HUGEINT)"

    def quick_hash(self, expressions: Sequence[str]) -> str:
        # DuckDB's own hash confuses some values of other types, such as 0 and -1 as HUGEINT.
        plain = "'INTEGER', 'BIGINT', 'UBIGINT', 'VARCHAR', 'DATE', 'TIMESTAMP', 'BOOLEAN'"
        hashes = [
            f"CASE WHEN typeof({one}) IN ({plain}) THEN hash({one})"
            f" ELSE hash(CAST({one} AS VARCHAR)) END"
            for one in expressions
        ]
        return hashes[0] if len(hashes) == 1 else f"hash({', '.join(hashes)})"

    def activity(self) -> str | None:
        percent = self._session.query_progress()
        return f"{percent:.0f}% done" if percent >= 0 else None

    def scratch(self, sql: Sequence[str], sample_rows: int) -> AbstractContextManager[Scratch]:
        return scratch_copy(self, sql, sample_rows)

    def witness(self) -> DuckDBWitness:
        return DuckDBWitness(self)

    def _read_catalog(self) -> Snapshot:
        return read_snapshot(self)


def _without_values(error: duckdb.Error, sql: str) -> SqlError:
    translated = _translated(error)
    if _ABOUT_NAMES.match(str(translated)):
        return translated
    first_line = str(translated).partition("\n")[0]
    return SqlError(without_values(first_line, sql), translated.fault)


def _translated(error: duckdb.Error) -> SqlError:
    message = str(error).split("\n\nLINE ")[0].strip()
    if isinstance(error, duckdb.IOException | duckdb.ConnectionException) and any(
        sign in message for sign in _HELD
    ):
        return SqlError(message, Fault.BUSY)
    if isinstance(error, duckdb.TransactionException) and "onstraint" not in message:
        return SqlError(message, Fault.NEEDS_COMMIT)
    if isinstance(error, duckdb.OutOfMemoryException | duckdb.IOException):
        return SqlError(message, Fault.EXHAUSTED)
    if isinstance(error, duckdb.PermissionException):
        return SqlError(message, Fault.DENIED)
    if "does not exist in the referenced table" in message:
        return SqlError(message, Fault.DANGLING)
    if any(sign in message.lower() for sign in _INDEXED):
        return SqlError(message, Fault.INDEXED)
    return SqlError(message)
