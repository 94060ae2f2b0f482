"""The optional run of the impacted assets that follows an apply."""

import dagster as dg

from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.host import Host


def rebuild_sensor(deployment: Deployment, selection: str) -> dg.SensorDefinition:
    job = dg.define_asset_job(
        deployment.name("rebuild_impacted_job"),
        dg.AssetSelection.from_string(selection).materializable(),
        description="Rebuild the assets that an applied migration has impacted.",
    )

    @deployment.sensor("rebuild_sensor", job)
    def rebuild(context: dg.SensorEvaluationContext) -> list[dg.RunRequest]:
        """Runs the impacted assets once after each apply."""
        applies = list(Gate(deployment.project()).releases.recent_applies())
        if not (applies and (repository := context.repository_def)):
            return []
        host, requests = Host(repository, deployment), []
        allowed = repository.get_job(job.name).asset_layer.executable_asset_keys
        for run_key, plan in applies:
            if keys := [key for key in host.impacted(plan) if key in allowed]:
                requests.append(dg.RunRequest(run_key=run_key, asset_selection=keys))
        return requests

    return rebuild
