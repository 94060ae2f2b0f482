"""What a person tells the gate has happened: baselines, abandoning and settling."""

from pathlib import Path

from dpone_impact_dagster.changes.formats.revisions import source_id
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import MigrationStatus
from dpone_impact_dagster.gate.baselines import in_dpone_ledger, up_to
from dpone_impact_dagster.gate.executors.base import Executor
from dpone_impact_dagster.gate.other_ids import unread_id
from dpone_impact_dagster.gate.proposal import NO_HINTS, Hints, Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Outcome, OutcomeStatus, Stage
from dpone_impact_dagster.project.project import MigrationFile, Project


class Records:
    def __init__(self, project: Project, history: History, proposals: Proposals) -> None:
        self._project, self._history, self._proposals = project, history, proposals

    def mark_applied(self, file: MigrationFile, hints: Hints, by: str, reason: str) -> Outcome:
        """Record it in the store, and in the ledger too when a connection is handed in."""
        return self._mark(file, self._to_mark(file, hints), hints, by, reason)

    def baseline(
        self, through: str | None, dpone_ledger: Path | None, hints: Hints, by: str, reason: str
    ) -> tuple[list[str], list[str]]:
        """Mark many as applied. Returns their names, and notes on those that stay pending."""
        if not self._project.declared:
            raise InputError(
                "This needs a project, to know the migrations. Run `dpone-impact init`."
            )
        files, notes = self._proposals.unfinished(), list[str]()
        if dpone_ledger:
            packs = [self._proposals.read(f) for f in files if f.path.suffix.lower() == ".json"]
            files, notes = in_dpone_ledger(packs, dpone_ledger)
        elif through:
            files = up_to(self._project, files, through)
        # Each result outdates what was read of the history, so the scripts are all read first.
        scripts = {file: self._to_mark(file, hints) for file in files if file.is_script}
        for file in files:
            read = scripts.get(file) or self._to_mark(file, hints)
            self._mark(file, read, hints, by, reason)
        return [file.name for file in files], notes

    def abandon(self, proposal: Proposal, by: str, reason: str) -> Outcome:
        executor = self._executor(proposal)
        return _kept(executor, executor.abandon(by, reason))

    def abandon_deleted(self, status: MigrationStatus, by: str, reason: str) -> Outcome:
        """Its file is gone, so only the store can hear of it."""
        pack_id = self._history.records(status.migration)[-1].pack_id
        return self._unread(status.migration, pack_id, "abandoned", by, reason)

    def settle(self, proposal: Proposal, step: int | None, ran: bool, by: str) -> Outcome:
        executor = self._executor(proposal)
        return _kept(executor, executor.settle(step, ran, by))

    def _to_mark(self, file: MigrationFile, hints: Hints) -> Proposal | str:
        """The proposal, or only an id for a file that is not read."""
        if file.revision and not self._history.entries(file.name):
            # Rendering each revision of a long history would take minutes.
            return source_id(file.revision)
        try:
            return self._proposals.read(file, hints)
        except InputError:
            is_listed_script = self._project.declared and file.is_script and not file.namesakes
            if not is_listed_script or hints != NO_HINTS:
                raise
            # An old script need not be readable to be part of the past.
            return unread_id(file)

    def _mark(
        self, file: MigrationFile, read: Proposal | str, hints: Hints, by: str, reason: str
    ) -> Outcome:
        if isinstance(read, str):
            return self._unread(file.name, read, "marked_applied", by, reason)
        executor = self._executor(read)
        return _kept(executor, executor.mark_applied(by, reason, in_ledger=bool(hints.connection)))

    def _executor(self, proposal: Proposal) -> Executor:
        return self._proposals.kind_of(proposal).executor(proposal)

    def _unread(
        self, name: str, pack_id: str, status: OutcomeStatus, by: str, reason: str
    ) -> Outcome:
        outcome = Outcome(
            status=status,
            migration=name,
            pack_id=pack_id,
            stage=Stage(status),
            finished_at=self._history.now(),
        ).decided_by(by, reason)
        self._history.add_result(outcome)
        return outcome


def _kept(executor: Executor, outcome: Outcome) -> Outcome:
    executor.keep(outcome)
    return outcome
