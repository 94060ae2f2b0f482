"""What every executor does. With no ledger in reach, the store alone knows what happened."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import phases_done, stages_of, status_of
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.execution import (
    Authorization,
    CommitJudge,
    Outcome,
    OutcomeStatus,
    Progress,
    Rehearsal,
    Stage,
    StepReport,
)
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import Target

# Plans and judges a rollback under the lock of the target that it is given. Raises a `Refusal`.
AuthorizeRollback = Callable[[Target], Authorization]


class Authorize(Protocol):
    def __call__(
        self,
        target: Target | None = None,
        progress: Progress | None = None,
        ledger_stage: Callable[[Migration], Stage] | None = None,
        *,
        starts: bool = True,
    ) -> Authorization:
        """Plan and judge again, under the target's lock if there is one. Raises a `Refusal`."""


class Request(Struct, frozen=True, kw_only=True):
    """How somebody asks for an apply. Without `execute` it is a dry run."""

    execute: bool = False
    phase: str | None = None
    approval_files: Sequence[Path] = ()
    on_step: Callable[[StepReport], None] | None = None
    # No person launched it, so it is held to the rules of a release.
    automatic: bool = False
    # The gate's own, whatever a caller puts here.
    judge: CommitJudge | None = None


class Executor(ABC):
    def __init__(self, project: Project, history: History, proposal: Proposal) -> None:
        self.project, self.history, self.proposal = project, history, proposal
        self.migration = proposal.migration

    @abstractmethod
    def apply(self, request: Request, authorize: Authorize) -> Outcome: ...

    @abstractmethod
    def roll_back(
        self, by: str, authorize: AuthorizeRollback, judge: CommitJudge, *, execute: bool
    ) -> Outcome: ...

    @property
    def stage(self) -> Stage:
        return stages_of(self.history, self.migration.name).get(
            short(self.migration.pack_id), Stage.PENDING
        )

    def progress(self) -> Progress:
        name, stage = self.migration.name, self.stage
        return Progress(
            stage=stage, phases_done=phases_done(self.history, name, self.migration.pack_id, stage)
        )

    def rehearse(
        self, predecessors: Sequence[Migration], downstream: Sequence[Derivation], sample_rows: int
    ) -> Rehearsal:
        return Rehearsal(pack_id=self.migration.pack_id)

    def mark_applied(self, by: str, reason: str, *, in_ledger: bool = False) -> Outcome:
        if self.stage.is_applied:
            return self.outcome("already_applied")
        return self.outcome("marked_applied", Stage.MARKED).decided_by(by, reason)

    def abandon(self, by: str, reason: str) -> Outcome:
        if self.stage.is_applied:
            raise Refusal(Code.CANNOT_ABANDON.finding(migration=self.migration.name))
        return self.outcome("abandoned", Stage.ABANDONED).decided_by(by, reason)

    def settle(self, step: int | None, ran: bool, by: str) -> Outcome:
        raise InputError(f"{self.migration.name} runs no SQL, so it has no step to settle.")

    def keep(self, outcome: Outcome) -> None:
        """Copy a result to the store, unless it says nothing new."""
        if outcome.status != "already_applied" or self.stage != outcome.stage:
            self.history.add_result(outcome)

    def apply_without_sql(self, request: Request, authorize: Authorize) -> Outcome:
        """For a proposal that takes effect once `keep` has stored its result."""
        if self.stage.finished or self.proposal.is_past:
            return self.outcome("already_applied")
        authorization = authorize()
        if request.execute:
            return self.outcome("applied", Stage.APPLIED).under(authorization)
        return self.outcome("dry_run").under(authorization)

    def outcome(
        self, status: OutcomeStatus, stage: Stage | None = None, blockers: Sequence[Finding] = ()
    ) -> Outcome:
        """A result that no ledger gave. By default it leaves the stage and phases as they were."""
        known = status_of(self.history, self.migration.name, self.migration.pack_id)
        return Outcome(
            status=status,
            migration=self.migration.name,
            pack_id=self.migration.pack_id,
            stage=stage or known.stage,
            phases_done=() if stage else known.phases_done,
            finished_at=self.history.now(),
            blockers=tuple(blockers),
        )
