"""Compare plans with what DuckDB finds by rebuilding a project. See docs/benchmarks.md."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

import duckdb

from dpone_impact_dagster.lineage import load_graph
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.generated import generate, graph_of
from tests.lineage.rebuilds import Model, Score, Warehouse, quoted

# These suit a column of any type: no values, and those of the next row.
DISTURBANCES = ["case when false then {0} end", "lead({0}) over ()"]


def generated_scores(seeds: int, models: int) -> Iterator[tuple[str, Score]]:
    for seed in range(1, seeds + 1):
        warehouse = generate(seed, models)
        trials = list(warehouse.trials())
        with tempfile.TemporaryDirectory() as folder:
            for label, catalog in (("with a catalog", True), ("without", False)):
                graph = graph_of(warehouse, Path(folder, label), catalog=catalog)
                yield f"seed {seed}, {label}", Score(graph, warehouse, trials)


def project_score(manifest: Path, database: Path) -> Score:
    warehouse = copy_of(json.loads(manifest.read_bytes()), database)
    for model in sorted(warehouse.unsteady):
        print(f"{model} differs from one build to the next, so only its failures count")
    graph = load_graph(Sources(dbt_manifest=str(manifest)), "duckdb")
    return Score(graph, warehouse, warehouse.trials())


def copy_of(manifest: dict, database: Path) -> Warehouse:
    """The project, built in memory from its sources and seeds. The file is only read."""
    db = duckdb.connect(config={"threads": 1})
    path = str(database).replace("'", "''")
    db.execute(f"attach '{path}' as _built (read_only)")
    db.execute(f"attach ':memory:' as {quoted(database.stem)}; use {quoted(database.stem)}")
    nodes = manifest["nodes"] | manifest["sources"]
    parents = {key: node.get("depends_on", {}).get("nodes", ()) for key, node in nodes.items()}
    sources, models = {}, []
    for key in TopologicalSorter(parents).static_order():
        node = nodes.get(key, {})
        kind = node.get("resource_type")
        if kind not in ("source", "seed", "snapshot", "model") or not node.get("relation_name"):
            continue
        table = TableName(node.get("identifier") or node["alias"], node["schema"])
        name = quoted(*table.parts)
        sql = node.get("compiled_code") if kind == "model" else f"from _built.{name}"
        try:
            db.execute(f"create schema if not exists {quoted(table.schema)}")
            db.execute(f"create or replace table {name} as {sql}")
        except duckdb.Error as error:
            print(f"{key} is left out: {str(error).splitlines()[0]}")
            continue
        if kind == "model":
            models.append(Model(key, table, sql))
        elif kind != "snapshot":
            sources[table] = db.sql(f"from {name}").columns
    return Warehouse(db, sources, models, DISTURBANCES)


def report(label: str, score: Score) -> bool:
    """Whether some model was hurt and none was missed."""
    missed, unnamed = score.hurt - score.listed, score.broken - score.called_broken
    recall = 1 - len(missed) / (len(score.hurt) or 1)
    named = 1 - len(unnamed) / (len(score.broken) or 1)
    print(
        f"{label:24} {len(score.hurt):7,} hurt  recall {recall:.3f}"
        f"  broken called breaks {named:.3f}  precision {score.precision:.3f}"
    )
    for change, model in sorted(missed, key=str):
        print(f"  missed {model} after {change.hazard} of {change.table}.{change.column}")
    return bool(score.hurt) and not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many projects to generate")
    parser.add_argument("--models", type=int, default=100, help="in each of them")
    parser.add_argument(
        "--project",
        nargs=2,
        type=Path,
        metavar=("MANIFEST", "DATABASE"),
        help="in their place, a compiled dbt-duckdb project and the file that holds its sources",
    )
    options = parser.parse_args()
    if options.project:
        if absent := [path for path in options.project if not path.is_file()]:
            parser.error(f"{absent[0]} is not a file")
        scores = [(options.project[1].stem, project_score(*options.project))]
    else:
        scores = generated_scores(options.seeds, options.models)
    right = [report(label, score) for label, score in scores]
    raise SystemExit(0 if all(right) else 1)


if __name__ == "__main__":
    main()
