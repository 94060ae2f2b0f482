"""Keeping a conformed table up to date, and reading what its backfill counted."""

from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct

from dpone_impact_dagster.apply.ledger.table import statements_done
from dpone_impact_dagster.conform.backfill import TALLY_COLUMNS, Backfill
from dpone_impact_dagster.conform.gated import require_gated
from dpone_impact_dagster.conform.layout import Layout
from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.conform.recognition import tally_tables
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.targets import Target


class Increment(Struct, frozen=True, kw_only=True):
    """What one load added, and how many of its times a clock change skips or repeats."""

    rows: int
    total_rows: int
    skipped_times: int
    repeated_times: int


def load_new_rows(target: Target, layout: Layout, applied: Iterable[str] = ()) -> Increment:
    """Add the raw rows whose keys are not there yet. The lock keeps two loads from both adding.

    `applied` is the SQL of applied migrations that the ledger may not know of.
    """
    loading, name = Loading(layout), layout.spec.target
    statements = loading.increment()
    with target.lock(f"loading {name}"):
        _require_backfill(target, loading)
        require_gated(loading, chain(statements_done(target), applied))
        obstacles = loading.obstacles(extended=True)
        if found := obstacles and target.query(obstacles):
            problems = "; ".join(f"{problem} ({count:,})" for problem, count in found)
            raise Refusal(Code.CONFORM_MISFIT.finding(name=name, problems=problems))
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
    for table in map(target.dialect.quote_table, tally_tables(migration)):
        rows = target.query(f"SELECT {', '.join(TALLY_COLUMNS)} FROM {table} ORDER BY 1")
        for version, raw_rows, skipped, repeated in rows:
            clock_changes = ""
            if skipped or repeated:
                clock_changes = (
                    f" A clock change skips {counted(skipped, 'time')} and repeats {repeated:,}; "
                    "they were read as standard time."
                )
            yield Code.CONFORM_RECONCILED.finding(
                version, rows=counted(raw_rows, "row"), clock_changes=clock_changes
            )


def _require_backfill(target: Target, loading: Loading) -> None:
    """Until the reviewed migration has filled the table, a load would get ahead of it."""
    tally = Backfill(loading.layout).tally_table
    if target.shape(tally) is None or not target.query(
        f"SELECT 1 FROM {target.dialect.quote_table(tally)} LIMIT 1"
    ):
        raise Refusal(
            Code.CONFORM_NOT_APPLIED.finding(target=loading.spec.target, spec=loading.spec.source)
        )
