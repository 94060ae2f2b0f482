"""What differs between two dbt manifests as a proposal: a pull request's, or a deployment's."""

from pathlib import Path

import msgspec
from msgspec.structs import asdict, replace

from dpone_impact_dagster.dbt.change import DbtChange, require_one_project
from dpone_impact_dagster.dbt.manifests import Manifest, read_catalogs, read_manifest
from dpone_impact_dagster.dbt.renames import Rename, renames_of
from dpone_impact_dagster.evidence.dbt import manifest_in_force, put_in_force
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import applied_as
from dpone_impact_dagster.gate.dbt_deployment import deployed, deployed_manifest, last_applied
from dpone_impact_dagster.gate.dbt_manifests import KnownSql
from dpone_impact_dagster.gate.dbt_renames import ProjectRenames
from dpone_impact_dagster.gate.executors.base import Executor
from dpone_impact_dagster.gate.executors.dbt import DbtExecutor, DeployedProposal
from dpone_impact_dagster.gate.kinds import Case, ProposalKind
from dpone_impact_dagster.gate.proposal import NO_HINTS, Hints, Proposal
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.impact.verdict import Circumstances
from dpone_impact_dagster.lineage.sources.dbt import files
from dpone_impact_dagster.lineage.sources.dbt_edits import in_neither, outdated
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.project import DBT_MODELS, MigrationFile, Project


class DbtChanges(ProposalKind):
    def __init__(self, project: Project, history: History, sources: EvidenceSources) -> None:
        self._project, self._history, self._sources = project, history, sources
        self._renames = ProjectRenames(project, history)

    def read(self, file: MigrationFile, hints: Hints) -> DeployedProposal:
        """The deployed manifest against the one in force, or else the change applied last."""
        store, policy = self._project.store, self._project.policy(None)
        in_force, paths = manifest_in_force(store), policy.sources.dbt_manifests
        if not (in_force and paths):
            raise InputError(f"No dbt manifest is in force. For {file.name}, pass --dbt-base.")
        found = deployed(store, paths, in_force, self._renames.on)
        proposal = self._proposal(found.change, policy, hints)
        if not proposal.changes:
            if applied := last_applied(store, paths, in_force, self._renames.on):
                proposal = self._proposal(applied, policy, hints)
            migration = replace(proposal.migration, pack_id=in_force.pack_id or proposal.pack_id)
            proposal = replace(proposal, migration=migration, is_past=True)
        return DeployedProposal(**asdict(proposal), deployed=found)

    def executor(self, proposal: Proposal) -> Executor:
        return DbtExecutor(self._project, self._history, proposal)

    def circumstances(self, case: Case) -> Circumstances:
        """Until a rename is made, nothing says that its new name will mean the old column."""
        change = case.proposal.dbt
        if not change or case.proposal.alongside or case.proposal.is_past:
            return Circumstances()
        waits = []
        for migration, keys in self._awaited(change).items():
            models = listed(change.comparison.head.built[key].name for key in sorted(keys))
            why = f"makes a rename that is followed by {models}"
            waits.append(Code.WAITS_FOR.finding(migration, why=why))
        return Circumstances(pauses=tuple(waits))

    def watched(self, proposal: Proposal) -> object:
        change = None if proposal.alongside or proposal.is_past else proposal.dbt
        return change and sorted(self._awaited(change))

    def between(
        self, base: Path, head: Path | None, hints: Hints, alongside: Proposal | None = None
    ) -> Proposal:
        """A pull request. With a migration `alongside`, the two are one change."""
        given, _ = hints.manifests()
        policy = alongside.policy if alongside else self._project.policy(given)
        base, old = files(base)[0], read_manifest(base)
        head, new = (files(head)[0], read_manifest(head)) if head else _configured(policy, old)
        if base.samefile(head):
            raise InputError(
                f"The base and the head are one file, {base}, so nothing could differ. Keep "
                "production's manifest in another folder than the one that dbt compiles into."
            )
        require_one_project((base, old), (head, new))
        if unseen := in_neither(old, head, new):
            raise InputError(outdated(head, unseen))
        known = KnownSql(self._project.store) if self._project.declared else None
        if known:
            known.fill(old)
            known.fill(new)

        def renames() -> list[Rename]:
            if alongside:
                schema = alongside.target.default_schema
                return renames_of(alongside.name, alongside.changes, schema)
            return self._renames.on(new.dialect.engine)

        change = DbtChange(old, new, read_catalogs((base, head)), renames, head, base)
        if known:
            known.learn_proposed(new, change.comparison.rewritten())
        return self._proposal(change, policy, hints, alongside)

    def put_first_in_force(self) -> None:
        """The first manifest changes nothing, nor does one that only follows applied renames."""
        store, paths = self._project.store, self._project.policy(None).sources.dbt_manifests
        if not (paths and all(path.exists() for path in paths)):
            return
        if not (in_force := manifest_in_force(store)):
            put_in_force(store, msgspec.json.encode(deployed_manifest(store, paths)), None, None)
            return
        change, manifest, _ = deployed(store, paths, in_force, self._renames.on)
        if change.comparison.follows and not self._awaited(change):
            proposal = self._proposal(change, self._project.policy(None), NO_HINTS)
            if not proposal.changes:
                put_in_force(store, manifest, in_force.pack_id, in_force.before)

    def held(self) -> list[str]:
        """dbt's selectors for the models that wait for their own change, or for a migration."""
        file = self._project.migrations().get(DBT_MODELS)
        if not (file and (proposal := self.read(file, NO_HINTS)).policy.enforced):
            return []
        change = proposal.deployed.change
        keys = [key for keys in self._awaited(change).values() for key in keys]
        return change.selectors(keys if proposal.is_past else [*keys, *change.changed_models()])

    def _awaited(self, change: DbtChange) -> dict[str, set[str]]:
        """Each of the project's migrations that is still to run, with the models that follow it."""
        awaited: dict[str, set[str]] = {}
        for key, renames in change.comparison.follows.items():
            for rename in renames:
                if not self._renames.is_made(rename):
                    awaited.setdefault(rename.migration, set()).add(key)
        return awaited

    def _proposal(
        self, change: DbtChange, policy: Policy, hints: Hints, alongside: Proposal | None = None
    ) -> Proposal:
        target = alongside.target if alongside else self._target(change.comparison.head, hints)
        manifest = alongside.manifest if alongside else hints.manifest
        changes = change.changes(
            lambda: self._sources.graph(policy.sources, target, manifest, change)
        )
        migration = Migration(
            name=DBT_MODELS,
            engine=target.type,
            pack_id=self._unused(change.content_id),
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

    def _unused(self, pack_id: str) -> str:
        """A change that is undone and then made again is a new one, with approvals of its own."""
        applied = applied_as(self._history, DBT_MODELS)
        while short(pack_id) in applied:
            pack_id = fingerprint((pack_id, "again"))
        return pack_id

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
