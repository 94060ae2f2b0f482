"""What a project knows of a database before a migration: its earlier files and its snapshots."""

from bisect import bisect_left
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import msgspec

from dpone_impact_dagster.changes import declared_engine, migration_name, natural_key
from dpone_impact_dagster.changes.background import Background, Inventory, inventory_of
from dpone_impact_dagster.changes.background.following import follow_migration
from dpone_impact_dagster.dialects import dialect_for, engine_named
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.snapshots import database_snapshot, save_snapshot
from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.project import MigrationFile, Project

# Those whose catalog apply can read.
INSPECTED_ENGINES = ("postgres", "duckdb", "clickhouse")


@dataclass
class _Reading:
    """An inventory of one target, as of some number of the project's files."""

    inventory: Inventory
    files: int = 0


class Backgrounds:
    def __init__(self, project: Project, history: History) -> None:
        self._project, self._history = project, history
        self._readings: dict[tuple[str, str], _Reading] = {}
        self._migrations: dict[tuple[MigrationFile, str], Migration | None] = {}
        self._catalogs: dict[tuple[bytes, str], list[Inventory]] = {}

    def of(self, file: MigrationFile, migration: Migration, target: ProjectTarget) -> Background:
        is_ours = target.apply != "external" and target.type in INSPECTED_ENGINES
        return Background(
            load_earlier=partial(self._earlier, file, target),
            load_catalogs=partial(self._saved_catalogs, target),
            # A pack says itself what is there.
            is_verified=is_ours and migration.pack is None,
            runs_again=file.name.startswith("R__") or bool(applied_as(self._history, file.name)),
            autocommit=target.apply == "external",
        )

    def save(self, snapshot: Snapshot, target: ProjectTarget) -> None:
        save_snapshot(self._project.store, snapshot, True, database_snapshot(target.name))

    @cached_property
    def _files(self) -> list[MigrationFile]:
        files = self._project.migrations().values() if self._project.declared else ()
        return [file for file in files if file.kind == "migration"]

    def _earlier(self, file: MigrationFile, target: ProjectTarget) -> list[Inventory]:
        """Asked in order, it follows each file once for all that come after it."""
        count = bisect_left(self._files, file.order, key=lambda other: other.order)
        reading = self._readings.get((target.name, target.type))
        if reading is None or reading.files > count:
            reading = _Reading(Inventory(dialect_for(target.type)))
            self._readings[target.name, target.type] = reading
        for earlier in self._files[reading.files : count]:
            if earlier.target in (None, target.name):
                self._follow(reading.inventory, earlier, target.type)
        reading.files = count
        reading.inventory.has_gaps |= any(program < file.order for program in self._programs)
        return [reading.inventory]

    def _follow(self, inventory: Inventory, file: MigrationFile, engine: str) -> None:
        if (file, engine) not in self._migrations:
            self._migrations[file, engine] = self._read(file, engine)
        migration = self._migrations[file, engine]
        if migration is None:
            inventory.has_gaps = True
        elif migration.engine == engine:
            follow_migration(inventory, migration)

    def _read(self, file: MigrationFile, engine: str) -> Migration | None:
        # The SQL of any other file could be had only by running its tool.
        if file.path.suffix.lower() in (".sql", ".json"):
            with suppress(InputError):
                declared = declared_engine(file.path)
                its_engine = engine_named(declared, file.path) if declared else engine
                return self._project.read_migration(file, its_engine)
        return None

    @cached_property
    def _programs(self) -> list[tuple[tuple[int, str], ...]]:
        """Where each migration in Go or Java stands, which may have made anything."""
        passed_over = self._project.passed_over() if self._project.declared else {}
        in_code = (path for path, why in passed_over.items() if why.has(Code.MIGRATION_IN_CODE))
        return [natural_key(migration_name(path)) for path in in_code]

    def _saved_catalogs(self, target: ProjectTarget) -> list[Inventory]:
        saved = [self._project.store.read(database_snapshot(target.name))]
        if isinstance(named := self._project.policy(None).sources.database, str):
            with suppress(OSError):
                saved.append(Path(named).read_bytes())
        return [catalog for data in saved if data for catalog in self._catalog(data, target.type)]

    def _catalog(self, data: bytes, engine: str) -> list[Inventory]:
        """None of a snapshot that cannot be read, which the plan reports as a source."""
        if (data, engine) not in self._catalogs:
            self._catalogs[data, engine] = []
            with suppress(msgspec.DecodeError):
                snapshot = msgspec.json.decode(data.removeprefix(BOM_UTF8), type=Snapshot)
                if snapshot.engine == engine:
                    self._catalogs[data, engine] = [inventory_of(snapshot, dialect_for(engine))]
        return self._catalogs[data, engine]
