"""Telling a listener which step runs, and how far a long one is."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.execution import StepReport
from dpone_impact_dagster.targets import SqlError, Target

Listener = Callable[[StepReport], None]
INTERVAL_SECONDS = 10.0


@contextmanager
def announced(target: Target, step: Step, listener: Listener | None) -> Iterator[None]:
    if listener is None:
        yield
        return
    report = StepReport(
        number=step.number,
        name=step.name,
        phase=step.phase,
        operation_type="validation" if step.validates else "sql",
        sql=step.sql,
        status="started",
    )
    over = threading.Event()

    def beat() -> None:
        seconds = 0.0
        while not over.wait(INTERVAL_SECONDS):
            seconds += INTERVAL_SECONDS
            said = [f"running for {seconds:.0f} s"]
            with suppress(SqlError):
                said += filter(None, [target.activity()])
            listener(replace(report, activity=", ".join(said)))

    listener(report)
    watcher = threading.Thread(target=beat, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
