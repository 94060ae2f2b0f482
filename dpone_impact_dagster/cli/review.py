"""`plan`, `gate` and `consumers`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import Asked, hints, opened, project_near
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite, say
from dpone_impact_dagster.gate import (
    EvidenceSources,
    Gate,
    Review,
    embed_plan,
    plan_document,
    read_handed,
)
from dpone_impact_dagster.impact.plan import Findings, codes
from dpone_impact_dagster.impact.verdict import gate_document
from dpone_impact_dagster.report.briefing import Choices
from dpone_impact_dagster.report.page import Page
from dpone_impact_dagster.report.readers import readers_page
from dpone_impact_dagster.report.review import plan_page, verdict_page


def plan(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    dbt_base: flag.DbtBase = None,
    dbt_head: flag.DbtHead = None,
    manifest: flag.Manifest = None,
    embed: Annotated[
        bool, typer.Option("--embed", help="Write the plan into the pack, for dpone to enforce.")
    ] = False,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Show what a migration changes, who it hurts, and what needs approval."""
    with Output(format, output, has_html=True) as out:
        service, proposal = opened(
            Asked(migration, pack, dbt_base, dbt_head), environment, hints(manifest, engine), output
        )
        review = service.plan(proposal, keep=bool(output))
        made, document = review.plan, None
        if embed:
            embed_plan(proposal, made)
        if format == Format.JSON:
            document = plan_document(
                made, proposal.manifest, output.parent if output else Path(), for_dpone=embed
            )
        steps = service.briefings.choices(proposal, made, output if format == Format.JSON else None)
        _show(out, service, review, steps, document, lambda: plan_page(made, steps.lines()))
    raise typer.Exit(2 if made.status == "blocked" else 0)


def gate(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    dbt_base: flag.DbtBase = None,
    dbt_head: flag.DbtHead = None,
    impact: flag.Impact = None,
    approvals: flag.Approvals = None,
    manifest: flag.Manifest = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Plan afresh and judge the approvals: allowed, blocked or observed."""
    with Output(format, output, has_html=True) as out:
        handed = read_handed(impact) if impact else None
        known = hints(manifest, engine, handed=handed)
        service, proposal = opened(
            Asked(migration, pack, dbt_base, dbt_head), environment, known, output
        )
        refuse_to_overwrite(output, impact, *approvals or ())
        review = service.review(proposal, approvals or (), handed)
        fresh, verdict = review.plan, review.verdict
        is_awaited = verdict.status == "blocked" and (
            verdict.missing_risks or verdict.awaited_owners
        )
        steps = service.briefings.choices(proposal, fresh, impact)
        if not is_awaited:
            steps = replace(steps, save="", approve="", approve_link="", finished=False)
        page = partial(verdict_page, fresh, verdict, steps.lines())
        _show(out, service, review, steps, gate_document(fresh, verdict), page)
    raise typer.Exit(2 if verdict.status == "blocked" else 0)


def consumers(
    name: Annotated[str, typer.Argument(metavar="TABLE[.COLUMN]", show_default=False)],
    manifest: flag.Manifest = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Draw who reads a table or a column, with no migration."""
    with Output(format, output) as out:
        refuse_to_overwrite(output, manifest)
        radius = EvidenceSources(project_near(manifest, environment)).consumers(
            name, manifest, engine
        )
        document = {
            "command": "consumers",
            "name": name,
            "impacted_consumers": radius.consumers,
            "stale_consumers": radius.stale,
            "impacted_writers": radius.writers,
            "query_log_readers": radius.query_log_readers,
            "coverage": radius.coverage,
            "warnings": codes(radius.gaps + radius.notices),
            "findings": Findings(warnings=radius.gaps + radius.notices),
        }
        out.show(document, lambda: readers_page(name, radius))


def _show(
    out: Output,
    gate: Gate,
    review: Review,
    steps: Choices,
    document: object,
    page: Callable[[], Page],
) -> None:
    """The comment and the HTML page are imported only for their formats."""
    briefing = partial(gate.briefings.of, review.proposal, review.plan, steps)

    def page_or_comment() -> Page:
        if out.format != Format.MD:
            return page()
        from dpone_impact_dagster.report.comment import comment_page

        return comment_page(page(), review.plan, briefing())

    def html() -> str:
        from dpone_impact_dagster.report.html import as_html

        return as_html(review.plan, review.verdict, briefing())

    if review.unrecorded:
        say(f"Not recorded. {review.unrecorded.message}")
    out.show(document, page_or_comment, html)
