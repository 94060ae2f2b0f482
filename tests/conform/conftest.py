import pytest

from tests.conform.warehouse import Warehouse, kept_running
from tests.engines import (  # noqa: F401
    any_db,
    clickhouse_db,
    duckdb_db,
    postgres_db,
    postgres_server,
)


@pytest.fixture
def anywhere(tmp_path, any_db):  # noqa: F811
    with kept_running(any_db):
        yield Warehouse(tmp_path, any_db)


@pytest.fixture
def warehouse(tmp_path, duckdb_db):  # noqa: F811
    return Warehouse(tmp_path, duckdb_db)
