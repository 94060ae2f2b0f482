"""ClickHouse: no transactions, so every step leaves evidence in the catalog instead."""

import math
import re
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress

from dpone_impact_dagster.dialects import tokenize
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.snapshots import QueryLogReader, Snapshot, TableRead
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName, TableShape
from dpone_impact_dagster.targets.clickhouse import catalog, clusters, outcomes
from dpone_impact_dagster.targets.clickhouse.casts import ClickHouseCasts
from dpone_impact_dagster.targets.clickhouse.client import Client, about_a_row
from dpone_impact_dagster.targets.clickhouse.lock import STATEMENT_ID, TableLock, running_statements
from dpone_impact_dagster.targets.clickhouse.query_log import logged_readers
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.embedded import thread_lock
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.target import Move, Row, Scratch, TableState, Target, poll

_SPREADS = re.compile(r"\bON CLUSTER (?![.=])|\bENGINE (?:= )?(?:REPLICATED|SHARED)\w*")


class ClickHouseTarget(Target):
    transactional = False
    cast_checks = ClickHouseCasts
    ledger_options = "ENGINE = MergeTree SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"

    def __init__(self, connection: Connection, *, read_only: bool = False) -> None:
        super().__init__(connection, read_only=read_only)
        self._client = self._connect()
        self._lock = TableLock(self)

    def _connect(self) -> Client:
        return Client(self.connection)

    def query(self, sql: str) -> list[Row]:
        return self._client.query(sql)

    def stream(self, sql: str) -> Iterator[Row]:
        return self._client.stream(sql)

    def execute(self, sql: str) -> None:
        if self.read_only:
            raise SqlError("this target was opened read-only", Fault.DENIED)
        query_id = f"{STATEMENT_ID}{uuid.uuid4()}"
        try:
            self._client.execute(sql, query_id)
        except SqlError as error:
            if error.fault is not Fault.UNCONFIRMED or not self._finished(sql, query_id):
                raise

    def _finished(self, sql: str, query_id: str) -> bool:
        """Wait for an unconfirmed statement, from outside the session that it keeps busy."""
        queued, seconds = self.may_run_later(sql), self.connection.statement_timeout
        with suppress(SqlError), closing(Client(self.connection, session=False)) as watcher:
            if queued:
                return outcomes.finished_on_cluster(watcher.query, query_id, seconds)
            return outcomes.finished_on_server(watcher.query, query_id, seconds)
        return False

    def may_run_later(self, sql: str) -> bool:
        return not self.connection.path and clusters.cluster_named(sql, self.dialect) is not None

    def sharded_cluster(self, table: TableName, statements: Sequence[str]) -> str | None:
        if self.connection.path:
            return None
        return clusters.sharded_cluster(self, self.locate(table).schema, statements)

    def on_every_shard(self, table: TableName, statements: Sequence[str]) -> str:
        table = self.locate(table)
        if not (cluster := self.sharded_cluster(table, statements)):
            return self.dialect.quote_table(table)
        return (
            f"cluster({', '.join(map(self.dialect.literal, (cluster, table.schema, table.name)))})"
        )

    def close(self) -> None:
        self._client.close()

    def reset_session(self) -> None:
        with closing(self._client):
            self._client = self._connect()

    def lock(self, holder: str) -> AbstractContextManager[None]:
        if self.connection.path:
            return thread_lock(self.connection, holder)
        return self._lock.held(holder)

    def check_lock(self) -> None:
        self._lock.check()

    def unlock(self) -> str:
        return super().unlock() if self.connection.path else self._lock.force()

    def locate(self, table: TableName) -> TableName:
        return TableName(table.name, table.schema or self.query("SELECT currentDatabase()")[0][0])

    def shape(self, table: TableName) -> TableShape | None:
        return catalog.read_shape(self, self.locate(table))

    def computed_columns(self, table: TableName) -> Collection[str]:
        return catalog.computed_columns(self, self.locate(table))

    def observe(self, table: TableName) -> TableState | None:
        return catalog.read_state(self, self.locate(table))

    def _read_catalog(self) -> Snapshot:
        return catalog.read_snapshot(self)

    def _logged_readers(self, tables: Sequence[TableRead]) -> tuple[QueryLogReader, ...]:
        return logged_readers(self, tables)

    def create_schema(self, table: TableName) -> None:
        if not self.observe(TableName(EVERY_TABLE, table.schema)):
            self.execute(self.dialect.create_schema(table))

    def move_rows(self, move: Move) -> None:
        side = self.dialect.quote_table(self.locate(move.side))
        self.execute(
            f"INSERT INTO {side} SELECT {move.values} FROM {move.source} WHERE {move.condition}"
        )
        # There is no transaction here, so only what the side table holds is deleted.
        row = f"sipHash128(toString(tuple({move.columns})))"
        copied = f"SELECT {row} FROM {side} WHERE {move.batch}"
        self.execute(f"ALTER TABLE {move.source} DELETE WHERE {row} IN ({copied})")

    def agree(self, one: str, other: str) -> bool:
        # dpone's checks return a hash for every row, which need not cross the network.
        summary = f"SELECT count(), sum({self.row_hash(['*'])}) FROM"
        try:
            return self.query(f"{summary} ({one}\n)") == self.query(f"{summary} ({other}\n)")
        except SqlError:  # The query as written gives the better message.
            return False

    def scratch(self, sql: Sequence[str], sample_rows: int) -> AbstractContextManager[Scratch]:
        from dpone_impact_dagster.targets.clickhouse.scratch import scratch_copy  # it subclasses us

        return scratch_copy(self, self._client, sql, sample_rows)

    def check_reach(self, tables: Collection[TableName], statements: Sequence[str]) -> None:
        named = self.connection.replicated_host
        if named is None:
            spreading = list(filter(None, map(self._spreading_clause, statements)))
            spreading += catalog.replicated(self, [self.locate(table) for table in tables])
            if not spreading:
                return
        if self.query("SELECT 1 FROM system.settings WHERE name = 'cloud_mode' AND value = '1'"):
            raise Refusal(Code.REPLICATED_IN_CLOUD.finding())
        [(host,)] = self.query("SELECT hostName()")
        if named is None:
            raise Refusal(Code.REPLICATED.finding(spreading=spreading[0], host=host))
        if named != host:
            raise Refusal(Code.OTHER_REPLICA.finding(named=named, host=host))

    def _spreading_clause(self, sql: str) -> str | None:
        # Strings and quoted names have no key, so what they hold is not taken for a clause.
        keys = (t.key or "?" for t in tokenize(sql, self.dialect) if t.kind != "comment")
        match = _SPREADS.search(" ".join(keys))
        return match[0].strip() if match else None

    def await_background_work(self, tables: Collection[TableName]) -> None:
        located = [self.locate(table) for table in tables]

        def quiet() -> bool:
            unfinished = catalog.unfinished_mutations(self, located)
            for table, mutation, failure in unfinished:
                if failure:
                    raise SqlError(self._stuck(table, mutation, failure))
            queued = self.connection.replicated_host and outcomes.has_queued_statements(self.query)
            return not (unfinished or queued or running_statements(self))

        if not poll(quiet, self.connection.statement_timeout or math.inf):
            raise SqlError(
                "a statement or mutation is still running after the statement_timeout; "
                "see system.processes, system.mutations and system.distributed_ddl_queue",
                Fault.BUSY,
            )

    def _stuck(self, table: TableName, mutation: str, failure: str) -> str:
        cause = about_a_row(failure.splitlines()[0], "")
        return (
            f"the mutation {mutation} on {table} is stuck ({cause}). ClickHouse "
            f"does not undo it. End it with KILL MUTATION WHERE {catalog.where(self, table)} AND "
            f"mutation_id = {self.dialect.literal(mutation)}, and change a retyped column back"
        )

    def spreads_writes(self, table: TableName) -> bool:
        return False

    def delete_cascades_to(self, table: TableName) -> str | None:
        return None

    def row_hash(self, expressions: Sequence[str]) -> str:
        # Hashing the values themselves gives NULL for any row that holds one.
        return f"toInt128(sipHash64(toString(tuple({', '.join(expressions)}))))"

    def activity(self) -> str | None:
        with closing(Client(self.connection, session=False)) as watcher:
            [(rows, total, parts)] = watcher.query(
                "SELECT sum(read_rows), sum(total_rows_approx),"
                " (SELECT sum(parts_to_do) FROM system.mutations WHERE NOT is_done)"
                " FROM system.processes WHERE query_id != queryID() AND "
                + ("1" if self.connection.path else f"startsWith(query_id, '{STATEMENT_ID}')")
            )
        if rows:
            return f"{rows:,} of about {max(rows, total):,} rows read"
        return f"{parts:,} parts left to rewrite" if parts else None
