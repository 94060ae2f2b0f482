"""What passes between the gate and the code that runs SQL."""

from collections.abc import Callable, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.comparisons import Comparison
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.model.wording import counted

# Given the harm that an open transaction has done, why it must be undone. Nothing, to commit.
CommitJudge = Callable[[Sequence[WitnessedChange]], Sequence[Finding]]


class Authorization(Struct, frozen=True, kw_only=True):
    """The gate's permission to run a migration. The ledger records all of it."""

    impact_plan_id: str
    # The whole plan as JSON, kept so that a started migration can resume against it.
    plan: str
    basis: Literal["approved", "emergency", "risk_free", "observed", "ungated"]
    environment: str
    approvers: tuple[str, ...] = ()
    risks: tuple[Risk, ...] = ()
    # The last phase that may run; None for all.
    through_phase: str | None = None
    # Columns, as `schema.table.column`, whose values a cast may change.
    accept_loss: tuple[str, ...] = ()


class Stage(StrEnum):
    """How far a migration has come."""

    PENDING = "pending"
    PARTIAL = "partial"
    APPLIED = "applied"
    MARKED = "marked_applied"
    ROLLED_BACK = "rolled_back"
    ABANDONED = "abandoned"

    @property
    def is_applied(self) -> bool:
        return self in (Stage.APPLIED, Stage.MARKED)

    @property
    def finished(self) -> bool:
        return self.is_applied or self is Stage.ABANDONED


class StepReport(Struct, frozen=True, kw_only=True, omit_defaults=True):
    number: int
    name: str
    phase: str
    operation_type: Literal["sql", "validation"]
    sql: str
    # `done` was done by an earlier run, and `started` has an intent but no outcome.
    status: Literal["pending", "started", "executed", "done", "failed"]
    error: str | None = None
    # How far a long step is. Such reports repeat while it runs, from another thread.
    activity: str | None = None


class Progress(Struct, frozen=True, kw_only=True):
    """What a target's ledger says of one migration."""

    stage: Stage
    steps: tuple[StepReport, ...] = ()
    phases_done: tuple[str, ...] = ()
    # The latest authorization, once a step has started.
    authorization: Authorization | None = None


OutcomeStatus = Literal[
    "applied",
    "phase_applied",
    "already_applied",
    "nothing_to_apply",
    "dry_run",
    "rolled_back",
    "marked_applied",
    "abandoned",
    "awaiting_external",
    "blocked",
    "failed",
    "outcome_unknown",
]


class Outcome(Struct, frozen=True, kw_only=True):
    """The result of an apply or a rollback. `stage` is where the migration stands afterwards."""

    status: OutcomeStatus
    migration: str
    pack_id: str
    stage: Stage
    finished_at: datetime
    impact_plan_id: str | None = None
    basis: str | None = None
    approvers: tuple[str, ...] = ()
    phases_done: tuple[str, ...] = ()
    operations: tuple[StepReport, ...] = ()
    blockers: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    # A held lock or a lost connection: asking again later may be enough.
    transient: bool = False
    # What the engine says was committed, and what it did beyond the plan and had to undo.
    witnessed: tuple[WitnessedChange, ...] = ()
    undone: tuple[WitnessedChange, ...] = ()

    def under(self, authorization: Authorization | None) -> "Outcome":
        if authorization is None:
            return self
        return replace(
            self,
            impact_plan_id=authorization.impact_plan_id,
            basis=authorization.basis,
            approvers=authorization.approvers,
        )

    def noting(self, *warnings: Finding) -> "Outcome":
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *warnings))))

    def decided_by(self, person: str, reason: str = "") -> "Outcome":
        said = [Code.REASON.finding(reason=reason)] if reason else []
        return replace(self, approvers=(person,)).noting(*said)

    @property
    def refused_by_gate(self) -> bool:
        """Whether a verdict stopped it, as opposed to the ledger, a probe or the engine."""
        return self.status == "blocked" and bool(self.impact_plan_id) and self.basis is None


class Rehearsal(Struct, frozen=True, kw_only=True):
    """What happened in a scratch copy, and what the probes found in the live data."""

    pack_id: str
    # The migration's own SQL or validations failed, or a probe did.
    blockers: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    operations: tuple[StepReport, ...] = ()
    # What the engine says the migration did to the copy.
    witnessed: tuple[WitnessedChange, ...] = ()
    # One sentence for each probe that passed.
    probes_passed: tuple[str, ...] = ()
    consumers_built: tuple[str, ...] = ()
    # Consumer id to the engine's error, for those that built before the migration and not after.
    consumers_failed: dict[str, str] = {}
    # Each consumer before and after, on at most `sample_rows` rows of each table.
    comparisons: tuple[Comparison, ...] = ()
    sample_rows: int = 0
    sample_is_complete: bool = False

    @property
    def sample(self) -> str:
        """What the comparisons rest on."""
        if self.sample_is_complete:
            return "all rows"
        return f"up to {counted(self.sample_rows, 'row')} of each table"
