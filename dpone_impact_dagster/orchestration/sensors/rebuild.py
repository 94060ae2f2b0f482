"""The optional run of the impacted assets that follows an apply."""

import dagster as dg

from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.orchestration.sensors.aftermath import recent_applies


def rebuild_sensor(deployment: Deployment, selection: str) -> dg.SensorDefinition:
    job = dg.define_asset_job(
        deployment.name("rebuild_impacted_job"),
        dg.AssetSelection.from_string(selection).materializable(),
        description="Rebuild the assets that an applied migration has impacted.",
    )

    @dg.sensor(
        name=deployment.name("rebuild_sensor"),
        job=job,
        minimum_interval_seconds=deployment.sensor_interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def rebuild(context: dg.SensorEvaluationContext) -> list[dg.RunRequest]:
        """Runs the impacted assets once after each apply."""
        applies = list(recent_applies(Workbench(deployment.project())))
        if not (applies and (repository := context.repository_def)):
            return []
        host, requests = Host(repository, deployment), []
        allowed = repository.get_job(job.name).asset_layer.executable_asset_keys
        for run_key, plan in applies:
            if keys := [key for key in host.impacted(plan) if key in allowed]:
                requests.append(dg.RunRequest(run_key=run_key, asset_selection=keys))
        return requests

    return rebuild
