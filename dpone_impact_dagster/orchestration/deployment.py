"""One project's place in Dagster: the names of its definitions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from dpone_impact_dagster.gate import Gate, Proposal
from dpone_impact_dagster.orchestration.hosting import is_branch_deployment
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.links import Launchpad
from dpone_impact_dagster.report.page import one_line

StepContext = dg.AssetExecutionContext | dg.OpExecutionContext
BOARD = "migration_board"


@dataclass(frozen=True)
class Deployment:
    file: Path
    environment: str
    prefix: tuple[str, ...]
    group: str
    # The targets whose connection is a resource.
    resourced: tuple[str, ...]
    sensor_interval: int
    # Whether sensors and schedules start by themselves.
    running: bool

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, asset])

    def name(self, definition: str) -> str:
        return "_".join((*self.prefix, definition))

    def op_name(self, op: str) -> str:
        return "__".join((*self.prefix, op))

    def resource_key(self, target: str) -> str:
        return self.name("impact_target_" + re.sub(r"\W", "_", target, flags=re.ASCII))

    @property
    def resource_keys(self) -> set[str]:
        return set(map(self.resource_key, self.resourced))

    @cached_property
    def partitions(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.name("schema_migrations"))

    def asset(self, name: str, after: str) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
        """`dg.asset`, for one of ours with a partition per migration."""
        return dg.asset(
            key=self.key(name),
            deps=[self.key(after)],
            group_name=self.group,
            partitions_def=self.partitions,
            required_resource_keys=self.resource_keys,
            output_required=False,
        )

    def sensor(
        self, name: str, *jobs: Any, only_plans: bool = False
    ) -> Callable[[Callable[..., Any]], dg.SensorDefinition]:
        return dg.sensor(
            name=self.name(name),
            jobs=jobs,
            minimum_interval_seconds=self.sensor_interval,
            default_status=dg.DefaultSensorStatus(self._first_status(only_plans)),
        )

    def schedule(self, name: str, job: Any, cron: str) -> dg.ScheduleDefinition:
        return dg.ScheduleDefinition(
            name=self.name(f"{name}_schedule"),
            job=job,
            cron_schedule=cron,
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus(self._first_status(only_plans=False)),
        )

    def _first_status(self, only_plans: bool) -> str:
        starts = self.running and (only_plans or not is_branch_deployment())
        return "RUNNING" if starts else "STOPPED"

    def scheduled(
        self, name: str, selection: dg.AssetSelection, cron: str, description: str
    ) -> tuple[Any, dg.ScheduleDefinition]:
        """`NAME_job`, and the schedule that runs it."""
        job = dg.define_asset_job(
            self.name(f"{name}_job"),
            selection,
            description=description,
            # An embedded engine admits one process at a time.
            executor_def=dg.in_process_executor,
        )
        return job, self.schedule(name, job, cron)

    def project(self) -> Project:
        """Read afresh each time, so that an edit needs no reload."""
        return Project(self.file, self.environment)

    def launchpad(self, step: StepContext, base: str = "") -> Launchpad:
        origin = step.run.remote_job_origin
        return Launchpad(base, origin.location_name if origin else None, self.prefix)


def migration_of(step: StepContext) -> str:
    if not step.has_partition_key:
        raise failure("Pick one migration as the run's partition.")
    return step.partition_key


def proposal_of(step: StepContext, gate: Gate) -> Proposal:
    """A partition key is only ever a name in the project, never a path."""
    name = migration_of(step)
    if not (file := gate.project.migrations().get(name)):
        raise failure(f"The project has no migration {name}. Its file was renamed or removed.")
    return gate.proposals.read(file)


def failure(message: str, metadata: dict[str, Any] | None = None) -> dg.Failure:
    return dg.Failure(one_line(message), metadata, allow_retries=False)
