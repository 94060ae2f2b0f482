"""The lock on a ClickHouse server: a table that only one applier can create."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.targets.errors import SqlError
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, Target, lock_held, poll

# Statements of a migration carry a query id that starts so.
STATEMENT_ID = "dpone-impact-"
_TABLE = f"{LEDGER_SCHEMA}.lock"


class TableLock:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._ours: str | None = None

    @contextmanager
    def held(self, holder: str) -> Iterator[None]:
        since = datetime.now(UTC).isoformat(timespec="seconds")
        comment = f"{holder}, since {since} ({uuid.uuid4().hex[:8]})"
        self._target.create_schema(self._target.ledger_table())
        try:
            if not poll(lambda: self._take(comment), self._target.connection.lock_timeout):
                raise lock_held(
                    self._holder() or "it has just finished",
                    "Try again when it has finished. If it is dead, run `dpone-impact unlock`.",
                )
            self._ours = comment
            yield
        finally:
            self._ours = None
            # If the server is out of reach the lock stays, and `unlock` frees it.
            with suppress(SqlError):
                if self._holder() == comment:
                    self._drop()

    def check(self) -> None:
        if self._ours and self._holder() != self._ours:
            raise Refusal(Code.LOCK_TAKEN.finding(), transient=True)

    def force(self) -> str:
        if (holder := self._holder()) is None:
            return "Nothing to unlock: no applier holds this target's lock."
        if running := running_statements(self._target):
            raise Refusal(
                Code.LOCK_HOLDER_RUNNING.finding(holder=holder, query_id=running[0]), transient=True
            )
        self._drop()
        return f"Freed the lock held by {holder}."

    def _take(self, comment: str) -> bool:
        self._target.execute(
            f"CREATE TABLE IF NOT EXISTS {_TABLE} (held UInt8) ENGINE = Memory"
            f" COMMENT {self._target.dialect.literal(comment)}"
        )
        return self._holder() == comment

    def _holder(self) -> str | None:
        rows = self._target.query(
            "SELECT comment FROM system.tables"
            f" WHERE database = '{LEDGER_SCHEMA}' AND name = 'lock'"
        )
        return rows[0][0] if rows else None

    def _drop(self) -> None:
        self._target.execute(f"DROP TABLE IF EXISTS {_TABLE} SYNC")


def running_statements(target: Target) -> list[str]:
    rows = target.query(
        "SELECT query_id FROM system.processes"
        f" WHERE startsWith(query_id, '{STATEMENT_ID}') AND query_id != queryID()"
    )
    return [query_id for (query_id,) in rows]
