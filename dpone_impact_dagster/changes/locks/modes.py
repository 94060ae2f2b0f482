"""PostgreSQL's table locks, and what a statement does while it holds one."""

from enum import IntEnum, auto

from msgspec import Struct

from dpone_impact_dagster.model.locks import HeldOut, Probe, Work
from dpone_impact_dagster.model.tables import TableName


class Mode(IntEnum):
    """In PostgreSQL's own order, the weakest first."""

    ACCESS_SHARE = auto()
    ROW_SHARE = auto()
    ROW_EXCLUSIVE = auto()
    SHARE_UPDATE_EXCLUSIVE = auto()
    SHARE = auto()
    SHARE_ROW_EXCLUSIVE = auto()
    EXCLUSIVE = auto()
    ACCESS_EXCLUSIVE = auto()

    @property
    def spelt(self) -> str:
        return self.name.replace("_", " ")

    @property
    def holds_out(self) -> HeldOut:
        if self is Mode.ACCESS_EXCLUSIVE:
            return "readers and writers"
        return "writers" if self >= Mode.SHARE else "nobody"


class Lock(Struct, frozen=True):
    # Words stand for tables that cannot be named, such as "the table of the index i".
    table: TableName | str
    mode: Mode = Mode.ACCESS_EXCLUSIVE
    work: Work = "none"
    safe_form: str | None = None
    certain: bool = True
    # Where that is not what the mode alone says.
    holds_out: HeldOut | None = None
    probe: Probe | None = None
