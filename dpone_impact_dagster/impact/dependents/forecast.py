"""The findings that come from the target's snapshot. None of them is part of a plan's id."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.impact.dependents.refusals import refusals
from dpone_impact_dagster.impact.dependents.replication import lost_identities
from dpone_impact_dagster.impact.dependents.swaps import left_behind, lost_in_a_remake
from dpone_impact_dagster.impact.plan import Findings
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.lineage.routines import computes_table_names, routine_id
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.wording import clause, listed

# A plugin's engine writes version 1, and has no later one to offer.
_OUR_ENGINES = ("postgres", "clickhouse", "duckdb")


def with_forecast(
    migration: Migration, changes: Sequence[Change], catalog: Snapshot, policy: Policy
) -> Migration:
    found = _forecast(migration, changes, catalog)
    if not policy.enforced:
        found = Findings((), found.blockers + found.warnings)
    return replace(
        migration,
        blockers=migration.blockers + found.blockers,
        warnings=migration.warnings + found.warnings,
    )


def _forecast(migration: Migration, changes: Sequence[Change], catalog: Snapshot) -> Findings:
    """What would succeed and do harm unseen is a blocker. What would only fail is a warning."""
    if not catalog.is_complete:
        matters = catalog.engine in _OUR_ENGINES and any(change.table for change in changes)
        return Findings((), (Code.SNAPSHOT_TOO_OLD.finding(),) if matters else ())
    if catalog.engine != "postgres":
        return Findings((), ())
    steps = [step for step in migration_steps(migration) if not step.validates]
    return Findings(
        blockers=(*left_behind(steps, catalog), *lost_identities(steps, catalog)),
        warnings=(
            *refusals(steps, catalog),
            *lost_in_a_remake(steps, catalog),
            *_blind_spots(changes, catalog),
        ),
    )


def _blind_spots(changes: Sequence[Change], catalog: Snapshot) -> Iterator[Finding]:
    if any(change.hazard in (Hazard.COLUMN_GONE, Hazard.TABLE_GONE) for change in changes):
        names = [routine_id(one.name) for one in catalog.routines if computes_table_names(one)]
        if names:
            yield Code.COMPUTED_TABLE_NAMES.finding(functions=listed(names))
        if catalog.query_log_problem:
            yield Code.QUERY_LOG_UNREAD.finding(problem=clause(catalog.query_log_problem))
