"""Time `dpone-impact plan` on a pull request that edits one model. See docs/benchmarks.md."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from lineage import best_of

LOAD = "import json; both = [json.load(open(f'{side}/manifest.json')) for side in ('base', 'head')]"
MODEL = "model.bench.by_week_events_0"


def write_head(folder: Path) -> None:
    """As CI would compile it: in a schema of its own, with one column redefined."""
    text = (folder / "base/manifest.json").read_text()
    manifest = json.loads(text.replace('"marts\\"', '"ci\\"').replace('"marts"', '"ci"'))
    node = manifest["nodes"][MODEL]
    for key in ("raw_code", "compiled_code"):
        node[key] = node[key].replace(" as fact_0,", " / 100 as fact_0,")
    (folder / "head").mkdir()
    (folder / "head/manifest.json").write_text(json.dumps(manifest))


def measure(folder: Path, options: argparse.Namespace) -> None:
    (folder / "base").mkdir()
    # In processes of their own, or the children of this one would start with their peak memory.
    generator = Path(__file__).with_name("lineage_project.py")
    sizes = map(str, (options.models, options.description_bytes))
    subprocess.run([sys.executable, generator, folder / "base", *sizes], check=True)
    subprocess.run([sys.executable, __file__, "--write-head", folder], check=True)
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
    parser.add_argument("--description-bytes", type=int, default=0, help="padding for each node")
    parser.add_argument("--write-head", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write_head:
        write_head(options.write_head)
        return
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), options)


if __name__ == "__main__":
    main()
