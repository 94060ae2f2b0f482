"""Approving, rejecting, revoking and acknowledging."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.evidence.records import DECISIONS
from dpone_impact_dagster.gate.approvals import AUTOMATIC, folder_approvals
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.signatures import signature_problem, signed
from dpone_impact_dagster.impact.decisions import Approval, Response
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.impact.staleness import what_changed
from dpone_impact_dagster.impact.standing import CLOCK_SKEW, EMERGENCY_LIFE, may_declare_emergency
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.settings import read_settings, suggestion
from dpone_impact_dagster.model.times import parse_duration, parse_instant

DEFAULT_LIFE = timedelta(days=7)


class Terms(Struct, frozen=True, kw_only=True):
    """An approval as a person asks for it. What is left out takes its default."""

    by: str
    risks: tuple[str, ...] = ()
    expires: str | None = None
    through_phase: str | None = None
    not_before: str | None = None
    accept_loss: tuple[str, ...] = ()
    emergency: bool = False
    reason: str | None = None
    key: Path | None = None


def require_seen(bench: Workbench, plan: Plan, pack_id: str, impact_plan_id: str) -> None:
    """Nobody approves a plan other than the one that they were shown."""
    if (pack_id, impact_plan_id) == (plan.pack_id, plan.impact_plan_id):
        return
    seen = bench.project.store.plan(impact_plan_id)
    why = (
        what_changed(seen, plan) if seen and seen.pack_id == pack_id else "the ids are not its own"
    )
    key = "pack_id" if pack_id != plan.pack_id else "impact_plan_id"
    raise Refusal(
        f"{plan.migration} is not what was reviewed: {why}. Review its current plan, "
        f"{short(plan.impact_plan_id)}, and approve that.",
        code=f"schema_impact.approval_{key}_mismatch",
    )


def draft_approval(bench: Workbench, proposal: Proposal, plan: Plan, terms: Terms) -> Approval:
    """Refuse an approval that would not count, so that nobody believes that it does."""
    policy, by = proposal.policy, _name(terms.by)
    if terms.emergency and not may_declare_emergency(by, policy):
        raise Refusal(
            f"{by} is not in approval.emergency_approvers.",
            code="schema_impact.not_an_emergency_approver",
        )
    if terms.emergency and not (terms.reason or "").strip():
        raise InputError("An emergency approval needs a reason.")
    if fatal := plan.damage or (
        () if terms.emergency or plan.status != "blocked" else plan.findings.blockers
    ):
        message = " ".join(finding.message for finding in fatal)
        raise Refusal(
            f"{plan.migration} is blocked, and no approval lifts that. {message}",
            code=fatal[0].code,
        )
    if terms.through_phase not in (None, *plan.phases):
        hint = suggestion(terms.through_phase, plan.phases)
        raise InputError(f"{plan.migration} has no phase {terms.through_phase!r}. {hint}")
    for column in terms.accept_loss:
        if "." not in column.strip("."):
            raise InputError(f"A loss is accepted for a SCHEMA.TABLE.COLUMN, not for {column!r}.")
    now = _after_earlier_decisions(bench, plan.pack_id, by)
    approval = Approval(
        pack_id=plan.pack_id,
        impact_plan_id=plan.impact_plan_id,
        approved_by=by,
        approved_at=now,
        expires_at=_expiry(terms, now, policy.approval.longest_life),
        approved_risks=_risks(terms, plan),
        through_phase=terms.through_phase,
        not_before=_instant(terms.not_before, now) if terms.not_before else None,
        accept_loss=terms.accept_loss,
        emergency=terms.emergency,
        reason=(terms.reason or "").strip() or None,
    )
    if approval.not_before and approval.not_before >= approval.expires_at:
        raise InputError(
            "The approval would expire before it starts to count. Give it a later expiry."
        )
    if terms.key:
        approval = signed(approval, terms.key)
    signers = policy.approval.allowed_signers
    if signers and (problem := signature_problem(approval, Path(signers))):
        raise Refusal(
            f"The approval by {by} {problem}", code="schema_impact.approval_signature_invalid"
        )
    return approval


def deserves_automatic_approval(
    bench: Workbench, proposal: Proposal, plan: Plan, verdict: Verdict
) -> bool:
    """Once an apply has been refused, has failed or was rolled back, a person must look."""
    if not (proposal.policy.approval.auto_approve_safe and plan.is_safe):
        return False
    last = bench.history.latest_outcome(proposal.name, proposal.pack_id)
    return verdict.status == "allowed" and not verdict.approvals and (not last or last.transient)


def automatic_approval(bench: Workbench, plan: Plan) -> Approval:
    return Approval(
        pack_id=plan.pack_id,
        impact_plan_id=plan.impact_plan_id,
        approved_by=AUTOMATIC,
        approved_at=bench.now(),
        expires_at=bench.now() + DEFAULT_LIFE,
        approved_risks=(),
    )


def keep_approval(bench: Workbench, migration: str, approval: Approval) -> None:
    """Add an approval to the history, unless a record that counts has it already."""
    kept = bench.history.records(migration, ("approved",))
    if not any(record.approval == approval and bench.trusts(record) for record in kept):
        bench.record(
            "approved",
            migration,
            approval.pack_id,
            impact_plan_id=approval.impact_plan_id,
            approval=approval,
        )


def respond(
    bench: Workbench,
    proposal: Proposal,
    kind: Literal["rejected", "revoked", "acknowledged"],
    by: str,
    reason: str,
) -> Response:
    if kind == "rejected" and not reason.strip():
        raise InputError("A rejection needs a reason, so that the author knows what to change.")
    at = _after_earlier_decisions(bench, proposal.pack_id, by := _name(by))
    response = Response(kind=kind, pack_id=proposal.pack_id, by=by, at=at, reason=reason.strip())
    bench.record(kind, proposal.name, proposal.pack_id, response=response)
    return response


def has_decided(bench: Workbench, pack_id: str, person: str) -> bool:
    return bool(_decision_times(bench, pack_id, person))


def _decision_times(bench: Workbench, pack_id: str, person: str) -> list[datetime]:
    records = bench.history.about(pack_id, DECISIONS)
    filed = [a for a in folder_approvals(bench).values() if isinstance(a, Approval)]
    approvals = [a for a in (*filed, *(r.approval for r in records)) if a and a.pack_id == pack_id]
    times = [a.approved_at for a in approvals if same_person(a.approved_by, person)]
    return times + [
        r.response.at for r in records if r.response and same_person(r.response.by, person)
    ]


def _after_earlier_decisions(bench: Workbench, pack_id: str, person: str) -> datetime:
    """Now, or a moment later when another machine's clock dated their last word ahead of ours."""
    now = bench.now()
    near = [at for at in _decision_times(bench, pack_id, person) if at <= now + CLOCK_SKEW]
    return max([now, *(at + timedelta(microseconds=1) for at in near)])


