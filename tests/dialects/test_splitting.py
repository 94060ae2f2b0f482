import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpone_impact_dagster.dialects import dialect_for, split_script, tokenize, unquote

ENGINES = [
    "clickhouse",
    "postgres",
    "duckdb",
    "snowflake",
    "bigquery",
    "mssql",
    "mysql",
    "databricks",
]


@pytest.mark.parametrize(
    ("engine", "first"),
    [
        ("postgres", r"SELECT 'C:\'"),
        ("postgres", r"SELECT E'it\'s; here'"),
        ("postgres", "SELECT $a$ $$; $a$, a$b$"),
        ("postgres", "SELECT /* a /* b */ ; */ 1"),
        ("postgres", 'SELECT "a;""b"'),
        ("postgres", "CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END"),
        ("clickhouse", r"SELECT 'it\'s; here', `a\`;`"),
        ("clickhouse", "SELECT # it's; here\n1"),
        ("snowflake", "SELECT /* a /* b */ 1 // it's; here\n+ 1"),
        ("bigquery", "SELECT '''it's; here''', \"a;\""),
        ("mysql", r'SELECT "a\";", 1--1'),
        ("mssql", "SELECT [a;]]b], N'it''s;'"),
    ],
)
def test_a_statement_ends_where_its_engine_ends_it(engine, first):
    found = split_script(f"-- one\n{first};;\nDROP TABLE t -- two", dialect_for(engine))
    assert [statement.sql for statement in found] == [first, "DROP TABLE t"]
    assert found[0].line == 2


def test_sql_server_needs_no_semicolons():
    script = "ALTER TABLE t DROP COLUMN a\nDROP TABLE IF EXISTS u\nGO\nDELETE FROM v"
    assert [statement.sql for statement in split_script(script, dialect_for("mssql"))] == [
        "ALTER TABLE t DROP COLUMN a",
        "DROP TABLE IF EXISTS u",
        "DELETE FROM v",
    ]


@given(st.text("ab1 \n;'\"`[]$\\/*-#E"), st.sampled_from(ENGINES))
def test_tokens_lose_nothing_but_spaces(text, engine):
    tokens = list(tokenize(text, dialect_for(engine)))
    assert "".join("".join(token.text for token in tokens).split()) == "".join(text.split())


@given(st.text("a ;'\"`[]$\\-\n", min_size=1), st.sampled_from(ENGINES))
def test_a_name_or_value_that_we_quote_reads_back_as_itself(text, engine):
    dialect = dialect_for(engine)
    for quoted in (dialect.quote(text), dialect.literal(text)):
        [token] = tokenize(quoted, dialect)
        assert unquote(token, dialect) == text
