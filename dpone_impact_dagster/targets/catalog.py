"""Catalog rows, whatever the engine, as the parts of a snapshot."""

from collections.abc import Iterable

from dpone_impact_dagster.model.snapshots import Dependent, TableRead
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.target import Row


def tables_from(columns: Iterable[Row], database: str = "") -> tuple[TableRead, ...]:
    """Group rows of (schema, table, column), which come in column order."""
    tables: dict[TableName, list[str]] = {}
    for schema, table, column in columns:
        tables.setdefault(TableName(table, schema, database), []).append(column)
    return tuple(TableRead(table, tuple(tables[table])) for table in sorted(tables))


def dependent_id(table: TableName) -> str:
    return f"{table.schema}.{table.name}"


def foreign_key(
    name: str, table: TableName, references: TableRead, owner: str | None = None
) -> Dependent:
    return Dependent(
        id=f"{dependent_id(table)}.{name}",
        node_type="foreign_key",
        owner=owner,
        reads=(references,),
    )


def in_order(dependents: Iterable[Dependent]) -> tuple[Dependent, ...]:
    return tuple(sorted(dependents, key=lambda dependent: dependent.id))
