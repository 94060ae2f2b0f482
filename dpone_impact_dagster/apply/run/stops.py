"""The ways in which a run ends early."""

from typing import Literal

from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Code, Finding, sentences


class Stop(Exception):
    """The run cannot go on. With a `step`, the ledger records it as that step's failure."""

    def __init__(
        self,
        status: Literal["blocked", "failed", "outcome_unknown"],
        *findings: Finding,
        step: Step | None = None,
        transient: bool = False,
    ) -> None:
        super().__init__(sentences(findings))
        self.status, self.findings, self.step, self.transient = status, findings, step, transient


def blocked(finding: Finding, step: Step | None = None) -> Stop:
    return Stop("blocked", finding, step=step)


def outcome_unknown(step: Step, why: str) -> Stop:
    return Stop(
        "outcome_unknown",
        Code.OUTCOME_UNKNOWN.finding(step=step, why=why, number=step.number, sql=step.sql),
    )
