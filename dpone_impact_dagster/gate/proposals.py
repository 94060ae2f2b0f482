"""The project's proposals: reading each by its kind, and telling which are finished."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.status import MigrationStatus, last_seen_as, stages_of, status_of
from dpone_impact_dagster.gate.kinds import ProposalKind
from dpone_impact_dagster.gate.proposal import NO_HINTS, Hints, Proposal
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.project.project import FileKind, MigrationFile, Project


class Proposals:
    def __init__(
        self, project: Project, history: History, kind_named: Callable[[FileKind], ProposalKind]
    ) -> None:
        self._project, self._history, self._kind_named = project, history, kind_named
        self._read: dict[tuple[MigrationFile, int], Proposal] = {}

    def kind_of(self, proposal: Proposal) -> ProposalKind:
        return self._kind_named(proposal.file.kind)

    def kinds_with_a_say(self, proposal: Proposal) -> list[ProposalKind]:
        kinds = dict.fromkeys((proposal.file.kind, *self._project.kinds))
        return [self._kind_named(kind) for kind in kinds]

    def read(self, file: MigrationFile, hints: Hints = NO_HINTS) -> Proposal:
        if file.namesakes:
            raise InputError(
                f"{file.path} and {listed(file.namesakes)} have the same name, and a migration is "
                "known by its name. Rename one."
            )
        if not (self._project.declared or hints.manifest):
            hints = replace(hints, pointers=(*hints.pointers, *self._planned_with(file)))
        if hints != NO_HINTS:
            return self._kind_named(file.kind).read(file, hints)
        key = file, self._history.revision
        if key not in self._read:
            self._read[key] = self._kind_named(file.kind).read(file, hints)
        return self._read[key]

    def status(self, proposal: Proposal) -> MigrationStatus:
        return status_of(self._history, proposal.name, proposal.pack_id)

    def is_finished(self, file: MigrationFile) -> bool:
        """A script is finished by name. dpone writes each new pack for a table to the same file."""
        stages = stages_of(self._history, file.name)
        if file.namesakes:
            return False
        if file.is_script and any(stage.is_applied for stage in stages.values()):
            return True
        # Most of a long history is passed over here, without reading its files.
        if file.kind == "migration" and not any(stage.finished for stage in stages.values()):
            return False
        try:
            proposal = self.read(file)
        except InputError:
            last = stages.get(last_seen_as(self._history, file.name), Stage.PENDING)
            return file.kind == "migration" and last.finished
        return proposal.is_past or stages.get(short(proposal.pack_id), Stage.PENDING).finished

    def unfinished(self, kind: FileKind | None = None) -> list[MigrationFile]:
        """The project's proposals that still need something, in order."""
        files = (f for f in self._project.migrations().values() if kind in (None, f.kind))
        return [file for file in files if not self.is_finished(file)]

    def _planned_with(self, file: MigrationFile) -> list[Path]:
        """Outside a project, a later command finds the manifest through the file's last plan."""
        planned = self._history.latest(file.name, [RecordKind.PLANNED])
        if planned and planned.manifest and planned.path == self._project.relative(file.path):
            return [self._project.root / planned.manifest]
        return []
