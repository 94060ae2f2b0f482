"""Where one migration stands: its ledger events, folded."""

from collections.abc import Iterable

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.model.execution import Authorization, Stage
from dpone_impact_dagster.model.tables import TableName


class LedgerState:
    def __init__(self, recorded: Iterable[events.Event] = ()) -> None:
        self.authorization: Authorization | None = None
        self.done: dict[int, events.Done] = {}
        self.in_doubt: events.Intent | None = None
        self.failures: dict[int, events.Failed] = {}
        self.phases_done: list[str] = []
        self.witnessed: dict[tuple[int, TableName], events.Witnessed] = {}
        # Step to the statement that must empty its table before it runs again.
        self.to_clear: dict[int, str] = {}
        self.ending: events.Event | None = None
        for event in recorded:
            self.add(event)

    def add(self, event: events.Event) -> None:
        match event:
            case events.Authorized():
                self.authorization, self.ending = event.authorization, None
            case events.Intent():
                self.in_doubt = event
                self.failures.pop(event.step, None)
            case events.Done():
                self.done[event.step], self.in_doubt = event, None
                self.failures.pop(event.step, None)
            case events.NotRun():
                self.in_doubt = None
                if event.by:
                    self.failures.pop(event.step, None)
            case events.Failed():
                self.failures[event.step] = event
            case events.Witnessed():
                self.witnessed[event.step, event.table] = event
            case events.Reopened():
                self.in_doubt = None
                for step in event.steps:
                    self.done.pop(step, None)
                if event.clear:
                    self.to_clear[event.steps[0]] = event.clear
            case events.Cleared():
                self.to_clear = {n: sql for n, sql in self.to_clear.items() if sql != event.sql}
            case events.PhaseDone():
                self.phases_done.append(event.phase)
            case events.RolledBack():
                self.ending, self.authorization, self.phases_done = event, None, []
                self.witnessed = {k: w for k, w in self.witnessed.items() if w.step in self.done}
            case events.Applied() | events.Marked() | events.Abandoned():
                self.ending = event

    @property
    def stage(self) -> Stage:
        match self.ending:
            case events.Applied():
                return Stage.APPLIED
            case events.Marked():
                return Stage.MARKED
            case events.Abandoned():
                return Stage.ABANDONED
            case events.RolledBack():
                return Stage.ROLLED_BACK
        return Stage.PARTIAL if self.done or self.in_doubt or self.phases_done else Stage.PENDING

    @property
    def started(self) -> list[events.Done | events.Intent]:
        return [*self.done.values(), *filter(None, [self.in_doubt])]

    def has_started(self, step: int) -> bool:
        return step in self.done or (self.in_doubt is not None and self.in_doubt.step == step)
