"""Who decided what, and what then ran, from the evidence store alone."""

from collections.abc import Iterator
from datetime import UTC, date
from functools import cache

from msgspec.structs import replace

from dpone_impact_dagster.evidence.drift import baseline_of
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, RESULTS, Record, RecordKind
from dpone_impact_dagster.gate.approvals import AUTOMATIC
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, sentences
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.wording import clause, listed
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.audit import AuditRow

_UNPROVED = "none: the name was typed"


def audit_trail(
    project: Project, history: History, first: date | None, last: date | None
) -> list[AuditRow]:
    """Oldest first. The days are in UTC, and both are included."""
    if not project.declared:
        raise InputError("This needs a project, and there is no impact.yaml here or above.")
    first, last = first or date.min, last or date.max
    if first > last:
        raise InputError(f"The period would begin on {first}, after its end on {last}.")
    rows = (row for name in history.migrations for row in _rows(history, project.environment, name))
    every = (*rows, *_accepted_drift(project))
    within = (row for row in every if first <= row.at.astimezone(UTC).date() <= last)
    return sorted(within, key=lambda row: row.at)


def _rows(history: History, environment: str, name: str) -> Iterator[AuditRow]:
    plan_with = cache(history.store.plan)
    # A rejection names only the SQL. It is about the plan that was made of that last.
    planned: dict[str, str] = {}
    listed_already: set[Approval] = set()
    for record in history.records(name, (RecordKind.PLANNED, *DECISIONS, *RESULTS)):
        plan_id = record.impact_plan_id or planned.get(record.pack_id, "")
        planned[record.pack_id] = plan_id
        if record.kind == RecordKind.PLANNED or record.approval in listed_already:
            continue
        if record.approval:
            listed_already.add(record.approval)
        plan = plan_with(plan_id)
        row = AuditRow(
            at=record.at,
            environment=environment,
            migration=name,
            event=record.kind,
            by="",
            change=listed((clause(s.summary) for s in plan.subjects), limit=20, separator="; ")
            if plan
            else "",
            required_risks=" ".join(plan.required_approvals) if plan else "",
            pack_id=record.pack_id,
            impact_plan_id=plan_id,
            run_id=record.run_id or "",
        )
        yield _filled(row, record, plan)


def _accepted_drift(project: Project) -> Iterator[AuditRow]:
    for target in project.targets:
        baseline = baseline_of(project.store, target)
        for accepted in baseline.acceptances if baseline else ():
            yield AuditRow(
                at=accepted.at,
                environment=project.environment,
                migration=f"drift in {target}",
                event="accepted",
                by=accepted.by,
                proof=_UNPROVED,
                reason=accepted.reason,
                change=listed(accepted.changes, limit=20, separator="; "),
                pack_id="",
            )


def _filled(row: AuditRow, record: Record, plan: Plan | None) -> AuditRow:
    if approval := record.approval:
        return replace(
            row,
            at=approval.approved_at,
            event="approved in an emergency" if approval.emergency else "approved",
            by=approval.approved_by,
            proof=_proof(approval, plan) or record.proof or _UNPROVED,
            reason=approval.reason or "",
            approved_risks=" ".join(approval.approved_risks),
            expires_at=approval.expires_at,
        )
    if response := record.response:
        proof = record.proof or _UNPROVED
        return replace(row, at=response.at, by=response.by, proof=proof, reason=response.reason)
    if outcome := record.outcome:
        reasons = [note for note in outcome.warnings if note.has(Code.REASON)]
        return replace(
            row,
            event=outcome.status,
            by=", ".join(outcome.approvers),
            proof=f"basis: {outcome.basis}" if outcome.basis else "",
            reason=sentences((*outcome.blockers, *reasons)),
        )
    return row


def _proof(approval: Approval, plan: Plan | None) -> str:
    if approval.carried_from:
        return f"carried over from the approval {short(approval.carried_from)}"
    if approval.approved_by == AUTOMATIC:
        return "policy"
    if not approval.signature:
        return ""
    is_checked = plan and plan.options["approval"].get("signatures_required")
    return "SSH signature" if is_checked else "SSH signature, which no policy checked"
