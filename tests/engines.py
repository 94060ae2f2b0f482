"""Real, empty databases for tests.

Each fixture gives a `Database`, which opens the engine only while it is used, so that another
process can take its turn.
"""

import json
import shutil
import socket
import tempfile
import uuid
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.targets import connection_from, open_target
from tests.needs import missing

ENGINES = ("duckdb", "clickhouse", "postgres")


@dataclass
class Database:
    settings: dict  # what a connection file would hold
    folder: Path

    def kept_running(self):
        """Embedded ClickHouse is slow to start, and stops with its last connection."""
        return self.open() if self.engine == "clickhouse" else nullcontext()

    @property
    def engine(self):
        return self.settings["type"]

    @property
    def connection(self):
        return connection_from(self.settings, self.folder, "test connection")

    @property
    def file(self):
        """A connection file for --target-connection."""
        path = self.folder / f"{self.engine}-connection.json"
        path.write_text(json.dumps(self.settings))
        return path

    def but(self, **settings):
        return Database(self.settings | settings, self.folder)

    def open(self, *, read_only=False):
        return open_target(self.connection, read_only=read_only)

    def run(self, *statements):
        with self.open() as target:
            for sql in statements:
                target.execute(sql)

    def rows(self, sql):
        with self.open() as target:
            return target.query(sql)

    def columns(self, table):
        """The column names of `schema.table`, or None if there is no such table."""
        with self.open() as target:
            shape = target.shape(table_of(table.split(".")))
        return shape and [column.name for column in shape.columns]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def memory_folder():
    """A roomy folder in memory, if there is one: each PostgreSQL database is 300 files."""
    folder = Path("/dev/shm")
    return folder if folder.is_dir() and shutil.disk_usage(folder).free > 4 * 2**30 else None


@cache
def _empty_duckdb():
    import duckdb

    with tempfile.TemporaryDirectory() as folder:
        duckdb.connect(path := Path(folder, "warehouse.duckdb")).close()
        return path.read_bytes()


def new_duckdb(folder):
    if not (folder / "warehouse.duckdb").exists():
        (folder / "warehouse.duckdb").write_bytes(_empty_duckdb())
    return Database({"type": "duckdb", "path": str(folder / "warehouse.duckdb")}, folder)


def new_clickhouse(folder):
    (folder / "clickhouse").mkdir()
    return Database({"type": "clickhouse", "path": str(folder / "clickhouse")}, folder)


def new_postgres(server, folder):
    name = f"test_{uuid.uuid4().hex[:12]}"
    with open_target(server) as target:
        target.execute(f"CREATE DATABASE {name}")
    login = {"user": server.user, "password": server.password.reveal()}
    place = {"host": server.host, "port": server.port, "database": name}
    return Database({"type": "postgres", **place, **login}, folder)


@pytest.fixture
def duckdb_db(tmp_path):
    return new_duckdb(tmp_path)


@pytest.fixture
def clickhouse_db(tmp_path):
    return new_clickhouse(tmp_path)


@pytest.fixture(scope="session")
def postgres_server():
    from dpone_impact_dagster.targets.postgres.cluster import programs, throwaway_server

    if programs() is None:
        missing("PostgreSQL")
    with throwaway_server(free_port(), memory_folder()) as superuser:
        yield superuser


@pytest.fixture
def postgres_db(postgres_server, tmp_path):
    database = new_postgres(postgres_server, tmp_path)
    yield database
    with open_target(postgres_server) as target:
        target.execute(f"DROP DATABASE {database.settings['database']} WITH (FORCE)")


@pytest.fixture(params=ENGINES)
def any_db(request):
    return request.getfixturevalue(f"{request.param}_db")
