import pytest

from tests.apply.shop import stock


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
