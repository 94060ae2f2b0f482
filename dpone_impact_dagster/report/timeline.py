"""A migration's history, for people."""

from collections.abc import Sequence

from dpone_impact_dagster.evidence.records import Record
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import Listing


def timeline(records: Sequence[Record]) -> Listing:
    rows = [(spoken(r.at), _what(r), short(r.pack_id), _detail(r)) for r in records]
    return Listing("History", ("When", "What", "pack_id", "Detail"), rows)


def _what(record: Record) -> str:
    if record.outcome:
        return record.outcome.status
    # It is kept in gate mode too, where "observed" would suggest that nothing was blocked.
    return "judged" if record.observation else record.kind


def _detail(record: Record) -> str:
    parts: list[str | None] = []
    if approval := record.approval:
        parts += [
            f"by {approval.approved_by}{' in an emergency' if approval.emergency else ''}",
            ", ".join(approval.approved_risks),
            approval.through_phase and f"through {approval.through_phase}",
            f"until {spoken(approval.expires_at)}",
            approval.carried_from and f"carried over from {short(approval.carried_from)}",
            approval.reason,
        ]
    elif response := record.response:
        parts += [f"by {response.by}", response.reason]
    elif outcome := record.outcome:
        reasons = [f for f in outcome.warnings if f.has(Code.REASON)]
        parts += [outcome.basis, ", ".join(outcome.approvers)]
        parts += [finding.message for finding in (*outcome.blockers[:1], *reasons)]
    elif rehearsal := record.rehearsal:
        parts += [rehearsal.blockers[0].message if rehearsal.blockers else "it ran"]
    elif seen := record.observation:
        parts += [counted(len(seen.blockers), "blocker")]
    elif delivery := record.delivery:
        parts += [
            f"{delivery.owner} of {delivery.event}",
            delivery.error and f"not delivered: {delivery.error}",
        ]
    if record.impact_plan_id:
        parts.append(f"plan {short(record.impact_plan_id)}")
    return "; ".join(filter(None, parts))
