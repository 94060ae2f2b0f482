"""One project's place in Dagster: its names, and the workbench of each step and tick."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg

from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.orchestration.materialized import MaterializedApprovals
from dpone_impact_dagster.orchestration.resources import connection_in
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.report.links import Launchpad
from dpone_impact_dagster.report.page import one_line

Step = dg.AssetExecutionContext | dg.OpExecutionContext


@dataclass(frozen=True)
class Deployment:
    file: Path
    environment: str
    prefix: tuple[str, ...]
    group: str
    # The targets whose connection is a resource.
    resourced: tuple[str, ...]
    sensor_interval: int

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

    def asset(
        self, name: str, after: Sequence[str] = (), *, output_required: bool = True
    ) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
        """`dg.asset`, for one of ours with a partition per migration."""
        return dg.asset(
            key=self.key(name),
            deps=[self.key(parent) for parent in after],
            group_name=self.group,
            partitions_def=self.partitions,
            required_resource_keys=self.resource_keys,
            output_required=output_required,
        )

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
        return job, dg.ScheduleDefinition(
            name=self.name(f"{name}_schedule"),
            job=job,
            cron_schedule=cron,
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )

    def project(self) -> Project:
        """Read afresh each time, so that an edit needs no reload."""
        return Project(self.file, self.environment)

    def materialized(self, instance: dg.DagsterInstance) -> MaterializedApprovals:
        return MaterializedApprovals(instance, self.key("approval"))

    @contextmanager
    def working(self, step: Step) -> Iterator[Workbench]:
        """Our errors fail the step with their own message, and are never retried by Dagster."""
        try:
            connections = {
                target: connection_in(getattr(step.resources, self.resource_key(target)))
                for target in self.resourced
            }
            project = Project(self.file, self.environment, connections)
            yield Workbench(
                project,
                run_id=step.run.run_id,
                trusts=lambda record: self.materialized(step.instance).backs(record),
            )
        except ImpactError as error:
            raise failure(str(error), {"code": error.code}) from None

    def launchpad(self, step: Step, base: str = "") -> Launchpad:
        origin = step.run.remote_job_origin
        return Launchpad(base, origin.location_name if origin else None, self.prefix)


def migration_of(step: Step) -> str:
    if not step.has_partition_key:
        raise failure("Pick one migration as the run's partition.")
    return step.partition_key


def proposal_of(step: Step, bench: Workbench) -> Proposal:
    """A partition key is only ever a name in the project, never a path."""
    name = migration_of(step)
    if not (file := bench.project.migrations().get(name)):
        raise failure(f"The project has no migration {name}. Its file was renamed or removed.")
    return bench.proposal(file)


def failure(message: str, metadata: dict[str, Any] | None = None) -> dg.Failure:
    return dg.Failure(one_line(message), metadata, allow_retries=False)
