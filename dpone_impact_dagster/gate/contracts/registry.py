"""A contract's versions as migrations: each is a step from the version before it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.contracts import Contract, as_changes, is_contract_file
from dpone_impact_dagster.evidence import contracts as records
from dpone_impact_dagster.evidence.contracts import KeptStep, KeptVersion
from dpone_impact_dagster.gate.proposals import Hints, Proposal, manifests_for
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.contracts import Home, contract_in, home_of
from dpone_impact_dagster.project.manifests import policy_of, read_manifest
from dpone_impact_dagster.project.project import MigrationFile, contract_file

_FIRST = "No earlier version is known, so this one is taken as it is."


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


class Step(Struct, frozen=True, kw_only=True):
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


class Chain(Struct, kw_only=True):
    """One contract: the version that counts today, and the steps that wait, in order."""

    current: Contract
    file: MigrationFile
    waiting: list[Step] = []


class Book:
    """Every contract of a project or of one folder, as the files and the store have them now."""

    def __init__(self, bench: Workbench, files: list[MigrationFile]) -> None:
        self._bench, self._store = bench, bench.project.store
        self.steps: dict[str, Step] = {}
        self.unreadable: dict[str, tuple[MigrationFile, InputError]] = {}
        self.chains: list[Chain] = []
        self._taken = records.taken_steps(bench.history)
        self._editions: dict[str, Edition] = {}
        current, by_id = records.in_force(self._taken), defaultdict(list)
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

    def step(self, file: MigrationFile) -> Step:
        if file.name in self.unreadable:
            raise self.unreadable[file.name][1]
        if (step := self.steps.get(file.name)) is None:
            raise InputError(f"{file.path}: no such contract")
        return step

    def _follow(self, kept: KeptStep | None, files: list[tuple[MigrationFile, Edition]]) -> None:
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
                self.steps[file.name] = self._past(file, edition)
                continue
            step = self.steps[file.name] = self._step(file, last, edition)
            if self._bench.history.stage(file.name, step.pack_id) != Stage.ABANDONED:
                chain.waiting += [step] if last else []
                last = edition
        if kept and kept.name not in self.steps and kept.name not in self.unreadable:
            # Its file was renamed, or has made way for that of the next version.
            self.steps[kept.name] = self._past(self._file(kept), first)
        self.chains.append(chain)

    def _left_without_file(self, kept: KeptStep) -> None:
        edition, file = self._edition(kept.new), self._file(kept)
        if edition and self._bench.project.declared:
            chain = Chain(current=edition.contract, file=file)
            if file.name not in self.unreadable and file.name not in self.steps:
                step = self.steps[file.name] = self._step(file, edition, None)
                if self._bench.history.stage(file.name, step.pack_id) != Stage.ABANDONED:
                    chain.waiting.append(step)
            self.chains.append(chain)

    def _step(self, file: MigrationFile, before: Edition | None, after: Edition | None) -> Step:
        digests = [edition and edition.digest for edition in (before, after)]
        # Going back and then forth again is a new migration, with no approval from the last time.
        times = sum([v and v.digest for v in (s.old, s.new)] == digests for s in self._taken)
        pack_id = fingerprint({"contract": digests, "times": times})
        return Step(file=file, pack_id=pack_id, before=before, after=after)

    def _past(self, file: MigrationFile, edition: Edition) -> Step:
        for kept in reversed(self._taken):
            if kept.new and kept.new.digest == edition.digest:
                before = self._edition(kept.old)
                return Step(
                    file=file, pack_id=kept.pack_id, before=before, after=edition, is_past=True
                )
        return replace(self._step(file, edition, edition), is_past=True)

    def _edition(self, kept: KeptVersion | None) -> Edition | None:
        if kept and kept.digest not in self._editions:
            try:
                edition = Edition.at(self._store.local_path(kept.file))
            except InputError:
                edition = None
            if edition is None or edition.digest != kept.digest:
                raise records.damaged(self._store, kept.file)
            self._editions[kept.digest] = edition
        return self._editions[kept.digest] if kept else None

    def _file(self, kept: KeptStep) -> MigrationFile:
        return MigrationFile(kept.name, self._bench.project.root / kept.path, kept.target)


def book_of(bench: Workbench, near: Path | None = None) -> Book:
    """Outside a project, the contracts in the folder of `near` stand in for the project's."""
    project = bench.project
    folder = near.resolve().parent if near and not project.declared else None
    if folder not in bench.contract_books:
        paths = sorted(filter(_is_contract, folder.iterdir())) if folder else ()
        files = [*project.contract_files(), *map(contract_file, paths)]
        bench.contract_books[folder] = Book(bench, files)
    return bench.contract_books[folder]


