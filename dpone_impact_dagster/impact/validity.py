"""Which decisions stand at this moment, and why the others do not."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from dpone_impact_dagster.impact.decisions import Approval, Response
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy, same_person
from dpone_impact_dagster.impact.staleness import what_changed
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import spoken

EMERGENCY_LIFE = timedelta(hours=1)
CLOCK_SKEW = timedelta(minutes=1)

PlanLookup = Callable[[str], Plan | None]


class DecisionsInForce(Struct, frozen=True):
    approvals: tuple[Approval, ...]
    rejections: tuple[Response, ...]
    # Why each person's last word, if it was an approval, does not count.
    void: tuple[Finding, ...]


def decisions_in_force(
    plan: Plan,
    policy: Policy,
    approvals: Sequence[Approval],
    responses: Sequence[Response],
    now: datetime,
    earlier_plan: PlanLookup,
) -> DecisionsInForce:
    """The latest decision of each person counts. In a tie, a no wins."""
    objections = [r for r in responses if r.pack_id == plan.pack_id and r.kind != "acknowledged"]
    overruled = {digest for objection in objections for digest in objection.overrules}
    approvals = [a for a in approvals if (a.carried_from or a.digest) not in overruled]
    flaws = {a: _flaw(a, plan, policy, now, earlier_plan) for a in approvals}
    sound = [approval for approval, flaw in flaws.items() if flaw is None]

    def overtaken(approval: Approval, by: Sequence[Approval]) -> bool:
        return any(
            same_person(a.approved_by, approval.approved_by)
            and a.approved_at > approval.approved_at
            for a in by
        )

    counted = []
    void = [f for a, f in flaws.items() if f and not overtaken(a, approvals)]
    for approval in sound:
        if overtaken(approval, sound):
            continue
        if lapse := _withdrawal(approval, objections) or _lapse(approval, policy, now):
            void.append(lapse)
        else:
            counted.append(approval)
    rejections = [
        rejection
        for rejection in objections
        if rejection.kind == "rejected"
        and not any(same_person(r.by, rejection.by) and r.at > rejection.at for r in objections)
        and not any(
            same_person(a.approved_by, rejection.by) and a.approved_at > rejection.at for a in sound
        )
    ]
    return DecisionsInForce(tuple(counted), tuple(rejections), tuple(void))


def end_of_life(approval: Approval, policy: Policy) -> datetime:
    caps = [policy.approval.longest_life, EMERGENCY_LIFE if approval.emergency else None]
    return min([approval.expires_at, *(approval.approved_at + cap for cap in caps if cap)])


def _flaw(
    approval: Approval, plan: Plan, policy: Policy, now: datetime, earlier_plan: PlanLookup
) -> Finding | None:
    """What makes this no decision about this plan at all."""
    by = approval.approved_by
    if (approval.pack_id, approval.impact_plan_id) != (plan.pack_id, plan.impact_plan_id):
        return _stale(approval, plan, earlier_plan(approval.impact_plan_id))
    if approval.approved_at > now + CLOCK_SKEW:
        return Code.APPROVAL_FROM_THE_FUTURE.finding(by=by, at=spoken(approval.approved_at))
    if approval.through_phase not in (None, *plan.phases):
        phases = ", ".join(plan.phases)
        return Code.APPROVAL_PHASE_UNKNOWN.finding(
            by=by, phase=approval.through_phase, phases=phases
        )
    if approval.emergency and not may_declare_emergency(by, policy):
        return Code.APPROVAL_NO_EMERGENCY_RIGHT.finding(by=by)
    if approval.emergency and not approval.reason:
        return Code.APPROVAL_NO_EMERGENCY_REASON.finding(by=by)
    return None


def may_declare_emergency(person: str, policy: Policy) -> bool:
    return any(policy.speaks_for(person, name) for name in policy.approval.emergency_approvers)


def _stale(approval: Approval, plan: Plan, approved: Plan | None) -> Finding:
    if approval.pack_id != plan.pack_id:
        code, was, now = Code.APPROVAL_FOR_OTHER_SQL, approval.pack_id, plan.pack_id
        why = "the SQL differs"
    else:
        code, was, now = Code.APPROVAL_FOR_OTHER_PLAN, approval.impact_plan_id, plan.impact_plan_id
        why = "the environment, the policy or the consumers differ"
    if approved and approved.pack_id == approval.pack_id:
        why = what_changed(approved, plan)
    return code.finding(by=approval.approved_by, was=short(was), now=short(now), why=why)


def _withdrawal(approval: Approval, objections: Sequence[Response]) -> Finding | None:
    for objection in objections:
        if same_person(objection.by, approval.approved_by) and objection.at >= approval.approved_at:
            reason = f": {objection.reason}" if objection.reason else "."
            return Code.APPROVAL_REVOKED.finding(
                by=approval.approved_by, at=spoken(objection.at), reason=reason
            )
    return None


def _lapse(approval: Approval, policy: Policy, now: datetime) -> Finding | None:
    if (end := end_of_life(approval, policy)) <= now:
        capped = ", the longest that policy allows" if end < approval.expires_at else ""
        return Code.APPROVAL_EXPIRED.finding(by=approval.approved_by, at=spoken(end), capped=capped)
    if approval.not_before and now < approval.not_before:
        return Code.APPROVAL_NOT_YET_VALID.finding(
            by=approval.approved_by, at=spoken(approval.not_before)
        )
    return None
