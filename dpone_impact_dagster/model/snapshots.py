"""A live source (a database catalog, Dagster's assets), saved so that all front ends agree."""

from typing import Final, Literal

from msgspec import Struct

from dpone_impact_dagster.model.tables import Column, TableName

COMPLETE: Final = "dpone_impact.snapshot.v2"

Write = Literal["insert", "update", "delete", "truncate"]
KeyAction = Literal["refuse", "cascade", "set null", "set default"]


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


class Relation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A table or view, beyond the names of its columns."""

    table: TableName
    # `table`, `partitioned`, `foreign`, `view` or `materialized_view`; on ClickHouse, its engine.
    kind: str = "table"
    columns: tuple[Column, ...] = ()
    # The table that it is a partition of, or those that it inherits from.
    parents: tuple[TableName, ...] = ()
    # How a publication tells its rows apart. The default is the primary key.
    replica_identity: Literal["default", "index", "full", "nothing"] = "default"
    # The functions, other than the engine's own, that its defaults, checks and indexes call.
    calls: tuple[TableName, ...] = ()
    # On ClickHouse: it or one of its columns has a TTL.
    has_ttl: bool = False


class TableSize(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The engine's estimate, partitions included. None is unknown, and 0 proves nothing."""

    table: TableName
    rows: int | None = None
    bytes: int | None = None


class Index(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It lives in its table's schema. A key's index has the name of its constraint."""

    name: str
    table: TableName
    # Also those in its expressions and its WHERE.
    columns: tuple[str, ...] = ()
    # Also true of an exclusion constraint, which keeps rows out in the same way.
    unique: bool = False
    primary: bool = False
    replica_identity: bool = False


class ForeignKey(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    table: TableName
    columns: tuple[str, ...]
    references: TableRead
    on_delete: KeyAction = "refuse"
    on_update: KeyAction = "refuse"


class NotNullCheck(Struct, frozen=True, kw_only=True):
    """`CHECK (column IS NOT NULL)`. Once it is valid, SET NOT NULL reads no row."""

    name: str
    table: TableName
    column: str
    valid: bool


class Routine(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A function, procedure or macro. Overloads share a name, and differ in `arguments`."""

    name: TableName
    arguments: str = ""
    kind: Literal["function", "procedure", "aggregate"] = "function"
    language: str = "sql"
    # Empty where it is compiled code, or part of an extension.
    body: str = ""
    volatility: Literal["immutable", "stable", "volatile"] = "volatile"
    # The names of its arguments and of the columns that it returns.
    parameters: tuple[str, ...] = ()
    extension: str = ""


class Trigger(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    table: TableName
    events: tuple[Write, ...]
    function: TableName
    arguments: tuple[str, ...] = ()
    # The names under which its function reads the rows that a statement wrote.
    transition_tables: tuple[str, ...] = ()
    enabled: bool = True


class Rule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    table: TableName
    event: Write
    # The whole CREATE RULE.
    definition: str


class Publication(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    events: tuple[Write, ...]
    # Each table that it sends, whether by name, by schema or as one of all tables.
    tables: tuple[TableRead, ...] = ()


class Grant(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a role other than the table's owner may do to it, or to some of its columns."""

    table: TableName
    role: str
    privileges: tuple[str, ...]


class Binding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """PostgreSQL's own record that an object needs a table, or these columns of it.

    The object follows a rename. It stops a change of type, and a drop without CASCADE.
    """

    kind: Literal[
        "view", "materialized_view", "rule", "policy", "trigger", "function", "publication"
    ]
    name: str
    # The view or function itself, or the table that the rule, policy or trigger is on.
    home: TableName | None = None
    table: TableName
    columns: tuple[str, ...] = ()


class Snapshot(Struct, frozen=True, kw_only=True):
    """Version 1 ends at `query_log`. That it lists no trigger does not mean that there is none."""

    schema_version: Literal["dpone_impact.snapshot.v1", "dpone_impact.snapshot.v2"] = (
        "dpone_impact.snapshot.v1"
    )
    engine: str
    # Every table and view with all of its columns, in order.
    tables: tuple[TableRead, ...] = ()
    dependents: tuple[Dependent, ...] = ()
    query_log: tuple[QueryLogReader, ...] = ()
    # Why the log could not be read, although it was asked for.
    query_log_problem: str = ""
    relations: tuple[Relation, ...] = ()
    # These move by themselves, so they belong in no id and are no drift.
    sizes: tuple[TableSize, ...] = ()
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    not_null_checks: tuple[NotNullCheck, ...] = ()
    # The domains that have a constraint. A new column of one rewrites its table.
    checked_domains: tuple[str, ...] = ()
    routines: tuple[Routine, ...] = ()
    triggers: tuple[Trigger, ...] = ()
    # The function of each event trigger that a statement with CONCURRENTLY can fire.
    event_triggers: tuple[TableName, ...] = ()
    rules: tuple[Rule, ...] = ()
    publications: tuple[Publication, ...] = ()
    grants: tuple[Grant, ...] = ()
    bindings: tuple[Binding, ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether a trigger, function or index that it does not list was really not there."""
        return self.schema_version == COMPLETE
