"""An engine as a third party would write it: the five required methods, on `plugins` alone."""

import fcntl
import sqlite3
from contextlib import contextmanager
from pathlib import Path

from dpone_impact_dagster.plugins import Column, SqlError, TableName, TableShape, Target


class SqliteTarget(Target):
    def __init__(self, connection, *, read_only=False):
        super().__init__(connection, read_only=read_only)
        self._session = sqlite3.connect(connection.path, isolation_level=None)
        # SQLite's schemas are attached files.
        self._session.execute("ATTACH ? AS dpone_impact", [f"{connection.path}.ledger"])

    def query(self, sql):
        try:
            return self._session.execute(sql).fetchall()
        except sqlite3.Error as error:
            raise SqlError(str(error)) from None

    def execute(self, sql):
        if not sql.startswith("CREATE SCHEMA"):
            self.query(sql)

    def shape(self, table: TableName):
        name, schema = map(self.dialect.literal, (table.name, table.schema or "main"))
        rows = self.query(f"SELECT name, type FROM pragma_table_info({name}, {schema})")
        return TableShape(columns=tuple(Column(*row) for row in rows)) if rows else None

    @contextmanager
    def lock(self, holder):
        with Path(f"{self.connection.path}.lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SqlError("another applier is at work") from None
            yield

    def close(self):
        self._session.close()
