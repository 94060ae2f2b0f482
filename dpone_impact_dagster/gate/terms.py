"""An approval as a person asks for it, checked so that nobody believes in one that cannot count."""

import re
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from dpone_impact_dagster.changes.steps import words_in
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.gate.approvals import AUTOMATIC
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.signatures import signature_problem, signed
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.validity import EMERGENCY_LIFE, may_declare_emergency
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.settings import RiskName, Settings, read_settings
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.times import parse_duration, parse_instant
from dpone_impact_dagster.model.wording import suggestion

DEFAULT_LIFE = timedelta(days=7)
# What our own commands and docs show in the place of a name.
_PLACEHOLDER = re.compile(r"NAME|YOU|THEM|YOUR[-_ ]NAME|<.*>")
_REBUILDS = ("cutover", "replace_table", "rebuild_table", "unknown_statement")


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


class _Risks(Settings):
    risk: tuple[RiskName, ...]


def person_named(name: str) -> str:
    person = name.strip()
    if _PLACEHOLDER.fullmatch(person):
        raise InputError(f"{person} stands for your name. Put your own in its place.")
    if not person or person == AUTOMATIC or not name.isprintable():
        raise InputError(f"{name!r} cannot be the name of the person who decides.")
    return person


def draft_approval(proposal: Proposal, plan: Plan, terms: Terms, now: datetime) -> Approval:
    policy, by = proposal.policy, person_named(terms.by)
    _check(proposal, plan, terms)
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
        raise Refusal(Code.APPROVAL_SIGNATURE_INVALID.finding(by=by, problem=problem))
    return approval


def _check(proposal: Proposal, plan: Plan, terms: Terms) -> None:
    if terms.emergency and not may_declare_emergency(terms.by, proposal.policy):
        raise Refusal(Code.NOT_AN_EMERGENCY_APPROVER.finding(by=terms.by))
    if terms.emergency and not (terms.reason or "").strip():
        raise InputError("An emergency approval needs a reason.")
    fatal = plan.damage
    if plan.status == "blocked" and not terms.emergency:
        fatal = plan.findings.blockers
    if fatal:
        lead = f"{plan.migration} is blocked, and no approval lifts that."
        raise Refusal(fatal[0].worded(lead), *fatal[1:])
    proposal.migration.check_phase(terms.through_phase)
    for column in terms.accept_loss:
        _check_loss(proposal, column)


def _check_loss(proposal: Proposal, label: str) -> None:
    """A probe names a column as `schema.table.column`, and no other spelling would lift it."""
    parts = label.casefold().split(".", 2)
    if len(parts) < 3 or not all(parts):
        raise InputError(f"A loss is accepted for a SCHEMA.TABLE.COLUMN, not for {label!r}.")
    migration, table, column = proposal.migration, TableName(parts[1], parts[0]), parts[2]
    risky = [change for change in proposal.changes if change.risks]
    is_touched = proposal.tables is None or any(map(table.may_be, proposal.tables))
    sql = ";\n".join(step.sql for step in (*migration.statements, *migration.rollback))
    columns = set(words_in(sql, dialect_for(migration.engine)))
    if migration.pack and migration.pack.actual:
        columns |= {known.name.casefold() for known in migration.pack.actual.columns}
    elif any(change.kind in _REBUILDS for change in risky):
        # A copy with a star carries columns that the script never names.
        columns.add(column)
    if not (risky and is_touched and column.partition(".")[0] in columns):
        known = [f"{change.table}.{change.column}" for change in risky if change.column]
        hint = f" {suggestion(label, known)}" if known else ""
        raise Refusal(Code.LOSS_MATCHES_NOTHING.finding(label, migration=migration.name, hint=hint))


def _risks(terms: Terms, plan: Plan) -> tuple[Risk, ...]:
    if terms.risks:
        return tuple(dict.fromkeys(read_settings({"risk": terms.risks}, _Risks, "").risk))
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
