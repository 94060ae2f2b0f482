"""What a change does to a table, in a form that can be passed from reader to reader."""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from dpone_impact_dagster.model.blast_radius import Effect
from dpone_impact_dagster.model.changes import Change, Hazard


class Harm(IntEnum):
    MISSING = auto()
    ROWS = auto()
    UNKNOWN = auto()
    GONE = auto()
    ADDED = auto()
    ORDER = auto()
    # With no column, the values of those columns whose names we do not know.
    VALUES = auto()


TO_THE_TABLE = frozenset({Harm.MISSING, Harm.ROWS, Harm.UNKNOWN})
_WHAT_HAPPENS = {
    Harm.GONE: "loses {}",
    Harm.ADDED: "gains {}",
    Harm.ORDER: "reorders its columns",
    Harm.VALUES: "can change in {}",
}


class Mark(NamedTuple):
    """One harm to the table that `via` stands for, due to the change at position `cause`."""

    harm: Harm
    via: str
    column: str
    cause: int
    # A rename is a GONE and an ADDED that leave every position as it was.
    in_place: bool = False

    @property
    def story(self) -> str:
        """What happens to the table, for a mark on its columns."""
        return _WHAT_HAPPENS[self.harm].format(self.column or "some columns")


class Hit(NamedTuple):
    """A reader meets a mark."""

    effect: Effect
    mark: Mark
    reason: str


Taint = frozenset[Mark]
CLEAN: Taint = frozenset()


class Unfollowed(Exception):
    """SQL that cannot be followed by column. The message completes "its SQL ..."."""


def union(taints: Iterable[Taint]) -> Taint:
    return CLEAN.union(*taints)


def passed_on(marks: Iterable[Mark], harm: Harm, via: str, column: str = "") -> set[Mark]:
    return {Mark(harm, via, column, m.cause, m.in_place and m.harm is harm) for m in marks}


def marks_of(change: Change, via: str, cause: int) -> set[Mark]:
    column = change.column or ""
    match change.hazard:
        case Hazard.NONE:
            return set()
        case Hazard.TABLE_GONE:
            return {Mark(Harm.MISSING, via, "", cause), Mark(Harm.ROWS, via, "", cause)}
        case Hazard.ROWS:
            return {Mark(Harm.ROWS, via, "", cause)}
        case Hazard.COLUMN_ORDER:
            return {Mark(Harm.ORDER, via, "", cause)}
        case Hazard.COLUMN_GONE if column and change.after:
            return {
                Mark(Harm.GONE, via, column, cause, in_place=True),
                Mark(Harm.ADDED, via, change.after, cause, in_place=True),
            }
        case Hazard.COLUMN_GONE if column:
            return {Mark(Harm.GONE, via, column, cause)}
        case Hazard.COLUMN_ADDED if column:
            return {Mark(Harm.ADDED, via, column, cause)}
        case Hazard.COLUMN_VALUES if column:
            return {Mark(Harm.VALUES, via, column, cause)}
    return {Mark(Harm.UNKNOWN, via, "", cause)}
