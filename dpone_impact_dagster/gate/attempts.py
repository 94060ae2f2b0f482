"""One try at applying: take the lock, plan again, judge again, and only then run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.gate.executors.base import Executor, Request
from dpone_impact_dagster.gate.overreach import Assess, Overreach
from dpone_impact_dagster.gate.verdicts import Review
from dpone_impact_dagster.impact.verdict import Verdict, authorization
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

# Given what the target's ledger says, the plan and the verdict as they are at this moment.
JudgeAgain = Callable[[Target | None, Progress | None, Callable[[Migration], Stage] | None], Review]


@dataclass
class Attempt:
    """`review` is set once the gate has been asked."""

    executor: Executor
    request: Request
    judge_again: JudgeAgain
    # Records that the apply starts, with the plan and the approvals that let it.
    start: Callable[[Review], None]
    # Why a release would not go ahead, if it would not.
    unreleased: Callable[[Verdict], Sequence[Finding]]
    assess: Assess
    review: Review | None = None
    _overreach: Overreach | None = None
    _held: bool = False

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
                impact_plan_id=self.review.plan.impact_plan_id
                if self.review and self._held
                else None,
                transient=error.transient,
            )
        if self.review is None:
            return outcome
        verdict = self.review.verdict
        overruled = [f.worded("The gate would have blocked it:") for f in verdict.would_block]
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
        self.review = self.judge_again(target, progress, ledger_stage)
        plan, verdict = self.review.plan, self.review.verdict
        unreleased = self.unreleased(verdict) if self.request.automatic else ()
        if why := verdict.blockers or (*verdict.holds, *unreleased):
            self._held = True
            # A hold passes by itself.
            raise Refusal(*why, transient=not (verdict.blockers or unreleased))
        if self.request.execute and starts:
            self.start(self.review)
        proposal = self.review.proposal
        self._overreach = Overreach(proposal, plan, verdict.through_phase, self.assess)
        return authorization(plan, proposal.policy, verdict)
