"""The habits of dlt, Airbyte and Fivetran, which change a table without dropping anything."""

import re

from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.changes import Change, Hazard, Risk
from dpone_impact_dagster.model.drift import KnownTable
from dpone_impact_dagster.model.tables import TableName

RETIRED = "retired_column"

_VARIANT = re.compile(
    r"(.+)__v_(?:text|bigint|double|bool|timestamp|date|time|json|complex|decimal|wei|binary)",
    re.IGNORECASE,
)
_SCRATCH_TABLE = re.compile(
    r"_dlt_.*|_airbyte_.*|.*(?:_airbyte_tmp|_ab_soft_reset|__dbt_tmp\d*|__dbt_backup)"
    r"|.*__quarantine(?:_\d+)?",
    re.IGNORECASE,
)
_SCRATCH_SCHEMA = re.compile(
    r"airbyte_internal|fivetran_.*_staging|.*dbt_test__audit", re.IGNORECASE
)
# When each row was loaded.
_CLOCKS = ("_airbyte_extracted_at", "_airbyte_emitted_at", "_fivetran_synced")
_BOOKKEEPING = ("_airbyte_", "_ab_", "_fivetran_")
# A few empty values at the end of a table are chance.
_LEAST_EMPTY_ROWS = 10


def is_scratch(table: TableName) -> bool:
    """A tool's own table, which it makes and drops as it runs."""
    return bool(_SCRATCH_TABLE.fullmatch(table.name) or _SCRATCH_SCHEMA.fullmatch(table.schema))


def variant_of(column: str) -> str | None:
    """dlt puts a value that does not fit `amount` in `amount__v_text`, and NULL in `amount`."""
    match = _VARIANT.fullmatch(column)
    return match[1] if match else None


def retirement_query(known: KnownTable, dialect: Dialect) -> tuple[list[str], str] | None:
    """Some columns, and one scan that says of each whether the loader has stopped filling it.

    Airbyte and Fivetran keep a column that the source has lost, so only the rows can show that.
    """
    clock = next((c.name for c in known.columns if c.name.lower() in _CLOCKS), None)
    columns = [
        c.name for c in known.columns if c.nullable and not c.name.lower().startswith(_BOOKKEEPING)
    ]
    if known.is_view or not (clock and columns):
        return None
    loaded = dialect.quote(clock)
    tests = ", ".join(
        f"{dialect.count_if(f'{name} IS NULL')} >= {_LEAST_EMPTY_ROWS}"
        f" AND min(CASE WHEN {name} IS NULL THEN {loaded} END)"
        f" > max(CASE WHEN {name} IS NOT NULL THEN {loaded} END)"
        for name in map(dialect.quote, columns)
    )
    return columns, f"SELECT {tests} FROM {dialect.quote_table(known.table)}"


def retirement(table: TableName, column: str) -> Change:
    return Change(
        kind=RETIRED,
        table=table,
        column=column,
        summary=f"Stops filling {table}.{column}: every row had a value, and the latest have none",
        hazard=Hazard.COLUMN_VALUES,
        risks=(Risk.COMPATIBILITY_BREAKING,),
        recommendation=f"See whether the source has removed, renamed or retyped {column}.",
    )
