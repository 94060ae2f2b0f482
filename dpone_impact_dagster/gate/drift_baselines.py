"""A target's drift baseline starts with its first snapshot. No later snapshot replaces it."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dpone_impact_dagster.apply.ledger.table import statements_done
from dpone_impact_dagster.drift.catalogs import by_name, tables_in, with_newcomers
from dpone_impact_dagster.evidence.drift import baseline_of, save_baseline
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.snapshots import database_snapshot
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.model.drift import Baseline
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.targets import Target


def note_snapshot(
    store: Store, target: str, setting: bool | str, database: Target, snapshot: Snapshot
) -> None:
    """Call it before the snapshot is saved over the one before it."""
    # A baseline that cannot be read is for `drift` to report, and must not stop an apply.
    with suppress(ImpactError):
        stored = baseline_of(store, target)
        baseline = stored or first_baseline(store, target, setting, database, snapshot)
        tables = with_newcomers(by_name(baseline.tables), tables_in(snapshot))
        if (grown := replace(baseline, tables=tuple(tables.values()))) != stored:
            save_baseline(store, target, grown)


def first_baseline(
    store: Store, target: str, setting: bool | str, database: Target, snapshot: Snapshot
) -> Baseline:
    """From a snapshot that is there already, or else from this one."""
    path = (
        Path(setting) if isinstance(setting, str) else store.local_path(database_snapshot(target))
    )
    with suppress(OSError, msgspec.DecodeError):
        earlier = msgspec.json.decode(path.read_bytes(), type=Snapshot)
        if earlier.engine == snapshot.engine:
            # It does not say when it was taken, so any migration may have come after it.
            return Baseline(tables=tuple(tables_in(earlier).values()))
    history = History(store)
    times = (history.entries(name)[-1].at for name in history.migrations)
    return Baseline(
        tables=tuple(tables_in(snapshot).values()),
        ledger_steps=len(statements_done(database)),
        recorded_until=max(times, default=None),
    )
