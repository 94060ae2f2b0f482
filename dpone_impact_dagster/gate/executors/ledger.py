"""Running the SQL ourselves, with a ledger in the target."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial

from dpone_impact_dagster import apply
from dpone_impact_dagster.conform.increments import backfill_counts
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.executors.base import Authorize, AuthorizeRollback, Executor, Request
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.model.execution import (
    Authorization,
    CommitJudge,
    Outcome,
    Progress,
    Rehearsal,
    Stage,
)
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import Target


class LedgerExecutor(Executor):
    def __init__(
        self,
        project: Project,
        history: History,
        proposal: Proposal,
        forerunners: Callable[[Proposal], Sequence[Migration]],
    ) -> None:
        super().__init__(project, history, proposal)
        self._forerunners = forerunners

    def apply(self, request: Request, authorize: Authorize) -> Outcome:
        migration = self.migration
        if self.proposal.target.connection is None:
            # Say what the gate says before asking for a connection.
            authorization = authorize(starts=False)
            if not request.execute:
                return apply.preview(migration, phase=request.phase).under(authorization)
        with self._connect(read_only=not request.execute) as target:

            def under_lock(progress: Progress) -> Authorization:
                return authorize(
                    target, progress, lambda other: apply.progress(target, other).stage
                )

            outcome = apply.apply_migration(
                target,
                migration,
                under_lock,
                phase=request.phase,
                execute=request.execute,
                on_step=request.on_step,
                judge=request.judge,
                forerunners=self._forerunners(self.proposal),
            )
            if outcome.status == "applied":
                # The migration is applied whether or not this can be read.
                with suppress(ImpactError):
                    outcome = outcome.noting(*backfill_counts(target, migration))
            return outcome

    def roll_back(
        self, by: str, authorize: AuthorizeRollback, judge: CommitJudge, *, execute: bool
    ) -> Outcome:
        with self._connect(read_only=not execute) as target:
            return apply.rollback_migration(
                target,
                self.migration,
                by=by,
                execute=execute,
                authorize=partial(authorize, target),
                judge=judge,
            )

    def progress(self) -> Progress:
        if not self.proposal.target.has_ledger or self.stage in (Stage.MARKED, Stage.ABANDONED):
            return super().progress()
        with self._connect(read_only=True) as target:
            return apply.progress(target, self.migration)

    def rehearse(
        self, predecessors: Sequence[Migration], downstream: Sequence[Derivation], sample_rows: int
    ) -> Rehearsal:
        with self._connect(read_only=True) as target:
            pending = [m for m in predecessors if not apply.progress(target, m).stage.finished]
            return apply.rehearse(
                target,
                self.migration,
                predecessors=pending,
                derivations=downstream,
                sample_rows=sample_rows,
            )

    def mark_applied(self, by: str, reason: str, *, in_ledger: bool = False) -> Outcome:
        if not in_ledger:
            return super().mark_applied(by, reason)
        with self._connect() as target:
            return apply.mark_applied(target, self.migration, by=by, reason=reason)

    def abandon(self, by: str, reason: str) -> Outcome:
        if not self.proposal.target.has_ledger:
            return super().abandon(by, reason)
        with self._connect() as target:
            return apply.abandon(target, self.migration, by=by, reason=reason)

    def settle(self, step: int | None, ran: bool, by: str) -> Outcome:
        if step is None:
            raise InputError("Say which step with --step. `dpone-impact status` lists them.")
        with self._connect() as target:
            return apply.settle(target, self.migration, step=step, ran=ran, by=by)

    def _connect(self, *, read_only: bool = False) -> AbstractContextManager[Target]:
        return connect(self.project, self.proposal.target, read_only=read_only)
