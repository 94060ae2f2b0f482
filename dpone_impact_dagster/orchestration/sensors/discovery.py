"""The sensor that finds new and edited migrations, and keeps each verdict current."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
import msgspec

from dpone_impact_dagster import lineage
from dpone_impact_dagster.evidence.records import DECISIONS, RESULTS
from dpone_impact_dagster.gate.approvals import approvals_of
from dpone_impact_dagster.gate.contracts.obligations import standing_of_contracts
from dpone_impact_dagster.gate.ordering import holds, is_finished
from dpone_impact_dagster.gate.plans import located_sources
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.errors import ImpactError, InputError
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.project.generators import generators
from dpone_impact_dagster.project.project import MigrationFile

_FINISHED = "finished"
_BEARING = (*DECISIONS, *RESULTS)


class _Stamp(NamedTuple):
    """A new `source` or `evidence` calls for a new plan, and a new `standing` for a new verdict."""

    source: str
    evidence: str
    standing: str


def discovery_sensor(deployment: Deployment, plan_job: Any) -> dg.SensorDefinition:
    # A code location's assets change only when it is reloaded, and then this is empty again.
    saved_hosts: set[bool | str] = set()

    @dg.sensor(
        name=deployment.name("migration_sensor"),
        job=plan_job,
        minimum_interval_seconds=deployment.sensor_interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def migration_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Plans new and edited migrations, and plans again when the evidence changes."""
        known = {name: _Stamp(*s) for name, s in json.loads(context.cursor or "{}").items()}
        trusts = deployment.materialized(context.instance).backs
        bench = Workbench(deployment.project(), trusts=trusts)
        survey = _Survey(context, deployment, bench, saved_hosts)
        stamps = dict(survey.stamps(known))
        partitions = set(context.instance.get_dynamic_partitions(str(deployment.partitions.name)))
        requests, events = [], []
        for name, stamp in stamps.items():
            before = known.get(name) if name in partitions else None
            ended = stamp.evidence == _FINISHED
            if stamp == before:
                continue
            same_source = before and before.source == stamp.source
            if before and same_source and (ended or before.evidence == stamp.evidence):
                verdict = [deployment.key("gate_verdict")]
                requests.append(dg.RunRequest(partition_key=name, asset_selection=verdict))
            else:
                requests.append(dg.RunRequest(partition_key=name))
            if ended and before and before.evidence != _FINISHED:
                events += _applied_elsewhere(deployment, bench, name)
        new = [name for name in stamps if name not in partitions]
        additions = [deployment.partitions.build_add_request(new)] if new else []
        return dg.SensorResult(
            run_requests=requests,
            dynamic_partitions_requests=additions,
            asset_events=events,
            cursor=json.dumps(stamps, separators=(",", ":")),
        )

    return migration_sensor


class _Survey:
    """One tick's look at the files and the store."""

    def __init__(
        self,
        context: dg.SensorEvaluationContext,
        deployment: Deployment,
        bench: Workbench,
        saved_hosts: set[bool | str],
    ) -> None:
        self._context, self._deployment, self._bench = context, deployment, bench
        self._saved_hosts = saved_hosts
        self._evidence: dict[bytes, str] = {}
        self._manifests = {
            name: bench.project.path(generator.manifest)
            for name, generator in generators(bench.project).items()
        }

    def stamps(self, known: dict[str, _Stamp]) -> Iterator[tuple[str, _Stamp]]:
        files = self._bench.project.migrations()
        for name in self._manifests.keys() - files.keys():
            yield name, _Stamp(_content(self._manifests[name]), "", "")
        for name, file in files.items():
            if "..." in name or not name.isprintable():
                self._context.log.error(f"{name!r} cannot be a partition key. Rename its file.")
                continue
            try:
                if stamp := self._stamp(file, name in known):
                    yield name, stamp
            except ImpactError as error:
                # One migration's trouble must not stop the others. Its run will show the error.
                self._context.log.error(f"{name}: {error}")
                yield name, _Stamp(_content(file.path), "", _digest(str(error)))

    def _stamp(self, file: MigrationFile, is_known: bool) -> _Stamp | None:
        bench = self._bench
        finished = is_finished(bench, file)
        if finished and not (is_known or file.name in self._manifests):
            return None
        source = _content(self._manifests.get(file.name, file.path))
        past = [entry.digest for entry in bench.history.entries(file.name, _BEARING)]
        if finished:
            return _Stamp(source, _FINISHED, _digest(past))
        try:
            proposal = bench.proposal(file)
        except InputError as error:
            return _Stamp(source, _digest(str(error)), "")
        # What a contract's version changes depends on the version before it too.
        source += proposal.pack_id[-12:] if proposal.contract else ""
        return _Stamp(source, self._evidence_stamp(proposal), self._standing(proposal, past))

    def _evidence_stamp(self, proposal: Proposal) -> str:
        key = msgspec.json.encode((proposal.policy, proposal.target_name, str(proposal.manifest)))
        if key not in self._evidence:
            self._save_host(proposal.policy.sources.dagster)
            project, sources = self._bench.project, proposal.policy.sources
            located = located_sources(project, sources, proposal.target_name)
            files = lineage.evidence_files(located, proposal.manifest)
            self._evidence[key] = _digest(key, list(map(_touched, files)))
        return self._evidence[key]

    def _standing(self, proposal: Proposal, past: list[str]) -> str:
        """Covers what changes with no new record: an expiry, a window, a wipe, a merged file."""
        bench, now = self._bench, self._bench.now()
        life = proposal.policy.approval.longest_life
        states = [
            (a.digest, a.expires_at > now, (a.not_before or now) > now)
            + ((a.approved_at + life > now,) if life else ())
            for a in approvals_of(bench, proposal.name, proposal.pack_id)
        ]
        contracts = standing_of_contracts(bench, proposal) if bench.project.config.contracts else ()
        return _digest(past, states, holds(bench, proposal), *contracts)

    def _save_host(self, setting: bool | str) -> None:
        if setting and setting not in self._saved_hosts:
            host = Host(self._context.repository_def, self._deployment)
            host.save(self._bench, self._context.instance, setting)
            self._saved_hosts.add(setting)


def _applied_elsewhere(
    deployment: Deployment, bench: Workbench, name: str
) -> list[dg.AssetMaterialization]:
    """What the command applied or marked as applied finishes in Dagster too."""
    record = bench.history.latest(name, ("applied", "marked_applied"))
    if not (record and record.outcome) or record.run_id:
        return []
    facts = metadata.outcome_metadata(record.outcome)
    key = deployment.key("applied_migration")
    return [dg.AssetMaterialization(key, partition=name, metadata=facts)]


def _content(path: Path) -> str:
    return _content_while(path, _touched(path))


@cache
def _content_while(path: Path, touched: tuple[int, ...]) -> str:
    return _digest(path.read_bytes()) if touched else ""


def _touched(path: Path) -> tuple[int, ...]:
    """Evidence can be too large to read on every tick."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:12]
