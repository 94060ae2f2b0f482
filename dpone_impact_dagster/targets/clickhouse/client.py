"""clickhouse-connect, for a server and for embedded chdb alike, with our errors."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver import Client as Driver
from clickhouse_connect.driver import exceptions

from dpone_impact_dagster.model.errors import MissingExtraError
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.embedded import existing_path, open_when_free
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.row_values import without_values
from dpone_impact_dagster.targets.target import Row

# The driver logs, to standard error by default, what it then raises.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())

# By ClickHouse's error code.
_FAULTS = {
    62: Fault.SYNTAX,
    497: Fault.DENIED,
    # DEADLOCK_AVOIDED, SESSION_IS_LOCKED, QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING
    **dict.fromkeys((473, 373, 216), Fault.BUSY),
    # TIMEOUT_EXCEEDED, TOO_SLOW, SOCKET_TIMEOUT
    **dict.fromkeys((159, 160, 209), Fault.TIMED_OUT),
    # The limits on rows, bytes, queries, memory and disk, and QUERY_WAS_CANCELLED
    **dict.fromkeys((158, 307, 396, 202, 241, 243, 394), Fault.EXHAUSTED),
    # A shard or Keeper is out of reach, or the server itself does not know what became of an INSERT
    **dict.fromkeys((210, 279, 519, 999, 319), Fault.UNCONFIRMED),
}
_GATEWAY = re.compile(r"(?:HTTP status|response code) (408|50[234]|52\d)\b")
_LEFT_TO_REPLICAS = re.compile(r"Distributed DDL task|ReplicatedDatabase DDL|done asynchronously")
_ABOUT_A_ROW = re.compile(
    r"(?i:while (executing|converting|pushing|reading)|at row \d|execution of mutation)"
    r"|\((CANNOT_(PARSE|CONVERT|READ)\w*|VIOLATED_CONSTRAINT|INCORRECT_DATA|DECIMAL_OVERFLOW"
    r"|UNKNOWN_ELEMENT_OF_ENUM|VALUE_IS_OUT_OF\w*|TOO_LARGE_STRING_SIZE)\)"
)
_ERROR_NAME = re.compile(r"\(([A-Z]+(?:_[A-Z0-9]+)+|UNFINISHED)\)[^(]*$")
_HELD = re.compile("Cannot lock file|already initialized|Error initializing EmbeddedServer")
_USE = re.compile(r"\s*USE\b", re.IGNORECASE)


def about_a_row(message: str, sql: str) -> str:
    """An error that a row caused, without the row's values."""
    name = _ERROR_NAME.search(message)
    cause = re.split(r"Code: \d+\. (?:DB::\w+: )?", message)[-1]
    cause = re.split(r"(?i):? \(?while \w+ing |\. Note: |\. Column values: | \([A-Z_]+\)", cause)[0]
    if not cause.startswith("Constraint `"):  # its values came after the names
        cause = without_values(cause, sql)
    return f"{cause} ({name[1]})" if name else cause


