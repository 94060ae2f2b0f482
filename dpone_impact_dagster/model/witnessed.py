"""What a transaction really did, as its engine tells it before the commit."""

from msgspec import Struct

from dpone_impact_dagster.model.tables import TableName


class WitnessedChange(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`kind` is a rule's id. Names are those from before the transaction, unless it made them.

    It holds counts and never a value, because the ledger and the store keep it.
    """

    kind: str
    table: TableName
    column: str | None = None
    # A column's new name or type, or what kind of constraint or relation it is.
    detail: str | None = None
    renamed_to: TableName | None = None
    # The tables that it is a partition or a child of, the topmost last.
    parents: tuple[TableName, ...] = ()
    # None where the engine keeps no count.
    rows: int | None = None
    phase: str | None = None
