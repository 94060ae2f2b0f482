"""Which steps share a transaction."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.targets import Fault, Target


class Batch(Struct, frozen=True):
    """Operations, then perhaps all of the phase's validations."""

    steps: tuple[Step, ...]
    # What opens the transaction; None when there can be none.
    begin: str | None = "BEGIN"
    # The script asked for this transaction, so it is never split.
    written: bool = False


def next_batch(target: Target, pending: Sequence[Step]) -> Batch:
    """The first batch of what is left of one phase."""
    first = pending[0]
    if first.validates:
        return Batch(tuple(pending), None)
    if not target.transactional or target.runs_alone(first.sql):
        return Batch((first,), None)
    if first.verb == "begin":
        end = next(i for i, step in enumerate(pending) if step.verb == "commit")
        return Batch(tuple(pending[: end + 1]), first.sql, written=True)
    if first.autocommit:
        return Batch((first,))
    ends = (i for i, s in enumerate(pending) if s.verb == "begin" or target.runs_alone(s.sql))
    return Batch(tuple(pending[: next(ends, len(pending))]))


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
    """Statements that would part a change from its ledger entry."""
    for _, phase in groupby(steps, key=lambda step: step.phase):
        opened = None
        for step in phase:
            problem = None
            if step.validates and not step.only(act.Query, act.Unknown):
                problem = "is a validation, so it may only read"
            elif step.verb and not target.transactional:
                problem = "controls a transaction, and this engine has none"
            elif step.verb == "rollback":
                problem = "is a ROLLBACK, which would undo steps that the ledger calls done"
            elif step.verb == "begin" and opened:
                problem = f"opens a transaction inside that of {opened}"
            elif step.verb == "commit" and "chain" in step.words:
                problem = "chains transactions; write COMMIT and then BEGIN"
            elif step.verb in ("begin", "commit"):
                opened = step if step.verb == "begin" else None
            if problem:
                yield Code.MALFORMED.finding(step=step, problem=problem)
        if opened:
            yield Code.NEVER_COMMITS.finding(step=opened)
