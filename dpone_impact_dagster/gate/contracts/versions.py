"""A contract's versions as proposals: each is a revision of the version before it."""

from collections.abc import Collection, Iterator
from pathlib import Path

from dpone_impact_dagster.contracts.contract import Contract
from dpone_impact_dagster.contracts.evolution.diff import as_changes
from dpone_impact_dagster.contracts.odcs.reading import is_contract_file
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RESPONSES, Delivery, RecordKind
from dpone_impact_dagster.evidence.status import status_of
from dpone_impact_dagster.gate.conform_advice import contract_advice
from dpone_impact_dagster.gate.contracts.checks import Checks
from dpone_impact_dagster.gate.contracts.deprecations import Deprecations, owed
from dpone_impact_dagster.gate.contracts.obligations import adherence_of
from dpone_impact_dagster.gate.contracts.registry import (
    ContractProposal,
    ContractRegistry,
    Revision,
    target_of,
)
from dpone_impact_dagster.gate.contracts.remedies import Remedies
from dpone_impact_dagster.gate.executors.base import Executor
from dpone_impact_dagster.gate.executors.contract import ContractExecutor
from dpone_impact_dagster.gate.inspection import Inspection
from dpone_impact_dagster.gate.kinds import Case, ProposalKind
from dpone_impact_dagster.gate.plans import Planner
from dpone_impact_dagster.gate.proposal import Hints, Proposal, manifests_for
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import Circumstances
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.contracts import contract_in
from dpone_impact_dagster.project.project import MigrationFile, Project, contract_file
from dpone_impact_dagster.quality.reports import TableReport


