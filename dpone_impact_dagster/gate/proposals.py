"""A migration in its setting: its changes, its policy and its target."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.changes import (
    declared_engine,
    find_changes,
    read_migration,
    touched_tables,
)
from dpone_impact_dagster.dialects.dialect import engine_named
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName
from dpone_impact_dagster.project.config import TargetConfig
from dpone_impact_dagster.project.manifests import Manifest, beside, policy_of, read_manifest
from dpone_impact_dagster.project.project import MigrationFile, Project

if TYPE_CHECKING:
    from dpone_impact_dagster.gate.contracts.registry import Step


class Hints(Struct, frozen=True, kw_only=True):
    """What a caller knows beyond the project. None of it is needed inside one."""

    manifest: Path | None = None
    # Manifests that earlier plans point to, the most trusted first.
    pointers: Sequence[Path] = ()
    engine: str | None = None
    connection: Path | None = None


class Proposal(Struct, frozen=True, kw_only=True, dict=True):
    path: Path
    migration: Migration
    changes: tuple[Change, ...]
    policy: Policy
    manifest: Path | None
    target_name: str
    target: TargetConfig
    # Set where the migration is a contract's new version, and has no SQL.
    contract: "Step | None" = None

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


def read_proposal(project: Project, file: MigrationFile, hints: Hints = Hints()) -> Proposal:  # noqa: B008
    given = read_manifest(hints.manifest) if hints.manifest else None
    pointers = [pointer for pointer in hints.pointers if pointer.is_file()]
    engine = _engine(project, file, hints, given or next(map(read_manifest, pointers), None))
    migration = read_migration(file.path, engine)
    if given and given.engine != migration.engine:
        raise InputError(
            f"{file.path} is for {migration.engine}, and the sink of {given.path} is {given.engine}"
        )
    changes = find_changes(migration)
    manifests = [given] if given else manifests_for(project, file, migration, changes, pointers)
    target_name, target = _target(project, file, migration.engine)
    if hints.connection:
        target = replace(target, connection=str(hints.connection.resolve()))
    return Proposal(
        path=file.path,
        migration=migration,
        changes=changes,
        policy=policy_of(project.defaults, manifests, project.settings.floor),
        manifest=next((manifest.path for manifest in manifests if manifest), None),
        target_name=target_name,
        target=target,
    )


def _engine(project: Project, file: MigrationFile, hints: Hints, manifest: Manifest | None) -> str:
    engines = {target.type for target in project.targets.values()}
    engine = (
        declared_engine(file.path)
        or (project.targets[file.target].type if file.target else None)
        or hints.engine
        or (manifest.engine if manifest else None)
        or (engines.pop() if len(engines) == 1 else None)
    )
    if not engine:
        raise InputError(
            f"{file.path}: nothing says which engine this SQL is for. Pass --manifest or --engine, "
            "give its folder a target in impact.yaml, or start it with a line such as "
            "`-- dpone-impact: engine postgres`."
        )
    return engine_named(engine, file.path)


def manifests_for(
    project: Project,
    file: MigrationFile,
    migration: Migration,
    changes: Sequence[Change],
    pointers: list[Path],
) -> list[Manifest | None]:
    """For each changed table, the project's manifest that loads it, or None."""
    pack = migration.pack
    tables = [pack.table] if pack else sorted({c.table for c in changes if c.table})
    found: list[Manifest | None] = []
    for table in tables:
        loading: list[Manifest | None] = [
            m for m in project.manifests if m.loads(migration.engine, table)
        ]
        found += [m for m in loading or [None] if m not in found]
    if any(found) or project.defaults is not None:
        reaches_further = not found or any(change.table is None for change in changes)
        return [*found, None] if reaches_further else found
    if pack and pack.manifest_hint and (hinted := beside(file.path, pack.manifest_hint)).is_file():
        pointers.insert(0, hinted)
    fitting = (m for m in map(read_manifest, pointers) if m.engine == migration.engine)
    return [next(fitting, None)]


def _target(project: Project, file: MigrationFile, engine: str) -> tuple[str, TargetConfig]:
    if file.target:
        target = project.targets[file.target]
        if target.type != engine:
            raise InputError(
                f"{file.path} is for {engine}, and its target {file.target} is {target.type}"
            )
        return file.target, target
    fitting = [(name, target) for name, target in project.targets.items() if target.type == engine]
    if len(fitting) > 1:
        raise InputError(
            f"{file.path} could go to {' or '.join(name for name, _ in fitting)}. "
            f"In {project.file}, write its folder as {{path: ..., target: ...}}."
        )
    return fitting[0] if fitting else (engine, TargetConfig(type=engine))
