"""What one run of a table's checks leaves for the next."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct


class Breach(Struct, kw_only=True):
    since: datetime
    # The alerts and pages that have arrived, so that each is sent once.
    told: list[str] = []


class Memory(Struct, kw_only=True):
    schema_version: Literal["dpone_impact.quality.v1"] = "dpone_impact.quality.v1"
    # The contract's major version. A new one may mean new values, so the baseline starts anew.
    major: int | None = None
    # These two are keyed by a check's id.
    baseline: dict[str, float] = {}
    breaches: dict[str, Breach] = {}
    # For a table that has no column to date its rows: its size on each day that it passed.
    row_counts: dict[date, int] = {}
    marked_stale: bool = False
