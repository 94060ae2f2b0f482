"""`mark-applied`, `abandon`, `settle`, `unlock` and `snapshot`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

from typer import Option

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.apply import finish
from dpone_impact_dagster.cli.opening import gate_near, hints, opened, project_near, proposal_in
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite
from dpone_impact_dagster.gate import EvidenceSources
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import counted, listed, suggestion
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.report.page import Notes, Page
from dpone_impact_dagster.targets import Target, open_target, read_connection


def mark_applied(
    migration: flag.Named = None,
    pack: flag.Pack = None,
    through: Annotated[
        str | None, Option(metavar="NAME", help="A baseline: all up to this one.")
    ] = None,
    dpone_ledger: Annotated[
        Path | None, Option(metavar="FILE", help="All that dpone's ledger shows as applied.")
    ] = None,
    by: flag.Operator = None,
    reason: flag.Reason = "",
    manifest: flag.Manifest = None,
    target_connection: flag.TargetConnection = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Record work that was done by other means, so that it is never run or waited for."""
    with Output(format, output) as out:
        if sum(map(bool, (migration, pack, through, dpone_ledger))) != 1:
            raise InputError("Name one migration, or give --through or --dpone-ledger.")
        gate = gate_near(migration or pack, environment)
        known, who = hints(manifest, engine, target_connection), flag.operator(by)
        refuse_to_overwrite(output, manifest, target_connection, dpone_ledger, gate.project.file)
        if one := migration or pack:
            file = gate.project.locate(one)
            refuse_to_overwrite(output, file.path)
            finish(out, "mark-applied", gate.records.mark_applied(file, known, who, reason))
        names, notes = gate.records.baseline(through, dpone_ledger, known, who, reason)
        document = {
            "command": "mark-applied",
            "status": "marked_applied",
            "migrations": names,
            "notes": notes,
        }
        headline = f"Marked {counted(len(names), 'migration')} as applied"
        facts = [("Marked", listed(names, limit=3)), ("The last", names[-1])] if names else []
        out.show(
            document, lambda: Page(headline, "good", facts, [Notes("Notes", notes, "warning")])
        )


def abandon(
    by: flag.By,
    reason: flag.Reason,
    migration: flag.Named = None,
    pack: flag.Pack = None,
    manifest: flag.Manifest = None,
    target_connection: flag.TargetConnection = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Retire a migration that will not be finished, and list what it left behind."""
    with Output(format, output) as out:
        name, by = flag.the_migration(migration, pack), flag.operator(by)
        gate = gate_near(name, environment)
        if (deleted := gate.statuses.deleted(name)) and not deleted.stage.finished:
            finish(out, "abandon", gate.records.abandon_deleted(deleted, by, reason))
        proposal = proposal_in(gate, name, hints(manifest, engine, target_connection), output)
        finish(out, "abandon", gate.records.abandon(proposal, by, reason))


def settle(
    ran: Annotated[
        bool, Option("--ran/--not-ran", help="What you found in the database.", show_default=False)
    ],
    migration: flag.Named = None,
    pack: flag.Pack = None,
    step: Annotated[int | None, Option(help="The step whose outcome is unknown.")] = None,
    by: flag.Operator = None,
    manifest: flag.Manifest = None,
    target_connection: flag.TargetConnection = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """After "outcome unknown", say whether the interrupted step ran."""
    with Output(format, output) as out:
        known = hints(manifest, engine, target_connection)
        gate, proposal = opened(flag.the_migration(migration, pack), environment, known, output)
        finish(out, "settle", gate.records.settle(proposal, step, ran, flag.operator(by)))


def unlock(
    target_connection: flag.TargetConnection = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="One of the project's targets.")
    ] = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Free the lock of an applier that has died."""
    with Output(format, output) as out:
        refuse_to_overwrite(output, target_connection)
        session: AbstractContextManager[Target]
        if target_connection:
            session = open_target(read_connection(target_connection))
        else:
            project = project_near(None, environment)
            name = target or (next(iter(project.targets)) if len(project.targets) == 1 else "")
            if name not in project.targets:
                hint = suggestion(name, project.targets) if project.targets else ""
                raise InputError(
                    f"Pass --target-connection, or a project's --target. {hint}".strip()
                )
            session = connect(project, project.targets[name])
        with session as database:
            result = database.unlock()
        out.show({"command": "unlock", "result": result}, lambda: Page(result))


def snapshot(
    manifest: flag.Manifest = None,
    target_connection: flag.TargetConnection = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
) -> None:
    """Save the views and keys in each target's catalog, for `sources.database`."""
    with Output(format) as out:
        sources = EvidenceSources(project_near(manifest, environment))
        saved = sources.save_catalogs(manifest, target_connection)
        out.show(
            {"command": "snapshot", "saved": saved},
            lambda: Page("Saved the catalog", "good", list(saved.items())),
        )
