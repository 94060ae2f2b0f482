"""One environment of a project: its folders, targets and evidence store."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.changes import (
    is_migration_file,
    migration_name,
    natural_key,
    read_migration,
)
from dpone_impact_dagster.changes.formats.files import SortKey, is_named_by_folder
from dpone_impact_dagster.changes.formats.layouts import Layout, layout_of
from dpone_impact_dagster.changes.formats.revisions import Revision, in_order, revision_in
from dpone_impact_dagster.changes.formats.scripts import first_release_id
from dpone_impact_dagster.dialects import engine_named
from dpone_impact_dagster.dialects.registry import KNOWN_ENGINES
from dpone_impact_dagster.evidence.contracts import (
    CONTRACT_SUFFIX,
    KeptRevision,
    in_force,
    taken_revisions,
)
from dpone_impact_dagster.evidence.dbt import manifest_in_force
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import open_starts, stages_of
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.documents import first_repeat, read_bytes, read_document, read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.variables import expand_variables
from dpone_impact_dagster.model.wording import suggestion
from dpone_impact_dagster.project.config import (
    EnvironmentConfig,
    Folder,
    MigrationFolder,
    ProjectConfig,
    ProjectTarget,
    TargetConfig,
)
from dpone_impact_dagster.project.manifests import (
    Manifest,
    beside,
    manifest_in,
    merged,
    policy_of,
    read_layer,
)
from dpone_impact_dagster.project.rendering import render

PROJECT_FILE = "impact.yaml"
PROJECT_VARIABLE = "DPONE_IMPACT_PROJECT"
ENVIRONMENT_VARIABLE = "DPONE_IMPACT_ENVIRONMENT"
DEFAULT_ENVIRONMENT = "default"
# The name of every change to the dbt project, as a pack has one name for each change to its table.
DBT_MODELS = "dbt.models"
FileKind = Literal["migration", "contract", "dbt"]


class MigrationFile(Struct, frozen=True):
    name: str
    path: Path
    # The target that its folder names, if it does.
    target: str | None = None
    # Other files of the project that have its name. None of them can be told apart, or applied.
    namesakes: tuple[Path, ...] = ()
    # The name that it sorts as, where its tool has an order of its own.
    sorts_as: str | None = None
    # Where it is Alembic's or Django's, and not SQL.
    revision: Revision | None = None

    @property
    def order(self) -> SortKey:
        return natural_key(self.sorts_as or self.name)

    @property
    def is_script(self) -> bool:
        return self.path.suffix.lower() == ".sql"

    @property
    def kind(self) -> FileKind:
        if self.name.rpartition("+")[2] == DBT_MODELS and not self.is_script:
            return "dbt"
        is_contract = self.name.endswith(CONTRACT_SUFFIX) and not self.is_script
        return "contract" if is_contract else "migration"


class Project:
    """With no `impact.yaml`, the working folder serves as a project that declares nothing."""

    def __init__(
        self,
        file: Path | None = None,
        environment: str | None = None,
        connections: Mapping[str, Mapping[str, object]] | None = None,
    ) -> None:
        self.declared = file is not None
        self.file = (file or Path(PROJECT_FILE)).resolve()
        self.root = self.file.parent
        document = (read_document(self.file) or {}) if file else {}
        self.config = read_settings(document, ProjectConfig, self.file)
        self.environment = self._chosen(environment or os.environ.get(ENVIRONMENT_VARIABLE))
        self.settings = self.config.environments.get(self.environment, EnvironmentConfig())
        block = self.config.schema_impact
        self.defaults = None if block is None else read_layer(block, self.file, "schema_impact")
        self.targets = self._targets(connections or {})
        self._rendered: dict[object, Migration] = {}
        self._check_references()

    @classmethod
    def at(cls, path: Path, environment: str | None = None) -> "Project":
        return cls(project_file(path), environment)

    @classmethod
    def around(cls, path: Path | None, environment: str | None = None) -> "Project":
        """The project that the variable names, or that holds `path` or the working folder."""
        if named := os.environ.get(PROJECT_VARIABLE):
            return cls.at(Path(named), environment)
        here = Path.cwd()
        folders = (*(path.resolve().parents if path else ()), here, *here.parents)
        return cls(nearest_project_file(folders), environment)

    @property
    def dagster_url(self) -> str:
        url = self.settings.dagster_url or self.config.dagster_url or ""
        return expand_variables(url, f"{self.file}: dagster_url").rstrip("/")

    @cached_property
    def store(self) -> Store:
        return self.store_of(self.environment)

    def store_of(self, environment: str) -> Store:
        own = self.config.environments.get(environment, EnvironmentConfig()).evidence
        location = own or self.config.evidence or ".dpone-impact/evidence"
        if not own and environment != DEFAULT_ENVIRONMENT:
            location = f"{location.rstrip('/')}/environments/{quote(environment, safe='')}"
        location = expand_variables(location, f"{self.file}: evidence")
        return Store(location if "://" in location else self.path(location))

    def path(self, written: str) -> Path:
        return beside(self.file, written)

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), self.root)).as_posix()

    def policy(self, *manifests: Manifest | None) -> Policy:
        """For the tables that these manifests load. None stands for a table that has none."""
        return policy_of(self.defaults, manifests, self.settings.floor)

    @property
    def rehearses(self) -> bool:
        """Whether the policy of any table asks for a rehearsal."""
        return any(self.policy(manifest).rehearse for manifest in (None, *self.manifests))

    @property
    def kinds(self) -> list[FileKind]:
        return ["migration", "contract"] if self.config.contracts else ["migration"]

    def migrations(self) -> dict[str, MigrationFile]:
        """By name, in the order in which they are applied."""
        return self._migrations

    @cached_property
    def _migrations(self) -> dict[str, MigrationFile]:
        found: dict[str, MigrationFile] = {}
        scripts = [file for folder, layout in self._layouts for file in _listed(folder, layout)]
        files = (*self._named_as_recorded(scripts), *self._revisions(), *self.contract_files())
        for file in files:
            if (other := found.setdefault(file.name, file)).path != file.path:
                found[file.name] = replace(other, namesakes=(*other.namesakes, file.path))
        # Deleting a contract's file is a migration too.
        if self.config.contracts:
            for kept in in_force(taken_revisions(History(self.store))).values():
                found.setdefault(kept.name, self.kept_contract(kept))
        if (deployed := self.policy(None).sources.dbt_manifests) and manifest_in_force(self.store):
            manifest = deployed[0] / "manifest.json" if deployed[0].is_dir() else deployed[0]
            found[DBT_MODELS] = MigrationFile(DBT_MODELS, manifest)
        return {file.name: file for file in sorted(found.values(), key=lambda file: file.order)}

    @cached_property
    def _layouts(self) -> list[tuple[Folder, Layout]]:
        return [
            (f, layout_of(self._files(f.path, "migrations"), self._placeholders(f.target)))
            for f in self.folders("migrations")
            if f not in self._orm_folders
        ]

    @cached_property
    def _orm_folders(self) -> list[MigrationFolder]:
        return [f for f in self.config.migrations if isinstance(f, MigrationFolder) and f.tool]

    def _revisions(self) -> Iterator[MigrationFile]:
        """One tool's revisions for one target are in one order, across all their folders."""
        series: dict[tuple[str, str | None], list[Revision]] = {}
        for folder in self._orm_folders:
            assert folder.tool
            found = (revision_in(p, folder.tool) for p in self._files(folder.path, "migrations"))
            series.setdefault((folder.tool, folder.target), []).extend(filter(None, found))
        for (tool, target), revisions in series.items():
            for place, one in enumerate(in_order(revisions)):
                yield MigrationFile(one.name, one.path, target, (), f"{tool}_{place}", one)

    def _named_as_recorded(self, files: list[MigrationFile]) -> list[MigrationFile]:
        """Release 0.1 called a folder's script `migration` or `up`, and so could run only one.

        That one keeps the name that its records have.
        """
        nested = sorted((f for f in files if is_named_by_folder(f.path)), key=lambda f: f.order)
        if not nested:
            return files
        history, kept = History(self.store), {}
        for stem in {file.path.stem for file in nested} - {file.name for file in files}:
            tried = {*stages_of(history, stem), *(e.pack for e in open_starts(history, stem))}
            if tried and (file := next((f for f in nested if tried & self._first_ids(f)), None)):
                kept[file] = replace(file, name=stem)
        return [kept.get(file, file) for file in files]

    def _first_ids(self, file: MigrationFile) -> set[str]:
        try:
            text = read_text(file.path)
        except InputError:
            return set()
        return {short(first_release_id(text, engine) or "") for engine in KNOWN_ENGINES}

    def passed_over(self) -> dict[Path, Finding]:
        """The files among the migrations that are neither judged nor run, each with why."""
        return {p: why for _, layout in self._layouts for p, why in layout.passed_over.items()}

    def read_migration(self, file: MigrationFile, engine: str) -> Migration:
        """As it would run on its target, with that target's placeholders filled in."""
        if file.revision:
            key = file.revision, engine, read_bytes(file.path)
            if key not in self._rendered:
                folder = next(
                    f for f in self._orm_folders if file.path.is_relative_to(self.path(f.path))
                )
                self._rendered[key] = render(file.revision, engine, folder, self.file)
            return self._rendered[key]
        migration = read_migration(file.path, engine, self._placeholders(file.target, engine))
        return replace(migration, name=file.name)

    def _placeholders(self, target: str | None, engine: str | None = None) -> dict[str, str]:
        """Those of the named target, or else of the only one that could be meant."""
        named = (t for t in self.targets.values() if target in (None, t.name))
        meant = [t for t in named if engine in (None, t.type)]
        return meant[0].placeholders if len(meant) == 1 else {}

    def kept_contract(self, kept: KeptRevision) -> MigrationFile:
        return MigrationFile(kept.name, self.root / kept.path, kept.target)

    def contract_files(self) -> list[MigrationFile]:
        if not self.config.contracts:
            return []
        from dpone_impact_dagster.contracts import is_contract_file

        return [
            contract_file(path, folder.target)
            for folder in self.folders("contracts")
            for path in filter(is_contract_file, self._files(folder.path, "contracts"))
        ]

    def locate(self, given: str | Path) -> MigrationFile:
        """Find a migration by its path or, inside a project, by its name."""
        path = Path(given)
        place = path.resolve()
        for listed_file in self.migrations().values():
            if place in (listed_file.path, *listed_file.namesakes) and (
                listed_file.namesakes or listed_file.kind == "migration"
            ):
                return listed_file
            if is_named_by_folder(listed_file.path) and place == listed_file.path.parent:
                return listed_file
        for other, why in self.passed_over().items():
            is_named = str(given) in (other.name, migration_name(other))
            if place == other or (is_named and str(given) not in self.migrations()):
                raise InputError(why.message)
        if path.is_file() and _may_be_contract(path):
            listed = (f for f in self.contract_files() if f.path.resolve() == path.resolve())
            return next(listed, contract_file(path))
        if not (self.declared or path.exists() or path.suffix.lower() in (".sql", ".json")):
            raise InputError(
                f"{given}: no such file. A migration's name is enough only inside a project, "
                f"and there is no {PROJECT_FILE} here or above."
            )
        if path.is_file() or not self.declared or len(path.parts) > 1:
            holding = [
                f for f in self.folders("migrations") if self.path(f.path) in path.resolve().parents
            ]
            return MigrationFile(migration_name(path), path, holding[0].target if holding else None)
        known = self.migrations()
        if file := known.get(str(given)) or known.get(migration_name(path)):
            return file
        versions = self.names_of_version(str(given)) or [
            name for name, file in known.items() if file.revision and file.path.stem == path.stem
        ]
        if len(versions) == 1:
            return known[versions[0]]
        hint = suggestion(given, versions or known)
        raise InputError(f"{given}: no such file or migration. {hint}")

    def names_of_version(self, version: str) -> list[str]:
        """`V2` stands for `V2__note`, and not for `V20__amount`."""
        return [n for n in self.migrations() if n.startswith((f"{version}_", f"{version}-"))]

    def folders(self, key: str) -> list[Folder]:
        return [Folder(path=f) if isinstance(f, str) else f for f in getattr(self.config, key)]

    @cached_property
    def manifests(self) -> list[Manifest]:
        return [manifest for path in self.manifest_files() if (manifest := manifest_in(path))]

    def manifest_files(self) -> list[Path]:
        files = (
            path for entry in self.config.manifests for path in self._files(entry, "manifests")
        )
        return [path for path in files if _is_document(path) and path != self.file]

    def approval_files(self) -> list[Path]:
        folder = self.config.approvals
        # Git keeps no empty folder, so this one may not exist yet.
        if not (folder and self.path(folder).exists()):
            return []
        return list(filter(_is_document, self._files(folder, "approvals")))

    def _files(self, written: str, key: str) -> Iterator[Path]:
        top = self.path(written)
        if top.is_file():
            yield top
        elif not top.is_dir():
            raise InputError(f"{self.file}: {key}: {top} does not exist")
        for folder, subfolders, names in os.walk(top):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))

    def _chosen(self, name: str | None) -> str:
        known = list(self.config.environments)
        if not self.declared or name in known:
            return name or DEFAULT_ENVIRONMENT
        if name is None and len(known) < 2:
            return known[0] if known else DEFAULT_ENVIRONMENT
        if name is None:
            raise InputError(
                f"{self.file} has the environments {', '.join(known)}. "
                f"Pick one with --environment or {ENVIRONMENT_VARIABLE}."
            )
        if name == DEFAULT_ENVIRONMENT and not known:
            return name
        raise InputError(f"{self.file} has no environment {name!r}. {suggestion(name, known)}")

    def _targets(self, connections: Mapping[str, Mapping[str, object]]) -> dict[str, ProjectTarget]:
        targets = {}
        for name in {**self.config.targets, **self.settings.targets}:
            under, over = self.config.targets.get(name, {}), self.settings.targets.get(name, {})
            # Half of one environment's connection must never be mixed with half of another's.
            block = merged({**under, "connection": None} if "connection" in over else under, over)
            if isinstance(block.get("connection"), dict):
                block.setdefault("type", block["connection"].get("type"))
            key = f"environments.{self.environment}.targets" if over else "targets"
            target = read_settings(block, TargetConfig, self.file, f"{key}.{name}")
            connection = dict(connections[name]) if name in connections else target.connection
            engine = engine_named(target.type, f"{self.file}: targets.{name}")
            fields = dict(target) | {"type": engine, "connection": connection}
            targets[name] = ProjectTarget(name=name, **fields)
        return targets

    def _check_references(self) -> None:
        for folder in (
            f for key in ("migrations", "contracts", "conformed") for f in self.folders(key)
        ):
            if folder.target and folder.target not in self.targets:
                hint = suggestion(folder.target, self.targets)
                raise InputError(f"{self.file}: there is no target {folder.target!r}. {hint}")
        environments = self.config.environments
        for name, settings in environments.items():
            if settings.after and settings.after not in environments.keys() - {name}:
                hint = suggestion(settings.after, environments.keys() - {name})
                raise InputError(f"{self.file}: environments.{name}.after: {hint}")
        stores = (settings.evidence for settings in environments.values() if settings.evidence)
        if shared := first_repeat(stores):
            raise InputError(f"{self.file}: two environments share the evidence store {shared}")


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


def contract_file(path: Path, target: str | None = None) -> MigrationFile:
    name = re.sub(r"(?i)\.odcs$", "", path.stem) + CONTRACT_SUFFIX
    return MigrationFile(name, path, target)


def _may_be_contract(path: Path) -> bool:
    # A pack is JSON too, and planning one should not wait for the import below.
    if not _is_document(path) or (path.suffix.lower() == ".json" and is_migration_file(path)):
        return False
    from dpone_impact_dagster.contracts import is_contract_file

    return is_contract_file(path)


def project_file(path: Path) -> Path:
    file = path / PROJECT_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{file} does not exist. `dpone-impact init` writes one.")
    return file


def nearest_project_file(folders: Iterable[Path]) -> Path | None:
    return next(filter(Path.is_file, (folder / PROJECT_FILE for folder in folders)), None)


def _is_document(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml", ".json")
