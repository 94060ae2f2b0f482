"""What a reviewer sees on each asset."""

import base64
import re
from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg
from msgspec.structs import replace

from dpone_impact_dagster.gate import MigrationStatus, Proposal
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.execution import Outcome
from dpone_impact_dagster.model.findings import Code, Finding, sentences
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.report import review
from dpone_impact_dagster.report.board import BoardRow, waits_for
from dpone_impact_dagster.report.briefing import Briefing, rehearsal_lines
from dpone_impact_dagster.report.comment import gravest_changes, stake_items
from dpone_impact_dagster.report.links import Launchpad, brief
from dpone_impact_dagster.report.markdown import as_markdown, escape, item_line
from dpone_impact_dagster.report.page import Listing, Page, Verbatim, one_line
from dpone_impact_dagster.report.picture import as_svg
from dpone_impact_dagster.report.results import steps_listing
from dpone_impact_dagster.report.situation import situation
from dpone_impact_dagster.report.stakes import Stake, breaking, stakes

Metadata = dict[str, Any]
_MOST_ROWS = 200
_MOST_LINKS = 20
# Dagster puts Markdown of this length or more behind "Show Markdown".
INLINE = 1000
_DIALOG_WIDTH = 900
_EFFECTS = {
    "Approve": "this very plan.",
    "Reject": "it, with a reason. That blocks it.",
    "Revoke": "your approval or your rejection.",
    "Acknowledge": "the notice.",
}
_INSTEAD_OF = {
    "`dpone-impact acknowledge[^`]*`": "the Acknowledge link",
    "Run `dpone-impact contract notify[^`]*`": "Give each a channel, or the Acknowledge link",
    "Run `dpone-impact rehearse[^`]*`": "Materialize the asset rehearsal",
}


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
        consumers_by_owner=_consumers(plan),
        blockers=findings(plan.findings.blockers),
        review=review_of(plan, review.plan_page(plan)),
        **ids(plan),
    )


def verdict_metadata(
    plan: Plan,
    verdict: Verdict,
    status: MigrationStatus,
    briefing: Briefing,
    launchpad: Launchpad,
    assets: Sequence[dg.AssetKey],
) -> Metadata:
    found = situation(plan, verdict, briefing)
    links = {"Approve": launchpad.approve(plan)} if plan.mode == "gate" and not plan.damage else {}
    links["Reject"] = launchpad.respond(plan, "reject")
    if verdict.approvals or any(blocker.has(Code.REJECTED) for blocker in verdict.blockers):
        links["Revoke"] = launchpad.respond(plan, "revoke")
    if verdict.deprecations or any(note.has(Code.EMERGENCY_UNREVIEWED) for note in status.notes):
        links["Acknowledge"] = launchpad.respond(plan, "acknowledge")
    page = review.verdict_page(plan, verdict)
    page = replace(page, blocks=[review.changes_listing(plan), *page.blocks])
    return _filled(
        decision=inline([f"**{escape(found.label)}.** {escape(in_dagster(waits_for(found)))}"]),
        change=inline(map(escape, (gravest_changes(plan, 3), briefing.authorship.sentence()))),
        **_at_stake(plan),
        rehearsal=" ".join(rehearsal_lines(briefing.rehearsal)),
        **{
            verb.lower(): inline([f"{buttons({verb: url})} {_EFFECTS[verb]}"])
            for verb, url in links.items()
        },
        review=review_of(plan, page, links),
        verdict=review.ruling(verdict),
        state=status.state.value,
        impact=review.harm(plan),
        blockers=findings(verdict.blockers),
        would_block=findings(verdict.would_block),
        apply_waits=findings(verdict.holds),
        approved_by=listed(approval.approved_by for approval in verdict.approvals),
        warnings=findings(w for w in verdict.warnings if not review.is_about_setup(plan, w)),
        consumers_by_owner=_consumers(plan),
        **{
            f"impacted_asset_{number}": dg.MetadataValue.asset(key)
            for number, key in enumerate(assets[:_MOST_LINKS], 1)
        },
        **{key: brief(content_id) for key, content_id in ids(plan).items()},
    )


