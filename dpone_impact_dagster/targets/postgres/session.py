"""PostgreSQL, where a phase and its ledger rows commit together."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress

import psycopg
from psycopg.pq import TransactionStatus

from dpone_impact_dagster.changes.transactions import is_concurrent, postgres_runs_alone
from dpone_impact_dagster.dialects import inline_rows
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.snapshots import QueryLogReader, Snapshot, TableRead
from dpone_impact_dagster.model.tables import Column, TableName, TableShape
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.postgres.casts import PostgresCasts
from dpone_impact_dagster.targets.postgres.catalog import read_snapshot
from dpone_impact_dagster.targets.postgres.messages import message_of
from dpone_impact_dagster.targets.postgres.pooling import backend_of, shares_backends
from dpone_impact_dagster.targets.postgres.query_log import logged_readers
from dpone_impact_dagster.targets.postgres.scratch import scratch_copy
from dpone_impact_dagster.targets.postgres.witness import PostgresWitness
from dpone_impact_dagster.targets.target import (
    Move,
    Row,
    Scratch,
    TableState,
    Target,
    lock_held,
    poll,
)

# The advisory lock's two keys: "dpon", "impa".
_CLASS, _OBJECT = 0x64706F6E, 0x696D7061
_OBJECT_IN_USE = "55006"
_FAULTS = {
    "25001": Fault.NEEDS_COMMIT,  # cannot run inside a transaction block
    "2D000": Fault.NEEDS_COMMIT,  # a procedure that commits
    "55P04": Fault.NEEDS_COMMIT,  # a new enum value
    "55P03": Fault.BUSY,
    "40P01": Fault.BUSY,
    "40001": Fault.BUSY,
    "42501": Fault.DENIED,
    "42601": Fault.SYNTAX,
    "57014": Fault.TIMED_OUT,
    **dict.fromkeys(("53000", "53100", "53200", "53400"), Fault.EXHAUSTED),
    "23503": Fault.DANGLING,
}


class PostgresTarget(Target):
    cast_checks = PostgresCasts

    def __init__(self, connection: Connection, *, read_only: bool = False) -> None:
        super().__init__(connection, read_only=read_only)
        self._session = self._connect()
        self._locked = False
        try:
            self._backend = self._own_backend()
            self._configure()
        except BaseException:
            self.close()
            raise

    def _own_backend(self) -> int:
        with self._errors():
            if shares_backends(self._session, self._connect):
                place = f"{self._session.info.host}:{self._session.info.port}"
                raise Refusal(Code.POOLED.finding(place=place))
            return backend_of(self._session)

    def _connect(self) -> psycopg.Connection[Row]:
        connection = self.connection
        try:
            return psycopg.connect(
                host=connection.host or "127.0.0.1",
                port=connection.port,
                dbname=connection.database,
                user=connection.user,
                password=connection.password.reveal() or None,
                sslmode=connection.effective_sslmode,
                sslrootcert=connection.ca_cert,
                connect_timeout=max(2, round(connection.connect_timeout)),
                application_name="dpone-impact",
                client_encoding="utf8",
                autocommit=True,
                prepare_threshold=None,
            )
        except psycopg.Error as error:
            reason = connection.redact(" ".join(str(error).split()))
            fault = Fault.REJECTED if "FATAL" in reason else Fault.LOST
            raise SqlError(f"Cannot connect to PostgreSQL: {reason}", fault) from None

    def _configure(self) -> None:
        self._wait_for_locks(self.connection.lock_timeout)
        limit = min(round(self.connection.statement_timeout * 1000), 2**31 - 1)
        self.execute(f"SET statement_timeout = {limit}")
        if self.read_only:
            self.execute("SET default_transaction_read_only = on")
        # Ends the statement of a dead applier, and so frees its lock. Not on every platform.
        with suppress(SqlError):
            self.execute("SET client_connection_check_interval = 500")

    def _wait_for_locks(self, seconds: float) -> None:
        self._lock_wait = min(max(1, round(seconds * 1000)), 2**31 - 1)
        self.execute(f"SET lock_timeout = {self._lock_wait}")

    def shorten_lock_waits(self) -> None:
        self._wait_for_locks(self.connection.lock_try)

    @contextmanager
    def _unhurried(self) -> Iterator[None]:
        """A concurrent build waits for every older transaction, and no reader waits for it."""
        [(now,)] = self.query("SELECT setting::int FROM pg_settings WHERE name = 'lock_timeout'")
        if now != self._lock_wait:  # the migration has set its own
            yield
            return
        self.execute("SET lock_timeout = 0")
        try:
            yield
        finally:
            with suppress(SqlError):
                self.execute(f"SET lock_timeout = {now}")

    def _function_source(self, name: str) -> str:
        """Read on another connection, since this one's transaction has failed."""
        with suppress(psycopg.Error, SqlError), closing(self._connect()) as other:
            bodies = other.execute("SELECT prosrc FROM pg_proc WHERE proname = %s", [name])
            return " ".join(body for (body,) in bodies)
        return ""

    @contextmanager
    def _errors(self, sql: str = "") -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            message = self.connection.redact(message_of(error, sql, self._function_source))
            fault = _FAULTS.get(error.sqlstate or "", Fault.REJECTED)
            if error.sqlstate == _OBJECT_IN_USE and "pending trigger events" in message:
                fault = Fault.NEEDS_COMMIT
            raise SqlError(message, Fault.LOST if self._session.closed else fault) from None

    @property
    def _in_transaction(self) -> bool:
        return self._session.info.transaction_status == TransactionStatus.INTRANS

    def query(self, sql: str) -> list[Row]:
        # A savepoint, so that a failed probe does not end the transaction around it.
        savepoint = self._session.transaction() if self._in_transaction else nullcontext()
        with self._errors(sql), savepoint:
            cursor = self._session.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []

    def execute(self, sql: str) -> None:
        if inline := inline_rows(sql, self.dialect):
            command, rows = inline
            with self._errors(command), self._session.cursor().copy(command.encode()) as copy:
                copy.write(rows.encode())
            return
        # Binary results need the extended protocol, which refuses two statements in one string.
        with self._unhurried() if is_concurrent(sql) else nullcontext(), self._errors(sql):
            self.row_count = self._session.execute(sql.encode(), binary=True).rowcount

    def stream(self, sql: str) -> Iterator[Row]:
        with self._errors(sql), self._session.transaction(force_rollback=True):
            self._session.execute("SET TRANSACTION READ ONLY")
            yield from self._session.cursor().stream(sql.encode())

    def close(self) -> None:
        self._session.close()

    def runs_alone(self, sql: str) -> bool:
        return postgres_runs_alone(sql)

    def reset_session(self) -> None:
        for sql in ("RESET SESSION AUTHORIZATION", "RESET ROLE", "RESET ALL", "DISCARD TEMP"):
            self.execute(sql)
        self._configure()

    def record(self, sql: str) -> None:
        [(role,)] = self.query("SELECT current_setting('role')")
        if role == "none":
            self.execute(sql)
            return
        with self._errors(), self._session.transaction():
            self.execute("SET LOCAL ROLE NONE")
            self.execute(sql)
            self.execute(f"SET LOCAL ROLE {self.dialect.quote(role)}")

    @contextmanager
    def lock(self, holder: str) -> Iterator[None]:
        # Polled: waiting inside pg_advisory_lock deadlocks with the holder's concurrent index.
        take = f"SELECT pg_try_advisory_lock({_CLASS}, {_OBJECT})"
        if not poll(lambda: self.query(take)[0][0], self.connection.lock_timeout):
            holders = self._holders()
            raise lock_held(holders[0][1] if holders else "it has just finished")
        self._locked = True
        try:
            yield
        finally:
            self._locked = False
            with suppress(SqlError):
                self.query(f"SELECT pg_advisory_unlock({_CLASS}, {_OBJECT})")

    def _holders(self) -> list[Row]:
        return self.query(
            "SELECT pid, format('backend %s of %s, connected since %s', pid, usename,"
            " date_trunc('second', backend_start)) FROM pg_locks JOIN pg_stat_activity USING (pid)"
            f" WHERE locktype = 'advisory' AND classid = {_CLASS} AND objid = {_OBJECT}"
            " AND granted AND datname = current_database()"
        )

    def check_lock(self) -> None:
        if self._locked and [pid for pid, _ in self._holders()] != [self._pid()]:
            raise Refusal(Code.LOCK_LOST.finding())

    def _pid(self) -> int:
        return int(self.query("SELECT pg_backend_pid()")[0][0])

    def unlock(self) -> str:
        for pid, holder in self._holders():
            raise Refusal(Code.LOCK_HOLDER_CONNECTED.finding(holder=holder, pid=pid))
        return "Nothing to unlock: no applier holds this target's lock."

    def _oid(self, table: TableName) -> str:
        name = self.dialect.quote_table(TableName(table.name, table.schema))
        return f"to_regclass({self.dialect.literal(name)})"

    def locate(self, table: TableName) -> TableName:
        if table.schema:
            return TableName(table.name, table.schema)
        [(schema,)] = self.query(
            "SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n"
            f" ON n.oid = relnamespace WHERE c.oid = {self._oid(table)}), current_schema(), '')"
        )
        return TableName(table.name, schema)

    def shape(self, table: TableName) -> TableShape | None:
        rows = self.query(
            "SELECT attname, format_type(atttypid, atttypmod), NOT attnotnull FROM pg_attribute"
            f" WHERE attrelid = {self._oid(table)} AND attnum > 0 AND NOT attisdropped"
            " ORDER BY attnum"
        )
        return TableShape(columns=tuple(Column(*row) for row in rows)) if rows else None

    def primary_key(self, table: TableName) -> tuple[str, ...]:
        rows = self.query(
            "SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid"
            f" AND attnum = ANY (conkey) WHERE conrelid = {self._oid(table)} AND contype = 'p'"
            " ORDER BY array_position(conkey, attnum)"
        )
        return tuple(name for (name,) in rows)

    def spreads_writes(self, table: TableName) -> bool:
        # A foreign key that points at the table shows as a trigger.
        return bool(
            self.query(
                f"SELECT 1 FROM pg_class WHERE oid = {self._oid(table)}"
                " AND (relhastriggers OR relhasrules OR relhassubclass OR relispartition)"
            )
        )

    def delete_cascades_to(self, table: TableName) -> str | None:
        children = self.query(
            "SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"
            f" AND confdeltype IN ('c', 'n', 'd') AND confrelid = {self._oid(table)}"
        )
        return children[0][0] if children else None

    def move_rows(self, move: Move) -> None:
        # One statement, so that a row which arrives meanwhile is not deleted uncopied.
        self.execute(
            f"WITH moved AS (DELETE FROM {move.source} WHERE {move.condition}"
            f" RETURNING {move.columns})"
            f" INSERT INTO {self.dialect.quote_table(move.side)} SELECT {move.values} FROM moved"
        )

    def drop_invalid_index(self, index: TableName) -> None:
        self.execute(f"DROP INDEX CONCURRENTLY {self.dialect.quote_table(index)}")

    def hides_rows(self, table: TableName) -> bool:
        return bool(self.query(f"SELECT row_security_active({self._oid(table)})")[0][0])

    def rules_out_nulls(self, table: TableName, column: str) -> bool:
        check = f"format('(%I IS NOT NULL)', {self.dialect.literal(column)})"
        return bool(
            self.query(
                f"SELECT 1 FROM pg_constraint WHERE conrelid = {self._oid(table)} AND convalidated"
                f" AND NOT connoinherit AND pg_get_expr(conbin, conrelid) = {check}"
            )
        )

    def observe(self, table: TableName) -> TableState | None:
        [(oid,)] = self.query(f"SELECT {self._oid(table)}::oid")
        if oid is None:
            return None
        indexes = self.query(
            "SELECT relname, indisvalid FROM pg_index JOIN pg_class c ON c.oid = indexrelid"
            f" WHERE indrelid = {oid}"
        )
        return TableState(identity=str(oid), indexes=dict(indexes))

    def hold_writers(self, table: TableName) -> None:
        lockable = (
            f"SELECT 1 FROM pg_class WHERE oid = {self._oid(table)} AND relkind IN ('r', 'p')"
        )
        if not (self._in_transaction and self.query(lockable)):
            return
        [(isolation,)] = self.query("SHOW transaction_isolation")
        if isolation in ("repeatable read", "serializable"):
            raise SqlError(
                f"{table} must be checked under its lock, and a {isolation} transaction would not "
                "see the rows that were committed while it waited. Run this step between "
                "BEGIN ISOLATION LEVEL READ COMMITTED and COMMIT"
            )
        # Upgrading from a weaker one deadlocks with a transaction that reads, then writes.
        self.execute(f"LOCK TABLE {self.dialect.quote_table(table)} IN ACCESS EXCLUSIVE MODE")

    def row_hash(self, expressions: Sequence[str]) -> str:
        return f"hashtextextended(ROW({', '.join(expressions)})::text, 0)"

    def activity(self) -> str | None:
        with self._errors(), closing(self._connect()) as watcher:
            row = watcher.execute(
                "SELECT CASE WHEN wait_event_type = 'Lock' THEN 'waiting for a lock of backend '"
                " || array_to_string(pg_blocking_pids(pid), ', ') ELSE phase END"
                " FROM pg_stat_activity LEFT JOIN pg_stat_progress_create_index USING (pid)"
                " WHERE pid = %s",
                [self._backend],
            ).fetchone()
        return row[0] if row else None

    def create_schema(self, table: TableName) -> None:
        # IF NOT EXISTS would still need the right to create one.
        name = self.dialect.literal(table.schema)
        if not self.query(f"SELECT 1 FROM pg_namespace WHERE nspname = {name}"):
            super().create_schema(TableName(table.name, table.schema))

    def pipe(self, copy_out: str, other: "PostgresTarget", copy_in: str) -> None:
        """Feed a COPY TO STDOUT here into a COPY FROM STDIN there."""
        with (
            self._errors(),
            self._session.cursor().copy(copy_out.encode()) as reader,
            other._session.cursor().copy(copy_in.encode()) as writer,
        ):
            for block in reader:
                writer.write(block)

    def scratch(self, sql: Sequence[str], sample_rows: int) -> AbstractContextManager[Scratch]:
        return scratch_copy(self, sql, sample_rows)

    def witness(self) -> PostgresWitness:
        return PostgresWitness(self)

    def _read_catalog(self) -> Snapshot:
        return read_snapshot(self)

    def _logged_readers(self, tables: Sequence[TableRead]) -> tuple[QueryLogReader, ...]:
        return logged_readers(self, tables)