class ContractVersions(ProposalKind):
    def __init__(
        self,
        project: Project,
        history: History,
        proposals: Proposals,
        planner: Planner,
        sources: EvidenceSources,
    ) -> None:
        self._project, self._history = project, history
        self._proposals, self._planner = proposals, planner
        self._deprecations = Deprecations(project, history, proposals)
        self._registries: dict[tuple[Path | None, int], ContractRegistry] = {}
        self._checks = Checks(project, history, sources)
        self.remedies = Remedies(project, proposals)

    def in_force(self) -> list[tuple[Contract, ProjectTarget]]:
        chains = self._registry().chains
        return [(c.current, target_of(self._project, c.file, c.current)) for c in chains]

    def check(self, inspection: Inspection) -> list[TableReport]:
        """Only the version in force may act on the published table, since it can move rows."""
        asked = inspection.contract
        if inspection.execute and not inspection.staging and self._project.declared:
            for current in (chain.current for chain in self._registry().chains):
                if current.id == asked.id and current.document != asked.document:
                    raise InputError(
                        f"{asked.source} differs from the version of {asked.id} that is in force, "
                        f"{current.version}, so its breach actions are not carried out. Check it "
                        "without --execute, or get it approved and applied first."
                    )
        return self._checks.run(inspection)

    def read(self, file: MigrationFile, hints: Hints) -> ContractProposal:
        project, revision = self._project, self._revision(file)
        _, named = hints.manifests()
        target = target_of(
            project,
            revision.file,
            revision.contract,
            hints.engine or (named.engine if named else None),
        )
        migration = Migration(
            name=file.name,
            engine=target.type,
            pack_id=revision.pack_id,
            phases=(),
            warnings=() if revision.old else (Code.CONTRACT_FIRST_VERSION.finding(),),
        )

        def changes(allow_longer_text: bool) -> tuple[Change, ...]:
            if revision.old is None:
                return ()
            place = {"engine": target.type, "environment": project.environment}
            return as_changes(
                revision.old, revision.new, allow_longer_text=allow_longer_text, **place
            )

        manifests = manifests_for(project, file, migration, found := changes(False), hints)
        policy = project.policy(*manifests)
        found = changes(True) if policy.allow_longer_text else found
        return ContractProposal(
            file=file,
            migration=migration,
            changes=found,
            policy=policy,
            manifest=next((manifest.path for manifest in manifests if manifest), None),
            # It runs no SQL, so it needs neither the target nor its ledger.
            target=target.but(connection=None, apply="execute", command=()),
            advice=contract_advice(migration, found, project.relative(file.path)),
            is_past=revision.is_past,
            revision=revision,
        )

    def executor(self, proposal: Proposal) -> Executor:
        return ContractExecutor(self._project, self._history, proposal)

    def announce(self, proposal: Proposal, plan: Plan) -> None:
        if isinstance(proposal, ContractProposal):
            self._deprecations.give_notice(proposal, plan)

    def give_notice(self, proposal: Proposal, told: Collection[str]) -> list[Delivery]:
        plan, lacks = self._planner.plan(proposal), "breaks no contract"
        self._planner.publish(proposal, plan)
        if isinstance(proposal, ContractProposal):
            review = self._deprecations.review(proposal, plan)
            if review.window_ends:
                return self._deprecations.give_notice(proposal, plan, told)
            lacks = "names no deprecationWindow" if review.breaking else lacks
        raise InputError(f"{proposal.name} {lacks}, so there is no notice to give.")

    def circumstances(self, case: Case) -> Circumstances:
        proposal = case.proposal
        if case.status.stage.finished or proposal.is_past:
            return Circumstances()
        if isinstance(proposal, ContractProposal):
            process = owed(self._deprecations.review(proposal, case.plan), proposal.name)
            return process + Circumstances(holds=tuple(self._earlier_versions(proposal)))
        adherence = adherence_of(self._project, self._registry(), case)
        found = Circumstances(
            blockers=tuple(adherence.blockers), warnings=tuple(adherence.warnings)
        )
        for revision, phase in adherence.carries_out.values():
            version = self.read(revision.file, Hints(engine=proposal.migration.engine))
            review = self._deprecations.review(
                version, self._planner.plan(version), proposal.pack_id
            )
            found += owed(review, version.name, phase)
        return found

    def watched(self, proposal: Proposal) -> object:
        registry, history = self._registry(), self._history
        waiting = [
            revision
            for chain in registry.chains
            if not proposal.names
            or proposal.names & {t.name.rpartition(".")[2].casefold() for t in chain.current.tables}
            for revision in chain.waiting
        ]
        kinds = (RecordKind.NOTIFIED, *RESPONSES)
        heard = [entry.digest for r in waiting for entry in history.entries(r.file.name, kinds)]
        states = [
            (r.pack_id, self._deprecations.both_served(r), history.now().date()) for r in waiting
        ]
        return states, heard, sorted(registry.unreadable)

    def published(self, proposal: Proposal) -> None:
        """A first version breaks nobody, so it is in force as soon as it is seen."""
        history = self._history
        registry = self._registry(proposal.file if isinstance(proposal, ContractProposal) else None)
        firsts = [
            revision
            for revision in registry.revisions.values()
            if not (revision.before or revision.is_past or revision.contract.is_draft)
            if not status_of(history, revision.file.name, revision.pack_id).stage.finished
        ]
        # Where Dagster plans, a command may be looking at a branch that is never merged.
        if not firsts or (not history.run_id and _dagster_plans(history)):
            return
        for revision in firsts:
            revision.keep(self._project)
            outcome = Outcome(
                status="marked_applied",
                migration=revision.file.name,
                pack_id=revision.pack_id,
                stage=Stage.MARKED,
                finished_at=history.now(),
            )
            history.add_result(outcome.noting(Code.CONTRACT_FIRST_VERSION.finding()))

    def _earlier_versions(self, proposal: Proposal) -> Iterator[Finding]:
        for chain in self._registry(proposal.file).chains:
            names = [waiting.file.name for waiting in chain.waiting]
            if proposal.name in names:
                yield from map(Code.WAITS_FOR_VERSION.finding, names[: names.index(proposal.name)])

    def _registry(self, near: MigrationFile | None = None) -> ContractRegistry:
        """Outside a project, the contracts in the folder of `near` stand in for the project's."""
        project = self._project
        folder = near.path.resolve().parent if near and not project.declared else None
        key = folder, self._history.revision
        if key not in self._registries:
            paths = sorted(filter(_is_contract, folder.iterdir())) if folder else ()
            files = [*project.contract_files(), *map(contract_file, paths)]
            self._registries[key] = ContractRegistry(project, self._history, files)
        return self._registries[key]

    def _revision(self, file: MigrationFile) -> Revision:
        project = self._project
        if not project.declared and not _is_contract(file.path):
            contract_in(file.path)
        registry = self._registry(file)
        revision = registry.revisions.get(file.name)
        is_listed = revision and revision.file.path.resolve() == file.path.resolve()
        if project.declared and not (is_listed or file.name in registry.unreadable):
            raise InputError(
                f"{file.path} is not among the contracts that {project.file} lists under "
                "'contracts'. To compare two files, use `dpone-impact contract diff`."
            )
        return registry.revision(file)


def _dagster_plans(history: History) -> bool:
    planned = (history.latest(name, [RecordKind.PLANNED]) for name in history.migrations)
    return any(record and record.run_id for record in planned)


def _is_contract(path: Path) -> bool:
    return path.is_file() and is_contract_file(path)
