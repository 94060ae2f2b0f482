"""When Dagster starts a run by itself, and otherwise what the migration waits for.

Nothing here keeps a cursor, because a cursor can skip an approval. An apply trusts none of it.
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, RESULTS, RecordKind
from dpone_impact_dagster.gate.approvals import AUTOMATIC, Approvals
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.terms import DEFAULT_LIFE
from dpone_impact_dagster.gate.verdicts import Judge
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import fingerprint, short

ATTEMPTS = 4
Job = Literal["approve_job", "apply_job"]


class Release(Struct, frozen=True):
    job: Job
    # The same for each attempt that has one cause.
    key: str
    attempt: int


class Releases:
    def __init__(
        self,
        history: History,
        orchestrator: Orchestrator,
        proposals: Proposals,
        approvals: Approvals,
        judge: Judge,
    ) -> None:
        self._history, self._orchestrator = history, orchestrator
        self._proposals, self._approvals, self._judge = proposals, approvals, judge

    def next(self, proposal: Proposal) -> Release | Finding | None:
        """As `decide`, by the plan that Dagster made last."""
        automatic = proposal.policy.approval.auto_approve_safe
        if not (proposal.policy.enforced and (automatic or self._approvals.given_for(proposal))):
            return None
        plan = self._history.latest_plan(proposal.name, by_dagster=True)
        if not plan or plan.pack_id != proposal.pack_id:
            return None
        return self.decide(proposal, plan, self._judge.verdict(proposal, plan))

    def decide(self, proposal: Proposal, plan: Plan, verdict: Verdict) -> Release | Finding | None:
        """The run to start, or what a person must do. None if it is going, or the verdict says."""
        if not proposal.policy.enforced:
            return None
        if unshown := self.adoptable(proposal, plan, verdict):
            approved = len(self._history.entries(proposal.name, [RecordKind.APPROVED]))
            digests = sorted(a.digest for a in unshown if a in verdict.approvals)
            cause = short(fingerprint(digests or (plan.impact_plan_id, approved)))
            return self._attempt(proposal, "approve_job", cause)
        if verdict.status != "allowed" or verdict.holds:
            return None
        if proposal.target.release == "manual":
            return Code.RELEASE_MANUAL.finding(target=proposal.target.name)
        if not verdict.approvals:
            return Code.RELEASE_NEEDS_APPROVAL.finding()
        shown = self._orchestrator.materialized(proposal.name)
        since, newest = max((shown[a.digest], a.digest) for a in verdict.approvals)
        results = self._history.about(proposal.pack_id, RESULTS)
        outcomes = [r.outcome for r in results if r.outcome and r.at.timestamp() > since]
        # A probe's refusal, an SQL error, a finished phase or a rollback calls for a person.
        if answers := [o for o in outcomes if not (o.transient or o.refused_by_gate)]:
            if answers[-1].status == "awaiting_external":
                return Code.AWAITING_EXTERNAL.finding()
            return Code.RELEASE_ANSWERED.finding(status=answers[-1].status)
        cause = short(newest)
        if any(outcome.refused_by_gate for outcome in outcomes):
            # What refused it has gone, by a decision or a new plan, so the attempts start anew.
            cause += (
                f".{len(self._history.entries(proposal.name, (RecordKind.PLANNED, *DECISIONS)))}"
            )
        return self._attempt(proposal, "apply_job", cause)

    def adoptable(self, proposal: Proposal, plan: Plan, verdict: Verdict) -> list[Approval]:
        """Approvals that Dagster does not show yet: those given elsewhere, or the policy's own."""
        if verdict.approvals or verdict.status != "allowed" or proposal.migration.is_empty:
            shown = self._orchestrator.materialized(proposal.name)
            return [approval for approval in verdict.approvals if approval.digest not in shown]
        # Once an apply has failed or was rolled back, a person must look.
        last = self._proposals.status(proposal).outcome
        is_untried = last is None or last.transient or last.refused_by_gate
        if not (proposal.policy.approval.auto_approve_safe and plan.is_safe and is_untried):
            return []
        now = self._history.now()
        automatic = Approval(
            pack_id=plan.pack_id,
            impact_plan_id=plan.impact_plan_id,
            approved_by=AUTOMATIC,
            approved_at=now,
            expires_at=now + DEFAULT_LIFE,
            approved_risks=(),
        )
        return [automatic]

    def unreleased(self, proposal: Proposal, verdict: Verdict) -> list[Finding]:
        """Why a run that no person launched must not apply it."""
        shown = self._orchestrator.materialized(proposal.name)
        automatic = proposal.policy.enforced and proposal.target.release == "automatic"
        if automatic and any(approval.digest in shown for approval in verdict.approvals):
            return []
        return [Code.NOT_RELEASED.finding()]

    def recent_applies(self) -> Iterator[tuple[str, Plan]]:
        """Each with a key of its own, so that a second apply after a rollback counts too."""
        history = self._history
        # A new sensor must not start a run for every migration of the past.
        since = history.now() - timedelta(days=1)
        for name in history.migrations:
            for applied in history.entries(name, [RecordKind.APPLIED])[-1:]:
                if applied.at < since:
                    continue
                if plan := history.store.plan(history.store.record(applied).impact_plan_id or ""):
                    yield f"{name}:{applied.digest}", plan

    def _attempt(self, proposal: Proposal, job: Job, cause: str) -> Release | Finding | None:
        """The first run for one cause, or another after a failure that left no lasting result."""
        key = f"{job}:{proposal.name}:{cause}"
        runs = self._orchestrator.runs(key)
        if runs.others:
            return None
        if runs.cancelled:
            return Code.RELEASE_CANCELLED.finding(job=job)
        if runs.failed >= ATTEMPTS:
            return Code.RELEASE_GAVE_UP.finding(job=job, attempts=runs.failed)
        return Release(job, key, runs.failed + 1)
