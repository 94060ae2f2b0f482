"""The audit trail as a page and as CSV."""

import csv
import io
import re
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import astuple

from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import Listing, Page, one_line

# Where a spreadsheet would begin a formula. In many locales it also splits cells at a semicolon.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[-=+@\uff1d\uff0b\uff0d\uff20])")


class AuditRow(Struct, frozen=True, kw_only=True):
    """One decision, or one result of an apply."""

    at: datetime
    environment: str
    migration: str
    event: str
    by: str
    # What shows that `by` decided it. For a result, on what basis it ran.
    proof: str = ""
    reason: str = ""
    change: str = ""
    required_risks: str = ""
    approved_risks: str = ""
    expires_at: datetime | None = None
    pack_id: str
    impact_plan_id: str = ""
    run_id: str = ""


def as_csv(rows: Sequence[AuditRow]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(AuditRow.__struct_fields__)
    writer.writerows(map(_cell, astuple(row)) for row in rows)
    return text.getvalue()


def audit_page(environment: str, rows: Sequence[AuditRow]) -> Page:
    headers = ("When", "Migration", "What", "By", "Proof", "Risks", "Plan", "Change and reason")
    cells = [
        (
            *(spoken(row.at), row.migration, row.event, row.by, row.proof),
            row.approved_risks or row.required_risks,
            short(row.impact_plan_id),
            ". ".join(filter(None, (row.change, row.reason))),
        )
        for row in rows
    ]
    headline = f"{environment}: {counted(len(rows), 'event')}"
    return Page(headline, blocks=[Listing("Decisions and applies", headers, cells)])


def _cell(value: datetime | str | None) -> str:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return _FORMULA.sub("'", one_line(value or ""))
