"""Checking a contracted table against its contract, and acting on what is found."""

from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from dpone_impact_dagster import lineage
from dpone_impact_dagster.contracts.contract import Contract, Table
from dpone_impact_dagster.gate.plans import graph_of
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.planner import with_default_owner
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.model.settings import suggestion
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.project.connections import opened
from dpone_impact_dagster.project.contracts import Home
from dpone_impact_dagster.project.manifests import policy_of, read_manifest
from dpone_impact_dagster.quality.actions import (
    QUARANTINES,
    STOPS,
    ActionTaken,
    Responder,
)
from dpone_impact_dagster.quality.checked_table import Site
from dpone_impact_dagster.quality.dimensions import Action
from dpone_impact_dagster.quality.memory import Memory
from dpone_impact_dagster.quality.runner import Result, run_checks


class TableReport(Struct, frozen=True, kw_only=True):
    """`load` says what may become of a staging table, and is None for a published one."""

    table: TableName
    results: list[Result]
    actions: list[ActionTaken]
    load: Literal["accepted", "held", "rejected"] | None = None

    @property
    def in_breach(self) -> bool:
        if self.load:
            return self.load != "accepted"
        return any(result.is_error or stops_the_run(result) for result in self.results)


class Inspection(Struct, frozen=True, kw_only=True):
    """The checks of one contract in one target. Only `execute` carries out breach actions."""

    bench: Workbench
    contract: Contract
    home: Home
    execute: bool = False
    rebaseline: bool = False
    manifest: Path | None = None

    def tables(self, word: str | None = None) -> tuple[Table, ...]:
        tables = self.contract.tables
        if not tables:
            raise InputError(f"{self.contract.source} describes no table under 'schema'.")
        if word is None:
            return tables
        if table := self.contract.table(word):
            return (table,)
        hint = suggestion(word, [table.name for table in tables])
        raise InputError(f"{self.contract.source} has no table {word!r}. {hint}")

    def check(self, table: Table, staging: TableName | None = None) -> TableReport:
        project, now = self.bench.project, self.bench.now()
        with opened(project, self.home.name, self.home.target, read_only=True) as target:
            site = Site(
                target, self.contract, table, environment=project.environment, staging=staging
            )
            memory = self._recalled(site)
            results = run_checks(site, memory, now)
        responder = Responder(site, results, memory, now)
        try:
            actions = self._respond(responder) if self.execute else responder.due()
        finally:
            project.store.write(self._memory_name(site), msgspec.json.encode(memory))
        load = _fate(responder, actions) if site.is_staging else None
        return TableReport(table=site.name, results=results, actions=actions, load=load)

    def _respond(self, responder: Responder) -> list[ActionTaken]:
        site, project = responder.site, self.bench.project
        if not (responder.memory.breaches or responder.memory.marked_stale):
            return []
        policy = self._policy(site)
        actions = list(responder.to_people(policy, lambda: self._consumers(site, policy)))
        # The contract's own SQL has run by now, in a session that could not write.
        writes = responder.asking_for(*QUARANTINES, Action.MARK_STALE, Action.REJECT_LOAD)
        writing = bool(writes or responder.memory.marked_stale)
        with opened(project, self.home.name, self.home.target, read_only=not writing) as target:
            return [*responder.in_the_warehouse(target), *actions]

    def _policy(self, site: Site) -> Policy:
        project = self.bench.project
        loading = (m for m in project.manifests if m.loads(self.home.target.type, site.published))
        manifest = read_manifest(self.manifest) if self.manifest else next(loading, None)
        return policy_of(project.defaults, [manifest], project.settings.floor)

    def _consumers(self, site: Site, policy: Policy) -> list[str]:
        graph = graph_of(
            self.bench, policy.sources, self.home.name, self.home.target.type, self.manifest
        )
        readers = lineage.readers(graph, str(site.published)).consumers
        owners = [reader.owner for reader in with_default_owner(readers, policy) if reader.owner]
        return sorted({*owners, *self.contract.consumers})

    def _recalled(self, site: Site) -> Memory:
        name, store = self._memory_name(site), self.bench.project.store
        try:
            memory = msgspec.json.decode(store.read(name) or b"{}", type=Memory)
        except msgspec.DecodeError as error:
            if not self.rebaseline:
                raise ImpactError(
                    f"{name} in the evidence store {store.location} is damaged: {error}. "
                    "Restore it, or start anew with --rebaseline.",
                    code="evidence_damaged",
                ) from None
            memory = Memory()
        if self.rebaseline:
            memory.baseline, memory.row_counts = {}, {}
        return memory

    def _memory_name(self, site: Site) -> str:
        parts = (self.home.name, self.contract.id, str(site.published))
        name = "+".join(quote(part, safe="") for part in parts)
        return f"quality/{name}+staging.json" if site.is_staging else f"quality/{name}.json"


def stops_the_run(result: Result) -> bool:
    """A check that guards what follows it does so also when it cannot run."""
    guards = not set(result.check.actions).isdisjoint(STOPS)
    return guards and (result.status == "failed" or result.broken)


def _fate(
    responder: Responder, actions: list[ActionTaken]
) -> Literal["accepted", "held", "rejected"]:
    if responder.asking_for(Action.REJECT_LOAD):
        return "rejected"
    moved = [taken for taken in actions if taken.action in QUARANTINES and taken.status == "done"]
    cured = {check for taken in moved for check in taken.checks}
    held = (
        stops_the_run(result) or result.broken or (result.is_error and result.check.id not in cured)
        for result in responder.results
    )
    return "held" if any(held) else "accepted"
