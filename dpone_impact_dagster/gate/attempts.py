"""One try at applying: take the lock, plan again, judge again, and only then run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.gate.executors.base import Executor, Request
from dpone_impact_dagster.gate.notices import Notices
from dpone_impact_dagster.gate.objections import QueuedObjections
from dpone_impact_dagster.gate.overreach import Overreach
from dpone_impact_dagster.gate.plans import Planner
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.releases import Releases
from dpone_impact_dagster.gate.reviews import Reviews
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.gate.verdicts import Judge, Review
from dpone_impact_dagster.impact.verdict import authorization
from dpone_impact_dagster.model.errors import ImpactError, InputError, Refusal
from dpone_impact_dagster.model.execution import (
    Authorization,
    Outcome,
    OutcomeStatus,
    Progress,
    Stage,
)
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets import Target


@dataclass
class Applies:
    history: History
    objections: QueuedObjections
    proposals: Proposals
    sources: EvidenceSources
    planner: Planner
    judge: Judge
    reviews: Reviews
    releases: Releases
    notices: Notices

    def run(self, proposal: Proposal, request: Request) -> tuple[Outcome, Review | None]:
        executor = self.proposals.kind_of(proposal).executor(proposal)
        attempt = _Attempt(self, executor, request)
        outcome, review = attempt.run(), attempt.review
        try:
            if request.execute and not proposal.migration.is_empty:
                executor.keep(outcome)
            if request.execute and review:
                self.notices.ended(proposal, review.plan, outcome)
        except ImpactError as error:
            # The ledger has the truth, so a store that is down must not hide what happened.
            outcome = outcome.noting(
                error.finding.worded(after="Apply again later to copy the result there.")
            )
        return outcome, review

    def judge_again(
        self,
        proposal: Proposal,
        request: Request,
        target: Target | None,
        progress: Progress | None,
        ledger_stage: Callable[[Migration], Stage] | None,
    ) -> Review:
        """The plan and the verdict as they are now, given what the target's ledger says."""
        # Once it has started, the catalog holds its own first steps.
        if target and not (progress and progress.stage == Stage.PARTIAL):
            kind = self.proposals.kind_of(proposal)
            proposal = kind.as_found(proposal, target, keep=request.execute)
        sources = proposal.policy.sources
        self.sources.forget()
        if request.execute:
            self.sources.save_assets(sources.dagster)
        if request.execute and target and sources.database is True:
            self.sources.save_catalog(target, proposal.target, sources)
        plan = self.planner.plan(proposal, progress)
        # Last, because the lock and the plan can take long enough for an objection to arrive.
        self.objections.reload()
        self.history.reload()
        files = request.approval_files
        verdict = self.judge.verdict(
            proposal, plan, approval_files=files, progress=progress, ledger_stage=ledger_stage
        )
        return Review(proposal=proposal, plan=plan, verdict=verdict)

    def start(self, review: Review) -> None:
        """Record that the apply starts, with the plan and the approvals that let it."""
        proposal, plan, verdict = review.proposal, review.plan, review.verdict
        self.reviews.keep(proposal, plan, verdict.approvals)
        if verdict.status == "observed":
            self.judge.observe(plan, verdict)
        self.history.add(
            RecordKind.STARTED, proposal.name, proposal.pack_id, impact_plan_id=plan.impact_plan_id
        )


@dataclass
class _Attempt:
    applies: Applies
    executor: Executor
    request: Request
    # Set once the gate has been asked.
    review: Review | None = None
    _overreach: Overreach | None = None
    _refused_plan: str | None = None

    def run(self) -> Outcome:
        self.executor.migration.check_phase(self.request.phase)
        try:
            outcome = self._outcome()
        except InputError:
            raise
        except ImpactError as error:
            status: OutcomeStatus = "blocked" if isinstance(error, Refusal) else "failed"
            outcome = replace(
                self.executor.outcome(status, blockers=error.findings),
                impact_plan_id=self._refused_plan,
                transient=error.transient,
            )
        if self.review is None:
            return outcome
        verdict = self.review.verdict
        overruled = list(verdict.overruled)
        if self._overreach:
            outcome = replace(outcome, undone=self._overreach.undone)
            overruled += self._overreach.warnings
        return replace(outcome, warnings=()).noting(
            *overruled, *verdict.warnings, *outcome.warnings
        )

    def _outcome(self) -> Outcome:
        executor, migration = self.executor, self.executor.migration
        if migration.blockers:
            raise Refusal(*migration.blockers)
        if executor.stage == Stage.ABANDONED:
            raise Refusal(Code.ABANDONED.finding(migration=migration.name))
        if executor.stage == Stage.MARKED or (migration.is_empty and executor.stage.finished):
            return executor.outcome("already_applied")
        if migration.is_empty and not applied_as(executor.history, migration.name):
            # It stays pending, so that the SQL which is written in it later can run.
            return executor.outcome("nothing_to_apply").noting(*migration.warnings)
        return executor.apply(replace(self.request, judge=self._judge_commit), self._authorize)

    def _judge_commit(self, harm: Sequence[WitnessedChange]) -> Sequence[Finding]:
        assert self._overreach, "nothing runs before the gate has been asked"
        return self._overreach(harm)

    def _authorize(
        self,
        target: Target | None = None,
        progress: Progress | None = None,
        ledger_stage: Callable[[Migration], Stage] | None = None,
        *,
        starts: bool = True,
    ) -> Authorization:
        applies, asked = self.applies, self.executor.proposal
        self.review = applies.judge_again(asked, self.request, target, progress, ledger_stage)
        proposal, plan, verdict = self.review.proposal, self.review.plan, self.review.verdict
        unreleased = (
            applies.releases.unreleased(proposal, verdict) if self.request.automatic else ()
        )
        if why := verdict.blockers or (*verdict.holds, *unreleased):
            self._refused_plan = plan.impact_plan_id
            # A hold passes by itself.
            raise Refusal(*why, transient=not (verdict.blockers or unreleased))
        if self.request.execute and starts:
            applies.start(self.review)
        assess = partial(applies.planner.assess, asked)
        self._overreach = Overreach(proposal, plan, verdict.through_phase, assess)
        return authorization(plan, proposal.policy, verdict)