def status_metadata(status: MigrationStatus, ending: BoardRow | None) -> Metadata:
    """The verdict of a migration that is finished, or has no file that could be judged."""
    state, plan = status.state.value, ending.plan if ending else None
    facts = _filled(decision=ending.state if ending else None, verdict=state, state=state)
    if plan:
        facts |= _filled(
            change=gravest_changes(plan, 3),
            impact=review.harm(plan),
            **_at_stake(plan),
            consumers_by_owner=_consumers(plan),
            impact_plan_id=brief(plan.impact_plan_id),
        )
    return facts | _filled(
        warnings=findings(status.notes), pack_id=status.pack_id and brief(status.pack_id)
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
    return in_dagster(one_line(sentences(found)))


def table(listing: Listing) -> dg.TableMetadataValue | None:
    headers, rows = listing.headers, list(listing.rows[:_MOST_ROWS])
    if (more := len(listing.rows) - len(rows)) > 0:
        rows.append([f"and {more:,} more", *[""] * (len(headers) - 1)])
    records = [dg.TableRecord(dict(zip(headers, map(one_line, r), strict=True))) for r in rows]
    schema = dg.TableSchema([dg.TableColumn(header) for header in headers])
    return dg.MetadataValue.table(records, schema) if records else None


def review_of(
    plan: Plan, page: Page, links: dict[str, str] | None = None
) -> dg.MarkdownMetadataValue:
    headline, _, body = in_dagster(as_markdown(page)).partition("\n")
    svg = base64.b64encode(as_svg(plan, _DIALOG_WIDTH).encode()).decode()
    picture = f"![Who this reaches](data:image/svg+xml;base64,{svg})"
    parts = (headline, buttons(links or {}), picture, body)
    return dg.MetadataValue.md("\n\n".join(filter(None, parts)))


def buttons(links: dict[str, str]) -> str:
    return " · ".join(f"[**{label}**]({url})" for label, url in links.items())


def packed(paragraphs: Iterable[str]) -> list[str]:
    """In as few entries as can be, each short enough for Dagster to show it with no click."""
    entries: list[str] = []
    for paragraph in paragraphs:
        if entries and len(joined := f"{entries[-1]}\n\n{paragraph}") < INLINE:
            entries[-1] = joined
        else:
            entries.append(paragraph)
    return entries


def inline(parts: Iterable[str]) -> dg.MarkdownMetadataValue | None:
    """As many whole parts as Dagster shows with no click, and always the first."""
    entries = packed(filter(None, parts))
    return dg.MetadataValue.md(entries[0]) if entries else None


def in_dagster(text: str) -> str:
    """Where Dagster can do what a command does, point to that."""
    for command, instead in _INSTEAD_OF.items():
        text = re.sub(command, instead, text)
    return text


def _at_stake(plan: Plan) -> Metadata:
    found = stakes(plan)
    groups = {"breaks": breaking(found), "dashboards": [s for s in found if s.is_dashboard]}
    return {key: _stake_list(some) for key, some in groups.items()}


def _stake_list(some: Sequence[Stake]) -> dg.MarkdownMetadataValue | None:
    for shown in range(5, 0, -1):
        lines = [f"- {item_line(item)}" for item in stake_items("", some, shown).items]
        if len("\n".join(lines)) < INLINE:
            break
    return dg.MetadataValue.md("\n".join(lines)) if lines else None


def _consumers(plan: Plan) -> dg.TableMetadataValue | None:
    """Without the reasons, which would make it wider than the pane. `review` has them."""
    listing = review.consumers_listing(plan)
    return table(Listing("", listing.headers[:3], [row[:3] for row in listing.rows]))


def _filled(**entries: Any) -> Metadata:
    return {key: value for key, value in entries.items() if value not in (None, "")}
