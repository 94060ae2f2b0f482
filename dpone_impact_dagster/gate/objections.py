"""The rejections and revocations that wait in Dagster's queue."""

from dpone_impact_dagster.evidence.objections import note_objections, noted_objections
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.gate.orchestrator import Orchestrator


class QueuedObjections:
    """Read them before the history, so that an objection shows in one of the two."""

    def __init__(self, store: Store, orchestrator: Orchestrator) -> None:
        self._store, self._orchestrator = store, orchestrator
        self.reload()

    def reload(self) -> None:
        queued = self._orchestrator.queued_objections()
        # A migration's name, to the id of the run.
        self.runs = noted_objections(self._store) if queued is None else queued

    def share(self) -> None:
        note_objections(self._store, self.runs)
