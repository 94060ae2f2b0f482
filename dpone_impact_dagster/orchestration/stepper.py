"""What the Dagster daemon does, one tick at a time and in this process."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import yaml
from dagster._core.definitions.reconstruct import ReconstructableRepository

_MOST_ROUNDS = 20


class Stepper:
    """Runs the `defs` of a file. Unlike `execute_in_process`, steps see the whole code location."""

    def __init__(self, file: Path, instance: dg.DagsterInstance) -> None:
        self.instance = instance
        self._location = ReconstructableRepository.for_file(str(file), "defs", str(file.parent))
        self.repository = self._location.get_definition()
        self._cursors: dict[str, str | None] = {}
        self._run_keys: set[str] = set()

    def settle(self) -> list[dg.DagsterRun]:
        """Tick every sensor, and run what they ask for, until they ask for nothing."""
        runs: list[dg.DagsterRun] = []
        for _ in range(_MOST_ROUNDS):
            started = [
                self.launch(sensor.name, request)
                for sensor in self.repository.sensor_defs
                if sensor.default_status == dg.DefaultSensorStatus.RUNNING
                for request in self.tick(sensor.name)
            ]
            if not started:
                return runs
            runs += started
        raise RuntimeError("The sensors keep asking for runs.")

    def tick(self, name: str) -> list[dg.RunRequest]:
        with dg.build_sensor_context(
            instance=self.instance,
            instance_ref=self.instance.get_ref(),
            repository_def=self.repository,
            cursor=self._cursors.get(name),
        ) as context:
            result = self.repository.get_sensor_def(name).evaluate_tick(context)
        self._cursors[name] = result.cursor
        for added in result.dynamic_partitions_requests or ():
            self.instance.add_dynamic_partitions(added.partitions_def_name, added.partition_keys)
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        fresh = [run for run in result.run_requests or () if run.run_key not in self._run_keys]
        self._run_keys.update(run.run_key for run in fresh if run.run_key)
        return fresh

    def launch(self, sensor: str, request: dg.RunRequest) -> dg.DagsterRun:
        job = request.job_name or self.repository.get_sensor_def(sensor).job_name
        tags = {**request.tags, "dagster/sensor_name": sensor}
        return self.run(job or "", tags=tags, asset_selection=request.asset_selection)

    def follow(self, link: str, **typed: Any) -> dg.DagsterRun:
        """Open a Launchpad link, or the one in some Markdown, type into its config, and launch."""
        address = urlsplit(match[1] if (match := re.search(r"\]\((\S+)\)", link)) else link)
        query = parse_qs(address.query)
        config = yaml.safe_load(query["config"][0])
        (op,) = config["ops"].values()
        op["config"].get("decision", op["config"]).update(typed)
        (partition,) = query.get("tags[0][value]", [""])
        return self.run(address.path.split("/")[-3], partition, run_config=config)

    def run(
        self,
        job: str,
        partition: str | None = None,
        tags: Mapping[str, str] | None = None,
        **options: Any,
    ) -> dg.DagsterRun:
        tags = {**(tags or {}), **({"dagster/partition": partition} if partition else {})}
        quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
        options["run_config"] = quiet | options.get("run_config", {})
        target = self._location.get_reconstructable_job(job)
        with dg.execute_job(target, self.instance, tags=tags, **options) as result:
            return result.dagster_run

    def shown(self, asset: str, partition: str | None = None) -> dict[str, Any]:
        """The metadata of an asset's latest materialization; empty when it has none."""
        partitions = [partition] if partition else None
        wanted = dg.AssetRecordsFilter(dg.AssetKey(asset.split("/")), asset_partitions=partitions)
        for event in self.instance.fetch_materializations(wanted, limit=1).records:
            if materialization := event.asset_materialization:
                return {key: entry.value for key, entry in materialization.metadata.items()}
        return {}

    def built_by(self, run: dg.DagsterRun) -> list[dg.AssetKey]:
        events = self.instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
        return [key for event in events if (key := event.get_dagster_event().asset_key)]

    def error_of(self, run: dg.DagsterRun) -> str:
        failures = self.instance.all_logs(run.run_id, dg.DagsterEventType.STEP_FAILURE)
        errors = (event.get_dagster_event().step_failure_data.error for event in failures)
        return " ".join(error.to_string() for error in errors if error)


@contextmanager
def stepping(file: Path, home: Path) -> Iterator[Stepper]:
    with dg.DagsterInstance.from_config(str(home)) as instance:
        yield Stepper(file, instance)
