"""The `contract` commands."""

from pathlib import Path
from typing import Annotated

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import gate_near, hints, opened, project_near
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite, save
from dpone_impact_dagster.contracts.evolution.diff import diff_contracts, is_breaking
from dpone_impact_dagster.contracts.odcs.lint import lint_contract
from dpone_impact_dagster.contracts.odcs.reading import read_contract
from dpone_impact_dagster.gate import Inspection
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.project.contracts import contract_target
from dpone_impact_dagster.project.drafts import draft_of_source, draft_of_table
from dpone_impact_dagster.quality.reports import overall_status
from dpone_impact_dagster.report.contracts import check_document, check_page, diff_page, lint_page
from dpone_impact_dagster.report.page import Listing, Page

contract = typer.Typer(help="Draft, lint, compare and check data contracts (ODCS 3.0 to 3.2).")

File = Annotated[Path, typer.Argument(metavar="FILE", show_default=False)]


@contract.command()
def draft(
    table: Annotated[
        str, typer.Argument(help="SCHEMA.TABLE, or a dbt source.", show_default=False)
    ],
    dbt_manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read a dbt source, not the live table.")
    ] = None,
    target_connection: flag.TargetConnection = None,
    engine: flag.Engine = None,
    environment: flag.Environment = None,
    output: flag.OutputFile = None,
) -> None:
    """Print a first contract for a table that has none."""

    if output and output.is_file():
        raise InputError(f"{output} exists already, and a draft would replace what it says.")
    if dbt_manifest:
        text = draft_of_source(dbt_manifest, table)
    else:
        text = draft_of_table(project_near(None, environment), table, engine, target_connection)
    if output:
        save(output, text)
    typer.echo(text, nl=False)


@contract.command()
def lint(
    file: File,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 2 on a warning too.")] = False,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """List what a contract gets wrong or leaves unsaid. Exit 2 on an error."""

    with Output(format, output) as out:
        refuse_to_overwrite(output, file)
        findings = lint_contract(file)
        failed = any(strict or finding.level == "error" for finding in findings)
        document = {
            "schema_version": "dpone_impact.contract_lint.v1",
            "status": "failed" if failed else "passed",
            "findings": findings,
        }
        out.show(document, lambda: lint_page(file, findings))
    raise typer.Exit(2 if failed else 0)


@contract.command()
def diff(
    old: Annotated[Path, typer.Argument(show_default=False)],
    new: Annotated[Path, typer.Argument(show_default=False)],
    allow_longer_text: Annotated[
        bool, typer.Option("--allow-longer-text", help="A longer varchar does not break.")
    ] = False,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Compare two versions of a contract. Exit 2 if the new one breaks somebody."""

    with Output(format, output) as out:
        refuse_to_overwrite(output, old, new)
        before, after = read_contract(old), read_contract(new)
        changes = diff_contracts(before, after, allow_longer_text=allow_longer_text)
        document = {
            "schema_version": "dpone_impact.contract_diff.v1",
            "breaking": is_breaking(changes),
            "changes": changes,
        }
        versions = f"{after.name or after.id} {before.version} to {after.version}"
        out.show(document, lambda: diff_page(versions, changes))
    raise typer.Exit(2 if is_breaking(changes) else 0)


@contract.command()
def check(
    file: File,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this table of the contract.")
    ] = None,
    staging: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help="Check a load here, before it is published."),
    ] = None,
    execute: Annotated[
        bool, typer.Option("--execute", help="Carry out the breach actions.")
    ] = False,
    rebaseline: Annotated[
        bool, typer.Option("--rebaseline", help="Take the data as it is now for the baseline.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 2 unless every check ran and passed.")
    ] = False,
    target_connection: flag.TargetConnection = None,
    manifest: flag.Manifest = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Run a contract's quality checks in the warehouse. Exit 2 on a breach."""

    with Output(format, output) as out:
        refuse_to_overwrite(output, file, target_connection, manifest)
        promised, gate = read_contract(file), gate_near(file, environment)
        target = contract_target(
            gate.project, promised, hints(None, None, target_connection).engine
        )
        inspection = Inspection(
            contract=promised,
            target=target.connected_by(target_connection),
            table=table,
            staging=staging,
            execute=execute,
            rebaseline=rebaseline,
            manifest=manifest,
        )
        reports = gate.contracts.check(inspection)
        status = overall_status(reports)
        out.show(check_document(reports, status), lambda: check_page(file, reports, status))
    unsure = strict and any(r.status != "passed" for report in reports for r in report.results)
    if status == "failed" or unsure:
        raise typer.Exit(2)
    raise typer.Exit(1 if status == "error" else 0)


@contract.command()
def notify(
    migration: Annotated[str, typer.Argument(help="A contract's new version.", show_default=False)],
    told: Annotated[
        list[str] | None,
        typer.Option(metavar="OWNER", help="Record that this one was told by other means."),
    ] = None,
    manifest: flag.Manifest = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
) -> None:
    """Give the registered consumers notice of a breaking change. Exit 2 while one is untold."""

    with Output(format) as out:
        gate, proposal = opened(migration, environment, hints(manifest))
        sent = gate.contracts.give_notice(proposal, told or ())
        rows = [(delivery.owner, delivery.error or "told") for delivery in sent]
        untold = any(delivery.error for delivery in sent)
        headline = "Some have not been told" if untold else "Every registered consumer has notice"
        page = Page(
            headline, "bad" if untold else "good", blocks=[Listing("Now", ("Who", "Result"), rows)]
        )
        out.show({"schema_version": "dpone_impact.contract_notice.v1", "sent": sent}, lambda: page)
    raise typer.Exit(2 if untold else 0)
