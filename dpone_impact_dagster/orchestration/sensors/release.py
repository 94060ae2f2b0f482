"""The sensor that starts the runs which the gate releases. The apply op checks all of it again."""

import time
from typing import Any

import dagster as dg

from dpone_impact_dagster.gate import Release
from dpone_impact_dagster.notify.delivery import FIRST_PAUSE
from dpone_impact_dagster.orchestration.assets.decisions import ADOPT_TAG
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.hosting import ONLY_PLANS, is_branch_deployment
from dpone_impact_dagster.orchestration.instance import GOING, RELEASE_TAG, tick_gate

_TARGET_TAG = "dpone-impact/target"


def release_sensor(deployment: Deployment, approve_job: Any, apply_job: Any) -> dg.SensorDefinition:
    @deployment.sensor("release_sensor", approve_job, apply_job)
    def release(context: dg.SensorEvaluationContext) -> list[dg.RunRequest]:
        """Releases apply_job once the approval of a migration's current plan is materialized."""
        if is_branch_deployment():
            context.log.info(ONLY_PLANS)
            return []
        gate = tick_gate(deployment, context)
        gate.share_objections()
        partitions = set(context.instance.get_dynamic_partitions(str(deployment.partitions.name)))
        requests: list[dg.RunRequest] = []
        for name, file in gate.project.migrations().items():
            try:
                if name not in partitions or gate.proposals.is_finished(file):
                    continue
                proposal = gate.proposals.read(file)
                released = gate.releases.next(proposal)
            except Exception as error:  # One migration's trouble must not stop the others.
                context.log.error(f"{name}: {error}")
                continue
            if not isinstance(released, Release):
                continue
            key = deployment.name(released.key)
            tags = {ADOPT_TAG: "true"}
            if released.job == "apply_job":
                tags = {_TARGET_TAG: proposal.target.name}
                if released.attempt > 1 and _is_busy(context.instance, tags, requests):
                    continue
            request = dg.RunRequest(
                run_key=f"{key}:{released.attempt}",
                job_name=deployment.name(released.job),
                partition_key=name,
                tags={**tags, RELEASE_TAG: key},
            )
            requests.append(request)
        # A dead channel is slow to say so, and no release should wait for that.
        if not requests and time.time() - float(context.cursor or 0) > FIRST_PAUSE.total_seconds():
            context.update_cursor(str(time.time()))
            gate.send_again()
        return requests

    return release


def _is_busy(
    instance: dg.DagsterInstance, target: dict[str, str], requested: list[dg.RunRequest]
) -> bool:
    """Retries go one at a time, so that our own runs cannot use up each other's attempts."""
    if any(target.items() <= request.tags.items() for request in requested):
        return True
    return bool(instance.get_runs_count(dg.RunsFilter(statuses=GOING, tags=target)))
