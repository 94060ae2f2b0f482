"""What a statement does, as data. One statement can hold several actions.

Names are folded as the catalog stores them. Types and expressions are the statement's own text.
A whole schema or database is the table named `EVERY_TABLE` in it.
"""

from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.tables import TableName

RelationKind = Literal["table", "view", "materialized view", "dictionary", "schema"]
ConstraintKind = Literal["primary key", "unique", "foreign key", "check", "exclude"]


class ColumnDefinition(Struct, frozen=True):
    name: str
    type: str
    # Declared NOT NULL or PRIMARY KEY. On ClickHouse it is the type that admits NULL.
    not_null: bool = False
    default: str | None = None
    # The engine fills it in: an identity, a generated or a MATERIALIZED column.
    generated: bool = False
    unique: bool = False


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


class DropTable(TableAction, frozen=True):
    kind: RelationKind = "table"
    if_exists: bool = False
    cascade: bool = False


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


class CreateIndex(TableAction, frozen=True):
    """`keys` is the SQL of each key, without ASC or DESC, and `where` that of a partial index."""

    name: str | None = None
    keys: tuple[str, ...] = ()
    unique: bool = False
    where: str | None = None
    concurrently: bool = False
    if_not_exists: bool = False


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


class ObjectChange(Action, frozen=True):
    """A change to something that is no table: a type, a function, a role, an index by its name."""

    rule: str
    subject: str
    cascade: bool = False
    # It would fail if the name were taken.
    proves_new: bool = False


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


class Unknown(Action, frozen=True):
    """SQL that could not be read, or that runs code which is not in the statement."""

    reason: str
    table: TableName | None = None
