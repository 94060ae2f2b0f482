"""Time `dpone-impact plan` on a generated dbt project. See docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import NamedTuple

COLIBRI = ("dbt-colibri==0.3.7", "sqlglot[c]==30.0.3")
MIGRATIONS = {
    "team": "ALTER TABLE raw.events_0 DROP COLUMN id;",
    "key": "ALTER TABLE raw.calendar DROP COLUMN id;",
    "all": "ALTER TABLE raw.calendar DROP COLUMN fiscal_week;",
}
LOAD = "import json; json.load(open('manifest.json')); json.load(open('catalog.json'))"
PLAN = ["plan", "--format", "json", "--pack", "change.sql", "--manifest", "sink.yaml"]
FROM_CHECKOUT = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); "
    "from dpone_impact_dagster.cli import main; main()"
)
# Python caches bytecode in any ordinary installation.
ENVIRONMENT = os.environ | {"DO_NOT_TRACK": "1", "PYTHONDONTWRITEBYTECODE": ""}


class Run(NamedTuple):
    seconds: float
    # Of the process and its forks.
    cpu_seconds: float
    megabytes: float


def best_of(runs: int, call: list[str | Path], folder: Path) -> Run:
    """Whole processes. The last one's output is left in `output.txt`."""
    found = []
    for _ in range(runs):
        with (folder / "output.txt").open("w") as out, (folder / "errors.txt").open("w") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(call, cwd=folder, env=ENVIRONMENT, stdout=out, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{call[0]} failed: {(folder / 'errors.txt').read_text()[-1000:]}")
        cpu = usage.ru_utime + usage.ru_stime
        found.append(Run(time.perf_counter() - start, cpu, usage.ru_maxrss / 1024))
    return min(found)


def colibri_in(environment: Path) -> Path:
    command = environment.resolve() / "bin" / "colibri"
    if not command.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin" / "pip", "install", "--quiet", *COLIBRI], check=True)
    return command


def measure(folder: Path, options: argparse.Namespace) -> dict[str, Run]:
    # In its own process, or the children of this one would start with its peak memory.
    generator = Path(__file__).with_name("lineage_project.py")
    sizes = map(str, (options.models, options.description_bytes))
    subprocess.run([sys.executable, generator, folder, *sizes], check=True)
    print(f"manifest.json: {(folder / 'manifest.json').stat().st_size / 2**20:,.0f} MB")
    impact = {"enabled": True, "sources": {"dbt_manifest": "manifest.json"}}
    sink = {"sink": {"type": "duckdb", "options": {"schema_impact": impact}}}
    (folder / "sink.yaml").write_text(json.dumps(sink))

    runs = {"json.load of both files": best_of(options.runs, [sys.executable, "-c", LOAD], folder)}
    commands: dict[str, list[str | Path]] = {
        "plan": [Path(sys.executable).with_name("dpone-impact")]
    }
    if options.against:
        commands["other release"] = [sys.executable, "-c", FROM_CHECKOUT, options.against.resolve()]
    for name in options.case or MIGRATIONS:
        (folder / "change.sql").write_text(MIGRATIONS[name])
        # In turns, so that a slow spell of the machine falls on both releases.
        for _, (label, command) in product(range(options.runs), commands.items()):
            run = best_of(1, [*command, *PLAN], folder)
            plan = json.loads((folder / "output.txt").read_text())
            row = f"{label}, {name} ({len(plan['impacted_consumers']):,} consumers)"
            if row not in runs:
                print(f"{label}, {name}: {plan['impact_plan_id']}")
            runs[row] = min(run, runs.get(row, run))
    if not options.no_colibri:
        files = ["--manifest", "manifest.json", "--catalog", "catalog.json"]
        call = [colibri_in(options.colibri or folder / "colibri"), "generate", *files, "--light"]
        runs["dbt-colibri"] = best_of(options.runs, [*call, "--disable-telemetry"], folder)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--case", action="append", choices=MIGRATIONS, help="default: all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--description-bytes", type=int, default=0, help="padding for each node")
    parser.add_argument("--colibri", type=Path, help="a folder to keep its environment in")
    parser.add_argument("--against", type=Path, help="a checkout of another release, to time too")
    parser.add_argument("--no-colibri", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        runs = measure(Path(folder), parser.parse_args())
    load, rival = next(iter(runs.values())), runs.get("dbt-colibri")
    for name, run in runs.items():
        print(
            f"{name:46} {run.cpu_seconds:7.2f} s CPU {run.seconds:7.2f} s {run.megabytes:6.0f} MB "
            f"{run.seconds / load.seconds:6.1f}x the load"
            + (f", colibri takes {rival.seconds / run.seconds:.1f}x" if rival else "")
        )


if __name__ == "__main__":
    main()
