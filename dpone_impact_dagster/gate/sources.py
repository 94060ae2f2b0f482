"""The evidence of who reads what: its graphs, and the snapshots of its live sources."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.dialects import engine_named
from dpone_impact_dagster.evidence.snapshots import (
    DAGSTER_SNAPSHOT,
    database_snapshot,
    save_snapshot,
)
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.impact.planner import with_default_owner
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.impact.roles import with_teams_of_roles
from dpone_impact_dagster.lineage.loading import Reader
from dpone_impact_dagster.lineage.sources.dbt import read as read_dbt_projects
from dpone_impact_dagster.model.blast_radius import BlastRadius
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.manifests import read_manifest
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import Target, can_execute, read_connection

if TYPE_CHECKING:
    from dpone_impact_dagster.dbt.change import DbtChange


def with_owners(radius: BlastRadius, graph: lineage.Graph, policy: Policy) -> BlastRadius:
    """A consumer that names no owner belongs to its database role's team, or else the default."""
    radius = with_teams_of_roles(radius, graph.roles, policy)
    return replace(radius, consumers=with_default_owner(radius.consumers, policy))


class EvidenceSources:
    def __init__(self, project: Project, orchestrator: Orchestrator | None = None) -> None:
        self._project, self._orchestrator = project, orchestrator or Orchestrator()
        # Planning many migrations reads each source once.
        self._graphs: dict[object, tuple[object, lineage.Graph]] = {}

    def forget(self) -> None:
        self._graphs.clear()

    def graph_of(self, proposal: Proposal) -> lineage.Graph:
        """For a dbt change it is the head's, so that a reader which it mends is not broken."""
        return self.graph(proposal.policy.sources, proposal.target, proposal.manifest, proposal.dbt)

    def graph(
        self,
        sources: Sources,
        target: ProjectTarget,
        manifest: Path | None,
        dbt: "DbtChange | None" = None,
    ) -> lineage.Graph:
        located = self.located(sources, target)
        # Each dpone manifest has a graph of its own, so only the last is kept for each dbt project.
        key = (dbt, located.dbt_manifest, tuple(located.aliases.items()), target.type)
        loaded_for, graph = self._graphs.get(key, (None, None))
        if graph is None or loaded_for != (located, manifest):
            read_dbt = self._dbt_reader(located.dbt_manifests, dbt)
            graph = lineage.load_graph(located, target.type, manifest, graph, read_dbt)
            self._graphs[key] = ((located, manifest), graph)
        return graph

    def _dbt_reader(self, paths: list[Path], change: "DbtChange | None") -> Reader | None:
        if change:
            return partial(change.describe, paths)
        if not (paths and self._project.declared):
            return None
        from dpone_impact_dagster.gate.dbt_manifests import KnownSql

        return partial(read_dbt_projects, paths, load=KnownSql(self._project.store).load)

    def located(self, sources: Sources, target: ProjectTarget) -> Sources:
        """Turn each `true` into the files that it stands for."""
        project = self._project
        if sources.manifests is True and project.config.manifests:
            sources = sources.but(manifests=tuple(map(str, project.manifest_files())))
        if sources.database is True:
            stored = project.store.local_path(database_snapshot(target.name))
            sources = sources.but(database=str(stored))
        if sources.dagster is True:
            sources = sources.but(dagster=str(project.store.local_path(DAGSTER_SNAPSHOT)))
        return sources

    def consumers(self, name: str, manifest: Path | None, engine: str | None) -> BlastRadius:
        """Who reads a table or a column. Of several engines, the one that knows most answers."""
        project, dotted = self._project, f".{name.casefold()}."
        loading = (m for m in project.manifests if m.table and f".{m.table}.".casefold() in dotted)
        given = read_manifest(manifest) if manifest else next(loading, None)
        if not (given or project.declared):
            raise InputError(
                "Pass --manifest, or run inside a project, to say where the evidence is."
            )
        engine = given.engine if given else engine and engine_named(engine, "--engine")
        targets = [target for target in project.targets.values() if engine in (None, target.type)]
        if not targets:
            if not engine:
                raise InputError(f"{project.file} has no target. Say which engine with --engine.")
            targets = [ProjectTarget(name=engine, type=engine)]
        found = (
            self.readers(name, project.policy(given), t, given.path if given else None)
            for t in targets
        )
        return max(found, key=lambda radius: len(radius.consumers))

    def readers(
        self, name: str, policy: Policy, target: ProjectTarget, manifest: Path | None
    ) -> BlastRadius:
        graph = self.graph(policy.sources, target, manifest)
        return with_owners(lineage.readers(graph, name), graph, policy)

    def refresh(self, proposals: Sequence[Proposal]) -> list[Finding]:
        """Save the live sources again. A target that is busy or down keeps its last snapshot."""
        for setting in {proposal.policy.sources.dagster for proposal in proposals}:
            self.save_assets(setting)
        unread = []
        live = {p.target.name: p for p in proposals if p.policy.sources.database is True}
        for name, proposal in live.items():
            try:
                if proposal.target.connection:
                    self._read_catalog(proposal.target, proposal.policy.sources)
            except ImpactError as error:
                unread.append(error.finding.worded(f"The catalog of {name} was not read."))
        return unread

    def save_assets(self, setting: bool | str) -> None:
        if setting and (snapshot := self._orchestrator.assets()):
            save_snapshot(self._project.store, snapshot, setting, DAGSTER_SNAPSHOT)
            self.forget()

    def save_catalog(self, database: Target, target: ProjectTarget, sources: Sources) -> str:
        self.forget()
        snapshot, stored_as = database.snapshot(sources.query_log), database_snapshot(target.name)
        if self._project.declared:
            from dpone_impact_dagster.gate.drift_baselines import note_snapshot

            note_snapshot(self._project.store, target.name, sources.database, database, snapshot)
        return save_snapshot(self._project.store, snapshot, sources.database, stored_as)

    def save_catalogs(self, manifest: Path | None, connection: Path | None) -> dict[str, str]:
        """Each target's name, with where its snapshot went."""
        given = read_manifest(manifest) if manifest else None
        sources = self._project.policy(given).sources
        engine = read_connection(connection).type if connection else given and given.engine
        targets = [t for t in self._project.targets.values() if engine in (None, t.type)]
        if connection and engine:
            targets = targets or [ProjectTarget(name=engine, type=engine)]
        targets = [target.connected_by(connection) for target in targets]
        targets = [target for target in targets if target.connection and can_execute(target.type)]
        if not targets:
            raise InputError("No target has a connection. Pass --target-connection.")
        if len(targets) > 1 and (connection or isinstance(sources.database, str)):
            raise InputError(
                f"One snapshot cannot stand for the targets {listed(t.name for t in targets)}. "
                "Use `sources.database: true`."
            )
        return {target.name: self._read_catalog(target, sources) for target in targets}

    def _read_catalog(self, target: ProjectTarget, sources: Sources) -> str:
        with connect(self._project, target, read_only=True) as database:
            return self.save_catalog(database, target, sources)
