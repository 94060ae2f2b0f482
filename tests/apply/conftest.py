from contextlib import nullcontext

import pytest

from tests.apply.shop import stock
from tests.engines import (  # noqa: F401
    any_db,
    clickhouse_db,
    duckdb_db,
    postgres_db,
    postgres_server,
)


@pytest.fixture
def shop(any_db):  # noqa: F811
    yield from _stocked(any_db)


@pytest.fixture
def clickhouse(clickhouse_db):  # noqa: F811
    yield from _stocked(clickhouse_db)


@pytest.fixture
def postgres(postgres_db):  # noqa: F811
    yield from _stocked(postgres_db)


@pytest.fixture
def duckdb(duckdb_db):  # noqa: F811
    yield from _stocked(duckdb_db)


def _stocked(database):
    # Embedded ClickHouse is slow to start, so one connection keeps it running.
    with database.open() if database.engine == "clickhouse" else nullcontext():
        yield stock(database)
