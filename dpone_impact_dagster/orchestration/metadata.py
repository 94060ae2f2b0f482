"""What a reviewer sees on each asset."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg
from msgspec.structs import replace

from dpone_impact_dagster.gate import MigrationStatus, Proposal
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.execution import Outcome
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.report import review
from dpone_impact_dagster.report.links import Launchpad
from dpone_impact_dagster.report.markdown import as_markdown
from dpone_impact_dagster.report.page import Listing, Page, Verbatim, one_line
from dpone_impact_dagster.report.picture import as_svg
from dpone_impact_dagster.report.results import steps_listing

Metadata = dict[str, Any]
_MOST_ROWS = 200
_MOST_LINKS = 20


def pack_metadata(proposal: Proposal) -> Metadata:
    migration = proposal.migration
    scripts = [
        Verbatim(phase.name, "\n".join(f"{s.sql};" for s in statements), "sql")
        for phase in migration.phases
        if (statements := (*phase.operations, *phase.validations))
    ]
    rows = [(change.summary, ", ".join(change.risks)) for change in proposal.changes]
    return _filled(
        target=f"{proposal.target.name} ({migration.engine})",
        changes=table(Listing("", ("Change", "Risks"), rows)),
        blockers=findings(migration.blockers),
        sql=dg.MetadataValue.md(as_markdown(Page(proposal.name, blocks=scripts))),
        pack_id=proposal.pack_id,
    )


def graph_metadata(plan: Plan) -> Metadata:
    graph = plan.dependency_graph
    about_evidence = (*graph.blockers, *graph.warnings)
    found = plan.findings.blockers + plan.findings.warnings
    return _filled(
        downstream_nodes=len(graph.nodes),
        coverage=review.coverage_line(plan.coverage),
        gaps=findings(finding for finding in found if finding.code in about_evidence),
        edges=table(Listing("", ("From", "To"), [(e.source_id, e.target_id) for e in graph.edges])),
    )


def plan_metadata(plan: Plan) -> Metadata:
    return _filled(
        impact=review.harm(plan),
        severity=plan.summary.max_severity,
        risks_to_approve=", ".join(plan.required_approvals) or "none",
        changes=table(review.changes_listing(plan)),
        consumers_by_owner=table(review.consumers_listing(plan)),
        blockers=findings(plan.findings.blockers),
        review=_review(plan, review.plan_page(plan)),
        **ids(plan),
    )


def verdict_metadata(
    plan: Plan,
    verdict: Verdict,
    status: MigrationStatus,
    launchpad: Launchpad,
    assets: Sequence[dg.AssetKey],
) -> Metadata:
    approvable = plan.mode == "gate" and not plan.damage
    links = {"Approve": launchpad.approve(plan)} if approvable else {}
    verbs = ("reject", "revoke", "acknowledge")
    links |= {verb.capitalize(): launchpad.respond(plan, verb) for verb in verbs}
    page = review.verdict_page(plan, verdict)
    page = replace(page, blocks=[review.changes_listing(plan), *page.blocks])
    return _filled(
        verdict=review.ruling(verdict),
        state=status.state.value,
        impact=review.harm(plan),
        blockers=findings(verdict.blockers),
        would_block=findings(verdict.would_block),
        apply_waits=findings(verdict.holds),
        review=_review(plan, page, links),
        approve=_wrapping_url(links["Approve"]) if approvable else None,
        consumers_by_owner=table(review.consumers_listing(plan)),
        approved_by=table(review.approvals_listing(verdict)),
        acknowledge=_wrapping_url(links["Acknowledge"]) if verdict.deprecations else None,
        warnings=findings(verdict.warnings),
        **{
            f"impacted_asset_{number}": dg.MetadataValue.asset(key)
            for number, key in enumerate(assets[:_MOST_LINKS], 1)
        },
        **ids(plan),
    )


def status_metadata(status: MigrationStatus) -> Metadata:
    """The verdict of a migration that is finished, or has no file that could be judged."""
    state = status.state.value
    return _filled(
        verdict=state, state=state, pack_id=status.pack_id, warnings=findings(status.notes)
    )


def outcome_metadata(outcome: Outcome) -> Metadata:
    return _filled(
        status=outcome.status,
        basis=outcome.basis,
        approvers=", ".join(outcome.approvers),
        phases_done=", ".join(outcome.phases_done),
        steps=table(steps_listing(outcome.operations)),
        blockers=findings(outcome.blockers),
        warnings=findings(outcome.warnings),
        pack_id=outcome.pack_id,
        impact_plan_id=outcome.impact_plan_id,
    )


def ids(plan: Plan) -> Metadata:
    return {"pack_id": plan.pack_id, "impact_plan_id": plan.impact_plan_id}


def findings(found: Iterable[Finding]) -> str:
    return " ".join(dict.fromkeys(one_line(finding.message) for finding in found))


def table(listing: Listing) -> dg.TableMetadataValue | None:
    headers, rows = listing.headers, list(listing.rows[:_MOST_ROWS])
    if (more := len(listing.rows) - len(rows)) > 0:
        rows.append([f"and {more:,} more", *[""] * (len(headers) - 1)])
    records = [dg.TableRecord(dict(zip(headers, map(one_line, r), strict=True))) for r in rows]
    schema = dg.TableSchema([dg.TableColumn(header) for header in headers])
    return dg.MetadataValue.table(records, schema) if records else None


def _review(
    plan: Plan, page: Page, links: dict[str, str] | None = None
) -> dg.MarkdownMetadataValue:
    headline, _, body = as_markdown(page).partition("\n")
    buttons = " · ".join(f"[**{label}**]({url})" for label, url in (links or {}).items())
    svg = base64.b64encode(as_svg(plan).encode()).decode()
    picture = f"![Who this reaches](data:image/svg+xml;base64,{svg})"
    return dg.MetadataValue.md("\n\n".join(filter(None, (headline, buttons, picture, body))))


def _wrapping_url(link: str) -> dg.UrlMetadataValue:
    """Dagster prints the whole link, and one with no space widens the table past the window."""
    return dg.MetadataValue.url(link.replace("%20", " "))


def _filled(**entries: Any) -> Metadata:
    return {key: value for key, value in entries.items() if value not in (None, "")}
