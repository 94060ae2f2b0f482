import pytest

from tests.conform.warehouse import Warehouse


@pytest.fixture
def anywhere(tmp_path, any_db):
    with any_db.kept_running():
        yield Warehouse(tmp_path, any_db)


@pytest.fixture
def warehouse(tmp_path, duckdb_db):
    return Warehouse(tmp_path, duckdb_db)
