"""What stands between a step and the data."""

from collections.abc import Collection, Sequence

from dpone_impact_dagster.apply import events
from dpone_impact_dagster.apply.ledger import Ledger
from dpone_impact_dagster.apply.rebuilds import lives_in, rebuilds_in, reopening
from dpone_impact_dagster.apply.steps import Step
from dpone_impact_dagster.apply.stops import Stop
from dpone_impact_dagster.apply.validations import Check
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.targets import Target


class Stale(Exception):
    """The shadow table must be filled again."""

    def __init__(self, reopening: events.Reopened) -> None:
        self.reopening = reopening


class Guard:
    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        migration: Migration,
        steps: Sequence[Step],
        accept_loss: Collection[str] = (),
    ) -> None:
        self._target, self._ledger, self.steps = target, ledger, steps
        self._lives = lives_in(steps)
        self.rebuilds = list(rebuilds_in(self._lives))
        self.warnings: list[Finding] = []
        self.passed: list[str] = []

    def look_ahead(self, coming: Sequence[Step], earlier: Sequence[Step] = ()) -> list[Finding]:
        return []

    def before(self, step: Step, batch: Sequence[Step]) -> None:
        pass

    def after_failed(self, check: Check, problem: str) -> None:
        finding = Finding(f"validation_failed:{check[0].name}", f"A validation failed: {problem}.")
        raise Stop("failed", finding, step=check[0])

    def redo(self, step: Step) -> events.Reopened | None:
        for life in self._lives:
            if step in life.writes:
                why = f"{step} was cut short"
                return reopening(self._target, life, self.steps, self._ledger.history, why)
        return None
