"""`status` and `summary`."""

from typing import Annotated, Any

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output
from dpone_impact_dagster.cli.setting import hints, opened, workbench
from dpone_impact_dagster.gate import statuses as overview
from dpone_impact_dagster.gate.plans import plan_of, started_plan
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.verdicts import verdict_on
from dpone_impact_dagster.impact.verdict import gate_document
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.model.execution import Progress, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.report.page import Block, Listing, Page
from dpone_impact_dagster.report.results import steps_listing
from dpone_impact_dagster.report.review import notes, ruling
from dpone_impact_dagster.report.timeline import timeline


def status(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    manifest: flag.Manifest = None,
    target_connection: flag.TargetConnection = None,
    approvals: flag.Approvals = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Show a migration's steps and its whole history, or list all of the project's."""
    with Output(format, output) as out:
        if not (migration or pack):
            return _list(workbench(None, environment), out)
        known = hints(manifest, engine, target_connection)
        bench, proposal = opened(flag.the_migration(migration, pack), environment, known, output)
        progress, unread = _progress(bench, proposal)
        history = bench.history.records(proposal.name)
        flags = [*unread, *overview.unreviewed_emergencies(bench.history, proposal.name)]
        document: dict[str, Any] = {
            "command": "status",
            "migration": proposal.name,
            "pack_id": proposal.pack_id,
            "status": progress.stage,
            "phases_done": progress.phases_done,
            "operations": progress.steps,
            "flags": flags,
            "history": history,
            "gate": None,
        }
        facts = [("pack_id", proposal.pack_id)]
        blocks: list[Block] = [notes("Needs attention", flags, "bad")]
        if not progress.stage.finished:
            plan = plan_of(bench, proposal, started_plan(progress))
            verdict = verdict_on(
                bench,
                proposal,
                plan,
                approval_files=approvals or (),
                phases_done=progress.phases_done,
            )
            document["gate"] = gate_document(plan, verdict)
            facts += [("impact_plan_id", plan.impact_plan_id), ("Gate", ruling(verdict))]
            blocks += [
                notes("Blockers", verdict.blockers, "bad"),
                notes("Apply waits", verdict.holds, "warning"),
            ]
        elif leave := progress.authorization:
            facts += [
                ("impact_plan_id", leave.impact_plan_id),
                ("Basis", " ".join([leave.basis, listed(leave.approvers)])),
            ]
        blocks += [steps_listing(progress.steps), timeline(history)]
        return out.show(
            document, lambda: Page(f"{proposal.name}: {progress.stage}", "plain", facts, blocks)
        )


def summary(
    days: Annotated[int, typer.Option(min=1, max=36500, help="How far to look back.")] = 30,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Show what the gate would have blocked lately, and which consumers have no owner."""
    with Output(format, output) as out:
        seen = overview.observed(workbench(None, environment), days)
        blocked = [
            (name, ", ".join(code.partition(".")[2] or code for code in codes))
            for name, codes in seen.blocked.items()
        ]
        unowned = [(consumer, listed(names)) for consumer, names in seen.unowned_consumers.items()]
        headline = (
            f"In the last {counted(days, 'day')}, the gate would have blocked {len(blocked):,} of "
            f"{counted(seen.migrations_seen, 'migration')}"
        )
        blocks = [
            Listing("Blocked", ("Migration", "Why"), blocked),
            Listing("Consumers that have no owner", ("Consumer", "Impacted by"), unowned),
        ]
        out.show(seen, lambda: Page(headline, "plain", blocks=blocks))


def _list(bench: Workbench, out: Output) -> None:
    if not bench.project.declared:
        raise InputError("Name a migration, or run inside a project.")
    standings = overview.standings(bench)
    rows = [(s.migration, s.stage.value, s.note) for s in standings]
    left = sum(not standing.stage.finished for standing in standings)
    headline = (
        f"{bench.project.environment}: {counted(len(rows), 'migration')}, {left:,} unfinished"
    )
    listing = Listing("Migrations", ("Migration", "Stage", "Note"), rows)
    out.show(
        {"command": "status", "migrations": standings}, lambda: Page(headline, blocks=[listing])
    )


def _progress(bench: Workbench, proposal: Proposal) -> tuple[Progress, list[Finding]]:
    """The ledger's word where it can be had, and otherwise the store's, with the reason."""
    from dpone_impact_dagster import apply
    from dpone_impact_dagster.project.connections import opened

    stage = bench.stage(proposal)
    stored = Progress(stage=stage, phases_done=bench.phases_done(proposal, stage))
    if not proposal.target.has_ledger or stage in (Stage.MARKED, Stage.ABANDONED):
        return stored, []
    try:
        with opened(bench.project, proposal.target_name, proposal.target, read_only=True) as target:
            return apply.progress(target, proposal.migration), []
    except ImpactError as error:
        if not bench.project.declared:
            raise
        return stored, [
            Finding(error.code, f"This is the store's copy; the ledger was not read. {error}")
        ]