def step_of(bench: Workbench, file: MigrationFile) -> Step:
    if not bench.project.declared and not _is_contract(file.path):
        contract_in(file.path)
    book = book_of(bench, file.path)
    step = book.steps.get(file.name)
    listed = file.name in book.unreadable or (
        step and step.file.path.resolve() == file.path.resolve()
    )
    if bench.project.declared and not listed:
        raise InputError(
            f"{file.path} is not among the contracts that {bench.project.file} lists under "
            "'contracts'. To compare two files, use `dpone-impact contract diff`."
        )
    return book.step(file)


def contract_proposal(bench: Workbench, file: MigrationFile, hints: Hints) -> Proposal:
    project, step = bench.project, step_of(bench, file)
    given = read_manifest(hints.manifest) if hints.manifest else None
    pointers = [pointer for pointer in hints.pointers if pointer.is_file()]
    named = given or next(map(read_manifest, pointers), None)
    home = home_of_step(
        bench, step.file, step.contract, hints.engine or (named.engine if named else None)
    )
    engine = home.target.type
    migration = Migration(
        name=file.name,
        engine=engine,
        pack_id=step.pack_id,
        phases=(),
        warnings=() if step.old else (Finding("contract.first_version", _FIRST),),
    )

    def changes(allow_longer_text: bool) -> Iterator[Change]:
        if step.old:
            yield from as_changes(
                step.old,
                step.new,
                engine=engine,
                environment=project.environment,
                allow_longer_text=allow_longer_text,
            )

    found = tuple(changes(False))
    manifests = [given] if given else manifests_for(project, file, migration, found, pointers)
    policy = policy_of(project.defaults, manifests, project.settings.floor)
    bench.contract_steps[step.pack_id] = step
    return Proposal(
        path=file.path,
        migration=migration,
        changes=tuple(changes(True)) if policy.allow_longer_text else found,
        policy=policy,
        manifest=next((manifest.path for manifest in manifests if manifest), None),
        target_name=home.name,
        # It runs no SQL, so it needs neither the target nor its ledger.
        target=replace(home.target, connection=None, apply="execute", command=()),
        contract=step,
    )


def home_of_step(
    bench: Workbench, file: MigrationFile, contract: Contract, engine: str | None = None
) -> Home:
    if file.target in bench.project.targets:
        return Home(file.target, bench.project.targets[file.target])
    return home_of(bench.project, replace(contract, source=str(file.path)), engine)


def keep(bench: Workbench, step: Step) -> None:
    """Copy both versions to the store, because an edit in place leaves no other copy."""
    store = bench.project.store
    for edition in filter(None, (step.before, step.after)):
        store.write(edition.kept.file, edition.content)
    records.keep_step(
        store,
        KeptStep(
            name=step.file.name,
            pack_id=step.pack_id,
            path=bench.relative(step.file.path),
            target=step.file.target,
            old=step.before.kept if step.before else None,
            new=step.after.kept if step.after else None,
        ),
    )


def adopt_first_versions(bench: Workbench, near: Path | None) -> None:
    """A first version breaks nobody, so it is in force as soon as it is seen."""
    firsts = [
        step
        for step in book_of(bench, near).steps.values()
        if not (step.before or step.is_past or step.contract.is_draft)
        if not bench.history.stage(step.file.name, step.pack_id).finished
    ]
    # Where Dagster plans, a command may be looking at a branch that is never merged.
    if not firsts or (not bench.run_id and _dagster_plans(bench)):
        return
    for step in firsts:
        bench.contract_steps[step.pack_id] = step
        outcome = Outcome(
            status="marked_applied",
            migration=step.file.name,
            pack_id=step.pack_id,
            stage=Stage.MARKED,
            finished_at=bench.now(),
            warnings=(Finding("contract.first_version", _FIRST),),
        )
        bench.record(Stage.MARKED.value, step.file.name, step.pack_id, outcome=outcome)


def _dagster_plans(bench: Workbench) -> bool:
    planned = (bench.history.latest(name, ("planned",)) for name in bench.history.migrations)
    return any(record and record.run_id for record in planned)


def _is_contract(path: Path) -> bool:
    return path.is_file() and is_contract_file(path)
