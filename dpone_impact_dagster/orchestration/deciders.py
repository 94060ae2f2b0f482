"""Who it is that decides in a run, and what proves that."""

from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.orchestration.deployment import StepContext, failure
from dpone_impact_dagster.orchestration.hosting import is_dagster_plus


def decider(step: StepContext, policy: Policy, typed: str) -> str:
    """Dagster+ says who launched a run. Anywhere else, any caller can set that tag."""
    if "dagster/backfill" in step.run.tags or step.run.parent_run_id:
        raise failure(
            "A backfill or a re-execution would repeat a decision that nobody has just made. "
            "Launch a new run from its link."
        )
    if not is_dagster_plus():
        return typed
    if not (launcher := step.run.tags.get("user")):
        raise failure(
            "Dagster+ names nobody as this run's launcher. Launch it yourself, in the UI."
        )
    if not policy.speaks_for(launcher, typed):
        raise failure(
            f"{launcher} launched this run, and cannot decide as {typed}. Type {launcher}, or "
            "the name of a team that lists it among its members."
        )
    return launcher


def proof() -> str | None:
    return "Dagster+ login" if is_dagster_plus() else None