def _name(person: str) -> str:
    if not person.strip() or person.strip() == AUTOMATIC or not person.isprintable():
        raise InputError(f"{person!r} cannot be the name of the person who decides.")
    return person.strip()


def _risks(terms: Terms, plan: Plan) -> tuple[Risk, ...]:
    if terms.risks:
        return tuple(dict.fromkeys(read_settings(list(terms.risks), tuple[Risk, ...], "risk")))
    if terms.through_phase is None:
        return plan.required_approvals
    phases = plan.phases[: plan.phases.index(terms.through_phase) + 1]
    return tuple(r for r in plan.required_approvals if any(r in plan.risks_in(p) for p in phases))


def _expiry(terms: Terms, now: datetime, longest: timedelta | None) -> datetime:
    caps = [cap for cap in (longest, EMERGENCY_LIFE if terms.emergency else None) if cap]
    asked = _instant(terms.expires, now) if terms.expires else now + DEFAULT_LIFE
    if asked <= now:
        raise InputError(f"The expiry {terms.expires} has passed already.")
    return min([asked, *(now + cap for cap in caps)])


def _instant(text: str, now: datetime) -> datetime:
    """A time, or a duration from now."""
    try:
        return parse_instant(text) if "-" in text[1:] else now + parse_duration(text)
    except ValueError as error:
        raise InputError(str(error)) from None
