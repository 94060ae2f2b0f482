"""Which version of each contract is in force. It runs no SQL, so only the store can say."""

from typing import Literal

import msgspec
from msgspec import Struct

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.ids import short

# What the name of a contract's migration ends with.
CONTRACT_SUFFIX = ".odcs"


class KeptVersion(Struct, frozen=True):
    """`file` is its copy in the store, and `digest` the id of its content."""

    id: str
    digest: str
    file: str


class KeptRevision(Struct, frozen=True, kw_only=True):
    """The move from one version of a contract to the next."""

    schema_version: Literal["dpone_impact.contract_step.v1"] = "dpone_impact.contract_step.v1"
    name: str
    pack_id: str
    # From the project's root.
    path: str
    target: str | None
    old: KeptVersion | None
    new: KeptVersion | None

    @property
    def digests(self) -> list[str | None]:
        return [version.digest if version else None for version in (self.old, self.new)]


def keep_revision(store: Store, revision: KeptRevision) -> None:
    store.write(_name(short(revision.pack_id)), msgspec.json.encode(revision))


def taken_revisions(history: History) -> list[KeptRevision]:
    """Every revision that was applied, oldest first."""
    names = (name for name in history.migrations if name.endswith(CONTRACT_SUFFIX))
    entries = (e for name in names for e in history.entries(name, (Stage.APPLIED, Stage.MARKED)))
    revisions = []
    for pack in dict.fromkeys(entry.pack for entry in sorted(entries)):
        try:
            revisions.append(
                msgspec.json.decode(history.store.read(_name(pack)) or b"", type=KeptRevision)
            )
        except msgspec.DecodeError:
            raise damaged_contract(history.store, _name(pack)) from None
    return revisions


def in_force(taken: list[KeptRevision]) -> dict[str, KeptRevision]:
    """By the contract's id, the revision that brought its current version."""
    current: dict[str, KeptRevision] = {}
    for revision in taken:
        if revision.old:
            current.pop(revision.old.id, None)
        # A first version that is recorded late must not displace its successor.
        if revision.new and (revision.old or revision.new.id not in current):
            current[revision.new.id] = revision
    return current


def damaged_contract(store: Store, name: str) -> ImpactError:
    return ImpactError(Code.CONTRACT_RECORD_DAMAGED.finding(name=name, location=store.location))


def _name(pack: str) -> str:
    return f"contracts/steps/{pack}.json"
