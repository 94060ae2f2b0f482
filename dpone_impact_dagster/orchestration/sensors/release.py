"""The sensor that releases `apply_job`.

It keeps no cursor, because a cursor can skip an approval. Each tick asks the evidence store which
migrations are approved and unfinished. The apply op trusts none of this and checks again.
"""

from collections import defaultdict
from typing import Any

import dagster as dg

from dpone_impact_dagster.evidence.records import RESULTS
from dpone_impact_dagster.gate.approvals import approvals_of
from dpone_impact_dagster.gate.decisions import deserves_automatic_approval
from dpone_impact_dagster.gate.ordering import unfinished
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.verdicts import verdict_on
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.orchestration.assets.decisions import ADOPT_TAG
from dpone_impact_dagster.orchestration.deployment import Deployment

ATTEMPTS = 4
TARGET_TAG = "dpone-impact/target"
_RELEASE_TAG = "dpone-impact/release"
_ENDED = (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)


def release_sensor(deployment: Deployment, approve_job: Any, apply_job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name=deployment.name("release_sensor"),
        jobs=[approve_job, apply_job],
        minimum_interval_seconds=deployment.sensor_interval,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def release(context: dg.SensorEvaluationContext) -> list[dg.RunRequest]:
        """Releases apply_job once the approval of a migration's current plan is materialized."""
        tick = _Tick(context, deployment)
        partitions = set(context.instance.get_dynamic_partitions(str(deployment.partitions.name)))
        requests = []
        for file in unfinished(tick.bench):
            try:
                if file.name in partitions and (run := tick.request(tick.bench.proposal(file))):
                    requests.append(run)
            except ImpactError as error:
                context.log.error(f"{file.name}: {error}")
        return requests

    return release


class _Tick:
    def __init__(self, context: dg.SensorEvaluationContext, deployment: Deployment) -> None:
        self._context, self._deployment = context, deployment
        self._materialized = deployment.materialized(context.instance)
        self.bench = Workbench(deployment.project(), trusts=self._materialized.backs)
        self._released: dict[str, int] = defaultdict(int)

    def request(self, proposal: Proposal) -> dg.RunRequest | None:
        bench, name = self.bench, proposal.name
        automatic = proposal.policy.approval.auto_approve_safe
        if not proposal.policy.enforced:
            return None
        if not (automatic or approvals_of(bench, name, proposal.pack_id)):
            return None
        plan = bench.history.latest_plan(name, by_dagster=True)
        if not plan or plan.pack_id != proposal.pack_id:
            return None
        verdict = verdict_on(bench, proposal, plan)
        shown = self._materialized.of(name)
        unshown = sorted(a.digest for a in verdict.approvals if a.digest not in shown)
        if unshown or deserves_automatic_approval(bench, proposal, plan, verdict):
            approved = len(bench.history.entries(name, ("approved",)))
            key = short(fingerprint(unshown or (plan.impact_plan_id, approved)))
            return self._attempt(proposal, "approve_job", key, {ADOPT_TAG: "true"})
        ready = verdict.status == "allowed" and verdict.approvals and not verdict.holds
        if not ready or proposal.target.release == "manual":
            return None
        since, newest = max((shown[a.digest], a.digest) for a in verdict.approvals)
        if self._was_answered(proposal, since):
            return None
        return self._attempt(
            proposal, "apply_job", short(newest), {TARGET_TAG: proposal.target_name}
        )

    def _was_answered(self, proposal: Proposal, since: float) -> bool:
        """A refusal, an SQL error, a finished phase or a rollback waits for a new approval."""
        results = self.bench.history.about(proposal.pack_id, RESULTS)
        return any(
            r.at.timestamp() > since and r.outcome and not r.outcome.transient for r in results
        )

    def _attempt(
        self, proposal: Proposal, job: str, cause: str, tags: dict[str, str]
    ) -> dg.RunRequest | None:
        """The first run for one cause, or another after a failure that left no lasting result."""
        job, instance = self._deployment.name(job), self._context.instance
        release = f"{job}:{proposal.name}:{cause}"
        runs = instance.get_runs(dg.RunsFilter(tags={_RELEASE_TAG: release}))
        if any(run.status != dg.DagsterRunStatus.FAILURE for run in runs):
            return None
        if len(runs) >= ATTEMPTS:
            self._context.log.warning(f"{proposal.name}: {job} failed {ATTEMPTS} times; launch it.")
            return None
        if runs and TARGET_TAG in tags and self._is_busy(proposal.target_name):
            return None
        self._released[proposal.target_name] += TARGET_TAG in tags
        return dg.RunRequest(
            run_key=f"{release}:{len(runs) + 1}",
            job_name=job,
            partition_key=proposal.name,
            tags={**tags, _RELEASE_TAG: release},
        )

    def _is_busy(self, target: str) -> bool:
        """Retries go one at a time, so that our own runs cannot use up each other's attempts."""
        going = [status for status in dg.DagsterRunStatus if status not in _ENDED]
        wanted = dg.RunsFilter(statuses=going, tags={TARGET_TAG: target})
        return bool(self._released[target] or self._context.instance.get_runs_count(wanted))
