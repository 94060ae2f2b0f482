"""The breach actions that write to the warehouse: quarantine, and the mark of a stale table."""

import uuid
from collections.abc import Mapping
from datetime import datetime
from itertools import count

from dpone_impact_dagster.contracts.contract import UTC
from dpone_impact_dagster.dialects.value_types import Kind
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.quality.checked_table import CannotRun, Site
from dpone_impact_dagster.quality.conditions import any_of
from dpone_impact_dagster.targets import Target
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA

EVERY_ROW = "1 = 1"
STALE_TABLES = TableName("stale_tables", LEDGER_SCHEMA)
_NOTES = ("quarantined_at", "quarantined_by_check", "quarantine_batch")


def whole_partitions(site: Site, condition: str) -> str:
    """Widen a condition to every partition in which it holds. Times make a partition by the day."""
    if not site.table.partition_by:
        raise CannotRun(f"the contract marks no column of {site.table.name} as 'partitioned'")
    keys = [
        site.day(name) if site.type(name).kind == Kind.TIMESTAMP else site.column(name)
        for name in site.table.partition_by
    ]
    affected = f"SELECT DISTINCT {', '.join(keys)} FROM {site.sql} WHERE {condition}"
    return any_of([condition, f"{site.together(keys)} IN ({affected})"])


def quarantine(
    target: Target, site: Site, conditions: Mapping[str, str], now: datetime
) -> tuple[TableName, int]:
    """Move the rows that meet any check's condition to a side table, and say how many."""
    assert site.shape is not None
    dialect, batch = site.dialect, site.dialect.literal(uuid.uuid4().hex)
    columns = [dialect.quote(column.name) for column in site.shape.columns]
    names, bad = ", ".join(columns), any_of(list(conditions.values()))
    culprit = " ".join(f"WHEN {sql} THEN {dialect.literal(k)}" for k, sql in conditions.items())
    notes = (_instant(site, now), f"CASE {culprit} ELSE '' END", batch)
    values = ", ".join([names, *(f"{sql} AS {n}" for sql, n in zip(notes, _NOTES, strict=True))])
    if dialect.engine == "postgres":
        _refuse_cascade(target, site)
    with target.lock("quarantine"), target.atomic_if_able():
        side = _side_table(target, site)
        sql, this_batch = dialect.quote_table(side), f"quarantine_batch = {batch}"
        layout = " ENGINE = MergeTree ORDER BY tuple()" if site.clickhouse else ""
        target.execute(
            f"CREATE TABLE IF NOT EXISTS {sql}{layout} AS SELECT {values} FROM {site.sql} LIMIT 0"
        )
        if dialect.engine == "postgres":
            # One statement, so that a row which arrives meanwhile is not deleted uncopied.
            target.execute(
                f"WITH moved AS (DELETE FROM {site.sql} WHERE {bad} RETURNING {names})"
                f" INSERT INTO {sql} SELECT {values} FROM moved"
            )
        else:
            target.execute(f"INSERT INTO {sql} SELECT {values} FROM {site.sql} WHERE {bad}")
            if site.clickhouse:
                # There is no transaction here, so only what the side table holds is deleted.
                row = f"sipHash128(toString(tuple({names})))"
                copied = f"SELECT {row} FROM {dialect.quote_table(target.locate(side))}"
                target.execute(
                    f"ALTER TABLE {site.sql} DELETE WHERE {row} IN ({copied} WHERE {this_batch})"
                )
            else:
                target.execute(f"DELETE FROM {site.sql} WHERE {bad}")
        [(moved,)] = target.query(f"SELECT count(*) FROM {sql} WHERE {this_batch}")
    return side, moved


def mark_stale(target: Target, site: Site, breaches: Mapping[str, datetime]) -> None:
    """Make the table's rows in `STALE_TABLES` those of `breaches`, which may be none."""
    dialect = site.dialect
    marks = STALE_TABLES
    if dialect.engine == "duckdb":
        marks = TableName(marks.name, marks.schema, target.ledger_table().database)
    table, name = dialect.quote_table(marks), dialect.literal(str(site.published))
    if site.clickhouse:
        home = f"DATABASE IF NOT EXISTS {LEDGER_SCHEMA}"
        shape = (
            "(table_name String, check_id String, stale_since DateTime64(6, 'UTC'))"
            " ENGINE = MergeTree ORDER BY table_name"
        )
    else:
        home = f"SCHEMA IF NOT EXISTS {table.rpartition('.')[0]}"
        shape = "(table_name VARCHAR, check_id VARCHAR, stale_since TIMESTAMPTZ)"
    with target.atomic_if_able():
        if target.shape(marks) is None:
            target.execute(f"CREATE {home}")
            target.execute(f"CREATE TABLE IF NOT EXISTS {table} {shape}")
        target.execute(f"DELETE FROM {table} WHERE table_name = {name}")
        for check, since in breaches.items():
            values = f"{name}, {dialect.literal(check)}, {_instant(site, since)}"
            target.execute(f"INSERT INTO {table} SELECT {values}")


def _instant(site: Site, moment: datetime) -> str:
    wall = site.times.wall_literal(f"{moment:%Y-%m-%d %H:%M:%S.%f}")
    return site.times.to_instant(wall, UTC)


def _side_table(target: Target, site: Site) -> TableName:
    """The first that fits. One made for an earlier shape could not take the values as they are."""
    assert site.shape is not None
    wanted = [(column.name, column.type) for column in site.shape.columns]
    for number in count(1):
        suffix = "__quarantine" + (f"_{number}" if number > 1 else "")
        # PostgreSQL would cut a name of more than 63 bytes short.
        stem = site.name.name.encode()[:47].decode(errors="ignore")
        side = TableName(stem + suffix, site.name.schema, site.name.database)
        shape = target.shape(side)
        if shape is None or [(c.name, c.type) for c in shape.columns[: -len(_NOTES)]] == wanted:
            break
    return side


def _refuse_cascade(target: Target, site: Site) -> None:
    children = target.query(
        "SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"
        " AND confdeltype IN ('c', 'n', 'd')"
        f" AND confrelid = {site.dialect.literal(site.sql)}::regclass"
    )
    if children:
        raise CannotRun(f"deleting its rows would cascade to {children[0][0]}, which has no copy")
