"""The part of the lock advice that is worth a warning, and statements that are sure to fail."""

from collections.abc import Iterator, Sequence

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.locks import safe_forms
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.transactions import misplaced, postgres_runs_alone
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.locks import LockAdvice
from dpone_impact_dagster.model.snapshots import Snapshot

_APPLIED_HERE = ("postgres", "duckdb", "clickhouse")


def hazards(advice: Sequence[LockAdvice]) -> Iterator[Finding]:
    for entry in advice:
        words = {
            "statement": entry.statement,
            "doing": entry.doing,
            "size": f" ({entry.size})" if entry.size else "",
            "lock": entry.lock,
            "whom": entry.holds_out,
            "safe_form": " ".join(filter(None, (entry.probe_sentence, entry.safe_form))),
        }
        if entry.held_through:
            words |= {"later": entry.held_through, "safe_form": safe_forms.COMMIT_BETWEEN}
            yield Code.LOCK_HELD_THROUGH.finding(entry.table, **words)
        elif entry.is_blocking:
            yield Code.LOCK_BLOCKS.finding(entry.table, **words)
        elif entry.work == "rewrite":
            yield Code.MUTATION_REWRITES.finding(entry.table, **words)


def unknown_locks(advice: Sequence[LockAdvice]) -> Iterator[Finding]:
    unknown = (entry for entry in advice if entry.holds_out == "unknown")
    return (Code.LOCK_UNKNOWN.finding(statement=entry.statement) for entry in unknown)


def sure_to_fail(steps: Sequence[Step], snapshot: Snapshot | None) -> Iterator[Finding]:
    engine = steps[0].dialect.engine if steps else None
    if engine not in _APPLIED_HERE:
        return

    def runs_alone(sql: str) -> bool:
        return engine == "postgres" and postgres_runs_alone(sql)

    for finding in misplaced(steps, runs_alone, transactional=engine != "clickhouse"):
        yield Code.SURE_TO_FAIL.finding(refusal=finding.message)
    relations = snapshot.relations if snapshot else ()
    partitioned = [relation.table for relation in relations if relation.kind == "partitioned"]
    for step in steps:
        for index in step.each(act.CreateIndex):
            if index.concurrently and any(map(step.full(index.table).may_be, partitioned)):
                yield Code.CONCURRENT_ON_PARTITIONS.finding(
                    index.table, statement=step.number, safe_form=safe_forms.INDEX_PARTITIONS
                )
