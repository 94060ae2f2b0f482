"""Approving, rejecting, revoking and acknowledging."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec import Struct

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RESPONSES, RecordKind
from dpone_impact_dagster.gate.approvals import Approvals
from dpone_impact_dagster.gate.plan_files import HandedPlan
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.impact.decisions import Approval, Response, ResponseKind
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.impact.staleness import what_changed
from dpone_impact_dagster.impact.validity import CLOCK_SKEW
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.wording import suggestion

_PLAN_ID = re.compile(r"(?:sha256:)?([0-9a-f]{12,64})")


class Seen(Struct, frozen=True, kw_only=True):
    """How the approver says which plan they saw. Each way that is given must agree with ours."""

    plan_file: HandedPlan | None = None
    # Whole, or its first 12 digits or more.
    plan_id: str | None = None
    pack_id: str | None = None
    # Shows the plan to a person at a terminal, and asks.
    confirm: Callable[[Plan], bool] | None = None


class Decisions:
    def __init__(self, history: History, proposals: Proposals, approvals: Approvals) -> None:
        self._history, self._proposals, self._approvals = history, proposals, approvals

    def require_seen(self, proposal: Proposal, plan: Plan, seen: Seen) -> None:
        """Nobody approves a plan other than the one that they were shown."""
        if seen.plan_file and (mismatch := seen.plan_file.mismatch(plan)):
            raise Refusal(*mismatch)
        if seen.plan_id is not None:
            self._require_ids(plan, seen.plan_id, seen.pack_id)
        elif seen.plan_file:
            return
        elif seen.confirm:
            if not seen.confirm(plan):
                raise Refusal(Code.NOT_CONFIRMED.finding())
        elif proposal.policy.approval.require_plan_id:
            raise Refusal(Code.PLAN_ID_REQUIRED.finding(migration=proposal.name))
        elif last := self._history.latest_plan(proposal.name):
            self._require_ids(plan, last.impact_plan_id, last.pack_id)
        else:
            raise Refusal(Code.NOT_REVIEWED.finding(migration=proposal.name))

    def too_late(self, proposal: Proposal, verb: str) -> Finding | None:
        if proposal.is_rollback:
            return None
        stage = self._proposals.status(proposal).stage
        is_applied_by_name = proposal.file.is_script and self._proposals.is_finished(proposal.file)
        if not (stage.finished or proposal.is_past or is_applied_by_name):
            return None
        state = "was abandoned" if stage == Stage.ABANDONED else "has been applied already"
        return Code.TOO_LATE.finding(migration=proposal.name, state=state, verb=verb)

    def respond(
        self, proposal: Proposal, kind: ResponseKind, by: str, reason: str
    ) -> tuple[Response, list[Finding]]:
        """The recorded response, and why it may not have done what its author meant."""
        if kind == "rejected" and not reason.strip():
            raise InputError("A rejection needs a reason, so that the author knows what to change.")
        notes = []
        if kind != "acknowledged":
            if late := self.too_late(proposal, "reject" if kind == "rejected" else "revoke"):
                raise Refusal(late)
            if self._proposals.status(proposal).open_start:
                notes.append(Code.MAY_BE_TOO_LATE.finding(migration=proposal.name))
        # It is recorded all the same, since their approval may be a file that is handed in later.
        if kind == "revoked" and not self._times_of(proposal, by):
            notes.append(Code.NOTHING_TO_REVOKE.finding(by=by))
        at = self.next_moment(proposal, by)
        response = Response(
            kind=kind,
            pack_id=proposal.pack_id,
            by=by,
            at=at,
            reason=reason.strip(),
            overrules=tuple(
                a.digest for a in self._approvals_by(proposal, by) if a.approved_at > at
            ),
        )
        self._history.add(RecordKind(kind), proposal.name, proposal.pack_id, response=response)
        return response, notes

    def require_notice(self, proposal: Proposal, by: str, verdict: Callable[[], Verdict]) -> None:
        """An acknowledgement answers somebody else's emergency, or a notice to the person."""
        emergencies = unreviewed_emergencies(self._history, proposal.name)
        if any(not same_person(approval.approved_by, by) for approval in emergencies):
            return
        registered = [owner for notice in verdict().deprecations for owner in notice.registered]
        if not any(proposal.policy.speaks_for(by, owner) for owner in registered):
            hint = f" {suggestion(by, registered)}" if registered else ""
            raise Refusal(
                Code.NOTHING_TO_ACKNOWLEDGE.finding(migration=proposal.name, by=by, hint=hint)
            )

    def next_moment(self, proposal: Proposal, person: str) -> datetime:
        """Now, or just later when another machine's clock dated their last word ahead of ours."""
        now = self._history.now()
        near = [at for at in self._times_of(proposal, person) if at <= now + CLOCK_SKEW]
        return max([now, *(at + timedelta(microseconds=1) for at in near)])

    def _times_of(self, proposal: Proposal, person: str) -> list[datetime]:
        """When they made each of their decisions on this SQL."""
        responses = (r.response for r in self._history.about(proposal.pack_id, RESPONSES))
        times = [r.at for r in responses if r and same_person(r.by, person)]
        return times + [approval.approved_at for approval in self._approvals_by(proposal, person)]

    def _approvals_by(self, proposal: Proposal, person: str) -> list[Approval]:
        stored = (r.approval for r in self._history.about(proposal.pack_id, [RecordKind.APPROVED]))
        given = dict.fromkeys([*self._approvals.given_for(proposal), *stored])
        return [a for a in given if a and same_person(a.approved_by, person)]

    def _require_ids(self, plan: Plan, plan_id: str, pack_id: str | None) -> None:
        if not (digits := _PLAN_ID.fullmatch(plan_id.strip().lower())):
            raise InputError(f"{plan_id!r} is not a plan's id. Give at least its first 12 digits.")
        prefix = f"sha256:{digits[1]}"
        if plan.impact_plan_id.startswith(prefix) and pack_id in (None, plan.pack_id):
            return
        planned = self._history.records(plan.migration, [RecordKind.PLANNED])
        ids = (r.impact_plan_id for r in planned if (r.impact_plan_id or "").startswith(prefix))
        seen = self._history.store.plan(next(ids, None) or prefix)
        why = "the ids are not its own"
        if seen and pack_id in (None, seen.pack_id):
            why, pack_id = what_changed(seen, plan), seen.pack_id
        code = (
            Code.REVIEWED_OTHER_PLAN if pack_id in (None, plan.pack_id) else Code.REVIEWED_OTHER_SQL
        )
        raise Refusal(
            code.finding(migration=plan.migration, why=why, current=short(plan.impact_plan_id))
        )


def unreviewed_emergencies(history: History, migration: str) -> list[Approval]:
    """An emergency stays flagged until somebody else acknowledges the migration afterwards."""
    approvals = [r.approval for r in history.records(migration, [RecordKind.APPROVED])]
    reviews = [r.response for r in history.records(migration, [RecordKind.ACKNOWLEDGED])]

    def is_reviewed(approval: Approval) -> bool:
        later = (review for review in reviews if review and review.at > approval.approved_at)
        return any(not same_person(review.by, approval.approved_by) for review in later)

    return [a for a in approvals if a and a.emergency and not is_reviewed(a)]
