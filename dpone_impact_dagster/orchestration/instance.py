"""What a Dagster instance can tell the gate, and the `Gate` of each step and tick."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import dagster as dg

from dpone_impact_dagster.gate import Gate, Orchestrator, Record, Runs
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.orchestration.deployment import Deployment, StepContext, failure
from dpone_impact_dagster.orchestration.host import Host
from dpone_impact_dagster.orchestration.hosting import ONLY_PLANS, is_branch_deployment
from dpone_impact_dagster.orchestration.resources import connection_in
from dpone_impact_dagster.project.project import Project

# The metadata entry that names the stored decisions behind a materialization.
DIGESTS = "decision_ids"
RELEASE_TAG = "dpone-impact/release"
_ENDED = (dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED)
GOING = [status for status in dg.DagsterRunStatus if status not in _ENDED]


class DagsterOrchestrator(Orchestrator):
    def __init__(
        self,
        deployment: Deployment,
        instance: dg.DagsterInstance,
        host: Callable[[], Host],
        step: StepContext | None = None,
        proof: str | None = None,
    ) -> None:
        self._deployment, self._instance, self._host, self._step = deployment, instance, host, step
        self.run_id = step.run.run_id if step else None
        self.proof = proof
        self._materialized: dict[str, dict[str, float]] = {}

    def materialized(self, migration: str) -> dict[str, float]:
        if migration not in self._materialized:
            self._materialized[migration] = dict(self._scan(migration))
        return self._materialized[migration]

    def backs(self, record: Record) -> bool:
        """An approval given in Dagster counts there until its materialization is wiped."""
        if record.run_id in (None, self.run_id) or record.approval is None:
            return True
        return record.approval.digest in self.materialized(record.migration)

    def queued_objections(self) -> dict[str, str]:
        # A wipe is an objection too, so what is materialized is read again after this.
        self._materialized.clear()
        return {
            run.tags["dagster/partition"]: run.run_id
            for job in map(self._deployment.name, ("reject_job", "revoke_job"))
            for run in self._instance.get_runs(dg.RunsFilter(job_name=job, statuses=GOING))
            if "dagster/partition" in run.tags
        }

    def has_ended(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        return run is None or run.is_finished

    def runs(self, release_key: str) -> Runs:
        wanted = dg.RunsFilter(tags={RELEASE_TAG: self._deployment.name(release_key)})
        statuses = [run.status for run in self._instance.get_runs(wanted)]
        failed = statuses.count(dg.DagsterRunStatus.FAILURE)
        cancelled = statuses.count(dg.DagsterRunStatus.CANCELED)
        return Runs(failed, cancelled, len(statuses) - failed - cancelled)

    def assets(self) -> Snapshot | None:
        # A branch's assets must not replace production's in a store that the two share.
        return None if is_branch_deployment() else self._host().snapshot(self._instance)

    def pages(self, plan: Plan) -> dict[str, str]:
        if not self._step:
            return {}
        launchpad = self._deployment.launchpad(self._step)
        return {
            "review_page": launchpad.review(plan.migration),
            "approval_form": launchpad.approve(plan),
            "rejection_form": launchpad.respond(plan, "reject"),
        }

    def _scan(self, migration: str) -> Iterator[tuple[str, float]]:
        wanted = dg.AssetRecordsFilter(
            self._deployment.key("approval"), asset_partitions=[migration]
        )
        cursor, more = None, True
        while more:
            page = self._instance.fetch_materializations(wanted, limit=200, cursor=cursor)
            cursor, more = page.cursor, page.has_more
            for event in page.records:
                # Anybody can report an event over the API. Such an event has no run.
                if event.run_id and (materialization := event.asset_materialization):
                    entry = materialization.metadata.get(DIGESTS)
                    digests = str(entry.value).split() if entry else ()
                    yield from ((digest, event.timestamp) for digest in digests)


@contextmanager
def step_gate(
    deployment: Deployment,
    step: StepContext,
    *,
    on_branches: bool = False,
    proof: str | None = None,
) -> Iterator[Gate]:
    """Our errors fail the step with their own message, and are never retried by Dagster.

    A branch deployment gets a gate only for a step that will change nothing there.
    """
    if is_branch_deployment() and not on_branches:
        raise failure(ONLY_PLANS)
    try:
        connections = {
            target: connection_in(getattr(step.resources, deployment.resource_key(target)))
            for target in deployment.resourced
        }
        host = partial(Host.of, step, deployment)
        orchestrator = DagsterOrchestrator(deployment, step.instance, host, step, proof)
        yield Gate(Project(deployment.file, deployment.environment, connections), orchestrator)
    except ImpactError as error:
        raise failure(str(error), {"code": error.code}) from None


def tick_gate(deployment: Deployment, tick: dg.SensorEvaluationContext) -> Gate:
    host = partial(Host, tick.repository_def, deployment)
    return Gate(deployment.project(), DagsterOrchestrator(deployment, tick.instance, host))
