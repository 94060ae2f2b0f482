"""The gate: may this plan be applied now, and if not, what is still needed."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Findings, Plan, codes
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.impact.validity import DecisionsInForce
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.execution import Authorization
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import clause, listed


class Deprecation(Struct, frozen=True, kw_only=True):
    """Where the breaking change of a contract stands with its registered consumers."""

    migration: str
    window_ends: datetime | None
    days_left: int | None
    registered: tuple[str, ...]
    not_notified: tuple[str, ...]
    unanswered: tuple[str, ...]


class Circumstances(Struct, frozen=True, kw_only=True):
    """What the gate's rules found, besides the plan and the decisions. Their findings add up."""

    # Refused in either mode.
    damage: tuple[Finding, ...] = ()
    # Refused in gate mode, whoever approves.
    blockers: tuple[Finding, ...] = ()
    # The same, but each only for an approval that reaches the phase named with it.
    phase_blockers: tuple[tuple[str, Finding], ...] = ()
    # Blockers that an approval lifts by accepting the loss of the column that is their subject.
    losses: tuple[Finding, ...] = ()
    # Blockers for want of evidence, which an emergency waives.
    lacking: tuple[Finding, ...] = ()
    # Reasons to apply later rather than now, such as a window. An emergency waives them.
    holds: tuple[Finding, ...] = ()
    # Holds that nothing waives.
    pauses: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    deprecations: tuple[Deprecation, ...] = ()

    def __add__(self, other: "Circumstances") -> "Circumstances":
        names = self.__struct_fields__
        joined = {name: getattr(self, name) + getattr(other, name) for name in names}
        return Circumstances(**{name: tuple(dict.fromkeys(all_)) for name, all_ in joined.items()})


class Verdict(Struct, frozen=True, kw_only=True):
    status: Literal["allowed", "blocked", "observed"]
    # What stops the apply. Under `observed` it is empty, and `would_block` has what gate would say.
    blockers: tuple[Finding, ...] = ()
    would_block: tuple[Finding, ...] = ()
    holds: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()
    approvals: tuple[Approval, ...] = ()
    missing_risks: tuple[Risk, ...] = ()
    awaited_owners: tuple[str, ...] = ()
    # The last phase that the approvals cover; None for all.
    through_phase: str | None = None
    deprecations: tuple[Deprecation, ...] = ()
    # Those of `blockers` that no approval can lift.
    obstacles: tuple[Finding, ...] = ()

    @property
    def emergency(self) -> bool:
        return any(approval.emergency for approval in self.approvals)

    @property
    def overruled(self) -> tuple[Finding, ...]:
        """`would_block`, as the warnings of something that went ahead."""
        return tuple(f.worded("The gate would have blocked it:") for f in self.would_block)


class _Need(Struct, frozen=True):
    risks: tuple[Risk, ...]
    owners: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.risks or self.owners)


def judge(
    plan: Plan,
    policy: Policy,
    decided: DecisionsInForce,
    found: Circumstances,
    phases_done: Sequence[str] = (),
) -> Verdict:
    approvals = decided.approvals
    emergencies = [approval for approval in approvals if approval.emergency]
    left = [phase for phase in plan.phases if phase not in phases_done]
    need, through = _furthest_reach(plan, policy, approvals, left)
    reached = plan.phases[: plan.phases.index(through) + 1] if through else plan.phases
    accepted = {column.casefold() for approval in approvals for column in approval.accept_loss}

    damage = plan.damage + found.damage
    blockers = [*damage, *found.blockers]
    blockers += [finding for phase, finding in found.phase_blockers if phase in reached]
    warnings = [*plan.findings.warnings, *found.warnings]
    for loss in found.losses:
        if loss.subject.casefold() in accepted:
            warnings.append(loss)
        else:
            blockers.append(loss)
    blockers += _rejections(decided)

    lacking = [finding for finding in plan.findings.blockers if finding not in damage]
    if emergencies:
        warnings += [*lacking, *found.lacking, *map(_flag, emergencies)]
    else:
        blockers += [*lacking, *found.lacking]

    if need:
        blockers += [*decided.void, *requests(plan, need.risks, need.owners)]
    else:
        # The approvals that count are enough, so a void one is only worth a mention.
        warnings += decided.void

    verdict = Verdict(
        status="blocked" if blockers else "allowed",
        blockers=tuple(blockers),
        holds=found.pauses if emergencies else found.pauses + found.holds,
        warnings=tuple(warning for warning in warnings if warning not in found.pauses),
        approvals=approvals,
        missing_risks=need.risks,
        awaited_owners=need.owners,
        through_phase=through,
        deprecations=found.deprecations,
        obstacles=damage + found.blockers,
    )
    return verdict if policy.enforced else _observed(verdict, damage, policy)


def _observed(verdict: Verdict, damage: tuple[Finding, ...], policy: Policy) -> Verdict:
    """Outside gate mode only damage blocks. The rest is what the gate would have said."""
    return replace(
        verdict,
        status="blocked" if damage else "observed",
        blockers=damage,
        obstacles=damage,
        would_block=tuple(finding for finding in verdict.blockers if finding not in damage),
        warnings=verdict.warnings + (() if policy.enabled else (Code.UNGATED.finding(),)),
    )


