"""Following a migration's locks from statement to statement, and to the end of each transaction."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import get_args

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.locks import safe_forms
from dpone_impact_dagster.changes.locks.clickhouse import mutations
from dpone_impact_dagster.changes.locks.known import Known, KnownTable
from dpone_impact_dagster.changes.locks.modes import Lock, Mode
from dpone_impact_dagster.changes.locks.postgres import postgres_locks
from dpone_impact_dagster.changes.locks.probes import probe_locks
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.transactions import Batch, batches, postgres_runs_alone
from dpone_impact_dagster.model.locks import HeldOut, LockAdvice, Work
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import TableName

_BY_COST = get_args(Work)
_BY_REACH = get_args(HeldOut)


def lock_advice(
    steps: Sequence[Step],
    snapshot: Snapshot | None,
    *,
    older: Sequence[Step] = (),
    is_probed: bool = True,
) -> list[LockAdvice]:
    """An entry for each statement and each table that was there before the migration.

    `older` are steps of earlier files that may have backfilled a column which these drop.
    A migration that another tool runs is not probed.
    """
    known, engine = Known(snapshot), steps[0].dialect.engine if steps else None
    if engine == "clickhouse":
        return [advice for step in steps for advice in _of_mutations(step, known)]
    if engine != "postgres":
        return []
    phases = (list(phase) for _, phase in groupby(steps, key=lambda step: step.phase))
    transactions = [batch for phase in phases for batch in batches(phase, postgres_runs_alone)]
    probes = probe_locks(transactions, older) if is_probed else {}
    advice = [entry for batch in transactions for entry in _of_transaction(batch, probes, known)]
    return advice if is_probed else [replace(entry, probe=None) for entry in advice]


def _of_mutations(step: Step, known: Known) -> list[LockAdvice]:
    found = sorted(mutations(step, known), key=lambda m: (_BY_COST.index(m.work), m.certain))
    advice = []
    if found and not (table := known.table(step.full(found[-1].table))).is_unused:
        worst = found[-1]
        entry = LockAdvice(
            statement=step.number,
            table=str(step.full(worst.table)),
            lock=worst.kind,
            holds_out="nobody",
            work=worst.work,
            certain=worst.certain,
            safe_form=safe_forms.MUTATION if worst.work == "rewrite" else None,
        )
        advice.append(_sized(entry, table))
    known.follow(step)
    return advice


def _of_transaction(
    batch: Batch, probes: Mapping[int, list[Lock]], known: Known
) -> list[LockAdvice]:
    advice: list[LockAdvice] = []
    # For each table, the place in `advice` of a brief lock that nothing has prolonged yet.
    brief: dict[str, int] = {}
    for step in batch.steps:
        taken = [*postgres_locks(step, known), *probes.get(step.number, ())]
        locks = list(_by_table(step, taken, known))
        own = [
            _sized(_entry(step, lock), table)
            for lock, table in locks
            if not (table and table.is_unused) and not _is_idle(lock)
        ]
        if any(lock.work != "none" and not (table and table.is_small) for lock, table in locks):
            for at in brief.values():
                if not any(e.work != "none" and _covers(e, advice[at]) for e in own):
                    advice[at] = replace(advice[at], held_through=step.number)
            brief.clear()
        for entry in own:
            earlier = advice[brief[entry.table]] if entry.table in brief else None
            if entry.stops_others and entry.work == "none" and not _covers(earlier, entry):
                brief[entry.table] = len(advice)
            advice.append(entry)
        known.follow(step)
    return advice


def _covers(one: LockAdvice | None, other: LockAdvice) -> bool:
    """Whether `one` already says that as many are held out of the same table."""
    if one is None or one.table != other.table:
        return False
    return _BY_REACH.index(one.holds_out) >= _BY_REACH.index(other.holds_out)


def _is_idle(lock: Lock) -> bool:
    """A plain INSERT is in nobody's way, and a seed file has thousands."""
    return lock.mode <= Mode.ROW_EXCLUSIVE and lock.work == "none" and not lock.holds_out


def _by_table(
    step: Step, taken: Sequence[Lock], known: Known
) -> Iterator[tuple[Lock, KnownTable | None]]:
    """The strongest lock on each table, with the costliest work."""
    groups: dict[TableName | str, list[Lock]] = {}
    created = {
        step.full(create.table) for create in step.each(act.CreateTable) if not create.replace
    }
    for lock in taken:
        if isinstance(lock.table, str):
            groups.setdefault(lock.table, []).append(lock)
        elif (table := step.full(lock.table)) not in created:
            groups.setdefault(_shown(table, known), []).append(lock)
    for name, locks in groups.items():
        costliest = max(
            locks, key=lambda lock: (_BY_COST.index(lock.work), lock.certain, lock.mode)
        )
        probe = next((lock.probe for lock in locks if lock.probe), None)
        merged = replace(costliest, table=name, mode=max(lock.mode for lock in locks), probe=probe)
        yield merged, None if isinstance(name, str) else known.table(name)


def _shown(name: TableName, known: Known) -> TableName:
    return TableName(name.name, known.table(name).name.schema or name.schema)


def _entry(step: Step, lock: Lock) -> LockAdvice:
    return LockAdvice(
        statement=step.number,
        table=str(lock.table),
        lock="unknown" if lock.holds_out == "unknown" else lock.mode.spelt,
        holds_out=lock.holds_out or lock.mode.holds_out,
        work=lock.work,
        certain=lock.certain,
        safe_form=lock.safe_form,
        probe=lock.probe,
    )


def _sized(advice: LockAdvice, table: KnownTable | None) -> LockAdvice:
    if not (table and table.size):
        return advice
    return replace(advice, rows=table.size.rows, bytes=table.size.bytes)
