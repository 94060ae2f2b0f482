"""A proposed change in its setting: its changes, its policy and its target."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from dpone_impact_dagster.changes import touched_tables
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.manifests import Manifest, beside, read_manifest
from dpone_impact_dagster.project.project import MigrationFile, Project

if TYPE_CHECKING:
    from dpone_impact_dagster.dbt.change import DbtChange


class Hints(Struct, frozen=True, kw_only=True):
    """What a caller knows beyond the project. None of it is needed inside one."""

    manifest: Path | None = None
    # Manifests that earlier plans point to, the most trusted first.
    pointers: tuple[Path, ...] = ()
    engine: str | None = None
    connection: Path | None = None

    def manifests(self) -> tuple[Manifest | None, Manifest | None]:
        """The manifest that was given, and the one that best names the engine."""
        given = read_manifest(self.manifest) if self.manifest else None
        return given, given or next(map(read_manifest, filter(Path.is_file, self.pointers)), None)


NO_HINTS = Hints()
# No migration's name ends so, since `x.rollback.sql` is taken for an undo file.
ROLLBACK_SUFFIX = ".rollback"


class Proposal(Struct, frozen=True, kw_only=True, dict=True):
    file: MigrationFile
    migration: Migration
    changes: tuple[Change, ...]
    policy: Policy
    manifest: Path | None
    target: ProjectTarget
    # Recommendations beyond those of its changes.
    advice: tuple[str, ...] = ()
    # It is in force or superseded, whatever the history says under this name.
    is_past: bool = False
    # It undoes the migration in `file`.
    is_rollback: bool = False
    # For a change to dbt models: the two manifests, and the migration that comes with them.
    dbt: "DbtChange | None" = None
    alongside: "Proposal | None" = None

    @property
    def name(self) -> str:
        return self.migration.name

    @property
    def pack_id(self) -> str:
        return self.migration.pack_id

    @cached_property
    def tables(self) -> tuple[TableName, ...] | None:
        """All that the SQL touches, or None when that can be any table."""
        if any(change.table is None and change.risks for change in self.changes):
            return None
        changed = {change.table for change in self.changes if change.table}
        return tuple(sorted(changed.union(touched_tables(self.migration))))

    @cached_property
    def names(self) -> frozenset[str]:
        """The bare names of `tables`; none when a whole schema is among them."""
        names = frozenset(table.name.casefold() for table in self.tables or ())
        return frozenset() if EVERY_TABLE in names else names


def manifests_for(
    project: Project,
    file: MigrationFile,
    migration: Migration,
    changes: Sequence[Change],
    hints: Hints,
) -> list[Manifest | None]:
    """For each changed table, the project's manifest that loads it, or None.

    One that is handed in comes last. It can add to the project's policy, and never lowers it.
    """
    pack, pointers = migration.pack, list(filter(Path.is_file, hints.pointers))
    tables = {change.table for change in changes if change.table}
    if pack:
        harmed = {change.table for change in changes if change.table and change.risks}
        tables = {pack.table, *harmed} - {pack.shadow_table}
    found = guarding(project, migration.engine, tables, changes)
    if hints.manifest:
        given, has_defaults = read_manifest(hints.manifest), project.defaults is not None
        return [*(m for m in found if m != given and (m or has_defaults)), given]
    if any(found) or project.defaults is not None:
        return found or [None]
    if pack and pack.manifest_hint and (hinted := beside(file.path, pack.manifest_hint)).is_file():
        pointers.insert(0, hinted)
    fitting = (m for m in map(read_manifest, pointers) if m.engine == migration.engine)
    return [next(fitting, None)]


def guarding(
    project: Project, engine: str, tables: Iterable[TableName], changes: Sequence[Change]
) -> list[Manifest | None]:
    """The manifests whose policies apply. None stands for the project's own."""
    found: list[Manifest | None] = []
    for table in sorted(tables):
        loading: list[Manifest | None] = [m for m in project.manifests if m.loads(engine, table)]
        found += [m for m in loading or [None] if m not in found]
    anywhere = [change for change in changes if change.table is None]
    if any(change.hazard is Hazard.UNKNOWN for change in anywhere):
        own_policy = (m for m in project.manifests if m.engine == engine and m.schema_impact)
        found += [m for m in own_policy if m not in found]
    return [*found, None] if anywhere else found
