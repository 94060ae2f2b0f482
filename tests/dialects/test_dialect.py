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


def test_a_bare_name_folds_to_the_one_that_the_engine_finds(any_db):
    dialect = dialect_for(any_db.engine)
    name, column = (
        ("`ÜberSicht`", "`ÄrgerNis`")
        if any_db.engine == "clickhouse"
        else ("ÜberSicht", "ÄrgerNis")
    )
    engine = " ENGINE = Memory" if any_db.engine == "clickhouse" else ""
    any_db.run(f"CREATE TABLE {name} ({column} INT){engine}")
    table, column = dialect.fold("ÜberSicht"), dialect.fold_column("ÄrgerNis")
    assert any_db.rows(f"SELECT {dialect.quote(column)} FROM {dialect.quote(table)}") == []
