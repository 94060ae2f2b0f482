"""What a migration does to tables that already exist, as data."""

from enum import StrEnum

from msgspec import Struct

from dpone_impact_dagster.model.tables import TableName


class Risk(StrEnum):
    COMPATIBILITY_BREAKING = "compatibility_breaking"
    DATA_DESTRUCTIVE = "data_destructive"
    DIRECT_RENAME = "direct_rename"
    SHADOW_CUTOVER = "shadow_cutover"


class Hazard(StrEnum):
    """What readers meet once the whole migration has run. Lineage traces this, not the kind."""

    NONE = "none"
    COLUMN_ADDED = "column_added"
    # Dropped, or renamed to `Change.after`.
    COLUMN_GONE = "column_gone"
    # Same name; its type, values or meaning can differ.
    COLUMN_VALUES = "column_values"
    COLUMN_ORDER = "column_order"
    TABLE_GONE = "table_gone"
    # Same name and columns, but any row can differ: deletes, a cutover, a replaced view.
    ROWS = "rows"
    UNKNOWN = "unknown"


class LayoutPart(StrEnum):
    ENGINE = "engine"
    SORT_KEY = "sort key"
    PRIMARY_KEY = "primary key"
    PARTITION_KEY = "partition key"
    TTL = "TTL"


class Change(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One change. `kind` is its rule id, and `table` the name that consumers know it by.

    `table` is None when the SQL does not say; with `Hazard.UNKNOWN`, that can be any table.
    `statement` is None for what a pack lists but has no SQL for.
    """

    kind: str
    table: TableName | None
    summary: str
    hazard: Hazard = Hazard.NONE
    risks: tuple[Risk, ...] = ()
    column: str | None = None
    before: str | None = None
    after: str | None = None
    # For `change_layout`, the part that `after` sets.
    layout: LayoutPart | None = None
    cascade: bool = False
    fails_writers: bool = False
    # The SQL does not show it. The engine did it, in an apply that was rolled back.
    witnessed: bool = False
    phase: str | None = None
    statement: int | None = None
    recommendation: str = ""
