"""`status` and `summary`."""

from typing import Annotated

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import gate_near, hints, proposal_in
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output
from dpone_impact_dagster.gate import Gate, MigrationStatus, Record, Review
from dpone_impact_dagster.impact.verdict import gate_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Progress, Stage
from dpone_impact_dagster.model.findings import sentences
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
            return _list(gate_near(None, environment), out)
        name = flag.the_migration(migration, pack)
        gate, review = gate_near(name, environment), None
        if found := gate.statuses.deleted(name):
            progress = Progress(stage=found.stage, phases_done=found.phases_done)
        else:
            proposal = proposal_in(gate, name, hints(manifest, engine, target_connection), output)
            found, progress = gate.progress(proposal)
            if not found.stage.finished:
                review = gate.details(proposal, progress, approvals or ())
        history = gate.history.records(found.migration)
        document = {
            "command": "status",
            "migration": found.migration,
            "pack_id": found.pack_id,
            "status": found.stage,
            "state": found.state,
            "phases_done": progress.phases_done,
            "operations": progress.steps,
            "flags": found.notes,
            "history": history,
            "gate": gate_document(review.plan, review.verdict) if review else None,
        }
        return out.show(document, lambda: _page(found, progress, review, history))


def summary(
    days: Annotated[int, typer.Option(min=1, max=36500, help="How far to look back.")] = 30,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Show what the gate would have blocked lately, and which consumers have no owner."""
    with Output(format, output) as out:
        seen = gate_near(None, environment).statuses.summary(days)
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


def _list(gate: Gate, out: Output) -> None:
    if not gate.project.declared:
        raise InputError("Name a migration, or run inside a project.")
    rows = [
        {
            "migration": found.migration,
            "stage": found.stage,
            "state": found.state,
            "note": f"{sentences(found.notes)} {gate.statuses.last_word(found)}".strip(),
        }
        for found in gate.status()
    ]
    left = sum(not Stage(row["stage"]).finished for row in rows)
    headline = f"{gate.project.environment}: {counted(len(rows), 'migration')}, {left:,} unfinished"
    cells = [(row["migration"], row["state"], row["note"]) for row in rows]
    listing = Listing("Migrations", ("Migration", "State", "Note"), cells)
    warnings = list(gate.project.passed_over().values())
    out.show(
        {"command": "status", "migrations": rows, "warnings": warnings},
        lambda: Page(headline, blocks=[listing, notes("Warnings", warnings, "warning")]),
    )


def _page(
    found: MigrationStatus, progress: Progress, review: Review | None, history: list[Record]
) -> Page:
    facts = [("pack_id", found.pack_id)]
    said = review.verdict.blockers + review.verdict.holds if review else ()
    blocks: list[Block] = [
        notes("Needs attention", [n for n in found.notes if n not in said], "bad")
    ]
    if found.state != found.stage.value:
        facts.append(("Stage", found.stage))
    if review:
        verdict = review.verdict
        facts += [("impact_plan_id", review.plan.impact_plan_id), ("Gate", ruling(verdict))]
        blocks += [
            notes("Blockers", verdict.blockers, "bad"),
            notes("Apply waits", verdict.holds, "warning"),
        ]
    elif granted := progress.authorization:
        facts.append(("impact_plan_id", granted.impact_plan_id))
        facts.append(("Basis", f"{granted.basis} {listed(granted.approvers)}"))
    blocks += [steps_listing(progress.steps), timeline(history)]
    return Page(f"{found.migration}: {found.state}", "plain", facts, blocks)
