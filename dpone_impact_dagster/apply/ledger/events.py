"""What the ledger can record. This is a stored format: see docs/apply.md."""

import math
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.execution import Authorization
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets import Fault, TableState

FORMAT_VERSION = 1


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="event"):
    pass


class Authorized(_Event, frozen=True, tag="authorized"):
    authorization: Authorization
    applier: str


class Observed(Struct, frozen=True):
    table: TableName
    state: TableState | None


class Intent(_Event, frozen=True, tag="intent"):
    """Written before a statement that cannot commit together with its `Done`."""

    step: int
    sql: str
    before: tuple[Observed, ...]


class Done(_Event, frozen=True, tag="done"):
    step: int
    sql: str
    known_by: Literal["execution", "catalog", "person", "earlier_version"] = "execution"
    by: str | None = None
    # Tables that did not exist before the step, as it left them.
    created: tuple[Observed, ...] = ()
    # On a transaction's last step, all that the engine says it did. None if nobody could ask.
    changes: tuple[WitnessedChange, ...] | None = None


class NotRun(_Event, frozen=True, tag="not_run"):
    """Closes an intent that left no trace. `by` is None when the catalog showed it."""

    step: int
    by: str | None = None


class Failed(_Event, frozen=True, tag="failed"):
    step: int
    error: str
    fault: Fault = Fault.REJECTED


class Digest(Struct, frozen=True):
    rows: int
    checksum: str

    def matches(self, other: "Digest") -> bool:
        """The first release kept DuckDB's checksum as a double, good to a dozen digits."""
        sums = (self.checksum, other.checksum)
        if any("." in one or "e" in one for one in sums):
            return self.rows == other.rows and math.isclose(*map(float, sums), rel_tol=1e-11)
        return self == other


class Witnessed(_Event, frozen=True, tag="witnessed"):
    """A table's contents just before `step`, to tell later whether they have changed."""

    step: int
    table: TableName
    columns: tuple[Column, ...]
    digest: Digest
    identity: str = ""
    blocks: dict[str, int] = {}


class Reopened(_Event, frozen=True, tag="reopened"):
    """These steps are to run again, once `clear` has removed what they wrote."""

    steps: tuple[int, ...]
    reason: str
    clear: str | None = None


class Cleared(_Event, frozen=True, tag="cleared"):
    sql: str


class PhaseDone(_Event, frozen=True, tag="phase_done"):
    phase: str


class Applied(_Event, frozen=True, tag="applied"):
    pass


class Marked(_Event, frozen=True, tag="marked_applied"):
    by: str
    reason: str


class Abandoned(_Event, frozen=True, tag="abandoned"):
    by: str
    reason: str


class RolledBack(_Event, frozen=True, tag="rolled_back"):
    by: str
    # The plan of the rollback itself, where its SQL ran, and who approved that.
    impact_plan_id: str | None = None
    approvers: tuple[str, ...] = ()


Event = (
    Authorized
    | Intent
    | Done
    | NotRun
    | Failed
    | Witnessed
    | Reopened
    | Cleared
    | PhaseDone
    | Applied
    | Marked
    | Abandoned
    | RolledBack
)
