import pytest

from dpone_impact_dagster.dialects import dialect_for


@pytest.mark.parametrize(
    ("engine", "one", "other", "same"),
    [
        ("postgres", "int", "INTEGER", True),
        ("postgres", "int", "float", False),
        ("postgres", "varchar(3)", "character varying (3)", True),
        ("postgres", "varchar(3)", "varchar(10)", False),
        ("postgres", "timestamp(6) with time zone", "timestamptz", True),
        ("postgres", "timestamp", "timestamptz", False),
        ("postgres", "numeric(9)", "decimal(9, 0)", True),
        ("duckdb", "varchar(3)", "text", True),
        ("duckdb", "int8", "bigint", True),
        ("clickhouse", "Int8", "BIGINT", False),
        ("clickhouse", "Nullable(Decimal64(2))", "Nullable(Decimal(18, 2))", True),
        ("clickhouse", "Enum8('int' = 1)", "Enum8('integer' = 1)", False),
        ("snowflake", "INT", "NUMBER(38, 0)", True),
        ("snowflake", "INT", "NUMBER(10, 2)", False),
        ("bigquery", "INTEGER", "INT64", True),
        ("clickhouse", "Date", "Date32", False),
        ("clickhouse", "DateTime", "DateTime64(0)", False),
        ("clickhouse", "Array(Nullable(Int8))", "Array(Int8)", False),
        ("clickhouse", "FixedString(3)", "String", False),
        ("duckdb", "decimal", "numeric(18, 3)", True),
    ],
)
def test_types_agree_only_when_their_engine_takes_them_for_one(engine, one, other, same):
    dialect = dialect_for(engine)
    assert dialect.same_type(one, other) == same
