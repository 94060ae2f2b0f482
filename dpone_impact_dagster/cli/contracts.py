"""The `contract` commands. Each imports its work late, so that other commands start fast."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite, save
from dpone_impact_dagster.cli.setting import hints, opened, workbench
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.report.page import Block, Listing, Page

if TYPE_CHECKING:
    from dpone_impact_dagster.gate.contracts.checks import TableReport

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
    from dpone_impact_dagster.project.drafts import drafted

    if output and output.is_file():
        raise InputError(f"{output} exists already, and a draft would replace what it says.")
    known = hints(None, engine, target_connection)
    text = drafted(workbench(None, environment).project, table, known, dbt_manifest)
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
    from dpone_impact_dagster.contracts import lint_contract
    from dpone_impact_dagster.report.contracts import lint_page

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
    from dpone_impact_dagster.contracts import diff_contracts, is_breaking, read_contract
    from dpone_impact_dagster.report.contracts import diff_page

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
    from dpone_impact_dagster.contracts import read_contract
    from dpone_impact_dagster.dialects import dialect_for
    from dpone_impact_dagster.gate.contracts.checks import Inspection
    from dpone_impact_dagster.project.contracts import home_of

    with Output(format, output) as out:
        refuse_to_overwrite(output, file, target_connection, manifest)
        promised, bench = read_contract(file), workbench(file, environment)
        engine = hints(None, None, target_connection).engine
        home = home_of(bench.project, promised, engine, target_connection)
        inspection = Inspection(
            bench=bench,
            contract=promised,
            home=home,
            execute=execute,
            rebaseline=rebaseline,
            manifest=manifest,
        )
        tables = inspection.tables(table)
        if staging and len(tables) > 1:
            raise InputError(f"{file} has several tables. Say with --table which one is staged.")
        staged = dialect_for(home.target.type).table(staging.split(".")) if staging else None
        reports = [inspection.check(one, staged) for one in tables]
        status = _status(reports)
        out.show(_check_document(reports, status), lambda: _check_page(file, reports, status))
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
    from dpone_impact_dagster.gate.contracts.notices import give_notice
    from dpone_impact_dagster.gate.plans import plan_of, publish

    with Output(format) as out:
        bench, proposal = opened(migration, environment, hints(manifest))
        plan = plan_of(bench, proposal)
        publish(bench, proposal, plan)
        sent = give_notice(bench, proposal, plan, told or (), insist=True)
        rows = [(delivery.owner, delivery.error or "told") for delivery in sent]
        untold = any(delivery.error for delivery in sent)
        headline = "Some have not been told" if untold else "Every registered consumer has notice"
        page = Page(
            headline, "bad" if untold else "good", blocks=[Listing("Now", ("Who", "Result"), rows)]
        )
        out.show({"schema_version": "dpone_impact.contract_notice.v1", "sent": sent}, lambda: page)
    raise typer.Exit(2 if untold else 0)


def _status(reports: "list[TableReport]") -> str:
    results = [result for report in reports for result in report.results]
    if any(report.in_breach for report in reports):
        return "failed"
    if any(result.broken for result in results):
        return "error"
    if any(result.status == "failed" for result in results):
        return "warned"
    return "incomplete" if any(result.status == "not_run" for result in results) else "passed"


def _check_document(reports: "list[TableReport]", status: str) -> dict[str, Any]:
    return {
        "schema_version": "dpone_impact.contract_check.v1",
        "status": status,
        "load": reports[0].load,
        "checks": [
            {
                "table": str(report.table),
                "id": result.check.id,
                "dimension": result.check.dimension,
                "columns": result.check.columns,
                "status": result.status,
                "severity": result.check.severity,
                "observed": result.observed,
                "message": result.message,
                "breach_actions": result.check.actions,
            }
            for report in reports
            for result in report.results
        ],
        "actions": [action for report in reports for action in report.actions],
    }


def _check_page(file: Path, reports: "list[TableReport]", status: str) -> Page:
    tally = Counter(result.status for report in reports for result in report.results)
    blocks: list[Block] = []
    for report in reports:
        results = sorted(report.results, key=lambda result: result.status)
        rows = [
            (r.status.replace("_", " "), r.check.dimension, r.check.id, r.message) for r in results
        ]
        taken = [(a.status, a.action, ", ".join(a.checks), a.message) for a in report.actions]
        blocks.append(Listing(str(report.table), ("Result", "Dimension", "Check", "Found"), rows))
        blocks.append(Listing("Breach actions", ("Result", "Action", "Checks", "What"), taken))
    return Page(
        f"{file}: {tally['failed']} failed, {tally['not_run']} not run, {tally['passed']} passed",
        "good" if status == "passed" else "bad" if status in ("failed", "error") else "warning",
        facts=[("Load", report.load) for report in reports if report.load],
        blocks=blocks,
    )
