"""Keeping a conformed table up to date, and reading what its backfill counted."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from dpone_impact_dagster import conform
from dpone_impact_dagster.conform import Layout, Strategy
from dpone_impact_dagster.conform.backfill import TALLY_COLUMNS, TALLY_SUFFIX, Backfill
from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.conform.spec import table_named
from dpone_impact_dagster.gate.remedies import spec_home
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.project.contracts import Home
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import Target

NOT_APPLIED = "conform.not_applied"
_TALLY = re.compile(rf"""CREATE TABLE (.+{TALLY_SUFFIX}["`]) \({TALLY_COLUMNS[0]} """)


class Increment(Struct, frozen=True, kw_only=True):
    """What one load added, and how many of its times a clock change skips or repeats."""

    rows: int
    total_rows: int
    skipped_times: int
    repeated_times: int


def conformed_layout(project: Project, path: Path) -> tuple[Home, Layout]:
    home = spec_home(project, path)
    spec = conform.read_spec(path, home.target.type)
    if spec.strategy == Strategy.EXPAND_CONTRACT:
        raise InputError(f"{path}: expand_contract makes no table, so it is not for 'conformed'")
    return home, conform.lay_out(spec)


def load_new_rows(target: Target, layout: Layout) -> Increment:
    """Add the raw rows whose keys are not there yet. The lock keeps two loads from both adding."""
    loading, name = Loading(layout), layout.spec.target
    statements = loading.increment()
    with target.lock(f"loading {name}"):
        _require_backfill(target, loading)
        obstacles = loading.obstacles(extended=True)
        if found := obstacles and target.query(obstacles):
            problems = "; ".join(f"{problem} ({count:,})" for problem, count in found)
            raise Refusal(f"Nothing was added to {name}: {problems}.", code="conform.misfit")
        arriving = [
            target.query(loading.tally(position, loading.not_loaded(position)))[0]
            for position in range(len(loading.versions))
            if not loading.is_resident(position)
        ]
        count = f"SELECT count(*) FROM {loading.target}"
        with target.atomic_if_able():
            [(before,)] = target.query(count)
            for sql in statements:
                target.execute(sql)
            [(after,)] = target.query(count)
    return Increment(
        rows=after - before,
        total_rows=after,
        skipped_times=sum(row[2] for row in arriving),
        repeated_times=sum(row[3] for row in arriving),
    )


def backfill_counts(target: Target, migration: Migration) -> Iterator[Finding]:
    """For an apply's result: what the backfill of a generated migration counted."""
    statements = (step.sql for phase in migration.phases for step in phase.operations)
    for match in filter(None, map(_TALLY.match, statements)):
        table = target.dialect.quote_table(table_named(match[1], target.dialect, migration.name))
        rows = target.query(f"SELECT {', '.join(TALLY_COLUMNS)} FROM {table} ORDER BY 1")
        for version, raw_rows, skipped, repeated in rows:
            message = f"Version {version}: {counted(raw_rows, 'row')} reconciled."
            if skipped or repeated:
                message += (
                    f" A clock change skips {counted(skipped, 'time')} and repeats {repeated:,}; "
                    "they were read as standard time."
                )
            yield Finding(f"conform.reconciled:{version}", message)


def _require_backfill(target: Target, loading: Loading) -> None:
    """Until the reviewed migration has filled the table, a load would get ahead of it."""
    tally = Backfill(loading.layout).tally_table
    if target.shape(tally) is None or not target.query(
        f"SELECT 1 FROM {target.dialect.quote_table(tally)} LIMIT 1"
    ):
        raise Refusal(
            f"{loading.spec.target} has not been backfilled. Apply the migration that "
            f"`dpone-impact conform {loading.spec.source}` writes.",
            code=NOT_APPLIED,
        )
