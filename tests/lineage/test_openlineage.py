import json

import pytest

from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.sources import Sources
from tests.lineage.projects import change, consumers, drop, effects, manual, write_dbt
from tests.needs import SHARED, needs_shared

SERVER = "postgres://warehouse.example.com:5432"


def dataset(name, namespace=SERVER, **facets):
    return {"namespace": namespace, "name": name, "facets": facets}


def event(job, inputs=(), outputs=(), **facets):
    return {"job": dataset(job, "etl", **facets), "inputs": [*inputs], "outputs": [*outputs]}


def origin(field, kind="DIRECT", subtype="IDENTITY", table="db.shop.orders"):
    steps = [{"type": kind, "subtype": subtype}]
    return {"namespace": SERVER, "name": table, "field": field, "transformations": steps}


ORDERS = dataset("db.shop.orders")
LINEAGE = {
    "fields": {"gross": {"inputFields": [origin("amount")]}, "id": {"inputFields": [origin("id")]}},
    "dataset": [origin("status", "INDIRECT", "FILTER")],
}
RUN = [
    event("größe", [ORDERS], ownership={"owners": [{"name": "team:finance"}]}),
    event("größe", outputs=[dataset("db.shop.paid", columnLineage=LINEAGE)]),
]


def graph_of(folder, events, **sources):
    (path := folder / "events.json").write_text(json.dumps(events))
    return load_graph(Sources(openlineage=str(path), **sources), "postgres")


def test_the_events_of_a_run_are_merged_and_both_kinds_of_lineage_count(tmp_path):
    graph = graph_of(tmp_path, RUN, manual=manual(ids=("shop.paid", "id")))
    assert effects(graph, drop("created_at")) == {}
    assert effects(graph, drop("amount")) == {"etl/größe": "breaks"}
    found = consumers(graph, drop("status"))
    assert (found["etl/größe"].reason, found["etl/größe"].owner) == (
        "filters on status",
        "team:finance",
    )
    assert found["ids"].effect == "changes"


def lines(events):
    return "\n\n".join(json.dumps(one, ensure_ascii=False) for one in events) + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "files",
    [
        {"all.json": json.dumps(RUN, indent=2)},
        {"all.json": json.dumps({"events": RUN})},
        {"all.jsonl": lines(RUN)},
        {"ALL.NDJSON": lines(RUN)},
        {"all.json": "\n".join(json.dumps(one, indent=2) for one in RUN)},
        {"start.json": json.dumps(RUN[0], indent=2), "later on/end.json": json.dumps(RUN[1])},
        {"all.jsonl": lines(RUN), "empty.jsonl": "\n"},
    ],
    ids=["array", "envelope", "lines", "upper case", "concatenated", "folder", "an empty file"],
)
def test_every_file_form_gives_the_same_result(tmp_path, files, encoding):
    expected = blast_radius(graph_of(tmp_path, RUN), [drop("amount")])
    for name, text in files.items():
        (path := tmp_path / "events" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding=encoding, newline="\r\n")
    graph = load_graph(Sources(openlineage=str(tmp_path / "events")), "postgres")
    assert blast_radius(graph, [drop("amount")]) == expected


def test_a_bad_line_is_named_and_hides_no_other(tmp_path):
    (path := tmp_path / "events.jsonl").write_text(lines(RUN) + '{"job": {"name', encoding="utf-8")
    radius = blast_radius(load_graph(Sources(openlineage=str(path)), "postgres"), [drop("amount")])
    assert [one.id for one in radius.consumers] == ["etl/größe"]
    assert "event on line 4" in radius.gaps[0].message


def test_partial_lineage_proves_nothing_of_other_columns(tmp_path):
    schema = {"fields": [{"name": name} for name in ("gross", "id", "unexplained")]}
    output = dataset("db.shop.paid", columnLineage=LINEAGE, schema=schema)
    graph = graph_of(tmp_path, [event("job", [ORDERS], [output])])
    assert effects(graph, drop("amount")) == {"etl/job": "breaks"}
    assert effects(graph, drop("created_at")) == {"etl/job": "unknown"}


def test_a_symlink_names_a_table_that_a_job_reads_by_path(tmp_path):
    link = {"identifiers": [{"namespace": SERVER, "name": "shop.orders", "type": "TABLE"}]}
    events = [
        event("linker", outputs=[dataset("/lake/orders", "s3://bucket", symlinks=link)]),
        event("reader", [dataset("lake/orders/", "s3a://bucket")]),
    ]
    radius = blast_radius(graph_of(tmp_path, events), [change(Hazard.ROWS, fails_writers=True)])
    assert [one.id for one in radius.consumers] == ["etl/reader"]
    assert [one.id for one in radius.writers] == ["etl/linker"]


def test_a_path_crosses_from_dbt_to_a_job_to_a_manual_entry(tmp_path):
    dbt = write_dbt(tmp_path, {"m": "select amount as gross from shop.orders"}, engine="postgres")
    lineage = {"fields": {"total": {"inputFields": [origin("gross", table="db.marts.m")]}}}
    export = event("export", outputs=[dataset("db.out.totals", columnLineage=lineage)])
    graph = graph_of(
        tmp_path, export, dbt_manifest=dbt, manual=manual(board=("out.totals", "total"))
    )
    assert {key: one.via for key, one in consumers(graph, drop("amount")).items()} == {
        "m": "shop.orders",
        "etl/export": "m",
        "board": "etl/export",
    }


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("openlineage/*.*json*")), ids=lambda p: p.name)
def test_real_events_are_read(path):
    (evidence,) = load_graph(Sources(openlineage=str(path)), "postgres").evidence
    assert evidence.gaps == []
    assert evidence.nodes or evidence.tables


def test_the_events_that_two_policies_name_add_up(tmp_path):
    for job in ("first", "second"):
        (tmp_path / f"{job}.json").write_text(json.dumps(event(job, [ORDERS])))
    first, second = (Sources(openlineage=str(path)) for path in sorted(tmp_path.iterdir()))
    graph = load_graph(first.with_those_of(second), "postgres")
    assert set(effects(graph, drop("amount"))) == {"etl/first", "etl/second"}
