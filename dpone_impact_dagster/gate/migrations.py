"""SQL scripts and dpone packs as proposals."""

import dataclasses
from functools import cache

from msgspec.structs import replace

from dpone_impact_dagster.changes import declared_engine, find_changes
from dpone_impact_dagster.changes.background import Background, inventory_of
from dpone_impact_dagster.dialects import engine_named
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.backgrounds import INSPECTED_ENGINES, Backgrounds
from dpone_impact_dagster.gate.conform_advice import conform_advice
from dpone_impact_dagster.gate.executors.base import Executor
from dpone_impact_dagster.gate.kinds import ProposalKind
from dpone_impact_dagster.gate.neighbours import among_its_neighbours, applied_revision
from dpone_impact_dagster.gate.overreach import changes_undone
from dpone_impact_dagster.gate.proposal import NO_HINTS, Hints, Proposal, manifests_for
from dpone_impact_dagster.gate.repeats import Repeats
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.connections import sole_target
from dpone_impact_dagster.project.manifests import Manifest
from dpone_impact_dagster.project.project import MigrationFile, Project
from dpone_impact_dagster.targets import Target


class Migrations(ProposalKind):
    def __init__(self, project: Project, history: History) -> None:
        self._project, self._history = project, history
        self._repeats = Repeats(project, history, self._content_id)
        self._backgrounds = Backgrounds(project, history)
        self._hints: dict[MigrationFile, Hints] = {}

    def read(self, file: MigrationFile, hints: Hints) -> Proposal:
        project = self._project
        given, named = hints.manifests()
        engine = _engine(project, file, hints, named)
        applied = applied_revision(self._history, file, engine)
        migration = applied or project.read_migration(file, engine)
        if given and given.engine != migration.engine:
            raise InputError(
                f"{file.path} is for {migration.engine}, "
                f"and the sink of {given.path} is {given.engine}"
            )
        if file.is_script and project.declared:
            migration = replace(migration, pack_id=self._repeats.id_of(file, migration.pack_id))
            migration = among_its_neighbours(project, self._history, file, migration)
        target = _target(project, file, migration.engine).connected_by(hints.connection)
        self._hints[file] = hints
        changes = find_changes(migration, self._backgrounds.of(file, migration, target))
        changes += changes_undone(self._history, migration.pack_id, migration.phase_names)
        manifests = manifests_for(project, file, migration, changes, hints)
        return Proposal(
            file=file,
            migration=migration,
            changes=changes,
            policy=project.policy(*manifests),
            manifest=next((manifest.path for manifest in (given, *manifests) if manifest), None),
            target=target,
            advice=conform_advice(migration, changes, project.relative(file.path)),
        )

    def background(self, proposal: Proposal) -> Background:
        known = self._backgrounds.of(proposal.file, proposal.migration, proposal.target)
        # Only the migration itself is checked against the live catalog.
        return dataclasses.replace(known, is_verified=False)

    def forerunners(self, proposal: Proposal) -> list[Migration]:
        dropped = [change for change in proposal.changes if change.kind == "drop_column"]
        if not dropped:
            return []
        return self._backgrounds.earlier_files(proposal.target).backfilling(proposal.file, dropped)

    def as_found(self, proposal: Proposal, database: Target, *, keep: bool) -> Proposal:
        """A plan may have taken a name for free, or an index for plain. The catalog decides."""
        file, migration, target = proposal.file, proposal.migration, proposal.target
        if target.type not in INSPECTED_ENGINES:
            return proposal
        snapshot = cache(database.snapshot)
        background = self._backgrounds.of(file, migration, target)
        planned = find_changes(migration, background)
        is_witnessed = database.transactional and not any(
            database.runs_alone(statement.sql) for statement in migration.statements
        )
        live = dataclasses.replace(
            background,
            load_catalogs=lambda: [inventory_of(snapshot(), database.dialect)],
            reads_stored_code=not is_witnessed,
        )
        found = find_changes(migration, live)
        if all(_is_among(change, proposal.changes) for change in found if change.risks):
            return proposal
        if keep:
            # From now on every plan knows it too, so that it can be approved.
            self._backgrounds.save(snapshot(), target)
            found = find_changes(migration, self._backgrounds.of(file, migration, target))
        changes = (*found, *(change for change in proposal.changes if change not in planned))
        hints = self._hints.get(file, NO_HINTS)
        manifests = manifests_for(self._project, file, migration, changes, hints)
        return replace(proposal, changes=changes, policy=self._project.policy(*manifests))

    def executor(self, proposal: Proposal) -> Executor:
        # The code that runs SQL takes longer to import than a small plan takes.
        from dpone_impact_dagster.gate.executors.external import ExternalExecutor
        from dpone_impact_dagster.gate.executors.ledger import LedgerExecutor

        executor = ExternalExecutor if proposal.target.apply == "external" else LedgerExecutor
        return executor(self._project, self._history, proposal, self.forerunners)

    def _content_id(self, file: MigrationFile) -> str:
        engine = _engine(self._project, file, NO_HINTS, None)
        return self._project.read_migration(file, engine).pack_id


def _is_among(change: Change, planned: tuple[Change, ...]) -> bool:
    def is_alike(other: Change) -> bool:
        if (other.statement, other.column) != (change.statement, change.column):
            return False
        tables = change.table, other.table
        is_same_table = tables[0].may_be(tables[1]) if tables[0] and tables[1] else not any(tables)
        return is_same_table and set(change.risks) <= set(other.risks)

    return any(map(is_alike, planned))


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


def _target(project: Project, file: MigrationFile, engine: str) -> ProjectTarget:
    target = project.targets.get(file.target or "") or sole_target(project, [engine], file.path)
    if target.type != engine:
        raise InputError(
            f"{file.path} is for {engine}, and its target {target.name} is {target.type}"
        )
    # Only its own tool can run a revision, and keep its own record of that.
    return target.but(apply="external") if file.revision else target
