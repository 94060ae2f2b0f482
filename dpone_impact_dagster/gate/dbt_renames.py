"""The renames among a project's migrations. A dbt model that only follows one is not changed."""

from dpone_impact_dagster.dbt.renames import Rename, renames_of
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import status_of
from dpone_impact_dagster.gate.migrations import Migrations
from dpone_impact_dagster.gate.proposal import NO_HINTS
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.project.project import MigrationFile, Project


class ProjectRenames:
    def __init__(self, project: Project, history: History) -> None:
        self._project, self._history = project, history
        self._migrations = Migrations(project, history)

    def on(self, engine: str) -> list[Rename]:
        """In order, applied or not, without those whose names a later migration disturbs."""
        found: list[Rename] = []
        for file in self._project.migrations().values():
            try:
                if not self._may_bear_on(file, found):
                    continue
                proposal = self._migrations.read(file, NO_HINTS)
            except InputError:
                found = []
                continue
            stage = status_of(self._history, file.name, proposal.pack_id).stage
            if proposal.target.type == engine and stage != Stage.ABANDONED:
                found = [r for r in found if not any(map(r.is_disturbed_by, proposal.changes))]
                found += renames_of(file.name, proposal.changes, proposal.target.default_schema)
        return found

    def is_made(self, rename: Rename) -> bool:
        """By the very SQL that the migration's file has now."""
        proposal = self._migrations.read(self._project.migrations()[rename.migration], NO_HINTS)
        status = status_of(self._history, proposal.name, proposal.pack_id)
        phases = {change.phase for change in proposal.changes if change.kind.startswith("rename_")}
        return status.stage.is_applied or phases <= set(status.phases_done)

    def _may_bear_on(self, file: MigrationFile, renames: list[Rename]) -> bool:
        """Most of a long history is passed over without being parsed."""
        if file.kind != "migration" or file.revision:
            return False
        text = read_text(file.path).casefold()
        return "rename" in text or any(one.table.name.casefold() in text for one in renames)