def authorization(plan: Plan, policy: Policy, verdict: Verdict) -> Authorization:
    """What lets an apply go ahead, for a verdict that has no blockers."""
    basis: Literal["approved", "emergency", "risk_free", "observed", "ungated"]
    if not policy.enforced:
        basis = "observed" if policy.enabled else "ungated"
    elif verdict.approvals:
        basis = "emergency" if verdict.emergency else "approved"
    else:
        basis = "risk_free"
    return Authorization(
        impact_plan_id=plan.impact_plan_id,
        plan=msgspec.json.encode(plan).decode(),
        basis=basis,
        environment=plan.environment,
        approvers=tuple(sorted({approval.approved_by for approval in verdict.approvals})),
        risks=plan.required_approvals,
        through_phase=verdict.through_phase,
        accept_loss=tuple(sorted({c for a in verdict.approvals for c in a.accept_loss})),
    )


def gate_document(plan: Plan, verdict: Verdict) -> dict[str, Any]:
    """The verdict as JSON, with dpone's keys first."""
    warnings = verdict.would_block + verdict.warnings
    document = {
        "schema_version": "dpone.schema_impact_gate.v1",
        "command": "impact_gate",
        "status": verdict.status,
        "pack_id": plan.pack_id,
        "impact_plan_id": plan.impact_plan_id,
        "required_approvals": plan.required_approvals,
        "blockers": codes(verdict.blockers),
        "warnings": codes(warnings),
        "impacted_consumers": plan.impacted_consumers,
        "migration": plan.migration,
        "environment": plan.environment,
        "mode": plan.mode,
        "would_block": codes(verdict.would_block),
        "missing_risks": verdict.missing_risks,
        "awaited_owners": verdict.awaited_owners,
        "approvals": verdict.approvals,
        "through_phase": verdict.through_phase,
        "holds": verdict.holds,
        "deprecations": verdict.deprecations,
        "findings": Findings(verdict.blockers, warnings),
    }
    return dict(msgspec.to_builtins(document))


def _furthest_reach(
    plan: Plan, policy: Policy, approvals: Sequence[Approval], left: Sequence[str]
) -> tuple[_Need, str | None]:
    """Try the whole migration, then each stop that an approval names, the latest first."""
    named = {approval.through_phase for approval in approvals}
    stops = [phase for phase in reversed(left[:-1]) if phase in named]
    whole = _need(plan, policy, approvals, left)
    if not whole and (not stops or any(_reaches(a, left[-1], plan) for a in approvals)):
        return whole, None
    for stop in stops:
        if not (need := _need(plan, policy, approvals, left[: left.index(stop) + 1])):
            return need, stop
    return whole, None


def _need(
    plan: Plan, policy: Policy, approvals: Sequence[Approval], phases: Sequence[str]
) -> _Need:
    risks: set[Risk] = set()
    owners: set[str] = set()
    # A migration with no SQL, such as a contract's new version, has its risks in no phase.
    for phase in phases or [""]:
        reaching = [approval for approval in approvals if _reaches(approval, phase, plan)]
        granted = {risk for approval in reaching for risk in approval.approved_risks}
        risks.update(set(plan.risks_in(phase)) - granted)
        if not any(approval.emergency for approval in reaching):
            owners.update(
                owner
                for owner in plan.owners_in(phase)
                if not any(policy.speaks_for(a.approved_by, owner) for a in reaching)
            )
    if not risks and not reaching:
        # The harmless phases of a risky migration run under an approval too.
        risks.update(plan.required_approvals)
    return _Need(tuple(r for r in plan.required_approvals if r in risks), tuple(sorted(owners)))


def _reaches(approval: Approval, phase: str, plan: Plan) -> bool:
    if approval.through_phase is None:
        return True
    return phase in plan.phases[: plan.phases.index(approval.through_phase) + 1]


def requests(plan: Plan, risks: Sequence[Risk], owners: Sequence[str]) -> list[Finding]:
    requests = []
    for risk in risks:
        causes = [clause(s.summary) for s in plan.subjects if risk in s.risk_tags]
        requests.append(
            Code.APPROVAL_REQUIRED.finding(risk, causes=listed(causes, limit=2, separator="; "))
        )
    for owner in owners:
        theirs = [consumer.id for consumer in plan.impacted_consumers if consumer.owner == owner]
        requests.append(Code.OWNER_APPROVAL_REQUIRED.finding(owner, consumers=listed(theirs)))
    return requests


def _rejections(decided: DecisionsInForce) -> list[Finding]:
    return [
        Code.REJECTED.finding(by=r.by, at=spoken(r.at), reason=clause(r.reason))
        for r in decided.rejections
    ]


def _flag(approval: Approval) -> Finding:
    return Code.EMERGENCY.finding(by=approval.approved_by, reason=approval.reason)
