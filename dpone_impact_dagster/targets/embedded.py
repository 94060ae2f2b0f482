"""What DuckDB and embedded ClickHouse share: their own file lock keeps other processes out."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.target import lock_held, poll

T = TypeVar("T")

_locks: dict[Path, threading.Lock] = {}
_holders: dict[Path, str] = {}


def existing_path(connection: Connection) -> Path:
    """Both engines would create a missing database, and a typo would be migrated instead."""
    path = Path(connection.path or "")
    if not path.exists():
        raise InputError(
            f"{path}: there is no {connection.type} database here. "
            "Check 'path' in the target connection, or create the database first."
        )
    return path.resolve()


def open_when_free(connection: Connection, connect: Callable[[], T]) -> T:
    opened: list[T] = []

    def attempt() -> bool:
        try:
            opened.append(connect())
        except SqlError as error:
            if error.fault is not Fault.BUSY:
                raise SqlError(f"{connection.path}: cannot be opened: {error}") from None
        return bool(opened)

    if not poll(attempt, connection.lock_timeout):
        raise Refusal(
            Code.FILE_HELD.finding(path=connection.path, seconds=connection.lock_timeout),
            transient=True,
        )
    return opened[0]


@contextmanager
def thread_lock(connection: Connection, holder: str) -> Iterator[None]:
    path = existing_path(connection)
    lock = _locks.setdefault(path, threading.Lock())
    if not lock.acquire(timeout=connection.lock_timeout):
        raise lock_held(_holders.get(path, "a thread of this process"))
    _holders[path] = holder
    try:
        yield
    finally:
        lock.release()
