"""The breach actions that write to the warehouse: quarantine, and the mark of a stale table."""

import uuid
from collections.abc import Mapping
from datetime import datetime
from itertools import count

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import UTC
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.quality.checked_table import CannotRun, CheckedTable
from dpone_impact_dagster.quality.conditions import any_of
from dpone_impact_dagster.targets import Move, Target
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA

EVERY_ROW = "1 = 1"
STALE_TABLES = TableName("stale_tables", LEDGER_SCHEMA)
_NOTES = ("quarantined_at", "quarantined_by_check", "quarantine_batch")


def whole_partitions(checked: CheckedTable, condition: str) -> str:
    """Widen a condition to every partition in which it holds. Times make a partition by the day."""
    if not checked.table.partition_by:
        raise CannotRun(f"the contract marks no column of {checked.table.name} as 'partitioned'")
    keys = [
        checked.day(name) if checked.type(name).kind == Kind.TIMESTAMP else checked.column(name)
        for name in checked.table.partition_by
    ]
    affected = f"SELECT DISTINCT {', '.join(keys)} FROM {checked.sql} WHERE {condition}"
    return any_of([condition, f"{checked.together(keys)} IN ({affected})"])


def quarantine(
    target: Target, checked: CheckedTable, conditions: Mapping[str, str], now: datetime
) -> tuple[TableName, int]:
    """Move the rows that meet any check's condition to a side table, and say how many."""
    assert checked.shape is not None
    dialect, batch = checked.dialect, checked.dialect.literal(uuid.uuid4().hex)
    columns = [dialect.quote(column.name) for column in checked.shape.columns]
    names, bad = ", ".join(columns), any_of(list(conditions.values()))
    culprit = " ".join(f"WHEN {sql} THEN {dialect.literal(k)}" for k, sql in conditions.items())
    notes = (_instant(checked, now), f"CASE {culprit} ELSE '' END", batch)
    values = ", ".join([names, *(f"{sql} AS {n}" for sql, n in zip(notes, _NOTES, strict=True))])
    if child := target.delete_cascades_to(checked.name):
        raise CannotRun(f"deleting its rows would cascade to {child}, which has no copy")
    with target.lock("quarantine"), target.atomic_if_able():
        side = _side_table(target, checked)
        sql, this_batch = dialect.quote_table(side), f"quarantine_batch = {batch}"
        empty = f"SELECT {values} FROM {checked.sql} LIMIT 0"
        target.execute(f"CREATE TABLE IF NOT EXISTS {sql}{dialect.table_options()} AS {empty}")
        target.move_rows(Move(checked.sql, side, names, values, bad, this_batch))
        [(moved,)] = target.query(f"SELECT count(*) FROM {sql} WHERE {this_batch}")
    return side, moved


def mark_stale(target: Target, checked: CheckedTable, breaches: Mapping[str, datetime]) -> None:
    """Make the table's rows in `STALE_TABLES` those of `breaches`, which may be none."""
    dialect = checked.dialect
    marks = replace(STALE_TABLES, database=target.ledger_table().database)
    table, name = dialect.quote_table(marks), dialect.literal(str(checked.published))
    text = dialect.text_type
    columns = f"table_name {text}, check_id {text}, stale_since {dialect.instant_type}"
    with target.atomic_if_able():
        if target.shape(marks) is None:
            target.execute(dialect.create_schema(marks))
            options = dialect.table_options("table_name")
            target.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}){options}")
        target.execute(f"DELETE FROM {table} WHERE table_name = {name}")
        for check, since in breaches.items():
            values = f"{name}, {dialect.literal(check)}, {_instant(checked, since)}"
            target.execute(f"INSERT INTO {table} SELECT {values}")


def _instant(checked: CheckedTable, moment: datetime) -> str:
    wall = checked.times.wall_literal(f"{moment:%Y-%m-%d %H:%M:%S.%f}")
    return checked.times.to_instant(wall, UTC)


def _side_table(target: Target, checked: CheckedTable) -> TableName:
    """The first that fits. One made for an earlier shape could not take the values as they are."""
    assert checked.shape is not None
    wanted = [(column.name, column.type) for column in checked.shape.columns]
    for number in count(1):
        suffix = "__quarantine" + (f"_{number}" if number > 1 else "")
        # PostgreSQL would cut a name of more than 63 bytes short.
        stem = checked.name.name.encode()[:47].decode(errors="ignore")
        side = TableName(stem + suffix, checked.name.schema, checked.name.database)
        shape = target.shape(side)
        if shape is None or [(c.name, c.type) for c in shape.columns[: -len(_NOTES)]] == wanted:
            break
    return side
