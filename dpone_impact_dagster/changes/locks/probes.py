"""The reads that apply itself adds to a step on PostgreSQL, under the step's exclusive lock.

That of a cast is not here. It goes with the rewrite, in `alter_table`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.changes.copied_columns import copies_of, drops_in
from dpone_impact_dagster.changes.locks import safe_forms
from dpone_impact_dagster.changes.locks.modes import Lock
from dpone_impact_dagster.changes.rebuilds import rebuilds_in
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.timeline import Timeline
from dpone_impact_dagster.changes.transactions import Batch
from dpone_impact_dagster.model.locks import Probe
from dpone_impact_dagster.model.tables import TableName


def probe_locks(transactions: Sequence[Batch], older: Sequence[Step]) -> dict[int, list[Lock]]:
    """By the number of the step. `older` are the steps of earlier files."""
    steps = [_at_home(step) for batch in transactions for step in batch.steps]
    transaction_of = {s.number: at for at, batch in enumerate(transactions) for s in batch.steps}
    locks = defaultdict(list)
    for step, lock in (*_of_drops(steps, older), *_of_cutovers(steps, transaction_of)):
        locks[step.number].append(lock)
    return locks


def _of_drops(steps: Sequence[Step], older: Sequence[Step]) -> Iterator[tuple[Step, Lock]]:
    older = [_at_home(step) for step in older]
    for at, step in enumerate(steps):
        for drop in drops_in(step):
            copies = copies_of(drop.column, step.full(drop.table), steps[:at], older)
            if any(not copy.obstacle for copy in copies):
                yield step, _scan(drop.table, "copied_column")


def _of_cutovers(
    steps: Sequence[Step], transaction_of: dict[int, int]
) -> Iterator[tuple[Step, Lock]]:
    for rebuild in rebuilds_in(Timeline.of(steps)):
        old, fill, swap = rebuild.old, rebuild.fills[0], rebuild.cutover
        source = _as_written(rebuild.source, swap)
        if transaction_of[fill.number] == transaction_of[swap.number]:
            yield fill, replace(_scan(source, "cutover"), safe_form=safe_forms.OWN_PHASE)
        yield swap, _scan(source, "cutover")
        drop = old.dropped
        is_later = drop and transaction_of[drop.number] != transaction_of[swap.number]
        if drop and is_later and (retired := old.name_at(drop)):
            yield drop, _scan(_as_written(retired, drop), "cutover")


def _scan(table: TableName, probe: Probe) -> Lock:
    return Lock(table, work="scan", safe_form=safe_forms.NO_OTHER, probe=probe)


def _at_home(step: Step) -> Step:
    """As apply will see it, where `orders` and `public.orders` are one table."""
    schema = step.home.schema or step.dialect.default_schema
    return replace(step, home=replace(step.home, schema=schema))


def _as_written(table: TableName, step: Step) -> TableName:
    return next((name for name in step.written_tables if step.full(name) == table), table)
