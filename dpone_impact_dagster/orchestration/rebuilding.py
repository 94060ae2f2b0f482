"""The optional run of the impacted assets that follows an apply."""

from datetime import timedelta

import dagster as dg

from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.workflow.workbench import Workbench

# Turning the option on must not rebuild for every migration of the past.
_RECENT = timedelta(days=1)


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
        bench = Workbench(deployment.project())
        history, requests = bench.history, []
        for name in history.migrations:
            applied = history.entries(name, ("applied",))[-1:]
            if not applied or applied[0].at < bench.now() - _RECENT or not context.repository_def:
                continue
            plan = history.store.plan(history.store.record(applied[0]).impact_plan_id or "")
            impacted = Host(context.repository_def, deployment).impacted(plan) if plan else []
            allowed = context.repository_def.get_job(job.name).asset_layer.executable_asset_keys
            if keys := [key for key in impacted if key in allowed]:
                run_key = f"{name}:{applied[0].pack}"
                requests.append(dg.RunRequest(run_key=run_key, asset_selection=keys))
        return requests

    return rebuild
