import pytest

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.errors import InputError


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


@pytest.mark.parametrize(
    ("engine", "text", "parts"),
    [
        ("postgres", "Staging.Orders", ("staging", "orders")),
        ("postgres", '"Staging"."a.b"', ("Staging", "a.b")),
        ("bigquery", "`my-project.shop.Orders`", ("my-project", "shop", "Orders")),
        ("mssql", "[dbo].[Order Lines]", ("dbo", "order lines")),
    ],
)
def test_a_written_name_is_folded_as_its_engine_folds_it(engine, text, parts):
    assert dialect_for(engine).parse_table(text).parts == parts


@pytest.mark.parametrize("text", ["", "a..b", "a.b.c.d", "a b", "a; DROP TABLE b", '"a'])
def test_what_is_no_name_is_refused(text):
    with pytest.raises(InputError, match="not a table's name"):
        dialect_for("postgres").parse_table(text, "--staging")
