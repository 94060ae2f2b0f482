"""A contract's quality checks, as asset checks on the team's own assets."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from dpone_impact_dagster.contracts.checks import Check, declared_checks
from dpone_impact_dagster.contracts.contract import Contract, Table
from dpone_impact_dagster.contracts.evolution.diff import RETIRED
from dpone_impact_dagster.dialects.registry import SQL_ENGINES
from dpone_impact_dagster.gate import Gate, Inspection
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.orchestration.deployment import Deployment, failure
from dpone_impact_dagster.orchestration.instance import step_gate
from dpone_impact_dagster.orchestration.table_assets import TableAssets
from dpone_impact_dagster.project.contracts import contract_in, contract_target
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.quality.actions import STOPS
from dpone_impact_dagster.quality.reports import TableReport, stops_the_run
from dpone_impact_dagster.quality.runner import Result
from dpone_impact_dagster.report.page import one_line

_RELOAD = "The contract in force has changed. Reload this code location."


@dataclass(frozen=True)
class _Watched:
    """A table of a contract in force, with its checks by the names that Dagster knows them by."""

    contract: Contract
    table: Table

    place: TableName
    asset: dg.AssetKey
    checks: dict[str, Check]

    @property
    def keys(self) -> list[dg.AssetCheckKey]:
        return [dg.AssetCheckKey(self.asset, name) for name in self.checks]


def quality_definitions(deployment: Deployment, assets: TableAssets, cron: str) -> dg.Definitions:
    """The checks, a job for them, its schedule, and a sensor that runs it after an apply."""
    project = deployment.project()
    watched = list(_watched(Gate(project), assets)) if project.config.contracts else []
    if not watched:
        return dg.Definitions()
    checks = [_asset_checks(deployment, one) for one in watched]
    about = "Check the contracted tables, and carry out the breach actions."
    selection = dg.AssetSelection.checks(*checks)
    job, schedule = deployment.scheduled("contract_check", selection, cron, about)
    sensor = _after_apply(deployment, job, watched)
    return dg.Definitions(asset_checks=checks, jobs=[job], schedules=[schedule], sensors=[sensor])


def check_load(
    project: str | Path,
    contract: str | Path,
    staging: str,
    *,
    table: str | None = None,
    environment: str | None = None,
) -> None:
    """Check a staging table from your own asset, and fail the step unless it may be published.

    Args:
        project: `impact.yaml`, or the folder that holds it.
        contract: The contract's file, from the project's folder.
        staging: The table that holds the load, such as `staging.orders`.
        table: Which table of the contract it is a load of, where there are several.
        environment: One of the project's environments.
    """
    try:
        gate = Gate(Project.at(Path(project), environment))
        promised = contract_in(gate.project.path(str(contract)))
        target = contract_target(gate.project, promised)
        inspection = Inspection(
            contract=promised, target=target, table=table, staging=staging, execute=True
        )
        [report] = gate.contracts.check(inspection)
    except ImpactError as error:
        raise failure(str(error), {"code": error.code}) from None
    if report.in_breach:
        found = (
            f"{r.check.id}: {r.message}" for r in report.results if r.status == "failed" or r.broken
        )
        raise failure(f"The load in {staging} is {report.load}. {'; '.join(found)}")


def _watched(gate: Gate, assets: TableAssets) -> Iterator[_Watched]:
    taken: set[dg.AssetCheckKey] = set()
    for contract, target in gate.contracts.in_force():
        if target.type not in SQL_ENGINES or contract.is_draft or contract.status == RETIRED:
            continue
        for table in contract.tables:
            place = contract.location(table, target.type, gate.project.environment)
            named = table.custom.get("dagsterassetkey")
            asset = dg.AssetKey.from_user_string(str(named)) if named else assets.key_of(place)
            checks = {}
            for check in declared_checks(contract, table):
                name = _identifier(f"contract_{check.id}")
                if dg.AssetCheckKey(asset, name) in taken:
                    name += "_" + short(fingerprint([contract.id, table.name, check.id]))
                taken.add(dg.AssetCheckKey(asset, name))
                checks[name] = check
            yield _Watched(contract, table, place, asset, checks)


def _asset_checks(deployment: Deployment, watched: _Watched) -> dg.AssetChecksDefinition:
    identity = short(fingerprint([watched.contract.id, watched.table.name]))

    @dg.multi_asset_check(
        name=deployment.op_name(_identifier(f"check_{watched.place}_{identity}")),
        specs=[
            dg.AssetCheckSpec(
                name,
                asset=watched.asset,
                description=f"{check.dimension}; on a breach: {', '.join(check.actions)}",
                blocking=not set(check.actions).isdisjoint(STOPS),
            )
            for name, check in watched.checks.items()
        ],
        required_resource_keys=deployment.resource_keys,
        can_subset=True,
    )
    def contract_checks(context: dg.AssetCheckExecutionContext) -> Iterable[dg.AssetCheckResult]:
        with step_gate(deployment, context.op_execution_context) as gate:
            report = _inspect(gate, watched)
        results = {result.check.id: result for result in report.results} if report else {}
        if report:
            for taken in report.actions:
                log = context.log.error if taken.status == "failed" else context.log.info
                log(one_line(f"{taken.action} for {', '.join(taken.checks)}: {taken.message}"))
        for name, check in watched.checks.items():
            result = results.pop(check.id, None) or Result(check, "not_run", _RELOAD)
            if dg.AssetCheckKey(watched.asset, name) in context.selected_asset_check_keys:
                yield _shown(watched.asset, name, result, report)
        # A newer version has checks that Dagster has not heard of, and they count already.
        if unheard := [r for r in results.values() if r.is_error or stops_the_run(r)]:
            raise failure(f"{unheard[0].check.id}: {unheard[0].message}. {_RELOAD}")

    return contract_checks


def _inspect(gate: Gate, watched: _Watched) -> TableReport | None:
    """With the version that is in force now, which may be newer than the definitions."""
    for contract, target in gate.contracts.in_force():
        is_current = contract.id == watched.contract.id and contract.status != RETIRED
        if is_current and any(table.name == watched.table.name for table in contract.tables):
            inspection = Inspection(
                contract=contract, target=target, table=watched.table.name, execute=True
            )
            return gate.contracts.check(inspection)[0]
    return None


def _shown(
    asset: dg.AssetKey, name: str, result: Result, report: TableReport | None
) -> dg.AssetCheckResult:
    actions = [a for a in report.actions if result.check.id in a.checks] if report else []
    facts: dict[str, Any] = {"status": result.status, "dimension": str(result.check.dimension)}
    if result.observed is not None:
        facts["observed"] = float(result.observed)
    if actions:
        facts["actions"] = "; ".join(f"{a.action} {a.status}: {a.message}" for a in actions)
    prefix = "Not run: " if result.status == "not_run" else ""
    grave = result.is_error or stops_the_run(result)
    return dg.AssetCheckResult(
        asset_key=asset,
        check_name=name,
        passed=result.status == "passed",
        severity=dg.AssetCheckSeverity.ERROR if grave else dg.AssetCheckSeverity.WARN,
        description=one_line(prefix + result.message),
        metadata=facts,
    )


def _after_apply(deployment: Deployment, job: Any, watched: list[_Watched]) -> dg.SensorDefinition:
    @deployment.sensor("contract_check_sensor", job)
    def contract_check_sensor() -> list[dg.RunRequest]:
        """Checks a contracted table once after each migration that changed it."""
        requests = []
        for run_key, plan in Gate(deployment.project()).releases.recent_applies():
            changed = [TableName(s.dataset.table, s.dataset.schema) for s in plan.subjects]
            if keys := [k for w in watched if any(map(w.place.may_be, changed)) for k in w.keys]:
                requests.append(dg.RunRequest(run_key=run_key, asset_check_keys=keys))
        return requests

    return contract_check_sensor


def _identifier(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
