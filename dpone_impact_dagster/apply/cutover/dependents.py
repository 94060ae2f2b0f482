"""Asking the live catalog, whatever the plan knew, what a swap by RENAME would leave behind."""

from collections.abc import Sequence

from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.impact.dependents import left_behind
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.targets import Target


def stranded(
    target: Target, steps: Sequence[Step], coming: Sequence[Step], recorded: LedgerState
) -> list[Finding]:
    renames = [step for step in steps if step.does(act.RenameTable)]
    if target.dialect.engine != "postgres" or not any(step in coming for step in renames):
        return []
    # Once a name has moved, the catalog no longer shows which table had it.
    if any(recorded.has_started(step.number) for step in renames):
        return []
    return list(left_behind(steps, target.snapshot()))
