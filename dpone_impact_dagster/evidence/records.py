"""The entries of a migration's history."""

from datetime import datetime
from enum import StrEnum
from typing import Final, Literal

from msgspec import Struct

from dpone_impact_dagster.impact.decisions import Approval, Response
from dpone_impact_dagster.model.execution import Outcome, Rehearsal, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short

RECORD_FORMAT: Final = "dpone_impact.record.v1"


class RecordKind(StrEnum):
    PLANNED = "planned"
    OBSERVED = "observed"
    REHEARSED = "rehearsed"
    NOTIFIED = "notified"
    APPROVED = "approved"
    REJECTED = "rejected"
    REVOKED = "revoked"
    ACKNOWLEDGED = "acknowledged"
    STARTED = "started"
    # A result's kind is the stage that it left the migration in.
    PENDING = Stage.PENDING
    PARTIAL = Stage.PARTIAL
    APPLIED = Stage.APPLIED
    MARKED = Stage.MARKED
    ROLLED_BACK = Stage.ROLLED_BACK
    ABANDONED = Stage.ABANDONED


RESPONSES = (RecordKind.REJECTED, RecordKind.REVOKED, RecordKind.ACKNOWLEDGED)
DECISIONS = (RecordKind.APPROVED, *RESPONSES)
RESULTS = tuple(map(RecordKind, Stage))


class Observation(Struct, frozen=True):
    """What the gate said, or would have said."""

    blockers: tuple[Finding, ...]
    unowned_consumers: tuple[str, ...]


class Delivery(Struct, frozen=True, kw_only=True):
    """One attempt to tell an owner."""

    owner: str
    event: str
    error: str | None = None
    # What the message said beyond its plan, kept so that it can be sent again.
    detail: str = ""


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One event. `kind` says which of the optional fields is set."""

    schema_version: Literal["dpone_impact.record.v1"]
    kind: RecordKind
    migration: str
    pack_id: str
    at: datetime
    impact_plan_id: str | None = None
    # The Dagster run that wrote it.
    run_id: str | None = None
    # Where Dagster planned it: the path of its approval form, which only Dagster knows.
    approval_form: str | None = None
    rejection_form: str | None = None
    review_page: str | None = None
    # Who vouches for the name in a decision, such as Dagster+ or a GitHub review.
    proof: str | None = None
    # Outside a project: the file and the manifest that were planned, from the working folder.
    path: str | None = None
    manifest: str | None = None
    approval: Approval | None = None
    response: Response | None = None
    outcome: Outcome | None = None
    rehearsal: Rehearsal | None = None
    observation: Observation | None = None
    delivery: Delivery | None = None


class Entry(Struct, frozen=True, order=True):
    """What a record's file name says, so that a sensor rarely has to open one."""

    time: str
    kind: str
    pack: str
    digest: str
    migration: str

    @property
    def at(self) -> datetime:
        return datetime.strptime(self.time, "%Y%m%dT%H%M%S%f%z")

    def is_about(self, pack_id: str) -> bool:
        return self.pack == short(pack_id)
