"""Time `dpone-impact plan` on a pull request that edits one model. See docs/benchmarks.md."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from lineage import best_of
from lineage_project import FACTS, write

LOAD = "import json; both = [json.load(open(f'{side}/manifest.json')) for side in ('base', 'head')]"
UNSET_CONFIG = (
    *("alias", "schema", "database", "group", "incremental_strategy", "batch_size", "begin"),
    *("full_refresh", "unique_key", "event_time", "concurrent_batches", "freshness"),
)
MODEL = "model.bench.by_week_events_0"


def documented(node: dict[str, Any]) -> dict[str, Any]:
    """With the bulk that dbt writes for a model whose columns are listed in a YAML file."""
    blank = {"meta": {}, "data_type": None, "constraints": [], "quote": None, "tags": []}
    blank |= {"config": {"meta": {}, "tags": []}, "granularity": None, "doc_blocks": []}
    names = ("id", "fiscal_week", *FACTS)
    columns = {name: {"name": name, "description": f"The {name}."} | blank for name in names}
    config = dict.fromkeys(UNSET_CONFIG) | {"pre-hook": [], "post-hook": [], "grants": {}}
    config |= {"docs": {"show": True}, "contract": {"enforced": False, "alias_types": True}}
    return node | {"columns": columns, "config": config | node["config"]}


def write_both(folder: Path, models: int, *, bare: bool) -> None:
    """The head is as CI would compile it: in a schema of its own, with one column redefined."""
    (folder / "base").mkdir()
    write(folder / "base", models)
    base = json.loads((folder / "base/manifest.json").read_text())
    if not bare:
        base["nodes"] = {key: documented(node) for key, node in base["nodes"].items()}
    (folder / "base/manifest.json").write_text(text := json.dumps(base))
    manifest = json.loads(text.replace('"marts\\"', '"ci\\"').replace('"marts"', '"ci"'))
    node = manifest["nodes"][MODEL]
    for key in ("raw_code", "compiled_code"):
        node[key] = node[key].replace(" as fact_0,", " / 100 as fact_0,")
    (folder / "head").mkdir()
    (folder / "head/manifest.json").write_text(json.dumps(manifest))


def measure(folder: Path, options: argparse.Namespace) -> None:
    # In its own process, or the children of this one would start with its peak memory.
    subprocess.run([sys.executable, __file__, *sys.argv[1:], "--write", folder], check=True)
    print(f"each manifest: {(folder / 'base/manifest.json').stat().st_size / 2**20:,.0f} MB")
    load = best_of(options.runs, [sys.executable, "-c", LOAD], folder)
    command = [Path(sys.executable).with_name("dpone-impact"), "plan", "--format", "json"]
    plan = best_of(options.runs, [*command, "--dbt-base", "base", "--dbt-head", "head"], folder)
    found = json.loads((folder / "output.txt").read_text())
    print(f"{len(found['subjects'])} change, {len(found['impacted_consumers'])} consumers")
    for name, run in (("json.load of both", load), ("plan", plan)):
        ratio = run.cpu_seconds / load.cpu_seconds
        print(f"{name:18} {run.cpu_seconds:6.2f} s CPU {run.megabytes:6.0f} MB {ratio:5.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--bare", action="store_true", help="leave out columns and settings")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        write_both(options.write, options.models, bare=options.bare)
        return
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options)


if __name__ == "__main__":
    main()
