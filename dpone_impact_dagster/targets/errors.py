"""What a database says when a statement fails."""

from enum import StrEnum, auto

from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import Code


class Fault(StrEnum):
    """Why a statement failed. Each driver sets it, so that nobody reads an error's words."""

    REJECTED = auto()
    SYNTAX = auto()
    # It ran into a time limit, or out of memory or room.
    TIMED_OUT = auto()
    EXHAUSTED = auto()
    # No answer came, so the statement may have run.
    LOST = auto()
    # A proxy or a queue answered for it, so it may still run.
    UNCONFIRMED = auto()
    # It gave up waiting for a lock.
    BUSY = auto()
    # It cannot share a transaction with what came before it.
    NEEDS_COMMIT = auto()
    # An index refused it, perhaps for rows or an index that the transaction has removed.
    INDEXED = auto()
    # It needs a privilege or something outside the database.
    DENIED = auto()
    # A foreign key found no row.
    DANGLING = auto()


class SqlError(ImpactError):
    def __init__(self, message: str, fault: Fault = Fault.REJECTED) -> None:
        transient = fault in (Fault.LOST, Fault.UNCONFIRMED, Fault.BUSY)
        super().__init__(Code.SQL_ERROR.finding(message=message), transient=transient)
        self.fault = fault

    @property
    def is_about_the_query(self) -> bool:
        """A probe that ran out of time or room has learnt nothing, and was not skipped."""
        return self.fault in (Fault.REJECTED, Fault.SYNTAX)
