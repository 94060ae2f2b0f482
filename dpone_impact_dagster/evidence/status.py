"""Where a migration stands, as far as the store knows."""

from enum import StrEnum
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RESULTS, Entry, Record, RecordKind
from dpone_impact_dagster.model.execution import Outcome, Progress, Stage
from dpone_impact_dagster.model.findings import Code, Finding, sentences
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import spoken

_ATTEMPTS = (RecordKind.STARTED, *RESULTS)


class State(StrEnum):
    """One word for people. `Stage` says only how much has run."""

    PENDING = "pending"
    WAITING = "waiting"
    UNREADABLE = "unreadable"
    MALFORMED = "malformed"
    DELETED = "deleted"
    REFUSED = "refused"
    FAILED = "failed"
    STARTED = "started"
    INTERRUPTED = "interrupted"
    OUTCOME_UNKNOWN = "outcome_unknown"
    EDITED = "edited"
    PARTIAL = Stage.PARTIAL
    APPLIED = Stage.APPLIED
    MARKED = Stage.MARKED
    ROLLED_BACK = Stage.ROLLED_BACK
    ABANDONED = Stage.ABANDONED


_SETBACKS = {
    "blocked": State.REFUSED,
    "failed": State.FAILED,
    "outcome_unknown": State.OUTCOME_UNKNOWN,
}


class MigrationStatus(Struct, frozen=True, kw_only=True):
    migration: str
    pack_id: str
    stage: Stage
    state: State
    # Why it is in that state, and what to do about it.
    notes: tuple[Finding, ...] = ()
    phases_done: tuple[str, ...] = ()
    # The last result, while it is unfinished.
    outcome: Outcome | None = None
    # An apply that began and has no result: it is running, or it was killed.
    open_start: Record | None = None

    @property
    def is_under_way(self) -> bool:
        return self.open_start is not None or self.stage == Stage.PARTIAL

    def by_ledger(self, progress: Progress) -> "MigrationStatus":
        """The ledger knows better than the store how far it has come."""
        if progress.stage == self.stage or self.state == State.EDITED:
            return replace(self, phases_done=progress.phases_done)
        is_plain = progress.stage.finished or self.state == State(self.stage)
        state = State(progress.stage) if is_plain else self.state
        return replace(self, stage=progress.stage, state=state, phases_done=progress.phases_done)

    def being(self, state: State, *notes: Finding) -> "MigrationStatus":
        return replace(self, state=state, notes=(*notes, *self.notes))


def status_of(history: History, migration: str, pack_id: str) -> MigrationStatus:
    """Of one version of a migration. Only an unfinished one has any record opened."""
    stage = stages_of(history, migration).get(short(pack_id), Stage.PENDING)
    status = MigrationStatus(migration=migration, pack_id=pack_id, stage=stage, state=State(stage))
    if stage.finished:
        return status
    if stage == Stage.PARTIAL:
        status = replace(status, phases_done=phases_done(history, migration, pack_id, stage))
    if (result := history.latest(migration, RESULTS, pack_id)) and result.outcome:
        status = replace(status, outcome=result.outcome)
    if starts := [entry for entry in open_starts(history, migration) if entry.is_about(pack_id)]:
        status = replace(status, open_start=history.store.record(starts[0]))
        return status.being(State.STARTED, Code.UNANSWERED_START.finding(at=spoken(starts[0].at)))
    if (outcome := status.outcome) and (state := _SETBACKS.get(outcome.status)):
        return status.being(
            state, Code.LAST_APPLY.finding(status=state, why=sentences(outcome.blockers))
        )
    if outcome and outcome.status == "awaiting_external":
        return status.being(State.WAITING, Code.AWAITING_EXTERNAL.finding())
    return status


def stages_of(history: History, migration: str) -> dict[str, Stage]:
    """By short id, each version under this name that has left the stage `pending`."""
    # An attempt that never saw the ledger, such as one that met a lock, says "pending" too.
    results = history.entries(migration, RESULTS)
    return {entry.pack: Stage(entry.kind) for entry in results if entry.kind != Stage.PENDING}


def applied_as(history: History, migration: str) -> list[str]:
    return [pack for pack, stage in stages_of(history, migration).items() if stage.is_applied]


def last_seen_as(history: History, migration: str) -> str:
    """The short id of its latest version, for when its file cannot say. Empty if there is none."""
    seen = history.entries(migration, (RecordKind.PLANNED, *_ATTEMPTS))
    return seen[-1].pack if seen else ""


def phases_done(history: History, migration: str, pack_id: str, stage: Stage) -> tuple[str, ...]:
    """As the last result that left it at that stage says."""
    result = history.latest(migration, [stage], pack_id)
    return result.outcome.phases_done if result and result.outcome else ()


def open_starts(history: History, migration: str) -> list[Entry]:
    """Applies of any version that began and have no result, the latest first."""
    entries = reversed(history.entries(migration, _ATTEMPTS))
    return list(takewhile(lambda entry: entry.kind == RecordKind.STARTED, entries))
