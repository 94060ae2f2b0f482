"""Which decisions stand at this moment, and why the others do not."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct

from dpone_impact_dagster.impact.decisions import Approval, Response
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy, same_person
from dpone_impact_dagster.impact.staleness import what_changed
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import spoken

EMERGENCY_LIFE = timedelta(hours=1)
CLOCK_SKEW = timedelta(minutes=1)

PlanLookup = Callable[[str], Plan | None]


class Standing(Struct, frozen=True):
    approvals: tuple[Approval, ...]
    rejections: tuple[Response, ...]
    # Why each person's last word, if it was an approval, does not count.
    void: tuple[Finding, ...]


def standing(
    plan: Plan,
    policy: Policy,
    approvals: Sequence[Approval],
    responses: Sequence[Response],
    now: datetime,
    earlier_plan: PlanLookup,
) -> Standing:
    """The latest decision of each person counts. In a tie, a no wins."""
    flaws = {a: _flaw(a, plan, policy, now, earlier_plan) for a in approvals}
    sound = [approval for approval, flaw in flaws.items() if flaw is None]
    objections = [r for r in responses if r.pack_id == plan.pack_id and r.kind != "acknowledged"]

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
    return Standing(tuple(counted), tuple(rejections), tuple(void))


def end_of_life(approval: Approval, policy: Policy) -> datetime:
    caps = [policy.approval.longest_life, EMERGENCY_LIFE if approval.emergency else None]
    return min([approval.expires_at, *(approval.approved_at + cap for cap in caps if cap)])


def _void(approval: Approval, code: str, problem: str) -> Finding:
    return Finding(f"schema_impact.{code}", f"The approval by {approval.approved_by} {problem}")


def _flaw(
    approval: Approval, plan: Plan, policy: Policy, now: datetime, earlier_plan: PlanLookup
) -> Finding | None:
    """What makes this no decision about this plan at all."""
    if (approval.pack_id, approval.impact_plan_id) != (plan.pack_id, plan.impact_plan_id):
        return _stale(approval, plan, earlier_plan(approval.impact_plan_id))
    if approval.approved_at > now + CLOCK_SKEW:
        problem = f"has approved_at in the future, {spoken(approval.approved_at)}."
        return _void(approval, "approval_invalid", problem)
    if approval.through_phase not in (None, *plan.phases):
        problem = (
            f"has through_phase {approval.through_phase}, and the migration's phases are "
            f"{', '.join(plan.phases)}."
        )
        return _void(approval, "approval_invalid", problem)
    if approval.emergency and not may_declare_emergency(approval.approved_by, policy):
        problem = "claims an emergency, and approval.emergency_approvers does not name them."
        return _void(approval, "approval_invalid", problem)
    if approval.emergency and not approval.reason:
        return _void(approval, "approval_invalid", "claims an emergency and gives no reason.")
    return None


def may_declare_emergency(person: str, policy: Policy) -> bool:
    return any(policy.speaks_for(person, name) for name in policy.approval.emergency_approvers)


def _stale(approval: Approval, plan: Plan, approved: Plan | None) -> Finding:
    if approval.pack_id != plan.pack_id:
        key, was, now, guess = "pack_id", approval.pack_id, plan.pack_id, "the SQL differs"
    else:
        key, was, now = "impact_plan_id", approval.impact_plan_id, plan.impact_plan_id
        guess = "the environment, the policy or the consumers differ"
    if approved and approved.pack_id == approval.pack_id:
        guess = what_changed(approved, plan)
    problem = f"is for {key} {short(was)}, and this is {short(now)}: {guess}."
    return _void(approval, f"approval_{key}_mismatch", f"{problem} Review and approve it again.")


def _withdrawal(approval: Approval, objections: Sequence[Response]) -> Finding | None:
    for objection in objections:
        if same_person(objection.by, approval.approved_by) and objection.at >= approval.approved_at:
            reason = f": {objection.reason}" if objection.reason else "."
            return _void(
                approval, "approval_revoked", f"was withdrawn on {spoken(objection.at)}{reason}"
            )
    return None


def _lapse(approval: Approval, policy: Policy, now: datetime) -> Finding | None:
    if (end := end_of_life(approval, policy)) <= now:
        capped = ", the longest that policy allows" if end < approval.expires_at else ""
        problem = f"expired on {spoken(end)}{capped}. Approve it again."
        return _void(approval, "approval_expired", problem)
    if approval.not_before and now < approval.not_before:
        problem = f"does not count before {spoken(approval.not_before)}."
        return _void(approval, "approval_not_yet_valid", problem)
    return None
