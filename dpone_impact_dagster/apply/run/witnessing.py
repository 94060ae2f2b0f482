"""Asking the engine what a transaction did, and the gate whether it may commit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from msgspec.structs import replace

from dpone_impact_dagster.apply.ledger.creations import Creations
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.run.stops import Stop
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.witnessed import is_harmful
from dpone_impact_dagster.model.execution import CommitJudge
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets import Target
from dpone_impact_dagster.targets.witness import Witness


class Witnessing:
    """Of one transaction. With no `judge`, what it did is only recorded."""

    def __init__(
        self, target: Target, ledger: Ledger, steps: Sequence[Step], judge: CommitJudge | None
    ) -> None:
        self._target, self._judge, self._steps = target, judge, steps
        self._done_before = dict(ledger.state.done)
        self._witness: Witness | None = None

    @contextmanager
    def watching(self, step: Step) -> Iterator[None]:
        # Not at BEGIN, because SET TRANSACTION must come before any query.
        if self._witness is None and not step.only(act.SessionSetting):
            self._witness = self._target.witness()
        with self._witness.watching(step) if self._witness else nullcontext():
            yield

    def so_far(self) -> tuple[()] | None:
        """For the record of a step whose changes are recorded with a later one's."""
        return () if self._witness else None

    def judged_changes(self, last: Step) -> tuple[WitnessedChange, ...] | None:
        """All that the transaction did, if the engine can tell. Raises if it must be undone."""
        if self._witness is None:
            return None
        ledger = self._target.ledger_table()
        seen = [
            replace(change, phase=last.phase)
            for change in self._witness.changes()
            if is_harmful(change) or not change.table.may_be(ledger)
        ]
        if self._judge and any(map(is_harmful, seen)):
            creations = Creations(self._done_before, self._steps)
            harm = [change for change in seen if is_harmful(change) and not creations.owns(change)]
            if refusals := self._judge(harm):
                raise Stop("blocked", *refusals, step=last)
        return tuple(seen)