class Client:
    def __init__(self, connection: Connection, *, session: bool = True) -> None:
        self._connection = connection
        if connection.path:
            if not find_spec("chdb"):
                raise MissingExtraError("Embedded ClickHouse", "chdb")
            self._driver = open_when_free(connection, self._embedded)
        else:
            self._driver = self._server(session)
        # A server's defaults return before the work is done.
        wanted = {
            "mutations_sync": 2,
            "alter_sync": 2,
            "lightweight_deletes_sync": 2,
            "async_insert": 0,
            "skip_unavailable_shards": 0,
            "distributed_foreground_insert": 1,
            "lock_acquire_timeout": max(connection.lock_timeout, 0.001),
            "max_execution_time": connection.statement_timeout,
        }
        if connection.path:
            # Compiling takes longer than our small queries, and is lost with the process.
            wanted |= {"compile_expressions": 0, "compile_aggregate_expressions": 0}
        with self._errors():
            for name, value in wanted.items():
                known = self._driver.server_settings.get(name)
                if known and not known.readonly:
                    self._driver.set_client_setting(name, value)

    def _embedded(self) -> Driver:
        try:
            return clickhouse_connect.get_client(
                interface="chdb",
                path=str(existing_path(self._connection)),
                database=self._connection.database,
            )
        except exceptions.Error as error:
            fault = Fault.BUSY if _HELD.search(str(error)) else Fault.REJECTED
            raise SqlError(str(error), fault) from None

    def _server(self, session: bool) -> Driver:
        connection = self._connection
        host = connection.host or "127.0.0.1"
        port = connection.http_port or (8443 if connection.secure else 8123)
        limit = connection.statement_timeout
        options: dict[str, Any] = {
            "username": connection.user or "default",
            "password": connection.password.reveal(),
            "database": connection.database,
            "compress": bool(connection.compression),
            "ca_cert": connection.ca_cert,
            "connect_timeout": max(1, round(connection.connect_timeout)),
            "send_receive_timeout": round(limit + 30) if limit else 30 * 86400,
            "settings": {"session_timeout": 3600} if session else {},
        }
        try:
            with self._errors():
                return clickhouse_connect.get_client(
                    host=host,
                    port=port,
                    interface="https" if connection.secure else "http",
                    client_name="dpone-impact",
                    autogenerate_session_id=session,
                    query_retries=0,
                    **options,
                )
        except SqlError as error:
            hint = " We use HTTP: check 'http_port', not 'port'." if error.transient else ""
            message = f"Cannot connect to ClickHouse at {host}:{port}: {error}.{hint}"
            raise SqlError(message, error.fault) from None

    @contextmanager
    def _errors(self, sql: str = "") -> Iterator[None]:
        try:
            yield
        except (exceptions.ClickHouseError, exceptions.StreamFailureError, OSError) as error:
            text = self._connection.redact(str(error))
            # Without ClickHouse's own error code the answer is not from it, but from the network.
            if match := re.search(r"Code: (\d+)\. (?:DB::\w+: )?(.*)", text, re.DOTALL):
                message = re.sub(r" \((version|for url) .*", "", match[2], flags=re.DOTALL).strip()
                fault = _FAULTS.get(int(match[1]), Fault.REJECTED)
                if _LEFT_TO_REPLICAS.search(message):
                    fault = Fault.UNCONFIRMED
                elif fault is Fault.REJECTED and _ABOUT_A_ROW.search(message):
                    message = about_a_row(message, sql)
                raise SqlError(message, fault) from None
            if status := _GATEWAY.search(text):
                message = f"a proxy answered {status[1]} for the server"
                raise SqlError(message, Fault.UNCONFIRMED) from None
            raise SqlError(text, Fault.REJECTED if self._connection.path else Fault.LOST) from None

    def query(self, sql: str) -> list[Row]:
        with self._errors(sql):
            return [tuple(row) for row in self._driver.query(sql).result_rows]

    def stream(self, sql: str) -> Iterator[Row]:
        with self._errors(sql), self._driver.query_rows_stream(sql) as rows:
            yield from map(tuple, rows)

    def execute(self, sql: str, query_id: str | None = None) -> None:
        with self._errors(sql):
            if not _USE.match(sql):
                self._driver.raw_query(sql, settings=self._marks(query_id) if query_id else None)
                return
            # Each request names its database, which would overrule the session's.
            self._driver.raw_query(sql, use_database=False)
            name = self._driver.raw_query(
                "SELECT currentDatabase()", fmt="RawBLOB", use_database=False
            )
            self._driver.database = name.decode()

    def _marks(self, query_id: str) -> dict[str, str]:
        """The queue of ON CLUSTER statements keeps their settings, and not their ids."""
        comment = self._driver.server_settings.get("log_comment")
        is_open = comment and not comment.readonly
        return {"query_id": query_id} | ({"log_comment": query_id} if is_open else {})

    def export(self, sql: str) -> bytes:
        with self._errors():
            return self._driver.raw_query(sql, fmt="Native")

    def load(self, table: str, data: bytes) -> None:
        with self._errors():
            self._driver.raw_insert(table, insert_block=data, fmt="Native")

    def close(self) -> None:
        self._driver.close()
