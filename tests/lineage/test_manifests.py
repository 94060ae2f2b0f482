import pytest
import yaml

from dpone_impact_dagster.lineage import blast_radius, evidence_files, load_graph
from dpone_impact_dagster.model.sources import Sources
from tests.lineage.projects import drop, effects, manual


def end(schema, name, engine="clickhouse", **options):
    return {"type": engine, "table": {"schema": schema, "name": name}, "options": options}


LOAD = {"source": end("public", "orders", "postgres"), "sink": end("shop", "orders")}


def graph_of(folder, *, encoding="utf-8", sources=None, **manifests):
    for name, manifest in {"load": LOAD, **manifests}.items():
        text = manifest if isinstance(manifest, str) else yaml.safe_dump(manifest)
        (folder / f"{name}.yaml").write_text(text, encoding=encoding, newline="\r\n")
    settings = Sources(manifests=True, **(sources or {}))
    return load_graph(settings, "clickhouse", folder / "load.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_route_passes_the_change_on_to_its_sink(tmp_path, encoding):
    export = {"source": end("shop", "orders"), "sink": end("out", "copy", "postgres")}
    sources = {"manual": manual(board=("postgres.out.copy", "amount"))}
    graph = graph_of(tmp_path, encoding=encoding, sources=sources, export=export)
    assert effects(graph, drop("amount")) == {"manifest:export.yaml": "changes", "board": "breaks"}


@pytest.mark.parametrize(
    "options",
    [
        {"columns": ["id", "amount"]},
        {"columns": ["id"], "incremental_column": "amount"},
        {"query": "select id from shop.orders where amount > 0"},
    ],
)
def test_a_route_that_names_columns_needs_only_those(tmp_path, options):
    export = {"source": end("shop", "orders", **options), "sink": end("out", "copy")}
    graph = graph_of(tmp_path, export=export)
    assert effects(graph, drop("amount")) == {"manifest:export.yaml": "breaks"}
    assert effects(graph, drop("status")) == {}


def test_each_table_of_a_batch_is_a_route(tmp_path):
    batch = {
        "defaults": {"source": {"type": "clickhouse"}, "sink": {"type": "postgres"}},
        "naming": {"sink_dataset": "out", "sink_table": "{{ src_table }}_copy"},
        "schemas": {"shop": {"tables": ["orders", {"table": "refunds"}]}},
    }
    found = effects(graph_of(tmp_path, batch=batch), drop("amount"))
    assert found == {"manifest:batch.yaml#shop.orders": "changes"}


def test_the_tables_own_load_is_a_writer_and_no_consumer(tmp_path):
    radius = blast_radius(graph_of(tmp_path), [drop("amount", fails_writers=True)])
    assert [one.id for one in radius.writers] == ["manifest:load.yaml"]
    assert radius.graph_is_empty


def test_a_broken_manifest_is_a_gap_and_other_yaml_is_not(tmp_path):
    graph = graph_of(tmp_path, broken="sink: {a: 1, a: 2}", other="jobs: [")
    (gap,) = blast_radius(graph, [drop("amount")]).gaps
    assert "broken.yaml, line 1" in gap.message


def test_sensors_are_told_of_files_that_do_not_exist_yet(tmp_path):
    sources = Sources(dbt_manifest=str(tmp_path / "manifest.json"))
    assert [path.name for path in evidence_files(sources)] == ["catalog.json", "manifest.json"]
