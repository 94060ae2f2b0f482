"""The dialect of each engine, by its name."""

import re
from difflib import get_close_matches
from functools import cache

from dpone_impact_dagster.dialects.clickhouse import ClickHouse
from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.duckdb import DuckDB
from dpone_impact_dagster.dialects.gated_only import (
    BigQuery,
    Databricks,
    MySql,
    Redshift,
    Snowflake,
    SqlServer,
)
from dpone_impact_dagster.dialects.postgres import Postgres
from dpone_impact_dagster.model.errors import InputError

_DIALECTS: dict[str, type[Dialect]] = {
    "clickhouse": ClickHouse,
    "postgres": Postgres,
    "duckdb": DuckDB,
    "snowflake": Snowflake,
    "bigquery": BigQuery,
    "databricks": Databricks,
    "mssql": SqlServer,
    "mysql": MySql,
    "redshift": Redshift,
}
_SPELLINGS = {
    "postgresql": "postgres",
    "sqlserver": "mssql",
    "chdb": "clickhouse",
    "mariadb": "mysql",
}


@cache
def dialect_for(engine: str) -> Dialect:
    """An engine that we know nothing of is read as standard SQL that ignores case."""
    name = engine.strip().lower()
    name = _SPELLINGS.get(name, name)
    return _DIALECTS.get(name, Dialect)(name) if name == engine else dialect_for(name)


def engine_named(written: str, source: object) -> str:
    """Refuse a typo. As an engine of its own it would match no consumer's tables."""
    name = dialect_for(written).engine
    if name in _DIALECTS:
        return name
    if near := get_close_matches(name, [*_DIALECTS, *_SPELLINGS], n=1, cutoff=0.85):
        raise InputError(f"{source}: unknown engine {written!r}. Did you mean '{near[0]}'?")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise InputError(f"{source}: {written!r} is no engine's name, such as clickhouse.")
    return name


KNOWN_ENGINES = tuple(_DIALECTS)
# The engines that we write SQL for.
SQL_ENGINES = ("clickhouse", "duckdb", "postgres")
