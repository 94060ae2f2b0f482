"""Checking a contracted table against its contract, and acting on what is found."""

from urllib.parse import quote

import msgspec

from dpone_impact_dagster.contracts.contract import Table
from dpone_impact_dagster.contracts.dimensions import Action
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.inspection import Inspection
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.notify.delivery import send
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.manifests import read_manifest
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.quality.actions import QUARANTINES, ActionTaken, Alert, Responder
from dpone_impact_dagster.quality.checked_table import CheckedTable
from dpone_impact_dagster.quality.memory import Memory
from dpone_impact_dagster.quality.reports import TableReport, fate_of_load
from dpone_impact_dagster.quality.runner import run_checks
from dpone_impact_dagster.report.messages import listing_message


class Checks:
    def __init__(self, project: Project, history: History, sources: EvidenceSources) -> None:
        self._project, self._now, self._sources = project, history.now, sources

    def run(self, inspection: Inspection) -> list[TableReport]:
        return [self._check(inspection, table) for table in inspection.tables()]

    def _check(self, inspection: Inspection, table: Table) -> TableReport:
        project, target, now = self._project, inspection.target, self._now()
        staging = inspection.staging and dialect_for(target.type).parse_table(
            inspection.staging, "staging"
        )
        with connect(project, target, read_only=True) as database:
            checked = CheckedTable(
                database,
                inspection.contract,
                table,
                environment=project.environment,
                staging=staging or None,
            )
            parts = (target.name, inspection.contract.id, str(checked.published))
            name = "+".join(quote(part, safe="") for part in parts)
            name = f"quality/{name}+staging.json" if checked.is_staging else f"quality/{name}.json"
            memory = self._recalled(name, inspection.rebaseline)
            results = run_checks(checked, memory, now)
        responder = Responder(checked, results, memory, now)
        try:
            actions = (
                self._respond(inspection, responder) if inspection.execute else responder.due()
            )
        finally:
            project.store.write(name, msgspec.json.encode(memory))
        load = fate_of_load(responder, actions) if checked.is_staging else None
        return TableReport(table=checked.name, results=results, actions=actions, load=load)

    def _respond(self, inspection: Inspection, responder: Responder) -> list[ActionTaken]:
        project, target, table = self._project, inspection.target, responder.checked.published
        if not (responder.memory.breaches or responder.memory.marked_stale):
            return []
        loading = (manifest for manifest in project.manifests if manifest.loads(target.type, table))
        given = inspection.manifest
        policy = project.policy(read_manifest(given) if given else next(loading, None))

        def consumers() -> list[str]:
            readers = self._sources.readers(str(table), policy, target, given).consumers
            return sorted({*(r.owner for r in readers if r.owner), *inspection.contract.consumers})

        actions = list(responder.to_people(policy, consumers, _send))
        # The contract's own SQL has run by now, in a session that could not write.
        writes = responder.asking_for(*QUARANTINES, Action.MARK_STALE, Action.REJECT_LOAD)
        with connect(
            project, target, read_only=not (writes or responder.memory.marked_stale)
        ) as database:
            return [*responder.in_the_warehouse(database), *actions]

    def _recalled(self, name: str, rebaseline: bool) -> Memory:
        store = self._project.store
        try:
            memory = msgspec.json.decode(store.read(name) or b"{}", type=Memory)
        except msgspec.DecodeError as error:
            if not rebaseline:
                damaged = Code.BASELINE_DAMAGED.finding(
                    name=name, location=store.location, error=error
                )
                raise ImpactError(damaged) from None
            memory = Memory()
        if rebaseline:
            memory.baseline, memory.row_counts = {}, {}
        return memory


def _send(alert: Alert) -> str | None:
    text = listing_message(alert.title, alert.heading, alert.breaches)
    return send(alert.place, alert.url, text, "failure" if alert.is_page else "warning")
