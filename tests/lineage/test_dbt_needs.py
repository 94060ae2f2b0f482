"""Columns that dbt needs although no model's compiled SQL shows them, and BigQuery's scripts."""

import json

import pytest

from dpone_impact_dagster.lineage import load_graph
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.sources import Sources
from tests.lineage.projects import change, dbt_graph, drop, effects, parents, write_dbt

IDS = "select id from shop.orders"
ORDERS = "{{ source('shop', 'not_the_table') }}"


def hooked(folder, hook, sql=IDS):
    model = {"compiled_code": sql, "config": {"post-hook": [{"sql": hook}]}}
    return dbt_graph(folder, {"m": model, "child": "select id from marts.m"})


@pytest.mark.parametrize(
    ("hook", "sql", "effect"),
    [
        (f"delete from {{{{ this }}}} where id in (select amount from {ORDERS})", IDS, "breaks"),
        ("update shop.orders set amount = 0; grant select on {{ this }} to bi", IDS, "breaks"),
        ("create index {{ this.name }}_a on {{ this }} (amount)", "from shop.orders", "breaks"),
        ("{{ add_index(this, 'amount') }}", "from shop.orders", "unknown"),
        ("{{ add_index(this, 'id') }}", "from shop.orders", "changes"),
        ("{{ grant_select('bi') }}", IDS, None),
    ],
)
def test_a_hook_fails_its_model(tmp_path, hook, sql, effect):
    assert effects(hooked(tmp_path, hook, sql), drop("amount")).get("m") == effect


def test_a_hook_at_the_end_of_a_run(tmp_path):
    sql = "grant select on shop.orders to bi; delete from shop.orders where status = 'test'"
    graph = dbt_graph(tmp_path, {"end": {"resource_type": "operation", "compiled_code": sql}})
    assert effects(graph, drop("status")) == {"end": "breaks"}
    assert effects(graph, drop("amount")) == {}


def test_batches_freshness_and_unit_tests(tmp_path):
    batched = {"materialized": "incremental", "incremental_strategy": "microbatch"}
    given = [{"input": ORDERS, "rows": "id,status\n1,paid", "format": "csv"}]
    tests = {"unit_test.t": {"given": given, "expect": {"rows": [{"id": 1}]}, **parents("m")}}
    path = write_dbt(tmp_path, {"m": {"compiled_code": IDS, "config": batched}}, unit_tests=tests)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["sources"]["source.orders"] |= {
        "config": {"event_time": "created_at"},
        "loaded_at_field": "to_timestamp(amount)",
        "freshness": {"warn_after": {"count": 1, "period": "day"}},
    }
    manifest["sources"]["source.archive"]["loaded_at_field"] = "amount"
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    graph = load_graph(Sources(dbt_manifest=path), "duckdb")
    assert effects(graph, drop("created_at")) == {"m": "breaks"}
    assert effects(graph, drop("amount")) == {"freshness.orders": "breaks"}
    assert effects(graph, drop("status")) == {"unit_test.t": "breaks"}
    assert effects(graph, change(Hazard.ROWS)) == {"m": "changes"}
    assert "freshness.archive" not in graph.nodes


@pytest.mark.parametrize("in_header", [False, True])
def test_bigquery_variables_and_temporary_functions(tmp_path, in_header):
    header = (
        "declare newest date default (select max(created_at) from shop.orders);"
        "create temp function share(x int64) as (x / (select sum(amount) from shop.orders));"
    )
    sql = "select id, share(id) as part, newest as day from shop.archive"
    model = {"compiled_code": sql, "config": {"sql_header": header}} if in_header else header + sql
    models = {"m": model, "parts": "select part from marts.m", "days": "select day from marts.m"}
    graph = dbt_graph(tmp_path, models, engine="bigquery")
    assert effects(graph, drop("amount")) == {"m": "breaks", "parts": "changes"}
    assert effects(graph, drop("created_at")) == {"m": "breaks", "days": "changes"}
    assert effects(graph, drop("status")) == {}
