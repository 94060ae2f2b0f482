"""Where a migration stands and what it still needs, for a reader who does not know the tool."""

from collections.abc import Iterable

from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.report.briefing import NO_BRIEFING, Briefing
from dpone_impact_dagster.report.gaps import missing_evidence
from dpone_impact_dagster.report.page import Tone
from dpone_impact_dagster.report.review import is_about_setup

RISK_WORDS = {
    Risk.COMPATIBILITY_BREAKING: "Queries that work today can fail or give other results",
    Risk.DATA_DESTRUCTIVE: "Data is deleted or overwritten",
    Risk.DIRECT_RENAME: "A name changes, and the old one stops working",
    Risk.SHADOW_CUTOVER: "The table is swapped for a rebuilt copy",
}
_REQUESTS = (Code.APPROVAL_REQUIRED, Code.OWNER_APPROVAL_REQUIRED)


class Situation(Struct, frozen=True, kw_only=True):
    label: str
    tone: Tone
    # What an approval would not settle.
    obstacles: list[str]
    risks: tuple[Risk, ...]
    owners: tuple[str, ...]
    holds: list[str]
    warnings: list[str]
    setup: list[str]
    # False when the gate only watches, so that what is needed is what would be.
    enforced: bool


def situation(plan: Plan, verdict: Verdict | None, briefing: Briefing = NO_BRIEFING) -> Situation:
    if verdict:
        found, warnings = verdict.blockers + verdict.would_block, verdict.warnings
        risks, owners = verdict.missing_risks, verdict.awaited_owners
    else:
        found, warnings = plan.findings.blockers, plan.findings.warnings
        risks, owners = plan.required_approvals, plan.required_owners
    rehearsal = briefing.rehearsal
    is_over = briefing.stage.finished and not any(f.has(Code.EDITED_AFTER_APPLY) for f in found)
    if is_over:
        found, risks, owners, verdict, rehearsal = (), (), (), None, None
    obstacles = _sentences(f for f in found if not f.has(*_REQUESTS))
    holds = _sentences(verdict.holds if verdict else ())
    refused = (verdict or plan).status == "blocked"
    tone: Tone = "warning"
    if is_over:
        label, tone = briefing.progress(), "good" if briefing.stage.is_applied else "plain"
    elif refused and obstacles:
        label, tone = "Rejected" if any(f.has(Code.REJECTED) for f in found) else "Blocked", "bad"
    elif rehearsal and rehearsal.blockers:
        label, tone = "The rehearsal failed", "bad"
    elif not plan.is_enforced:
        gate = "blocked" if obstacles or risks or owners else "allowed"
        label = f"Observed: the gate would have {gate} it" if plan.options["enabled"] else "Ungated"
    elif risks or owners:
        label = "Blocked until it is approved" if verdict else "Needs approval"
    elif verdict and verdict.emergency:
        label = "Allowed by an emergency approval"
    elif verdict:
        through = f" through the phase {verdict.through_phase}" if verdict.through_phase else ""
        label = f"Allowed{through}{', but not yet' if holds else ''}"
        tone = "warning" if holds else "good"
    else:
        label, tone = "Needs no approval", "warning" if plan.impacted_consumers else "good"
    return Situation(
        label="; ".join(filter(None, (label, "" if is_over else missing_evidence(plan)))),
        tone=tone,
        obstacles=list(
            dict.fromkeys(obstacles + _sentences(rehearsal.blockers if rehearsal else ()))
        ),
        risks=risks,
        owners=owners,
        holds=holds,
        warnings=_sentences(w for w in warnings if not is_about_setup(plan, w)),
        setup=_sentences(w for w in warnings if is_about_setup(plan, w)),
        enforced=plan.is_enforced,
    )


def _sentences(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.message for finding in findings))
