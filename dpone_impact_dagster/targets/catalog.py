"""Catalog rows, whatever the engine, as the parts of a snapshot."""

from collections.abc import Iterable, Mapping

from dpone_impact_dagster.model.snapshots import Dependent, ForeignKey, TableRead, TableSize
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.targets.target import Row


def columns_from(rows: Iterable[Row], database: str = "") -> dict[TableName, tuple[Column, ...]]:
    """Group rows of (schema, table, column, type, nullable), which come in column order."""
    tables: dict[TableName, list[Column]] = {}
    for schema, table, *column in rows:
        tables.setdefault(TableName(table, schema, database), []).append(Column(*column))
    return {table: tuple(tables[table]) for table in sorted(tables)}


def tables_from(columns: Mapping[TableName, Iterable[Column]]) -> tuple[TableRead, ...]:
    return tuple(TableRead(table, tuple(one.name for one in own)) for table, own in columns.items())


def size(table: TableName, rows: float | None, stored_bytes: float | None) -> TableSize:
    return TableSize(table=table, rows=_roughly(rows), bytes=_roughly(stored_bytes))


def _roughly(amount: float | None) -> int | None:
    """Two digits, so that a snapshot is not new evidence each time that a row arrives."""
    return None if amount is None else int(float(f"{amount:.2g}"))


def dependent_id(table: TableName) -> str:
    return f"{table.schema}.{table.name}"


def foreign_key(key: ForeignKey, owner: str | None = None) -> Dependent:
    return Dependent(
        id=f"{dependent_id(key.table)}.{key.name}",
        node_type="foreign_key",
        owner=owner,
        reads=(key.references,),
    )


def in_order(dependents: Iterable[Dependent]) -> tuple[Dependent, ...]:
    return tuple(sorted(dependents, key=lambda dependent: dependent.id))
