"""`plan`, `gate` and `consumers`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite
from dpone_impact_dagster.cli.setting import hints, if_writable, opened, workbench
from dpone_impact_dagster.gate.consumers import readers_of
from dpone_impact_dagster.gate.ordering import is_finished
from dpone_impact_dagster.gate.plan_files import embed as embed_plan
from dpone_impact_dagster.gate.plan_files import plan_document, read_handed
from dpone_impact_dagster.gate.plans import approval_link, plan_of, publish
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.verdicts import observe, verdict_on
from dpone_impact_dagster.impact.plan import Findings, Plan, codes
from dpone_impact_dagster.impact.verdict import Verdict, gate_document
from dpone_impact_dagster.project.project import DEFAULT_ENVIRONMENT
from dpone_impact_dagster.report.page import Page
from dpone_impact_dagster.report.readers import readers_page
from dpone_impact_dagster.report.review import plan_page, verdict_page

_LINK, _DONE = "Or in Dagster", "Nothing to approve"


def plan(
    migration: flag.Named = None,
    pack: flag.Pack = None,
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
        bench, proposal = opened(
            flag.the_migration(migration, pack), environment, hints(manifest, engine), output
        )
        made = plan_of(bench, proposal)
        if embed:
            embed_plan(proposal, made)
        if bench.project.declared or output:
            with if_writable():
                publish(bench, proposal, made)
                if bench.project.declared and not proposal.policy.enforced:
                    observe(bench, made, verdict_on(bench, proposal, made))
        saved = output if format == Format.JSON else None
        steps = _how_to_approve(bench, proposal, made, saved) if made.status == "planned" else {}
        out.show(
            plan_document(
                made, proposal.manifest, output.parent if output else Path(), for_dpone=embed
            )
            if format == Format.JSON
            else None,
            lambda: _with_graph(plan_page(made, _labelled(steps)), made, format),
            lambda: _html(bench, proposal, made, verdict_on(bench, proposal, made), steps),
        )
    raise typer.Exit(2 if made.status == "blocked" else 0)


def gate(
    migration: flag.Named = None,
    pack: flag.Pack = None,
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
        bench, proposal = opened(flag.the_migration(migration, pack), environment, known, output)
        refuse_to_overwrite(output, impact, *approvals or ())
        fresh = plan_of(bench, proposal)
        verdict = verdict_on(bench, proposal, fresh, approval_files=approvals or (), handed=handed)
        if bench.project.declared:
            with if_writable():
                publish(bench, proposal, fresh)
                observe(bench, fresh, verdict)
        awaited = verdict.status == "blocked" and (verdict.missing_risks or verdict.awaited_owners)
        steps = (
            _how_to_approve(bench, proposal, fresh, impact)
            if awaited and fresh.status == "planned"
            else {}
        )
        out.show(
            gate_document(fresh, verdict),
            lambda: _with_graph(verdict_page(fresh, verdict, _labelled(steps)), fresh, format),
            lambda: _html(bench, proposal, fresh, verdict, steps),
        )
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
        radius = readers_of(workbench(manifest, environment), name, manifest, engine)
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


def _how_to_approve(
    bench: Workbench, proposal: Proposal, made: Plan, saved: Path | None
) -> dict[str, str]:
    """Commands to run in turn, or a link, by their labels."""
    if not (proposal.policy.enforced and (made.required_approvals or made.required_owners)):
        return {}
    project = bench.project
    if project.declared and is_finished(bench, project.locate(proposal.path)):
        return {_DONE: "a migration of this name has been applied or retired."}
    which = ["--pack", os.path.relpath(proposal.path)]
    if len(project.config.environments) > 1 or project.environment != DEFAULT_ENVIRONMENT:
        which += ["--environment", project.environment]
    sign = ["--sign", "KEY"] if proposal.policy.approval.allowed_signers else []
    approve = ["dpone-impact", "approve", *which, "--by", "NAME", *sign]
    if project.declared:
        steps = {"Approve it": shlex.join(approve)}
        if project.dagster_url and not sign and (link := approval_link(bench, made)):
            steps[_LINK] = link
        return steps
    approve += ["--impact", str(saved or "impact.json"), "--output", "approval.yaml"]
    if saved:
        return {"Approve it": shlex.join(approve)}
    setting = ["--engine", proposal.migration.engine]
    if proposal.manifest:
        setting = ["--manifest", os.path.relpath(proposal.manifest)]
    save = ["dpone-impact", "plan", *which, *setting, "--format", "json", "--output", "impact.json"]
    return {"Save this plan": shlex.join(save), "Approve it": shlex.join(approve)}


def _labelled(steps: dict[str, str]) -> list[str]:
    return [f"{label}: {step}" for label, step in steps.items()]


def _with_graph(page: Page, made: Plan, format: Format) -> Page:
    if format != Format.MD or not made.impacted_consumers:
        return page
    from dpone_impact_dagster.report.mermaid import graph_block

    return replace(page, blocks=[*page.blocks, graph_block(made)])


def _html(
    bench: Workbench, proposal: Proposal, made: Plan, verdict: Verdict, steps: dict[str, str]
) -> str:
    from dpone_impact_dagster.report.html import as_html

    record = bench.history.latest(proposal.name, ("rehearsed",), proposal.pack_id)
    hint = steps.get(_LINK) or ("" if _DONE in steps else " && ".join(steps.values()))
    return as_html(made, verdict, record.rehearsal if record else None, hint)
