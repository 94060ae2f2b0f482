"""What differs between two dbt manifests, as a proposal."""

from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.dbt.change import DbtChange
from dpone_impact_dagster.dbt.manifests import Manifest, read_manifest
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.executors.base import Executor
from dpone_impact_dagster.gate.executors.dbt import DbtExecutor
from dpone_impact_dagster.gate.kinds import ProposalKind
from dpone_impact_dagster.gate.proposal import Hints, Proposal
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.lineage.sources.dbt import files
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.project import DBT_MODELS, MigrationFile, Project


class DbtChanges(ProposalKind):
    def __init__(self, project: Project, history: History, sources: EvidenceSources) -> None:
        self._project, self._history, self._sources = project, history, sources

    def read(self, file: MigrationFile, hints: Hints) -> Proposal:
        raise InputError(f"{file.name} is what differs between two manifests. Pass --dbt-base.")

    def executor(self, proposal: Proposal) -> Executor:
        return DbtExecutor(self._project, self._history, proposal)

    def between(
        self, base: Path, head: Path | None, hints: Hints, alongside: Proposal | None = None
    ) -> Proposal:
        """With a migration `alongside`, the two are one change."""
        given, _ = hints.manifests()
        policy = alongside.policy if alongside else self._project.policy(given)
        old = (files(base)[0], read_manifest(base))
        new = (files(head)[0], read_manifest(head)) if head else _configured(policy, old[1])
        if old[0].samefile(new[0]):
            raise InputError(
                f"The base and the head are one file, {base}, so nothing could differ. Keep "
                "production's manifest in another folder than the one that dbt compiles into."
            )
        change = DbtChange(old, new, alongside.changes if alongside else ())
        return self._proposal(change, policy, hints, alongside)

    def _proposal(
        self, change: DbtChange, policy: Policy, hints: Hints, alongside: Proposal | None
    ) -> Proposal:
        comparison = change.comparison
        target = alongside.target if alongside else self._target(comparison.head, hints)
        manifest = alongside.manifest if alongside else hints.manifest
        changes = change.changes(self._sources.graph(policy.sources, target, manifest, change))
        migration = Migration(
            name=DBT_MODELS,
            engine=target.type,
            pack_id=comparison.content_id(),
            phases=(),
            warnings=change.warnings,
        )
        if alongside:
            migration = replace(
                alongside.migration,
                name=f"{alongside.name}+{DBT_MODELS}",
                pack_id=fingerprint((alongside.pack_id, migration.pack_id)),
                warnings=alongside.migration.warnings + migration.warnings,
            )
        return Proposal(
            file=MigrationFile(migration.name, change.head_path),
            migration=migration,
            changes=(*(alongside.changes if alongside else ()), *changes),
            policy=policy,
            manifest=manifest,
            target=target,
            advice=alongside.advice if alongside else (),
            dbt=change,
            alongside=alongside,
        )

    def _target(self, head: Manifest, hints: Hints) -> ProjectTarget:
        """dbt does not say which of several targets of one engine it builds in."""
        engine = head.dialect.engine if head.metadata.adapter_type else hints.engine
        targets = [t for t in self._project.targets.values() if engine in (None, t.type)]
        engine = engine or head.dialect.engine
        target = targets[0] if targets else ProjectTarget(name=engine, type=engine)
        return target.connected_by(hints.connection)


def _configured(policy: Policy, base: Manifest) -> tuple[Path, Manifest]:
    """The project's own manifest. Of a Mesh, the one of the base's project."""
    paths = policy.sources.dbt_manifests
    for path in paths:
        head = read_manifest(path)
        if len(paths) == 1 or head.metadata.project_name == base.metadata.project_name:
            return files(path)[0], head
    raise InputError("Pass --dbt-head, or name that project's manifest under sources.dbt_manifest.")
