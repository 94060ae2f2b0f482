import pytest

from tests.contracts.inbox import listening
from tests.engines import (  # noqa: F401
    any_db,
    clickhouse_db,
    duckdb_db,
    postgres_db,
    postgres_server,
)


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with listening() as server:
        yield server
