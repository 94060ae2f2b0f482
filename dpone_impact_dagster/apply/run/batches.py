"""Transactions on one target: which steps share one, and when one must be split."""

from collections.abc import Iterator, Sequence

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.transactions import Batch, batches, misplaced
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.targets import Fault, Target


def next_batch(target: Target, pending: Sequence[Step]) -> Batch:
    """The first batch of what is left of one phase."""
    return next(batches(pending, lambda sql: not target.transactional or target.runs_alone(sql)))


def wants_commit(batch: Batch, failed: Step, fault: Fault) -> bool:
    """Whether the step may succeed once those before it are committed."""
    if batch.written or fault not in (Fault.NEEDS_COMMIT, Fault.INDEXED):
        return False
    if fault is Fault.NEEDS_COMMIT:
        return True
    before = [step for step in batch.steps if step.number < failed.number]
    drops_index = any({"drop", "index"} <= step.words for step in before)
    deletes = any(step.does(act.Delete, act.Truncate) for step in before)
    if failed.does(act.Insert, act.Update):
        # If the new rows really clash, those that they were to replace must not be gone.
        return drops_index and not deletes
    return drops_index or deletes


def malformed(target: Target, steps: Sequence[Step]) -> Iterator[Finding]:
    return misplaced(steps, target.runs_alone, transactional=target.transactional)
