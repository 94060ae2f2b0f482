"""Finding a project's proposals: all of them in order, or one by its path or name."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dpone_impact_dagster.changes import (
    is_migration_file,
    migration_name,
    natural_key,
)
from dpone_impact_dagster.changes.formats.files import is_named_by_folder
from dpone_impact_dagster.changes.formats.layouts import Layout, layout_of
from dpone_impact_dagster.changes.formats.revisions import Revision, in_order, revision_in
from dpone_impact_dagster.changes.formats.scripts import first_release_id
from dpone_impact_dagster.dialects.registry import KNOWN_ENGINES
from dpone_impact_dagster.evidence.contracts import (
    in_force,
    taken_revisions,
)
from dpone_impact_dagster.evidence.dbt import manifest_in_force
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import open_starts, stages_of
from dpone_impact_dagster.model.documents import (
    is_document,
    read_text,
)
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.wording import listed, suggestion
from dpone_impact_dagster.project.config import (
    PROJECT_FILE,
    Folder,
)
from dpone_impact_dagster.project.migration_files import DBT_MODELS, MigrationFile, contract_file

if TYPE_CHECKING:
    from dpone_impact_dagster.project.project import Project


class Listing:
    def __init__(self, project: "Project") -> None:
        self._project = project

    @cached_property
    def migrations(self) -> dict[str, MigrationFile]:
        found: dict[str, MigrationFile] = {}
        for file in (*self._scripts_and_packs(), *self._revisions(), *self.contract_files()):
            if (other := found.setdefault(file.name, file)).path != file.path:
                found[file.name] = replace(other, namesakes=(*other.namesakes, file.path))
        for file in self._contracts_in_force():
            found.setdefault(file.name, file)
        if manifest := self._deployed_manifest():
            found[DBT_MODELS] = MigrationFile(DBT_MODELS, manifest)
        return {file.name: file for file in sorted(found.values(), key=lambda file: file.order)}

    @cached_property
    def passed_over(self) -> dict[Path, Finding]:
        return {p: why for _, layout in self._layouts for p, why in layout.passed_over.items()}

    def contract_files(self) -> list[MigrationFile]:
        project = self._project
        if not project.config.contracts:
            return []
        from dpone_impact_dagster.contracts import is_contract_file

        return [
            contract_file(path, folder.target)
            for folder in project.folders("contracts")
            for path in filter(is_contract_file, project.files_in(folder.path, "contracts"))
        ]

    def locate(self, given: str) -> MigrationFile:
        project, path = self._project, Path(given)
        if file := self._listed_at(path.resolve()):
            return file
        self._refuse_passed_over(given)
        if path.is_file() and _may_be_contract(path):
            listed = (f for f in self.contract_files() if f.path.resolve() == path.resolve())
            return next(listed, contract_file(path))
        if not (project.declared or path.exists() or path.suffix.lower() in (".sql", ".json")):
            raise InputError(
                f"{given}: no such file. A migration's name is enough only inside a project, "
                f"and there is no {PROJECT_FILE} here or above."
            )
        if path.is_file() or not project.declared or len(path.parts) > 1:
            folders, above = project.folders("migrations"), path.resolve().parents
            targets = (folder.target for folder in folders if project.path(folder.path) in above)
            return MigrationFile(migration_name(path), path, next(targets, None))
        return self._named(given)

    def names_of_version(self, version: str) -> list[str]:
        return [n for n in self.migrations if n.startswith((f"{version}_", f"{version}-"))]

    def _listed_at(self, place: Path) -> MigrationFile | None:
        for file in self.migrations.values():
            if place in (file.path, *file.namesakes) and (
                file.namesakes or file.kind == "migration"
            ):
                return file
            if is_named_by_folder(file.path) and place == file.path.parent:
                return file
        return None

    def _refuse_passed_over(self, given: str) -> None:
        place = Path(given).resolve()
        for path, why in self.passed_over.items():
            is_named = given in (path.name, migration_name(path)) and given not in self.migrations
            if is_named or place == path:
                raise InputError(why.message)

    def _named(self, given: str) -> MigrationFile:
        known, path = self.migrations, Path(given)
        if file := known.get(given) or known.get(migration_name(path)):
            return file
        versions = self.names_of_version(given) or [
            name for name, file in known.items() if file.revision and file.path.stem == path.stem
        ]
        if len(versions) == 1:
            return known[versions[0]]
        if versions:
            raise InputError(f"{given} can mean {listed(versions)}. Give the whole name.")
        raise InputError(f"{given}: no such file or migration. {suggestion(given, known)}")

    @cached_property
    def _layouts(self) -> list[tuple[Folder, Layout]]:
        project = self._project
        return [
            (f, layout_of(project.files_in(f.path, "migrations"), project.placeholders(f.target)))
            for f in project.folders("migrations")
            if f not in project.config.orm_folders
        ]

    def _scripts_and_packs(self) -> list[MigrationFile]:
        """The first release called a folder's script `migration` or `up`, and so ran only one.

        That one keeps the name that its records have.
        """
        files = [file for folder, layout in self._layouts for file in _listed(folder, layout)]
        nested = sorted((f for f in files if is_named_by_folder(f.path)), key=lambda f: f.order)
        if not nested:
            return files
        history, kept = History(self._project.store), {}
        for stem in {file.path.stem for file in nested} - {file.name for file in files}:
            tried = {*stages_of(history, stem), *(e.pack for e in open_starts(history, stem))}
            if tried and (file := next((f for f in nested if tried & _first_ids(f)), None)):
                kept[file] = replace(file, name=stem)
        return [kept.get(file, file) for file in files]

    def _revisions(self) -> Iterator[MigrationFile]:
        """One tool's revisions for one target are in one order, across all their folders."""
        series: dict[tuple[str, str | None], list[Revision]] = {}
        for folder in self._project.config.orm_folders:
            assert folder.tool
            paths = self._project.files_in(folder.path, "migrations")
            found = (revision_in(path, folder.tool) for path in paths)
            series.setdefault((folder.tool, folder.target), []).extend(filter(None, found))
        for (tool, target), revisions in series.items():
            for place, one in enumerate(in_order(revisions)):
                yield MigrationFile(
                    one.name, one.path, target, sorts_as=f"{tool}_{place}", revision=one
                )

    def _contracts_in_force(self) -> list[MigrationFile]:
        """Whether or not their files are there, because deleting one is a migration too."""
        project = self._project
        if not project.config.contracts:
            return []
        taken = taken_revisions(History(project.store))
        return [project.kept_contract(kept) for kept in in_force(taken).values()]

    def _deployed_manifest(self) -> Path | None:
        """It is a proposal once there is a manifest in force to compare it with."""
        deployed = self._project.policy(None).sources.dbt_manifests
        if not (deployed and manifest_in_force(self._project.store)):
            return None
        return deployed[0] / "manifest.json" if deployed[0].is_dir() else deployed[0]


def _listed(folder: Folder, layout: Layout) -> Iterator[MigrationFile]:
    # The files of a series trade places among themselves, and so leave all others where they are.
    places = {
        path: name
        for series in layout.series
        for path, name in zip(
            series, sorted(map(migration_name, series), key=natural_key), strict=True
        )
    }
    for path in layout.migrations:
        yield MigrationFile(migration_name(path), path, folder.target, sorts_as=places.get(path))


def _first_ids(file: MigrationFile) -> set[str]:
    try:
        text = read_text(file.path)
    except InputError:
        return set()
    return {short(first_release_id(text, engine) or "") for engine in KNOWN_ENGINES}


def _may_be_contract(path: Path) -> bool:
    # A pack is JSON too, and planning one should not wait for the import below.
    if not is_document(path) or (path.suffix.lower() == ".json" and is_migration_file(path)):
        return False
    from dpone_impact_dagster.contracts import is_contract_file

    return is_contract_file(path)
