import pytest

from dpone_impact_dagster.dialects import dialect_for


@pytest.mark.parametrize(
    ("engine", "bare", "quoted"),
    [
        ("clickhouse", "Orders", "Orders"),
        ("PostgreSQL", "orders", "Orders"),
        ("duckdb", "orders", "orders"),
        ("snowflake", "ORDERS", "Orders"),
    ],
)
def test_case_rules(engine, bare, quoted):
    dialect = dialect_for(engine)
    assert (dialect.fold("Orders"), dialect.fold("Orders", quoted=True)) == (bare, quoted)
