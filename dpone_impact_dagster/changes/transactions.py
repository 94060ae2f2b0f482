"""Which steps share a transaction. Apply runs them so, and the plan's lock advice assumes it."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Code, Finding

RunsAlone = Callable[[str], bool]

_GAP = r"(?:\s|--[^\n]*\n|/\*[^*]*\*/)+"
_CONCURRENT = re.compile(
    rf"\s*((CREATE{_GAP}(UNIQUE{_GAP})?|DROP{_GAP})INDEX{_GAP}|REINDEX\b.*\b"
    rf"|ALTER{_GAP}TABLE\b[^']*\bDETACH{_GAP}PARTITION\b[^']*\b)CONCURRENTLY\b",
    re.IGNORECASE | re.DOTALL,
)
_OUTSIDE = re.compile(
    r"\s*(VACUUM|(CREATE|DROP)\s+(DATABASE|TABLESPACE)|ALTER\s+SYSTEM"
    r"|REINDEX\s+(SCHEMA|DATABASE|SYSTEM))\b",
    re.IGNORECASE,
)


class Batch(Struct, frozen=True):
    """Operations, then perhaps all of the phase's validations."""

    steps: tuple[Step, ...]
    # What opens the transaction; None when there can be none.
    begin: str | None = "BEGIN"
    # The script asked for this transaction, so it is never split.
    written: bool = False


def is_concurrent(sql: str) -> bool:
    """Whether PostgreSQL carries it out in several transactions of its own."""
    return bool(_CONCURRENT.match(sql))


def postgres_runs_alone(sql: str) -> bool:
    return is_concurrent(sql) or bool(_OUTSIDE.match(sql))


def batches(steps: Sequence[Step], runs_alone: RunsAlone) -> Iterator[Batch]:
    """The steps are those of one phase, or what is left of it."""
    start = 0
    while start < len(steps):
        first, later = steps[start], range(start + 1, len(steps))
        if first.validates:
            batch = Batch(tuple(steps[start:]), None)
        elif runs_alone(first.sql):
            batch = Batch((first,), None)
        elif first.verb == "begin":
            end = next((at + 1 for at in later if steps[at].verb == "commit"), len(steps))
            batch = Batch(tuple(steps[start:end]), first.sql, written=True)
        elif first.autocommit:
            batch = Batch((first,))
        else:
            ends = (at for at in later if steps[at].verb == "begin" or runs_alone(steps[at].sql))
            batch = Batch(tuple(steps[start : next(ends, len(steps))]))
        yield batch
        start += len(batch.steps)


def misplaced(
    steps: Sequence[Step], runs_alone: RunsAlone, *, transactional: bool
) -> Iterator[Finding]:
    """Statements that are sure to fail, or would part a change from its ledger entry."""
    for _, phase in groupby(steps, key=lambda step: step.phase):
        opened = None
        for step in phase:
            problem = None
            if step.validates and not step.only(act.Query, act.Unknown):
                problem = "is a validation, so it may only read"
            elif step.verb and not transactional:
                problem = "controls a transaction, and this engine has none"
            elif step.verb == "rollback":
                problem = "is a ROLLBACK, which would undo steps that the ledger calls done"
            elif step.verb == "begin" and opened:
                problem = f"opens a transaction inside that of {opened}"
            elif step.verb == "commit" and "chain" in step.words:
                problem = "chains transactions; write COMMIT and then BEGIN"
            elif step.verb in ("begin", "commit"):
                opened = step if step.verb == "begin" else None
            elif opened and runs_alone(step.sql):
                what = "uses CONCURRENTLY, which " if is_concurrent(step.sql) else ""
                problem = (
                    f"{what}cannot run inside the transaction that {opened} opens; "
                    "move it after the COMMIT"
                )
            if problem:
                yield Code.MALFORMED.finding(step=step, problem=problem)
        if opened:
            yield Code.NEVER_COMMITS.finding(step=opened)
