import pytest

from tests.conform.warehouse import Warehouse


@pytest.fixture
def anywhere(tmp_path, any_db):
    with any_db.kept_running():
        yield Warehouse(tmp_path, any_db)


@pytest.fixture
def warehouse(tmp_path, duckdb_db):
    return Warehouse(tmp_path, duckdb_db)


@pytest.fixture
def postgres(tmp_path, postgres_db):
    warehouse = Warehouse(tmp_path, postgres_db)
    postgres_db.run(
        "CREATE TABLE raw.orders (id int PRIMARY KEY, customer text NOT NULL, total int)",
        "INSERT INTO raw.orders VALUES (1, 'a', 450), (2, 'b', 7)",
    )
    return warehouse
