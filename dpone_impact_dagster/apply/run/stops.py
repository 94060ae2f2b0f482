"""The ways in which a run ends early."""

from typing import Literal

from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Finding


class Stop(Exception):
    """The run cannot go on. With a `step`, the ledger records it as that step's failure."""

    def __init__(
        self,
        status: Literal["blocked", "failed", "outcome_unknown"],
        *findings: Finding,
        step: Step | None = None,
        transient: bool = False,
    ) -> None:
        super().__init__(" ".join(finding.message for finding in findings))
        self.status, self.findings, self.step, self.transient = status, findings, step, transient


def blocked(code: str, message: str, step: Step | None = None) -> Stop:
    return Stop("blocked", Finding(code, message), step=step)


def outcome_unknown(step: Step, why: str) -> Stop:
    message = (
        f"Outcome unknown: {step} was started and never confirmed, and {why}. Look at the data, "
        f"then run `dpone-impact settle` on this migration with `--step {step.number} --ran` if "
        f"all of it took effect, or `--step {step.number} --not-ran` if none of it did or you "
        f"have undone it. Then apply again. The statement: {step.sql}"
    )
    return Stop("outcome_unknown", Finding("migration.outcome_unknown", message))
