"""What a project knows of a database before a migration: its earlier files and its snapshots."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from dpone_impact_dagster.changes.background import Background, Inventory, inventory_of
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.snapshots import database_snapshot, save_snapshot
from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.gate.earlier_files import EarlierFiles
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.project import MigrationFile, Project

# Those whose catalog apply can read.
INSPECTED_ENGINES = ("postgres", "duckdb", "clickhouse")


class Backgrounds:
    def __init__(self, project: Project, history: History) -> None:
        self._project, self._history = project, history
        self._earlier: dict[tuple[str, str], EarlierFiles] = {}
        # For each target, the history's revision at which its snapshots were read.
        self._catalogs: dict[str, tuple[int, list[Inventory]]] = {}

    def earlier_files(self, target: ProjectTarget) -> EarlierFiles:
        key = target.name, target.type
        if key not in self._earlier:
            self._earlier[key] = EarlierFiles(self._project, *key)
        return self._earlier[key]

    def of(self, file: MigrationFile, migration: Migration, target: ProjectTarget) -> Background:
        earlier = self.earlier_files(target)
        is_ours = target.apply != "external" and target.type in INSPECTED_ENGINES
        # Where Flyway applies, nothing tells us of the earlier runs of a repeatable file.
        may_have_run = file.name.startswith("R__") and target.connection is None
        return Background(
            load_earlier=lambda: [earlier.before(file)],
            glance_at_earlier=partial(earlier.glance, file),
            load_catalogs=partial(self._catalogs_of, target),
            # A pack says itself what is there.
            is_verified=is_ours and migration.pack is None,
            runs_again=may_have_run or bool(applied_as(self._history, file.name)),
            autocommit=target.apply == "external",
        )

    def save(self, snapshot: Snapshot, target: ProjectTarget) -> None:
        save_snapshot(self._project.store, snapshot, True, database_snapshot(target.name))
        self._catalogs.pop(target.name, None)

    def _catalogs_of(self, target: ProjectTarget) -> list[Inventory]:
        revision, catalogs = self._catalogs.get(target.name, (0, []))
        if revision != self._history.revision:
            catalogs = [inventory_of(s, dialect_for(target.type)) for s in self._snapshots(target)]
            self._catalogs[target.name] = self._history.revision, catalogs
        return catalogs

    def _snapshots(self, target: ProjectTarget) -> Iterator[Snapshot]:
        """One that cannot be read proves nothing. Where it is a source, the plan reports it."""
        saved = [self._project.store.read(database_snapshot(target.name))]
        if isinstance(named := self._project.policy(None).sources.database, str):
            with suppress(OSError):
                saved.append(Path(named).read_bytes())
        for data in filter(None, saved):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                snapshot = msgspec.json.decode(data.removeprefix(BOM_UTF8), type=Snapshot)
                if snapshot.engine == target.type:
                    yield snapshot
