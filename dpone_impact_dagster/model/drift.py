"""What a target's tables are expected to be, and how they were last found to differ."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.blast_radius import Consumer
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.tables import TableName


class KnownColumn(Struct, frozen=True, omit_defaults=True):
    name: str
    # Empty where it comes from a snapshot that has only names.
    type: str = ""
    nullable: bool = True
    # It has appeared, and nobody has accepted that. It is watched all the same.
    is_new: bool = False
    # Somebody has accepted that its loader no longer fills it.
    is_retired: bool = False


class KnownTable(Struct, frozen=True, omit_defaults=True):
    table: TableName
    columns: tuple[KnownColumn, ...]
    is_view: bool = False
    is_new: bool = False


class Acceptance(Struct, frozen=True, kw_only=True):
    by: str
    at: datetime
    reason: str
    changes: tuple[str, ...]


class Baseline(Struct, frozen=True, kw_only=True):
    schema_version: Literal["dpone_impact.drift_baseline.v1"] = "dpone_impact.drift_baseline.v1"
    tables: tuple[KnownTable, ...]
    # The migrations that are part of it: so many of the ledger's steps, and the records so far.
    ledger_steps: int = 0
    recorded_until: datetime | None = None
    acceptances: tuple[Acceptance, ...] = ()


class Drift(Struct, frozen=True, kw_only=True):
    """One change that no migration made."""

    target: str
    change: Change
    first_seen: datetime
    # Those whom it hurts, and the owners who have heard of it.
    consumers: tuple[Consumer, ...] = ()
    told: tuple[str, ...] = ()

    @property
    def identity(self) -> object:
        return self.change.kind, self.change.table, self.change.column, self.change.after


def drift_id(found: Iterable[Drift]) -> str:
    """Of the changes that hurt somebody, so that accepting them accepts no other."""
    harmful = ([d.target, d.change.summary] for d in found if d.consumers)
    return f"sha256:{short(fingerprint(sorted(harmful)))}"


class DriftReport(Struct, frozen=True, kw_only=True):
    schema_version: Literal["dpone_impact.drift.v1"] = "dpone_impact.drift.v1"
    target: str
    # None if the target could not be read.
    checked_at: datetime | None
    drift: tuple[Drift, ...] = ()
    # Evidence that is missing, so that the consumers may be more.
    gaps: tuple[Finding, ...] = ()
    # Somebody is hurt, or may be and the policy blocks on that.
    is_harmful: bool = False
    warnings: tuple[Finding, ...] = ()
