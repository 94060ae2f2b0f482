"""Embedded ClickHouse in a process of its own, because one process can open only one folder."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from dpone_impact_dagster.model.errors import MissingExtraError
from dpone_impact_dagster.targets.clickhouse.client import Client
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.target import Row


class ChildClient:
    """`Client`'s methods, called over a pipe."""

    def __init__(self, connection: Connection) -> None:
        if not find_spec("chdb"):
            raise MissingExtraError("A ClickHouse rehearsal", "chdb")
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=connection.path,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        self.call("connect", connection)

    def call(self, method: str, *arguments: object) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
            fault, result = pickle.load(self._process.stdout)
        except (OSError, EOFError):
            raise SqlError("the scratch ClickHouse process ended", Fault.LOST) from None
        if fault:
            raise SqlError(result, fault)
        return result

    def query(self, sql: str) -> list[Row]:
        return list(self.call("query", sql))

    def stream(self, sql: str) -> Iterator[Row]:
        return iter(self.query(sql))

    def execute(self, sql: str, query_id: str | None = None) -> None:
        self.call("execute", sql)

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:
            pass


def _serve() -> None:
    # The engine may print, so the answers get a descriptor that it does not know.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    client = None
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, arguments = pickle.load(sys.stdin.buffer)
        answer: tuple[Fault | None, object] = (None, None)
        try:
            if method == "connect":
                client = Client(*arguments)
            else:
                answer = (None, getattr(client, method)(*arguments))
        except SqlError as error:
            answer = (error.fault, str(error))
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
