"""A live source (a database catalog, Dagster's assets), saved so that all front ends agree."""

from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.tables import TableName


class TableRead(Struct, frozen=True, omit_defaults=True):
    """No columns means all of them."""

    table: TableName
    columns: tuple[str, ...] = ()


class Dependent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A view, materialized view, dictionary, foreign key or asset.

    With `sql` (a SELECT) it is traced through that; `reads` adds what the SQL does not show.
    """

    id: str
    node_type: str
    owner: str | None = None
    # The name that others read it by, and the table that a materialized view fills.
    table: TableName | None = None
    writes: TableName | None = None
    sql: str | None = None
    reads: tuple[TableRead, ...] = ()
    # Ids of other dependents that it reads as a whole.
    parents: tuple[str, ...] = ()
    # Output column to the columns that feed it, where that is known without SQL.
    column_lineage: dict[str, tuple[TableRead, ...]] = {}


class QueryLogReader(Struct, frozen=True, kw_only=True):
    user: str
    read: TableRead
    queries: int


class Snapshot(Struct, frozen=True, kw_only=True):
    schema_version: Literal["dpone_impact.snapshot.v1"] = "dpone_impact.snapshot.v1"
    engine: str
    # Every table and view with all of its columns, in order.
    tables: tuple[TableRead, ...] = ()
    dependents: tuple[Dependent, ...] = ()
    query_log: tuple[QueryLogReader, ...] = ()
