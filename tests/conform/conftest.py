import pytest

from tests.conform.warehouse import Warehouse, kept_running


@pytest.fixture
def anywhere(tmp_path, any_db):
    with kept_running(any_db):
        yield Warehouse(tmp_path, any_db)


@pytest.fixture
def warehouse(tmp_path, duckdb_db):
    return Warehouse(tmp_path, duckdb_db)
