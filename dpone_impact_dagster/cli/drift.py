"""`drift`."""

from typing import Annotated

import typer

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import gate_near
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.report.drift import drift_headline, drift_page


def drift(
    accept: Annotated[
        bool, typer.Option("--accept", help="Make each target as it is now the baseline.")
    ] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who accepts it.")] = None,
    reason: flag.Reason = "",
    environment: flag.Environment = None,
    format: flag.As = Format.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """Show what has changed in each target with no migration, and whom it hurts."""
    with Output(format, output) as out:
        if accept != bool(by):
            raise InputError("To accept drift, pass both --accept and --by NAME.")
        gate = gate_near(None, environment)
        refuse_to_overwrite(output, gate.project.file)
        reports = gate.drift.accept(by, reason) if by else gate.drift.check()
        is_harmful = not accept and any(report.is_harmful for report in reports)
        unchecked = [report.target for report in reports if not report.checked_at]
        found = [drift for report in reports for drift in report.drift]
        status = "accepted" if accept else "drifted" if found else "unchanged"
        document = {
            "command": "drift",
            "status": "harmful" if is_harmful else "error" if unchecked else status,
            "summary": drift_headline(reports),
            "drift": found,
            "unchecked_targets": unchecked,
            "gaps": [gap for report in reports for gap in report.gaps],
            "warnings": [warning for report in reports for warning in report.warnings],
        }
        out.show(document, lambda: drift_page(reports, accepted=accept))
    raise typer.Exit(2 if is_harmful else 1 if unchecked else 0)
