"""Which version of each contract is in force. It runs no SQL, so only the store can say."""

from typing import Literal

import msgspec
from msgspec import Struct

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.ids import short

# What the name of a contract's migration ends with.
CONTRACT_SUFFIX = ".odcs"


class KeptVersion(Struct, frozen=True):
    """`file` is its copy in the store, and `digest` the id of its content."""

    id: str
    digest: str
    file: str


class KeptStep(Struct, frozen=True, kw_only=True):
    schema_version: Literal["dpone_impact.contract_step.v1"] = "dpone_impact.contract_step.v1"
    name: str
    pack_id: str
    # From the project's root.
    path: str
    target: str | None
    old: KeptVersion | None
    new: KeptVersion | None


def keep_step(store: Store, step: KeptStep) -> None:
    store.write(_name(short(step.pack_id)), msgspec.json.encode(step))


def taken_steps(history: History) -> list[KeptStep]:
    """Every step from one version to another that was applied, oldest first."""
    names = (name for name in history.migrations if name.endswith(CONTRACT_SUFFIX))
    entries = (e for name in names for e in history.entries(name, (Stage.APPLIED, Stage.MARKED)))
    steps = []
    for pack in dict.fromkeys(entry.pack for entry in sorted(entries)):
        try:
            steps.append(msgspec.json.decode(history.store.read(_name(pack)) or b"", type=KeptStep))
        except msgspec.DecodeError:
            raise damaged(history.store, _name(pack)) from None
    return steps


def in_force(taken: list[KeptStep]) -> dict[str, KeptStep]:
    """By the contract's id, the step that brought its current version."""
    current: dict[str, KeptStep] = {}
    for step in taken:
        if step.old:
            current.pop(step.old.id, None)
        # A first version that is recorded late must not displace its successor.
        if step.new and (step.old or step.new.id not in current):
            current[step.new.id] = step
    return current


def damaged(store: Store, name: str) -> ImpactError:
    return ImpactError(
        f"{name} in the evidence store {store.location} is missing or damaged, so the contract "
        "in force is not known. Restore it from a backup.",
        code="evidence_damaged",
    )


def _name(pack: str) -> str:
    return f"contracts/steps/{pack}.json"
