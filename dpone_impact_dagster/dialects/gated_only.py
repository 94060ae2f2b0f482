"""The engines whose SQL we read and never write: they are gated, and applied by another tool."""

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType, aliases

_INSTANT = ("timestamp", "timestamptz")
_DOUBLE = ("float", "double")


class Snowflake(Dialect):
    sqlglot = "snowflake"
    case = "upper"
    name_quotes = '"'
    backslash_quotes = "'"
    line_comments = "--|//"
    type_names = aliases(
        # Every integer is a NUMBER(38,0).
        ("int integer bigint smallint tinyint byteint", "hugeint"),
        ("number numeric decimal dec decimal(38,0)", "hugeint"),
        ("float float4 real", "double"),
        ("timestampntz", "timestamp"),
    )


class BigQuery(Dialect):
    sqlglot = "bigquery"
    case = "keep"
    columns_ignore_case = True
    name_quotes = "`"
    backslash_quotes = "'`\""
    line_comments = "--|#"
    type_names = aliases(
        ("int integer smallint tinyint byteint", "bigint"),
        ("bigdecimal", "bignumeric"),
        _DOUBLE,
        _INSTANT,
    )


class Databricks(Dialect):
    sqlglot = "databricks"
    name_quotes = "`"
    backslash_quotes = "'"
    nested_comments = True
    type_names = aliases(_INSTANT)


class SqlServer(Dialect):
    sqlglot = "tsql"
    name_quotes = '["'
    nested_comments = True
    default_schema = "dbo"
    type_names = aliases(_DOUBLE)
    stored_names = {
        "nvarchar": ValueType(Kind.TEXT, name="national"),
        "datetime": ValueType(Kind.TIMESTAMP, scale=3, name="datetime"),
    }


class MySql(Dialect):
    sqlglot = "mysql"
    case = "keep"
    columns_ignore_case = True
    name_quotes = '`"'
    backslash_quotes = "'\""
    line_comments = r"--(?=\s|$)|#"


class Redshift(Dialect):
    sqlglot = "redshift"
    name_quotes = '"'
    nested_comments = True
    default_schema = "public"
    type_names = aliases(_DOUBLE, ("Int8", "bigint"))
