"""The pages of a plan and of a verdict."""

from collections.abc import Iterable, Sequence

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.blast_radius import Bystander, Coverage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.report.gaps import missing_evidence
from dpone_impact_dagster.report.locks import locks_listing
from dpone_impact_dagster.report.page import Block, Listing, Notes, Page, Tone
from dpone_impact_dagster.report.reach import FATE_WORDS, FATES, fate

NEXT = "Next"
NOBODY = "no known consumer is impacted"


def plan_page(plan: Plan, next_steps: Sequence[str] = ()) -> Page:
    tone: Tone = "warning" if plan.required_approvals or harm(plan) != NOBODY else "good"
    if plan.status == "blocked":
        headline, tone = f"{plan.migration} is blocked", "bad"
    elif plan.required_approvals or plan.required_owners:
        headline = f"{plan.migration} {'needs' if plan.is_enforced else 'would need'} approval"
    elif plan.subjects or plan.statements:
        headline = f"{plan.migration} needs no approval"
    else:
        headline = f"{plan.migration} changes no column or row, and needs no approval"
    blocks: list[Block] = [
        notes("Blockers", plan.findings.blockers, "bad"),
        *impact_blocks(plan),
        *warning_notes(plan, plan.findings.warnings),
        Notes("Recommendations", plan.recommendations),
        Notes(NEXT, next_steps),
    ]
    return Page(f"{headline}: {harm(plan)}", tone, plan_facts(plan), blocks)


def verdict_page(plan: Plan, verdict: Verdict, next_steps: Sequence[str] = ()) -> Page:
    tone: Tone = "bad" if verdict.blockers else "warning" if verdict.would_block else "good"
    blocks: list[Block] = [
        notes("Blockers", verdict.blockers, "bad"),
        notes("The gate would have blocked it", verdict.would_block, "warning"),
        notes("Apply waits", verdict.holds, "warning"),
        approvals_listing(verdict),
        consumers_listing(plan),
        *warning_notes(plan, verdict.warnings),
        Notes(NEXT, next_steps),
    ]
    headline = "; ".join(filter(None, (ruling(verdict), missing_evidence(plan))))
    return Page(f"{plan.migration}: {headline}", tone, plan_facts(plan), blocks)


def ruling(verdict: Verdict) -> str:
    if verdict.status == "observed":
        return f"observed; the gate would have {'blocked' if verdict.would_block else 'allowed'} it"
    if verdict.status == "allowed" and verdict.through_phase:
        return f"allowed through the phase {verdict.through_phase}"
    return verdict.status


def harm(plan: Plan) -> str:
    """Who is hurt, in a few words."""
    fates = [fate(consumer) for consumer in plan.impacted_consumers]
    missing = missing_evidence(plan)
    if not fates:
        return f"{missing}, so who is impacted is unknown" if missing else NOBODY
    tally = ", ".join(f"{fates.count(f):,} {FATE_WORDS[f]}" for f in FATES if f in fates)
    found = f"{counted(len(fates), 'consumer')} impacted ({tally})"
    return f"{found}, and {missing}" if missing else found


def plan_facts(plan: Plan) -> list[tuple[str, str]]:
    facts = [
        ("Target", f"{plan.target.sink_type} {plan.target.table}".strip()),
        (
            "Environment",
            f"{plan.environment}, {plan.mode if plan.options['enabled'] else 'ungated'}",
        ),
        ("Severity", plan.summary.max_severity),
        ("Risks to approve", ", ".join(plan.required_approvals) or "none"),
        ("Owners to approve", listed(plan.required_owners, limit=20)),
        ("Coverage", coverage_line(plan.coverage)),
        ("pack_id", plan.pack_id),
        ("impact_plan_id", plan.impact_plan_id),
    ]
    return [(key, value) for key, value in facts if value]


def impact_blocks(plan: Plan) -> list[Block]:
    return [
        changes_listing(plan),
        locks_listing(plan),
        consumers_listing(plan),
        _bystanders("Stop refreshing while a parent is broken", plan.stale_consumers),
        _bystanders("Writers that can fail", plan.impacted_writers),
        _bystanders("Also seen reading it in the query log", plan.query_log_readers),
        coverage_notes(plan.coverage),
    ]


def changes_listing(plan: Plan) -> Listing:
    rows = []
    for subject in plan.subjects:
        place = [subject.phase if len(plan.phases) > 1 else None]
        place.append(f"statement {subject.statement}" if subject.statement else None)
        where = ", ".join(filter(None, place)) or "no SQL"
        rows.append((subject.severity, where, subject.summary, ", ".join(subject.risk_tags)))
    return Listing("Changes", ("Severity", "Where", "Change", "Risks"), rows)


def consumers_listing(plan: Plan) -> Listing:
    rows = [
        (owner or "no owner", c.effect.value, c.id, f"{c.reason} (via {c.via}) {c.place}".strip())
        for owner, consumers in plan.consumers_by_owner().items()
        for c in sorted(consumers, key=lambda c: FATES.index(fate(c)))
    ]
    return Listing("Impacted consumers, by owner", ("Owner", "Effect", "Consumer", "Why"), rows)


def approvals_listing(verdict: Verdict) -> Listing:
    rows = [
        (
            approval.approved_by + (" (signed)" if approval.signature else ""),
            ", ".join(approval.approved_risks) or "no risk",
            f"until {spoken(approval.expires_at)}",
        )
        for approval in verdict.approvals
    ]
    return Listing("Approved by", ("Approver", "Risks", "Valid"), rows)


def coverage_line(coverage: Coverage) -> str:
    if not (coverage.by_column or coverage.by_table or coverage.untraced):
        return ""
    return (
        f"{coverage.by_column:,} traced by column, {coverage.by_table:,} by table, "
        f"{coverage.untraced:,} not at all"
    )


def coverage_notes(coverage: Coverage) -> Notes:
    lines = [f"{counted(n, 'consumer')}: {why}" for why, n in coverage.reasons.items()]
    return Notes("Not traced by column", lines)


def warning_notes(plan: Plan, warnings: Sequence[Finding]) -> list[Notes]:
    return [
        notes("Warnings", (w for w in warnings if not is_about_setup(plan, w)), "warning"),
        notes("About the set-up", (w for w in warnings if is_about_setup(plan, w))),
    ]


def is_about_setup(plan: Plan, warning: Finding) -> bool:
    """A source that does not know the table is routine, unless no other one found a consumer."""
    return warning.code.endswith(".table_unknown") and bool(plan.impacted_consumers)


def notes(title: str, findings: Iterable[Finding], tone: Tone = "plain") -> Notes:
    return Notes(title, list(dict.fromkeys(finding.message for finding in findings)), tone)


def _bystanders(title: str, entries: Sequence[Bystander]) -> Listing:
    rows = [(entry.owner or "no owner", entry.id, entry.reason) for entry in entries]
    return Listing(title, ("Owner", "Name", "Why"), rows)
