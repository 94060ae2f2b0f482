"""The applies that a sensor should follow with a run."""

from collections.abc import Iterator
from datetime import timedelta

from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.execution import Stage

# A new sensor must not start a run for every migration of the past.
_RECENT = timedelta(days=1)


def recent_applies(bench: Workbench) -> Iterator[tuple[str, Plan]]:
    """Each with a run key of its own, so that a second apply after a rollback counts too."""
    history = bench.history
    for name in history.migrations:
        for applied in history.entries(name, (Stage.APPLIED,))[-1:]:
            if applied.at < bench.now() - _RECENT:
                continue
            if plan := history.store.plan(history.store.record(applied).impact_plan_id or ""):
                yield f"{name}:{applied.digest}", plan
