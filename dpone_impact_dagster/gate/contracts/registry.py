"""Every contract: the version in force, and those that wait."""

import json
from collections import defaultdict
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.contracts import Contract
from dpone_impact_dagster.evidence.contracts import (
    KeptRevision,
    KeptVersion,
    damaged_contract,
    in_force,
    keep_revision,
    taken_revisions,
)
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.status import stages_of
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.contracts import contract_in, contract_target
from dpone_impact_dagster.project.project import MigrationFile, Project


class Edition(Struct, frozen=True):
    """A contract, with the bytes that it was read from."""

    contract: Contract
    content: bytes
    digest: str

    @classmethod
    def at(cls, path: Path) -> "Edition":
        content, contract = read_bytes(path), contract_in(path)
        return cls(
            contract,
            content,
            fingerprint(json.dumps(contract.document, sort_keys=True, default=str)),
        )

    @property
    def kept(self) -> KeptVersion:
        suffix = Path(self.contract.source).suffix.lower()
        file = f"contracts/versions/{self.digest.removeprefix('sha256:')}{suffix}"
        return KeptVersion(self.contract.id, self.digest, file)


class Revision(Struct, frozen=True, kw_only=True):
    """`before` is None for a first version, and `after` for a deleted contract."""

    file: MigrationFile
    pack_id: str
    before: Edition | None
    after: Edition | None
    # It is in force or superseded, whatever the history says under this name.
    is_past: bool = False

    @property
    def old(self) -> Contract | None:
        return self.before.contract if self.before else None

    @property
    def new(self) -> Contract | None:
        return self.after.contract if self.after else None

    @property
    def contract(self) -> Contract:
        contract = self.new or self.old
        assert contract is not None
        return contract

    def keep(self, project: Project) -> None:
        """Copy both versions to the store, because an edit in place leaves no other copy."""
        for edition in filter(None, (self.before, self.after)):
            project.store.write(edition.kept.file, edition.content)
        kept = KeptRevision(
            name=self.file.name,
            pack_id=self.pack_id,
            path=project.relative(self.file.path),
            target=self.file.target,
            old=self.before.kept if self.before else None,
            new=self.after.kept if self.after else None,
        )
        keep_revision(project.store, kept)


class Chain(Struct, kw_only=True):
    """One contract: the version that counts today, and the revisions that wait, in order."""

    current: Contract
    file: MigrationFile
    waiting: list[Revision] = []


class ContractRegistry:
    """Every contract of a project or of one folder, as the files and the store have them now."""

    def __init__(self, project: Project, history: History, files: list[MigrationFile]) -> None:
        self._project, self._history, self._store = project, history, project.store
        self.revisions: dict[str, Revision] = {}
        self.unreadable: dict[str, tuple[MigrationFile, InputError]] = {}
        self.chains: list[Chain] = []
        self._taken = taken_revisions(history)
        self._editions: dict[str, Edition] = {}
        current, by_id = in_force(self._taken), defaultdict(list)
        for file in files:
            try:
                edition = Edition.at(file.path)
            except InputError as error:
                self.unreadable[file.name] = file, error
            else:
                self._editions[edition.digest] = edition
                by_id[edition.contract.id].append((file, edition))
        for contract_id, editions in by_id.items():
            # A file that keeps its name and takes a new id is still the same contract.
            names = {file.name for file, _ in editions}
            renamed = (i for i, kept in current.items() if kept.name in names and i not in by_id)
            known = contract_id if contract_id in current else next(renamed, "")
            self._follow(current.pop(known, None), editions)
        for kept in current.values():
            self._left_without_file(kept)

    def revision(self, file: MigrationFile) -> Revision:
        if file.name in self.unreadable:
            raise self.unreadable[file.name][1]
        if (revision := self.revisions.get(file.name)) is None:
            raise InputError(f"{file.path}: no such contract")
        return revision

    def _follow(
        self, kept: KeptRevision | None, files: list[tuple[MigrationFile, Edition]]
    ) -> None:
        last = self._edition(kept.new) if kept else None
        is_on_file = any(last and edition.digest == last.digest for _, edition in files)
        files.sort(key=lambda pair: (pair[1].contract.version_numbers, pair[0].name))
        first = last or files[0][1]
        chain, floor = (
            Chain(current=first.contract, file=files[-1][0]),
            first.contract.version_numbers,
        )
        for file, edition in files:
            superseded = is_on_file and edition.contract.version_numbers < floor
            if superseded or (kept and kept.new and edition.digest == kept.new.digest):
                self.revisions[file.name] = self._past(file, edition)
                continue
            revision = self.revisions[file.name] = self._revision(file, last, edition)
            if not self._is_abandoned(revision):
                if last:
                    chain.waiting.append(revision)
                last = edition
        if kept and kept.name not in self.revisions and kept.name not in self.unreadable:
            # Its file was renamed, or has made way for that of the next version.
            self.revisions[kept.name] = self._past(self._project.kept_contract(kept), first)
        self.chains.append(chain)

    def _left_without_file(self, kept: KeptRevision) -> None:
        edition, file = self._edition(kept.new), self._project.kept_contract(kept)
        if edition and self._project.declared:
            chain = Chain(current=edition.contract, file=file)
            if file.name not in self.unreadable and file.name not in self.revisions:
                revision = self.revisions[file.name] = self._revision(file, edition, None)
                if not self._is_abandoned(revision):
                    chain.waiting.append(revision)
            self.chains.append(chain)

    def _revision(
        self, file: MigrationFile, before: Edition | None, after: Edition | None
    ) -> Revision:
        digests = [edition and edition.digest for edition in (before, after)]
        # Going back and then forth again is a new migration, with no approval from the last time.
        times = sum(kept.digests == digests for kept in self._taken)
        pack_id = fingerprint({"contract": digests, "times": times})
        return Revision(file=file, pack_id=pack_id, before=before, after=after)

    def _past(self, file: MigrationFile, edition: Edition) -> Revision:
        for kept in reversed(self._taken):
            if kept.new and kept.new.digest == edition.digest:
                before = self._edition(kept.old)
                return Revision(
                    file=file, pack_id=kept.pack_id, before=before, after=edition, is_past=True
                )
        return replace(self._revision(file, edition, edition), is_past=True)

    def _edition(self, kept: KeptVersion | None) -> Edition | None:
        if kept and kept.digest not in self._editions:
            try:
                edition = Edition.at(self._store.local_path(kept.file))
            except InputError:
                edition = None
            if edition is None or edition.digest != kept.digest:
                raise damaged_contract(self._store, kept.file)
            self._editions[kept.digest] = edition
        return self._editions[kept.digest] if kept else None

    def _is_abandoned(self, revision: Revision) -> bool:
        stages = stages_of(self._history, revision.file.name)
        return stages.get(short(revision.pack_id)) == Stage.ABANDONED


class ContractProposal(Proposal, frozen=True, kw_only=True):
    """A contract's new version. It has no SQL."""

    revision: Revision


def target_of(
    project: Project, file: MigrationFile, contract: Contract, engine: str | None = None
) -> ProjectTarget:
    if file.target in project.targets:
        return project.targets[file.target]
    return contract_target(project, replace(contract, source=str(file.path)), engine)
