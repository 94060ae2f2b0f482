"""`audit`."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from typer import Option

from dpone_impact_dagster.cli import options as flag
from dpone_impact_dagster.cli.opening import gate_near
from dpone_impact_dagster.cli.options import Format
from dpone_impact_dagster.cli.output import Output, refuse_to_overwrite
from dpone_impact_dagster.report.audit import as_csv, audit_page

_DAY = ["%Y-%m-%d"]


class AuditFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def audit(
    first: Annotated[
        datetime | None,
        Option("--from", formats=_DAY, metavar="DATE", help="The first day, in UTC."),
    ] = None,
    last: Annotated[
        datetime | None, Option("--to", formats=_DAY, metavar="DATE", help="The last day, in UTC.")
    ] = None,
    environment: flag.Environment = None,
    format: Annotated[AuditFormat, Option("--format", case_sensitive=False)] = AuditFormat.TEXT,
    output: flag.OutputFile = None,
) -> None:
    """List who approved or rejected what, how that was proved, and what was applied."""
    with Output(Format.JSON if format == AuditFormat.JSON else Format.TEXT, output) as out:
        gate = gate_near(None, environment)
        refuse_to_overwrite(output, gate.project.file)
        rows = gate.audit(first.date() if first else None, last.date() if last else None)
        if format == AuditFormat.CSV:
            out.write(as_csv(rows))
        else:
            document = {"command": "audit", "events": rows}
            out.show(document, lambda: audit_page(gate.project.environment, rows))
