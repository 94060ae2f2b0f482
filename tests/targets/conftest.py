from tests.engines import (  # noqa: F401
    any_db,
    clickhouse_db,
    duckdb_db,
    postgres_db,
    postgres_server,
)
