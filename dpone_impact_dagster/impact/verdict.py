"""The gate: may this plan be applied now, and if not, what is still needed."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Findings, Plan, codes
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.impact.standing import Standing
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.execution import Authorization
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import listed


class Circumstances(Struct, frozen=True, kw_only=True):
    """What bears on a verdict besides the plan and the decisions."""

    phases_done: tuple[str, ...] = ()
    # Refused in either mode.
    damage: tuple[Finding, ...] = ()
    blockers: tuple[Finding, ...] = ()
    # Blockers for want of evidence, which an emergency waives.
    lacking: tuple[Finding, ...] = ()
    # Reasons to apply later rather than now, such as a window. An emergency waives them.
    holds: tuple[Finding, ...] = ()
    warnings: tuple[Finding, ...] = ()


class Deprecation(Struct, frozen=True, kw_only=True):
    """Where the breaking change of a contract stands with its registered consumers."""

    migration: str
    window_ends: datetime | None
    days_left: int | None
    registered: tuple[str, ...]
    not_notified: tuple[str, ...]
    unanswered: tuple[str, ...]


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

    @property
    def emergency(self) -> bool:
        return any(approval.emergency for approval in self.approvals)


class _Need(Struct, frozen=True):
    risks: tuple[Risk, ...]
    owners: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.risks or self.owners)


def judge(plan: Plan, policy: Policy, decided: Standing, around: Circumstances) -> Verdict:
    approvals = decided.approvals
    left = [phase for phase in plan.phases if phase not in around.phases_done]
    need, through = _furthest_reach(plan, policy, approvals, left)
    damage = plan.damage + around.damage
    lacking = (*(f for f in plan.findings.blockers if f not in damage), *around.lacking)
    blockers = [*damage, *around.blockers, *_rejections(decided)]
    warnings = [*plan.findings.warnings, *around.warnings]
    emergency = [approval for approval in approvals if approval.emergency]
    (warnings if emergency else blockers).extend(lacking)
    warnings += [_flag(approval) for approval in emergency]
    (blockers if need else warnings).extend(decided.void)
    blockers += _requests(plan, need)
    verdict = Verdict(
        status="blocked" if blockers else "allowed",
        blockers=tuple(blockers),
        holds=() if emergency else around.holds,
        warnings=tuple(warnings),
        approvals=approvals,
        missing_risks=need.risks,
        awaited_owners=need.owners,
        through_phase=through,
    )
    if policy.enforced:
        return verdict
    return msgspec.structs.replace(
        verdict,
        status="blocked" if damage else "observed",
        blockers=damage,
        would_block=tuple(f for f in blockers if f not in damage),
        warnings=tuple(warnings) + (() if policy.enabled else (_UNGATED,)),
    )


def authorization(plan: Plan, policy: Policy, verdict: Verdict) -> Authorization:
    """The leave to apply, for a verdict that has no blockers."""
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


_UNGATED = Finding(
    "schema_impact.ungated",
    "This migration is ungated: its manifest has no schema_impact, or disables it.",
)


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
                for owner in plan.required_owners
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


def _requests(plan: Plan, need: _Need) -> list[Finding]:
    requests = []
    for risk in need.risks:
        causes = [s.summary.rstrip(".") for s in plan.subjects if risk in s.risk_tags]
        message = f"{risk} needs approval: {listed(causes, limit=2, separator='; ')}."
        requests.append(Finding(f"schema_impact.approval_required:{risk}", message))
    for owner in need.owners:
        theirs = [consumer.id for consumer in plan.impacted_consumers if consumer.owner == owner]
        message = f"{owner} has not approved, and owns {listed(theirs)}."
        requests.append(Finding(f"schema_impact.owner_approval_required:{owner}", message))
    return requests


def _rejections(decided: Standing) -> list[Finding]:
    return [
        Finding(
            "schema_impact.rejected",
            f"{r.by} rejected it on {spoken(r.at)}: {r.reason.rstrip('.')}. "
            "It stays blocked until they approve or revoke, or the SQL changes.",
        )
        for r in decided.rejections
    ]


def _flag(approval: Approval) -> Finding:
    message = f"Emergency approval by {approval.approved_by}: {approval.reason}"
    return Finding("schema_impact.emergency", message)
