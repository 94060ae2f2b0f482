"""The sensor that finds new and edited migrations, and keeps each verdict current."""

import json
import uuid
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import dagster as dg

from dpone_impact_dagster.gate import ATTEMPTS, DELETED, FINISHED, UNREADABLE, Gate, Stamp
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.dbt_hold import note_first_manifest
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.orchestration.instance import tick_gate

_REQUEST_TAG = "dpone-impact/plan"


class _Known(NamedTuple):
    """The cursor's entry: a `Stamp`, and the run that was asked for, until that has succeeded."""

    source: str
    evidence: str
    standing: str
    request: str = ""
    attempts: int = 0


def discovery_sensor(deployment: Deployment, plan_job: Any) -> dg.SensorDefinition:
    # A code location's assets change only when it is reloaded, and then this is empty again.
    saved_assets: set[bool | str] = set()
    is_first_tick = True

    @deployment.sensor("migration_sensor", plan_job, only_plans=True)
    def migration_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Plans new and edited migrations, and plans again when the evidence changes."""
        nonlocal is_first_tick
        if is_first_tick:
            is_first_tick = False
            _warn_of_leaks(deployment, context)
        gate = tick_gate(deployment, context)
        note_first_manifest(gate, context)
        partitions = set(context.instance.get_dynamic_partitions(str(deployment.partitions.name)))
        entries = json.loads(context.cursor or "{}").items()
        known = {name: _Known(*entry) for name, entry in entries if name in partitions}
        runs = _requested_runs(context.instance, known.values())
        cursor, requests, events = {}, [], []
        for name, stamp in _stamps(context, gate, known, saved_assets):
            before = known.get(name)
            run = runs.get(before.request) if before else None
            is_lost = bool(before and before.request) and (
                run is None or (run.is_finished and not run.is_success)
            )
            attempts = 1
            if before and stamp == before[:3]:
                if not is_lost or before.attempts >= ATTEMPTS:
                    cursor[name] = before if run and not run.is_finished else _Known(*stamp)
                    continue
                attempts += before.attempts
            # A file that cannot be read fails its run, and would do so again.
            request = "" if stamp.evidence == UNREADABLE else uuid.uuid4().hex[:12]
            cursor[name] = _Known(*stamp, request, attempts)
            only_verdict = before and not is_lost and _needs_no_plan(before, stamp)
            selection = [deployment.key("gate_verdict")] if only_verdict else None
            tags = {_REQUEST_TAG: request} if request else {}
            requests.append(dg.RunRequest(partition_key=name, asset_selection=selection, tags=tags))
            if before and before.evidence != stamp.evidence == FINISHED:
                events += _applied_elsewhere(deployment, gate, name)
        new = [name for name in cursor if name not in partitions]
        return dg.SensorResult(
            run_requests=requests,
            dynamic_partitions_requests=[deployment.partitions.build_add_request(new)]
            if new
            else [],
            asset_events=events,
            cursor=json.dumps(cursor, separators=(",", ":")),
        )

    return migration_sensor


def _warn_of_leaks(deployment: Deployment, tick: dg.SensorEvaluationContext) -> None:
    """The team's jobs are resolved after ours are built, so a tick is the first to see them."""
    for job in Host(tick.repository_def, deployment).jobs_with_our_partitions():
        message = (
            f"The job {job} selects the gate's assets beside yours, so it now has a partition for "
            "each migration, and its schedule cannot run without one. Subtract "
            f'AssetSelection.groups("{deployment.group}") from its selection.'
        )
        tick.log.warning(message)
        warnings.warn(message, stacklevel=1)


def _stamps(
    context: dg.SensorEvaluationContext,
    gate: Gate,
    known: dict[str, _Known],
    saved_assets: set[bool | str],
) -> Iterator[tuple[str, Stamp]]:
    for name in dict.fromkeys([*gate.stamps.names(), *known]):
        if "..." in name or not name.isprintable():
            context.log.error(f"{name!r} cannot be a partition key. Rename its file.")
            continue
        try:
            stamp = gate.stamps.of(name, saved_assets, is_known=name in known)
        except Exception as error:
            # One migration's trouble must not stop the others. Its run will show the error.
            context.log.error(f"{name}: {error}")
            stamp = Stamp("", UNREADABLE, type(error).__name__)
        if stamp:
            yield name, stamp


def _requested_runs(
    instance: dg.DagsterInstance, known: Iterable[_Known]
) -> dict[str, dg.DagsterRun]:
    awaited = [entry.request for entry in known if entry.request]
    runs = instance.get_runs(dg.RunsFilter(tags={_REQUEST_TAG: awaited})) if awaited else []
    return {run.tags[_REQUEST_TAG]: run for run in runs}


def _needs_no_plan(before: _Known, stamp: Stamp) -> bool:
    if stamp.evidence == DELETED:
        return True
    return before.source == stamp.source and stamp.evidence in (before.evidence, FINISHED)


def _applied_elsewhere(
    deployment: Deployment, gate: Gate, name: str
) -> list[dg.AssetMaterialization]:
    """What the command applied or marked as applied finishes in Dagster too."""
    if not (outcome := gate.statuses.applied_elsewhere(name)):
        return []
    key, facts = deployment.key("applied_migration"), metadata.outcome_metadata(outcome)
    return [dg.AssetMaterialization(key, partition=name, metadata=facts)]
