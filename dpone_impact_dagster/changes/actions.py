"""What a statement does, as data. One statement can hold several actions.

Names are folded as the catalog stores them. Types and expressions are the statement's own text.
A whole schema or database is the table named `EVERY_TABLE` in it.
"""

from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.snapshots import KeyAction
from dpone_impact_dagster.model.tables import TableName

RelationKind = Literal["table", "view", "materialized view", "dictionary", "schema"]
ConstraintKind = Literal["primary key", "unique", "foreign key", "check", "exclude"]
Verb = Literal["create", "replace", "alter", "drop", "drop if exists"]
# What can happen to a table and set something else off. `cascade` is TRUNCATE ... CASCADE.
Event = Literal["read", "insert", "update", "delete", "truncate", "cascade", "refresh"]


class Reference(Struct, frozen=True):
    """What a foreign key points to. No `columns` means the primary key."""

    table: TableName
    columns: tuple[str, ...] = ()
    on_delete: KeyAction = "refuse"
    on_update: KeyAction = "refuse"


class ColumnDefinition(Struct, frozen=True):
    name: str
    type: str
    # Declared NOT NULL or PRIMARY KEY. On ClickHouse it is the type that admits NULL.
    not_null: bool = False
    default: str | None = None
    # The engine fills it in: an identity, a generated or a MATERIALIZED column.
    generated: bool = False
    unique: bool = False
    # What a generated column is computed from.
    expression: str | None = None
    checks: tuple[str, ...] = ()
    references: Reference | None = None
    # Its key holds rows to account even where it is NULL.
    binds_nulls: bool = False


class Action(Struct, frozen=True):
    pass


class TableAction(Action, frozen=True):
    table: TableName


class CreateTable(TableAction, frozen=True):
    kind: RelationKind = "table"
    columns: tuple[ColumnDefinition, ...] = ()
    replace: bool = False
    if_not_exists: bool = False
    temporary: bool = False
    # A temporary table that ends with its transaction.
    until_commit: bool = False
    # The table whose shape it copies, or whose partition it is.
    like: TableName | None = None
    # The SELECT that fills or defines it.
    query: str | None = None
    engine: str | None = None
    order_by: tuple[str, ...] = ()
    primary_key: tuple[str, ...] = ()
    partition_by: str | None = None
    ttl: str | None = None
    # Its rows are stored elsewhere, so a write to it can reach data that was already there.
    external: bool = False
    constraints: tuple["AddConstraint", ...] = ()
    # The tables that it is a partition of, or inherits from.
    parents: tuple[TableName, ...] = ()
    # The table in which a ClickHouse materialized view stores its rows.
    feeds: TableName | None = None


class DropTable(TableAction, frozen=True):
    kind: RelationKind = "table"
    if_exists: bool = False
    cascade: bool = False
    temporary: bool = False


class RenameTable(TableAction, frozen=True):
    to: TableName


class ExchangeTables(TableAction, frozen=True):
    other: TableName


class AddColumn(TableAction, frozen=True):
    column: ColumnDefinition
    if_not_exists: bool = False


class DropColumn(TableAction, frozen=True):
    column: str
    if_exists: bool = False
    cascade: bool = False


class RenameColumn(TableAction, frozen=True):
    column: str
    to: str


class ChangeType(TableAction, frozen=True):
    column: str
    type: str
    using: str | None = None
    # `using` does more than cast the column.
    computes: bool = False


class SetNotNull(TableAction, frozen=True):
    column: str


class AddConstraint(TableAction, frozen=True):
    """`columns` is set for keys that list theirs."""

    kind: ConstraintKind
    columns: tuple[str, ...] = ()
    name: str | None = None
    check: str | None = None
    references: Reference | None = None
    # NULLS NOT DISTINCT or MATCH FULL: a NULL in the key does not let a row pass.
    binds_nulls: bool = False
    not_valid: bool = False


