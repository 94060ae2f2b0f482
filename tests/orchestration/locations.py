"""A code location for a test's project, on a real Dagster instance."""

from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import dagster as dg
import pytest
import sqlalchemy
from dagster._core.storage.event_log.sqlite import consolidated_sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage
from dagster._core.test_utils import create_test_daemon_workspace_context
from dagster._core.workspace.load_target import PythonFileTarget
from dagster._daemon.run_coordinator import QueuedRunCoordinatorDaemon

from dpone_impact_dagster.orchestration.stepper import Stepper
from tests.engines import memory_folder
from tests.shop import write

HEADER = """
from pathlib import Path
import dagster as dg
from dpone_impact_dagster import TargetResource, build_definitions
HERE = Path(__file__).parent
"""
NO_COMPUTE_LOGS = {
    "module": "dagster._core.storage.noop_compute_log_manager",
    "class": "NoOpComputeLogManager",
}


@contextmanager
def quick_instance(**settings):
    """By default each run makes a database and each step four processes, which outweighs both."""
    with TemporaryDirectory(dir=memory_folder()) as folder, one_engine_per_database():
        for name, content in empty_databases().items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        with instance_in(folder, settings) as instance:
            yield instance


def instance_in(folder, settings):
    event_log = {
        "module": "dagster._core.storage.event_log",
        "class": "ConsolidatedSqliteEventLogStorage",
        "config": {"base_dir": folder},
    }
    quick = {"compute_logs": NO_COMPUTE_LOGS, "event_log_storage": event_log}
    return dg.instance_for_test(settings | quick, temp_dir=folder)


@cache
def empty_databases():
    with TemporaryDirectory() as folder, instance_in(folder, {}):
        return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*.db")}


@contextmanager
def one_engine_per_database():
    """Dagster makes an engine for each query on SQLite, and so compiles every query anew."""
    engines = {}

    def engine_for(url, **options):
        if url not in engines:
            engines[url] = sqlalchemy.create_engine(url, **options)
        return engines[url]

    with pytest.MonkeyPatch.context() as patch:
        for storage in (consolidated_sqlite_event_log, sqlite_run_storage):
            patch.setattr(storage, "create_engine", engine_for)
        yield


@contextmanager
def located(shop, source="defs = build_definitions(HERE)"):
    file = write(shop.root / "location.py", HEADER + dedent(source))
    with quick_instance() as instance:
        yield Stepper(file, instance)


@contextmanager
def queued(shop, partition="drop"):
    """Dagster's own run queue, one run at a time. Yields the stepper, `submit` and `dequeue`."""
    file = write(shop.root / "location.py", HEADER + "defs = build_definitions(HERE)")
    queue = {"module": "dagster.core.run_coordinator", "class": "QueuedRunCoordinator"}
    launcher = {
        "module": "dagster._core.launcher.sync_in_memory_run_launcher",
        "class": "SyncInMemoryRunLauncher",
    }
    settings = {
        "run_coordinator": queue | {"config": {"max_concurrent_runs": 1}},
        "run_launcher": launcher,
    }
    target = PythonFileTarget(str(file), "defs", str(shop.root), "shop")
    with (
        quick_instance(**settings) as instance,
        create_test_daemon_workspace_context(target, instance) as process,
    ):
        stepper, workspace, waiting = Stepper(file, instance), process.create_request_context(), []
        [repository] = workspace.get_code_location("shop").get_repositories().values()

        def submit(job, tags, config=None):
            remote = repository.get_full_job(job)
            run = instance.create_run_for_job(
                stepper.repository.get_job(job),
                run_config=config,
                tags={**tags, "dagster/partition": partition},
                remote_job_origin=remote.get_remote_origin(),
                job_code_origin=remote.get_python_origin(),
            )
            waiting.append(instance.submit_run(run.run_id, workspace).run_id)
            return run.run_id

        def dequeue():
            list(QueuedRunCoordinatorDaemon(interval_seconds=1).run_iteration(process))
            ended = [run for run in map(instance.get_run_by_id, waiting) if run.is_finished]
            for run in ended:
                waiting.remove(run.run_id)
            return [(run.run_id, run.is_success) for run in ended]

        yield stepper, submit, dequeue


def jobs(runs):
    return [(run.job_name, run.is_success) for run in runs if run.job_name != "plan_job"]


def approve(dagster, name, by="finance", **typed):
    return dagster.follow(dagster.shown("gate_verdict", name)["approve"], approved_by=by, **typed)
