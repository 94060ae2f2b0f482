"""The optional run of the impacted assets that follows an apply."""

import dagster as dg

from dpone_impact_dagster.orchestration.aftermath import recent_applies
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.workflow.workbench import Workbench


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
        requests: list[dg.RunRequest] = []
        if not (repository := context.repository_def):
            return requests
        for run_key, plan in recent_applies(Workbench(deployment.project())):
            allowed = repository.get_job(job.name).asset_layer.executable_asset_keys
            if keys := [k for k in Host(repository, deployment).impacted(plan) if k in allowed]:
                requests.append(dg.RunRequest(run_key=run_key, asset_selection=keys))
        return requests

    return rebuild
