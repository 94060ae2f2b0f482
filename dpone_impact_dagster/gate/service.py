"""What one command or one Dagster step works with: a project, its history and a clock."""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RECORD_FORMAT, RESULTS, Record
from dpone_impact_dagster.gate.proposals import Hints, Proposal, read_proposal
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.lineage import Graph
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.project.project import MigrationFile, Project

if TYPE_CHECKING:
    from dpone_impact_dagster.gate.contracts.registry import Book, Step
    from dpone_impact_dagster.gate.ordering import Queue


class Workbench:
    """`run_id` is the Dagster run at work. `trusts` can leave stored approvals uncounted."""

    def __init__(
        self,
        project: Project,
        *,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        run_id: str | None = None,
        trusts: Callable[[Record], bool] = lambda _: True,
    ) -> None:
        self.project = project
        self.now = clock
        self.run_id = run_id
        self.trusts = trusts
        # Graphs that are loaded already, so that planning many migrations reads each source once.
        self.graphs: dict[bytes, tuple[object, Graph]] = {}
        self.filed_approvals: dict[Path, Approval | Finding] | None = None
        self.queue: Queue | None = None
        self.contract_books: dict[Path | None, Book] = {}
        # By id. A record about one of these puts its contracts in the store.
        self.contract_steps: dict[str, Step] = {}
        self._proposals: dict[MigrationFile, Proposal] = {}

    @cached_property
    def history(self) -> History:
        return History(self.project.store)

    def forget(self) -> None:
        """Drop all that was read, so that the next question sees the present."""
        self.__dict__.pop("history", None)
        self.graphs.clear()
        self._proposals.clear()
        self.contract_books.clear()
        self.filed_approvals = self.queue = None

    def proposal(self, given: str | Path | MigrationFile, hints: Hints | None = None) -> Proposal:
        file = given if isinstance(given, MigrationFile) else self.project.locate(given)
        if self.project.declared and hints is None:
            if file not in self._proposals:
                self._proposals[file] = self._read(file, Hints())
            return self._proposals[file]
        hints = hints or Hints()
        if not (self.project.declared or hints.manifest):
            hints = replace(hints, pointers=[*hints.pointers, *self._planned_with(file)])
        return self._read(file, hints)

    def stage(self, proposal: Proposal) -> Stage:
        return self.history.stage(proposal.name, proposal.pack_id)

    def phases_done(self, proposal: Proposal, stage: Stage) -> tuple[str, ...]:
        """As the last result that left it at that stage says."""
        result = self.history.latest(proposal.name, (stage,), proposal.pack_id)
        return result.outcome.phases_done if result and result.outcome else ()

    def record(self, kind: str, migration: str, pack_id: str, **content: Any) -> Record:
        # File names sort by time, so no entry may sort before one that it knows of.
        earliest = [
            entry.at + timedelta(microseconds=1) for entry in self.history.entries(migration)[-1:]
        ]
        record = Record(
            schema_version=RECORD_FORMAT,
            kind=kind,
            migration=migration,
            pack_id=pack_id,
            at=max([self.now(), *earliest]),
            run_id=self.run_id,
            **content,
        )
        if kind in RESULTS and (step := self.contract_steps.get(pack_id)):
            from dpone_impact_dagster.gate.contracts.registry import keep

            keep(self, step)
            self._proposals.clear()
            self.contract_books.clear()
        self.history.add(record)
        if kind in RESULTS:
            self.queue = None
        return record

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), self.project.root)).as_posix()

    def _read(self, file: MigrationFile, hints: Hints) -> Proposal:
        if not file.is_contract:
            return read_proposal(self.project, file, hints)
        from dpone_impact_dagster.gate.contracts.registry import contract_proposal

        return contract_proposal(self, file, hints)

    def _planned_with(self, file: MigrationFile) -> list[Path]:
        planned = self.history.latest(file.name, ("planned",))
        if planned and planned.manifest and planned.path == self.relative(file.path):
            return [self.project.root / planned.manifest]
        return []
