"""Idle sensor ticks and an observe run, with many migrations on file and a large dbt project."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import dagster as dg
from lineage_project import tables, write

from dpone_impact_dagster import lineage
from dpone_impact_dagster.cli.app import run
from dpone_impact_dagster.gate import ATTEMPTS
from dpone_impact_dagster.orchestration.stepper import Stepper

DEFINITIONS = """
from pathlib import Path
from dpone_impact_dagster import build_definitions
defs = build_definitions(Path(__file__).parent)
"""


def write_project(folder: Path, models: int, migrations: int, pending: int) -> None:
    write(folder, models)
    sources = [table for table in tables(models) if not table.parents][1:]
    (folder / "migrations").mkdir()
    for number in range(1, migrations + 1):
        table = sources[number % len(sources)]
        sql = f"ALTER TABLE raw.{table.name} DROP COLUMN fact_{number % 12};"
        (folder / f"migrations/V{number}__change.sql").write_text(sql)
    settings = {
        "migrations": ["migrations"],
        "targets": {"warehouse": {"type": "duckdb"}},
        "schema_impact": {"sources": {"dbt_manifest": "manifest.json"}},
    }
    (folder / "impact.yaml").write_text(json.dumps(settings))
    (folder / "definitions.py").write_text(DEFINITIONS)
    with patch.dict("os.environ", DPONE_IMPACT_PROJECT=str(folder)):
        if migrations > pending and run(["mark-applied", "--through", f"V{migrations - pending}"]):
            sys.exit("The baseline failed.")


def seconds(work: Callable[[], object], runs: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(runs))


def measure(folder: Path, dagster: Stepper) -> None:
    def idle(sensor: str) -> None:
        if dagster.tick(sensor):
            sys.exit(f"{sensor} is not idle.")

    def observe() -> None:
        if not dagster.run("observe_job").is_success:
            sys.exit("observe_job failed.")

    times = {
        "json.load of the manifest": seconds(
            lambda: json.loads((folder / "manifest.json").read_bytes()), 3
        )
    }
    # No plan run is launched here, so the sensor asks for each one again before it gives up.
    for _ in range(ATTEMPTS):
        dagster.tick("migration_sensor")
    with patch.object(lineage, "load_graph", wraps=lineage.load_graph) as loads:
        times["observe_job"] = seconds(observe, 1)
    for sensor in ("migration_sensor", "release_sensor"):
        times[f"idle tick of {sensor}"] = seconds(lambda sensor=sensor: idle(sensor), 5)
    bare = next(iter(times.values()))
    for name, taken in times.items():
        print(f"{name:<32} {taken:7.2f} s {taken / bare:7.2f}x")
    print(f"observe_job loaded the graph {loads.call_count} time(s)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000)
    parser.add_argument("--migrations", type=int, default=1_000)
    parser.add_argument("--pending", type=int, default=50)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, dg.instance_for_test() as instance:
        folder = Path(name)
        write_project(folder, options.models, options.migrations, options.pending)
        measure(folder, Stepper(folder / "definitions.py", instance))


if __name__ == "__main__":
    main()
