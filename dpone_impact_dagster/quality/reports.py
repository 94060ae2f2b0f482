"""What came of checking one table."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.contracts.dimensions import Action
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.quality.actions import QUARANTINES, STOPS, ActionTaken, Responder
from dpone_impact_dagster.quality.runner import Result


class TableReport(Struct, frozen=True, kw_only=True):
    """`load` says what may become of a staging table, and is None for a published one."""

    table: TableName
    results: list[Result]
    actions: list[ActionTaken]
    load: Literal["accepted", "held", "rejected"] | None = None

    @property
    def in_breach(self) -> bool:
        if self.load:
            return self.load != "accepted"
        return any(result.is_error or stops_the_run(result) for result in self.results)


def stops_the_run(result: Result) -> bool:
    """A check that guards what follows it does so also when it cannot run."""
    guards = not set(result.check.actions).isdisjoint(STOPS)
    return guards and (result.status == "failed" or result.broken)


def fate_of_load(
    responder: Responder, actions: list[ActionTaken]
) -> Literal["accepted", "held", "rejected"]:
    if responder.asking_for(Action.REJECT_LOAD):
        return "rejected"
    moved = [taken for taken in actions if taken.action in QUARANTINES and taken.status == "done"]
    cured = {check for taken in moved for check in taken.checks}
    held = (
        stops_the_run(result) or result.broken or (result.is_error and result.check.id not in cured)
        for result in responder.results
    )
    return "held" if any(held) else "accepted"


def overall_status(reports: Sequence[TableReport]) -> str:
    results = [result for report in reports for result in report.results]
    if any(report.in_breach for report in reports):
        return "failed"
    if any(result.broken for result in results):
        return "error"
    if any(result.status == "failed" for result in results):
        return "warned"
    return "incomplete" if any(result.status == "not_run" for result in results) else "passed"
