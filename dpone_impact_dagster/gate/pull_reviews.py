"""GitHub's reviews of a pull request, recorded as the decisions of those who wrote them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, Record, RecordKind
from dpone_impact_dagster.gate.branches import is_checked_out
from dpone_impact_dagster.gate.plans import Planner
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.terms import Terms, draft_approval
from dpone_impact_dagster.impact.decisions import Response, ResponseKind
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.reviews import PullReview, PullReviews
from dpone_impact_dagster.project.project import Project

_DECISIVE = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
_LONGEST_REASON = 500


@dataclass
class ReviewCount:
    project: Project
    history: History
    planner: Planner
    proposal: Proposal
    pull: PullReviews

    def record(self) -> list[Finding]:
        """Each person's last review, once. Returns why others do not count."""
        if not self.project.declared:
            raise InputError("Reviews are counted in a project, whose `owners` list the logins.")
        for review in self.pull.reviews:
            if review.state == "DISMISSED":
                self._withdraw(review)
        return [
            Code.REVIEW_NOT_COUNTED.finding(by=by, why=why)
            for by, at, review in self._last_words()
            if (why := self._count(by, at, review))
        ]

    def _last_words(self) -> Iterator[tuple[str, datetime, PullReview]]:
        last = {
            f"@{review.user.login}": (review.submitted_at, review)
            for review in self.pull.reviews
            if review.user and review.submitted_at and review.state in _DECISIVE
        }
        return (
            (by, at, review) for by, (at, review) in last.items() if review.state != "DISMISSED"
        )

    def _count(self, by: str, at: datetime, review: PullReview) -> str | None:
        if self._records_of(review):
            return None
        # A bare name could be anybody's login, and on a public repository anybody can review.
        members = (m for team in self.proposal.policy.teams.values() for m in team.members)
        if not any(same_person(by, member) for member in members):
            return f"no team under `owners` has {by} among its members."
        reason = (review.body or "").strip()[:_LONGEST_REASON]
        if review.state == "CHANGES_REQUESTED":
            self._respond("rejected", by, at, reason or "Changes were requested.", review)
            return None
        return self._approve(by, at, reason, review)

    def _approve(self, by: str, at: datetime, reason: str, review: PullReview) -> str | None:
        proposal, history = self.proposal, self.history
        if same_person(by, f"@{self.pull.author}"):
            return "nobody approves their own pull request."
        if review.commit_id != self.pull.head:
            return "it is of an earlier commit. Review the pull request again."
        if not is_checked_out(self.project, self.pull.head):
            return "this job has not checked out the commit that was reviewed."
        plan = self.planner.plan(proposal)
        shown = [r for r in history.about(plan.pack_id, [RecordKind.PLANNED]) if r.at <= at]
        if not shown or shown[-1].impact_plan_id != plan.impact_plan_id:
            return "this plan was made after it. Read the plan, and approve again."
        try:
            approval = draft_approval(proposal, plan, Terms(by=by, reason=reason), at)
        except Refusal as refusal:
            return str(refusal)
        history.add(
            RecordKind.APPROVED,
            proposal.name,
            plan.pack_id,
            impact_plan_id=plan.impact_plan_id,
            approval=approval,
            proof=_proof(review),
        )
        return None

    def _withdraw(self, review: PullReview) -> None:
        """Only an approval is withdrawn: an author can dismiss an objection to their own change."""
        records = self._records_of(review)
        if records and (approval := records[-1].approval):
            # Dated as the approval, so that it withdraws no later decision of theirs.
            by, at = approval.approved_by, approval.approved_at
            self._respond("revoked", by, at, "The review was dismissed.", review)

    def _respond(
        self, kind: ResponseKind, by: str, at: datetime, reason: str, review: PullReview
    ) -> None:
        name, pack_id = self.proposal.name, self.proposal.pack_id
        response = Response(kind=kind, pack_id=pack_id, by=by, at=at, reason=reason)
        self.history.add(RecordKind(kind), name, pack_id, response=response, proof=_proof(review))

    def _records_of(self, review: PullReview) -> list[Record]:
        decided = self.history.about(self.proposal.pack_id, DECISIONS)
        return [record for record in decided if record.proof == _proof(review)]


def _proof(review: PullReview) -> str:
    return f"GitHub review {review.html_url}"
