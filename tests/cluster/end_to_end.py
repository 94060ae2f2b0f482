"""Dagster's distributed parts on loopback. `make test-cluster` runs this; `make test` does not."""

import os
import re
import socket
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import dagster as dg
import s3fs

from dpone_impact_dagster.targets.postgres.cluster import throwaway_server
from tests.engines import free_port, new_postgres
from tests.processes import eventually, running
from tests.shop import Shop, write

PROGRAMS = Path(sys.executable).parent
S3_SERVER = Path(__file__).parents[2] / ".tools/s3/bin/moto_server"
TABLES = [f"t{number}" for number in range(1, 21)]
HELD = "t3"
DEFINITIONS = """
from pathlib import Path
from dpone_impact_dagster import build_definitions
defs = build_definitions(Path(__file__).parent, sensor_interval_seconds=5)
"""


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def instance_settings(storage, broker):
    url = "postgresql+psycopg2://{user}:{password}@127.0.0.1:{port}/{database}"
    launcher = {"broker": broker, "backend": broker}
    return {
        "telemetry": {"enabled": False},
        "storage": {"postgres": {"postgres_url": url.format(**storage.settings)}},
        "run_launcher": {
            "module": "dagster_celery.launcher",
            "class": "CeleryRunLauncher",
            "config": launcher,
        },
        "run_queue": {"max_concurrent_runs": 2, "dequeue_interval_seconds": 1},
        # Celery never learns that a whole worker is gone, so only a time limit ends its run.
        "run_monitoring": {"enabled": True, "max_runtime_seconds": 90, "poll_interval_seconds": 5},
    }


def twenty_approved_migrations(root, database):
    shop = Shop(root, database)
    shop.configure(evidence="s3://evidence/shop")
    shop.target(connection={"lock_timeout": "60s"})
    database.run("CREATE SCHEMA shop")
    for table in TABLES:
        database.run(f"CREATE TABLE shop.{table} AS SELECT 0 AS runs, 'x' AS note")
        count = f"UPDATE shop.{table} SET runs = runs + 1;"
        shop.migration(table, f"{count}\nALTER TABLE shop.{table} DROP COLUMN note;")
        shop.approve(table)
    write(root / "definitions.py", DEFINITIONS)
    return shop


def worker_of(instance, table):
    tags = {"dagster/partition": table}
    (run,) = instance.get_runs(dg.RunsFilter(job_name="apply_job", tags=tags))
    said = " ".join(event.message for event in instance.all_logs(run.run_id))
    return int(re.search(r"pid: (\d+)", said)[1])


def test_twenty_migrations_apply_once_each_while_a_worker_is_killed(tmp_path, monkeypatch):
    redis_port, s3_port = free_port(), free_port()
    broker, home, log = f"redis://127.0.0.1:{redis_port}/0", tmp_path / "home", tmp_path / "log"
    for name, value in {
        "DAGSTER_HOME": home,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CELERY_BROKER_URL": broker,
        "CELERY_RESULT_BACKEND": broker,
    }.items():
        monkeypatch.setenv(name, str(value))

    with ExitStack() as stack:

        def start(*command):
            return stack.enter_context(running(command, log, cwd=tmp_path, env=os.environ))

        postgres = stack.enter_context(throwaway_server(free_port()))
        start("redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", "")
        start(S3_SERVER, "--host", "127.0.0.1", "--port", s3_port)
        eventually(lambda: listening(redis_port) and listening(s3_port), log)
        s3fs.S3FileSystem().mkdir("evidence")
        write(home / "dagster.yaml", instance_settings(new_postgres(postgres, tmp_path), broker))
        instance = stack.enter_context(dg.DagsterInstance.get())
        shop = twenty_approved_migrations(tmp_path / "shop", new_postgres(postgres, tmp_path))

        # A reader's lock stops one migration after its UPDATE, which is where its worker dies.
        with shop.db.open() as reader, reader.transaction():
            reader.query(f"SELECT * FROM shop.{HELD}")
            celery = (PROGRAMS / "celery", "-A", "dagster_celery.app", "worker", "--pool", "solo")
            options = ("--prefetch-multiplier", 1, "--queues", "dagster")
            workers = [start(*celery, *options, "--hostname", name) for name in ("a@a", "b@b")]
            start(PROGRAMS / "dagster-daemon", "run", "-f", shop.root / "definitions.py")
            waiting = (
                f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'shop.{HELD}'::regclass"
            )
            eventually(lambda: shop.db.rows(waiting), log, 900)
            (victim,) = [worker for worker in workers if worker.pid == worker_of(instance, HELD)]
            victim.kill()

        def applied():
            return len(instance.get_materialized_partitions(dg.AssetKey("applied_migration")))

        eventually(lambda: applied() == len(TABLES), log, 1200)
        runs = instance.get_runs(dg.RunsFilter(job_name="apply_job"))
        print("\napply_job runs:", dict(Counter(run.status.value for run in runs)))
        assert [run.status.value for run in runs if run.tags["dagster/partition"] == HELD][-1] == (
            "FAILURE"
        )
        for table in TABLES:
            assert shop.db.rows(f"SELECT * FROM shop.{table}") == [(1,)]
        assert not (shop.root / ".dpone-impact").exists()
