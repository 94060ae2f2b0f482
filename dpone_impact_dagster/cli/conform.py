"""The `conform` command."""

from pathlib import Path
from typing import Annotated

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import gate_near, hints
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite, save, say
from dpone_impact_dagster.conform.catalog import ID_PREFIX
from dpone_impact_dagster.conform.remedies import Remedy
from dpone_impact_dagster.conform.script import SIGNATURE
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.report.page import Listing, Notes, Page

_SPEC = "A conform spec, a contract's new version, or a migration to rewrite."


def conform(
    spec: Annotated[Path, typer.Argument(help=_SPEC, show_default=False)],
    engine: flag.Engine = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The migration to write; else it is printed."),
    ] = None,
    catalog: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The new table's contract; by default beside --output."),
    ] = None,
    target_connection: flag.TargetConnection = None,
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
) -> None:
    """Write the migration that serves consumers across a breaking change."""

    with Output(format) as out:
        catalog = catalog or (output and output.with_name(f"{output.stem}.catalog.odcs.yaml"))
        gate, known = gate_near(spec, environment), hints(None, engine, target_connection)
        remedy = gate.contracts.remedies.write(spec, known)
        for file in (output, catalog):
            refuse_to_overwrite(file, spec, target_connection, *remedy.contract_files)
        _refuse_to_replace(output, SIGNATURE)
        _refuse_to_replace(catalog if remedy.catalog else None, f"id: {ID_PREFIX}")
        written = {}
        if output:
            save(output, remedy.sql)
            written["migration"] = str(output)
        if catalog and remedy.catalog:
            save(catalog, remedy.catalog)
            written["catalog"] = str(catalog)
        if not output and format != Format.JSON:
            typer.echo(remedy.sql, nl=False)
            for note in remedy.notes:
                say(note)
            return
        document = {
            "schema_version": "dpone_impact.conform.v1",
            "strategy": remedy.strategy,
            "written": written,
            "conversions": [
                {"version": version, "column": column, "conversion": how}
                for version, column, how in remedy.conversions
            ],
            "notes": remedy.notes,
            "sql": remedy.sql,
        }
        out.show(document, lambda: _page(remedy, written))


def _refuse_to_replace(file: Path | None, our_mark: str) -> None:
    text = read_text(file) if file and file.is_file() else ""
    if text.strip() and our_mark not in text:
        raise InputError(f"{file} exists, and conform did not write it. Choose another name.")


def _page(remedy: Remedy, written: dict[str, str]) -> Page:
    catalog = [("Catalog", written["catalog"])] if "catalog" in written else []
    return Page(
        f"Wrote {written['migration']}",
        "good",
        facts=[("Strategy", remedy.strategy), *catalog],
        blocks=[
            Listing("Conversions", ("Version", "Column", "How"), remedy.conversions),
            Notes("Worth a look", remedy.notes, "warning"),
            Notes("Next", ["Review it, then plan and apply it like any other migration."]),
        ],
    )
