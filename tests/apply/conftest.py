import tempfile
from pathlib import Path

import pytest

from tests.apply.shop import stock
from tests.engines import memory_folder


@pytest.fixture
def tmp_path():
    """In memory if it can be, since every entry in a ledger is synced to disk."""
    with tempfile.TemporaryDirectory(dir=memory_folder()) as folder:
        yield Path(folder)


@pytest.fixture
def shop(any_db):
    yield from _stocked(any_db)


@pytest.fixture
def clickhouse(clickhouse_db):
    yield from _stocked(clickhouse_db)


@pytest.fixture
def postgres(postgres_db):
    yield from _stocked(postgres_db)


@pytest.fixture
def duckdb(duckdb_db):
    yield from _stocked(duckdb_db)


def _stocked(database):
    with database.kept_running():
        yield stock(database)