class CreateIndex(TableAction, frozen=True):
    """`keys` is the SQL of each key, without ASC or DESC, and `where` that of a partial index."""

    name: str | None = None
    keys: tuple[str, ...] = ()
    unique: bool = False
    where: str | None = None
    concurrently: bool = False
    if_not_exists: bool = False
    binds_nulls: bool = False


class Insert(TableAction, frozen=True):
    """Adds rows. `query` is None for literal rows and files. An upsert is also an `Update`."""

    columns: tuple[str, ...] = ()
    query: str | None = None


class Update(TableAction, frozen=True):
    """Overwrites `columns`, or any column when none is named."""

    columns: tuple[str, ...] = ()
    where: str | None = None
    # Its condition leaves every value that is not NULL as it is.
    fills_nulls: bool = False


class Delete(TableAction, frozen=True):
    where: str | None = None


class Truncate(TableAction, frozen=True):
    cascade: bool = False


class Alteration(TableAction, frozen=True):
    """Any other change to a table. `rule` is its id in `rules.py`."""

    rule: str
    column: str | None = None
    detail: str | None = None
    # The table that a partition comes from or goes to.
    other: TableName | None = None
    # The new key of `change_layout`.
    value: str | None = None


class CreateTrigger(Alteration, frozen=True):
    """A trigger or a rule. On an update it runs for `columns`, or for any if none is named."""

    events: tuple[Event, ...] = ()
    columns: tuple[str, ...] = ()
    runs: tuple[Action, ...] = ()


class DropTrigger(Alteration, frozen=True):
    pass


class DropConstraint(Alteration, frozen=True):
    name: str = ""


class Optimize(Alteration, frozen=True):
    """Merges a table's parts, which on ClickHouse also applies its TTL."""


class Refresh(Alteration, frozen=True):
    """Runs the query of a materialized view again."""


class ObjectChange(Action, frozen=True):
    """A change to something that is no table: a type, a function, a role, an index by its name."""

    rule: str
    subject: str
    cascade: bool = False
    # It would fail if the name were taken.
    proves_new: bool = False
    # For what has a name: how the statement treats it, and whether it is a `type`, an `index`...
    verb: Verb = "alter"
    kind: str = ""
    name: TableName | None = None
    renamed_to: TableName | None = None


class CreateRoutine(ObjectChange, frozen=True):
    """`body` is empty where the statement does not hold it."""

    arguments: str = ""
    language: str = ""
    body: str = ""
    # It runs with a search path or a role of its own.
    has_own_path: bool = False


class Query(Action, frozen=True):
    """Reads, and changes nothing."""


class Condition(Action, frozen=True):
    """T-SQL's IF and WHILE: what follows may not run."""


class Transaction(Action, frozen=True):
    verb: Literal["begin", "commit", "rollback", "savepoint"]


class SessionSetting(Action, frozen=True):
    """Lasts as long as the connection, or, when `local`, as the transaction."""

    name: str
    local: bool = False


class UseSchema(SessionSetting, frozen=True):
    """Says where unqualified names are looked up: each of `path` in turn, as a whole schema."""

    path: tuple[TableName, ...] = ()
    # The path also has a place that cannot be named, such as `$user` or `pg_temp`.
    partial: bool = False
    # It lists `pg_temp`, so a temporary table need not come first.
    places_temporary: bool = False


class Unknown(Action, frozen=True):
    """SQL that could not be read, or that runs code which is not in the statement."""

    reason: str
    table: TableName | None = None


class Call(Unknown, frozen=True):
    """Of a function or procedure. It stays unknown unless its code is found."""

    routine: TableName = TableName("")


class Block(Unknown, frozen=True):
    """Procedural code, as in DO. Its risks can be judged, but not what a run of it will do."""

    actions: tuple[Action, ...] = ()
    reads: tuple[TableName, ...] = ()
    # It has no branch, loop or handler, so each action happens once and in order.
    straight: bool = False


class AssignNew(Action, frozen=True):
    """A trigger's function sets a column of the row being written, or with no name all of it."""

    column: str
