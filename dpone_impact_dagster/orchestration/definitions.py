"""Everything that one project adds to Dagster."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import suggestion
from dpone_impact_dagster.orchestration.assets.applied import applied_asset
from dpone_impact_dagster.orchestration.assets.board import board_asset
from dpone_impact_dagster.orchestration.assets.conformed import conformed_definitions
from dpone_impact_dagster.orchestration.assets.decisions import approval_asset, response_jobs
from dpone_impact_dagster.orchestration.assets.quality import quality_definitions
from dpone_impact_dagster.orchestration.assets.review import review_assets
from dpone_impact_dagster.orchestration.dbt_hold import hold_resources
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.drift import drift_definitions
from dpone_impact_dagster.orchestration.hosting import warn_of_a_local_store
from dpone_impact_dagster.orchestration.resources import TargetResource
from dpone_impact_dagster.orchestration.sensors.discovery import discovery_sensor
from dpone_impact_dagster.orchestration.sensors.observe import observe_schedule
from dpone_impact_dagster.orchestration.sensors.rebuild import rebuild_sensor
from dpone_impact_dagster.orchestration.sensors.release import release_sensor
from dpone_impact_dagster.orchestration.table_assets import OwnAssets, TableAssets
from dpone_impact_dagster.project.project import Project


def build_definitions(
    project: str | Path,
    *,
    environment: str | None = None,
    key_prefix: str | Sequence[str] = (),
    group_name: str = "schema_impact",
    targets: Mapping[str, TargetResource] | None = None,
    rebuild: str | None = None,
    observe_cron: str = "0 6 * * *",
    own_assets: OwnAssets = (),
    check_cron: str = "30 * * * *",
    conform_cron: str = "0 * * * *",
    drift_cron: str = "45 * * * *",
    sensor_interval_seconds: int = 30,
    default_status: dg.DefaultSensorStatus | dg.DefaultScheduleStatus | str = "RUNNING",
) -> dg.Definitions:
    """The assets, jobs, sensors and schedule that gate one environment of a project.

    Args:
        project: `impact.yaml`, or the folder that holds it.
        environment: One of the project's environments. By default `DPONE_IMPACT_ENVIRONMENT`.
        key_prefix: Put before each asset key, and before the names of jobs and sensors.
        group_name: The asset group.
        targets: Connections by target name, in place of those in `impact.yaml`.
        rebuild: An asset selection, such as `kind:dbt`. Its impacted assets run after an apply.
        observe_cron: When `observe_job` runs, in UTC.
        own_assets: Your assets, so that a contract's checks attach to the one for its table.
        check_cron: When the contracts' checks run, in UTC.
        conform_cron: When conformed tables load new raw rows, in UTC.
        drift_cron: When `drift_job` runs, in UTC.
        sensor_interval_seconds: The least time between two ticks of a sensor.
        default_status: `RUNNING` or `STOPPED`: how the sensors and schedules start.
    """
    loaded, targets = Project.at(Path(project), environment), targets or {}
    for name in targets.keys() - loaded.targets.keys():
        hint = suggestion(name, loaded.targets)
        raise InputError(f"{loaded.file} has no target {name!r}. {hint}")
    warn_of_a_local_store(loaded)
    deployment = Deployment(
        file=loaded.file,
        environment=loaded.environment,
        prefix=_prefix(key_prefix),
        group=group_name,
        resourced=tuple(targets),
        sensor_interval=sensor_interval_seconds,
        running=_is_running(default_status),
    )
    review = review_assets(deployment)
    approval, applied = approval_asset(deployment), applied_asset(deployment)
    plan_job = _job(deployment, "plan_job", [review], "Plan one migration and judge it.")
    # New evidence plans every migration again, and a person should not queue behind that.
    approve_job = _job(deployment, "approve_job", [approval], "Approve one exact plan.", priority=1)
    apply_job = _job(deployment, "apply_job", [applied], "Judge again, and apply.", priority=1)
    schedule = observe_schedule(deployment, observe_cron)
    sensors = [
        discovery_sensor(deployment, plan_job),
        release_sensor(deployment, approve_job, apply_job),
    ]
    gate = dg.Definitions(
        assets=[review, approval, applied, board_asset(deployment)],
        jobs=[plan_job, approve_job, apply_job, schedule.job, *response_jobs(deployment)],
        sensors=[*sensors, rebuild_sensor(deployment, rebuild)] if rebuild else sensors,
        schedules=[schedule],
        resources={deployment.resource_key(name): target for name, target in targets.items()},
    )
    tables = TableAssets(own_assets)
    return dg.Definitions.merge(
        gate,
        dg.Definitions(resources=hold_resources(deployment)),
        quality_definitions(deployment, tables, check_cron),
        conformed_definitions(deployment, tables, conform_cron),
        drift_definitions(deployment, tables, drift_cron),
    )


def _job(
    deployment: Deployment,
    name: str,
    assets: Sequence[dg.AssetsDefinition],
    description: str,
    priority: int = 0,
) -> Any:
    return dg.define_asset_job(
        deployment.name(name),
        dg.AssetSelection.assets(*assets),
        description=description,
        # A process for each step would cost far more than the steps do.
        executor_def=dg.in_process_executor,
        # Dagster's own retries cannot tell a held lock from a refusal. The release sensor can.
        run_tags={"dagster/max_retries": "0", "dagster/priority": str(priority)},
    )


def _is_running(status: dg.DefaultSensorStatus | dg.DefaultScheduleStatus | str) -> bool:
    word = str(getattr(status, "value", status)).upper()
    if word not in ("RUNNING", "STOPPED"):
        raise InputError(f"default_status is {status!r}. Expected RUNNING or STOPPED.")
    return word == "RUNNING"


def _prefix(given: str | Sequence[str]) -> tuple[str, ...]:
    parts = tuple(filter(None, given.split("/")) if isinstance(given, str) else given)
    if not all(re.fullmatch(r"[A-Za-z0-9_]+", part) for part in parts):
        raise InputError(f"The key prefix {given!r} may hold only letters, digits and underscores.")
    return parts
