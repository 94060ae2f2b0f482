"""One environment of a project: its folders, targets and evidence store."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from dpone_impact_dagster.changes import (
    read_migration,
)
from dpone_impact_dagster.dialects import engine_named
from dpone_impact_dagster.evidence.contracts import (
    KeptRevision,
)
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.documents import (
    first_repeat,
    is_document,
    read_bytes,
    read_document,
)
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.variables import expand_variables
from dpone_impact_dagster.model.wording import suggestion
from dpone_impact_dagster.project.config import (
    PROJECT_FILE,
    EnvironmentConfig,
    Folder,
    ProjectConfig,
    ProjectTarget,
    TargetConfig,
)
from dpone_impact_dagster.project.listing import Listing
from dpone_impact_dagster.project.manifests import (
    Manifest,
    beside,
    manifest_in,
    merged,
    policy_of,
    read_layer,
)
from dpone_impact_dagster.project.migration_files import (
    DBT_MODELS,
    FileKind,
    MigrationFile,
    contract_file,
)
from dpone_impact_dagster.project.rendering import render

__all__ = [
    "DBT_MODELS",
    "PROJECT_FILE",
    "FileKind",
    "MigrationFile",
    "Project",
    "contract_file",
]

PROJECT_VARIABLE = "DPONE_IMPACT_PROJECT"
ENVIRONMENT_VARIABLE = "DPONE_IMPACT_ENVIRONMENT"
DEFAULT_ENVIRONMENT = "default"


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
        self._listing = Listing(self)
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
        return self._listing.migrations

    def passed_over(self) -> dict[Path, Finding]:
        """The files among the migrations that are neither judged nor run, each with why."""
        return self._listing.passed_over

    def read_migration(self, file: MigrationFile, engine: str) -> Migration:
        """As it would run on its target, with that target's placeholders filled in."""
        if file.revision:
            key = file.revision, engine, read_bytes(file.path)
            if key not in self._rendered:
                folder = next(
                    f
                    for f in self.config.orm_folders
                    if file.path.is_relative_to(self.path(f.path))
                )
                self._rendered[key] = render(file.revision, engine, folder, self.file)
            return self._rendered[key]
        migration = read_migration(file.path, engine, self.placeholders(file.target, engine))
        return replace(migration, name=file.name)

    def placeholders(self, target: str | None, engine: str | None = None) -> dict[str, str]:
        """Those of the named target, or else of the only one that could be meant."""
        named = (t for t in self.targets.values() if target in (None, t.name))
        meant = [t for t in named if engine in (None, t.type)]
        return meant[0].placeholders if len(meant) == 1 else {}

    def kept_contract(self, kept: KeptRevision) -> MigrationFile:
        return MigrationFile(kept.name, self.root / kept.path, kept.target)

    def contract_files(self) -> list[MigrationFile]:
        return self._listing.contract_files()

    def locate(self, given: str | Path) -> MigrationFile:
        """Find a migration by its path or, inside a project, by its name."""
        return self._listing.locate(str(given))

    def names_of_version(self, version: str) -> list[str]:
        """`V2` stands for `V2__note`, and not for `V20__amount`."""
        return self._listing.names_of_version(version)

    def folders(self, key: str) -> list[Folder]:
        return [Folder(path=f) if isinstance(f, str) else f for f in getattr(self.config, key)]

    @cached_property
    def manifests(self) -> list[Manifest]:
        return [manifest for path in self.manifest_files() if (manifest := manifest_in(path))]

    def manifest_files(self) -> list[Path]:
        files = (
            path for entry in self.config.manifests for path in self.files_in(entry, "manifests")
        )
        return [path for path in files if is_document(path) and path != self.file]

    def approval_files(self) -> list[Path]:
        folder = self.config.approvals
        # Git keeps no empty folder, so this one may not exist yet.
        if not (folder and self.path(folder).exists()):
            return []
        return list(filter(is_document, self.files_in(folder, "approvals")))

    def files_in(self, written: str, key: str) -> Iterator[Path]:
        """All but the hidden ones, in a folder that is listed under `key`."""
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


def project_file(path: Path) -> Path:
    file = path / PROJECT_FILE if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{file} does not exist. `dpone-impact init` writes one.")
    return file


def nearest_project_file(folders: Iterable[Path]) -> Path | None:
    return next(filter(Path.is_file, (folder / PROJECT_FILE for folder in folders)), None)
