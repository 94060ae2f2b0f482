import gzip
import json

import pytest

from dpone_impact_dagster.changes import find_changes, read_migration
from dpone_impact_dagster.lineage import blast_radius, load_graph, readers
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import (
    add,
    change,
    consumers,
    dbt_graph,
    drop,
    effects,
    parents,
    retype,
    write_dbt,
)
from tests.needs import SHARED, needs_shared

STAR = "select * from shop.orders"
ORDERS = parents("source.orders")


def model(sql, **config):
    return {"compiled_code": sql, "config": config}


def test_edges_come_from_the_sql_as_well_as_depends_on(tmp_path):
    wrong = {"compiled_code": "select amount from shop.archive", **ORDERS}
    graph = dbt_graph(tmp_path, {"m": wrong})
    assert effects(graph, drop("amount", table=TableName("archive", "shop"))) == {"m": "breaks"}
    assert effects(graph, drop("amount")) == {}
    assert effects(graph, change(Hazard.TABLE_GONE)) == {"m": "breaks"}


def test_a_cte_or_a_comment_named_like_the_table_is_no_edge(tmp_path):
    sql = "with orders as (select 1 as amount) select amount from orders -- not db.orders"
    assert effects(dbt_graph(tmp_path, {"m": sql}), change(Hazard.ROWS)) == {}


def test_an_ephemeral_model_is_a_step_on_the_path_and_fails_its_children(tmp_path):
    body = "select id, amount from shop.orders"
    child = f"with __dbt__cte__e as ({body}) select id from __dbt__cte__e"
    models = {"e": model(body, materialized="ephemeral"), "m": model(child) | parents("e")}
    graph = dbt_graph(tmp_path, models)
    assert effects(graph, retype("amount")) == {"e": "changes"}
    broken = consumers(graph, drop("amount"))["m"]
    assert (broken.effect, broken.via) == ("breaks", "e")


@pytest.mark.parametrize(
    ("config", "on_drop", "on_add"),
    [
        ({"materialized": "table"}, "changes", "changes"),
        ({"contract": {"enforced": True}}, "breaks", "breaks"),
        ({"materialized": "incremental"}, "breaks", "changes"),
        ({"materialized": "incremental", "on_schema_change": "fail"}, "breaks", "breaks"),
        (
            {"materialized": "incremental", "on_schema_change": "sync_all_columns"},
            "changes",
            "changes",
        ),
    ],
)
def test_what_a_star_may_lose_or_gain(tmp_path, config, on_drop, on_add):
    graph = dbt_graph(tmp_path, {"m": model(STAR, **config)})
    assert effects(graph, drop("amount")) == {"m": on_drop}
    assert effects(graph, add("note")) == {"m": on_add}


def test_a_table_that_keeps_its_columns_serves_nulls(tmp_path):
    keeping = model(STAR, materialized="incremental", on_schema_change="append_new_columns")
    graph = dbt_graph(tmp_path, {"m": keeping, "n": "select amount from marts.m"})
    assert effects(graph, drop("amount")) == {"m": "changes", "n": "changes"}


@pytest.mark.parametrize(("check_cols", "decides_rows"), [("all", True), (["status"], False)])
def test_a_snapshot_needs_its_key_and_makes_rows_of_what_it_checks(
    tmp_path, check_cols, decides_rows
):
    snapshot = model(STAR, unique_key="id", check_cols=check_cols) | {"resource_type": "snapshot"}
    graph = dbt_graph(tmp_path, {"s": snapshot, "n": "select count(*) from marts.s"})
    assert effects(graph, drop("id")) == {"s": "breaks", "n": "changes"}
    assert ("n" in effects(graph, retype("amount"))) is decides_rows


def test_the_incremental_branch_counts_though_it_was_not_compiled(tmp_path):
    template = (
        "select id from {{ source('shop', 'orders') }} -- status\n"
        "{% if is_incremental() %} where created_at > current_date {% endif %}"
    )
    first_run = model("select id from shop.orders", materialized="incremental")
    graph = dbt_graph(tmp_path, {"m": first_run | {"raw_code": template}})
    assert effects(graph, drop("created_at")) == {"m": "breaks"}
    assert effects(graph, drop("status")) == {}


def test_a_query_at_compile_time_is_not_taken_for_no_impact(tmp_path):
    template = "select {{ dbt_utils.get_column_values(source('shop', 'orders'), 'status') }}"
    graph = dbt_graph(
        tmp_path, {"m": {"compiled_code": "select 1", "raw_code": template, **ORDERS}}
    )
    assert effects(graph, drop("status")) == {"m": "unknown"}
    assert effects(graph, drop("amount")) == {}


def test_a_column_that_the_sql_does_not_explain_can_come_from_any_input(tmp_path):
    models = {
        "m": "select id from shop.orders",
        "pivoted": "select paid from marts.m",
        "plain": "select id from marts.m",
    }
    graph = dbt_graph(tmp_path, models, catalog={"m": ["id", "paid"]})
    assert effects(graph, drop("status")) == {"m": "changes", "pivoted": "changes"}


def test_columns_are_inferred_where_the_catalog_has_none(tmp_path):
    models = {
        "stg": "select id, amount from shop.orders",
        "copy": "select * from marts.stg",
        "first": "select p from marts.copy as c (p, q)",
    }
    graph = dbt_graph(tmp_path, models, catalog=False)
    assert effects(graph, retype("amount")) == {"stg": "changes", "copy": "changes"}


@pytest.mark.parametrize(
    ("keys", "advice"),
    [({}, "dbt compile"), ({"language": "python", "compiled_code": "def model(): ..."}, "Python")],
)
def test_a_model_with_no_sql_is_unknown_and_the_plan_says_why(tmp_path, keys, advice):
    graph = dbt_graph(tmp_path, {"m": keys | ORDERS, "n": "select id from marts.m"})
    assert effects(graph, drop("amount")) == {"m": "unknown", "n": "unknown"}
    reasons = blast_radius(graph, [drop("amount")]).coverage.reasons
    assert [count for reason, count in reasons.items() if advice in reason] == [1]


def test_a_test_that_is_not_compiled_is_traced_by_its_column(tmp_path):
    test = {"resource_type": "test", "column_name": "amount", "test_metadata": {"name": "unique"}}
    graph = dbt_graph(tmp_path, {"t": test | ORDERS})
    assert effects(graph, drop("amount")) == {"t": "breaks"}
    assert effects(graph, drop("status")) == {}


def test_only_the_metrics_of_a_broken_measure_break(tmp_path):
    measures = [{"name": "revenue", "expr": "amount * 2"}, {"name": "orders", "expr": "1"}]
    metrics = {
        name: {"type_params": {"measure": {"name": name}}, **parents("sales")}
        for name in ("revenue", "orders")
    }
    semantic = {"sales": {"measures": measures, **parents("m")}}
    graph = dbt_graph(tmp_path, {"m": STAR}, semantic_models=semantic, metrics=metrics)
    assert effects(graph, drop("amount")) == {
        "m": "changes",
        "sales": "breaks",
        "revenue": "breaks",
    }


def test_owners_come_from_meta_groups_and_what_a_test_tests(tmp_path):
    models = {
        "meta": model(STAR, meta={"owner": ["finance", "sales"]}),
        "grouped": model(STAR, group="growth"),
        "test": model("select amount from marts.meta") | {"resource_type": "test"},
        "off": model(STAR, enabled=False),
    }
    groups = {"g": {"name": "growth", "owner": {"name": None, "email": "growth@example.com"}}}
    found = consumers(dbt_graph(tmp_path, models, groups=groups), drop("amount"))
    assert {key: one.owner for key, one in found.items()} == {
        "meta": "finance",
        "grouped": "growth@example.com",
        "test": "finance",
    }


def test_a_name_that_fits_two_tables_is_reported_until_an_alias_says_which(tmp_path):
    models = {"m": model("select 1 as amount") | {"alias": "orders"}}
    models["n"] = "select amount from marts.orders"
    path, vague = write_dbt(tmp_path, models), drop("amount", table=TableName("orders"))
    radius = blast_radius(load_graph(Sources(dbt_manifest=path), "duckdb"), [vague])
    assert [gap.code for gap in radius.gaps] == ["schema_impact.ambiguous_name"]
    settled = load_graph(Sources(dbt_manifest=path, aliases={"orders": "marts.orders"}), "duckdb")
    assert blast_radius(settled, [vague]).gaps == ()
    assert effects(settled, vague) == {"n": "breaks"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_any_encoding_gives_the_same_result(tmp_path, encoding):
    (folder := tmp_path / "my target").mkdir()
    write_dbt(folder, {"größe": 'select "Größe" from shop.orders'}, tables={"orders": ["Größe"]})
    for file in folder.iterdir():
        text = json.dumps(json.loads(file.read_text()), ensure_ascii=False, indent=1)
        file.write_text(text, encoding=encoding, newline="\r\n")
    graph = load_graph(Sources(dbt_manifest=str(folder)), "duckdb")
    assert effects(graph, drop("größe")) == {"größe": "breaks"}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "missing"),
        ("", "invalid_json"),
        ('{"nodes": {"a"', "invalid_json"),
        ("[]", "not_object"),
        ('{"nodes": {}, "metadata": {"dbt_schema_version": "dbt/catalog/v1.json"}}', "not_object"),
        ('{"nodes": {}, "docs": ' + "[" * 100_000 + "]" * 100_000 + "}", "invalid_json"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_manifest_that_cannot_be_read_is_a_gap(tmp_path, text, problem):
    path = tmp_path / "manifest.json"
    if text is not None:
        path.write_text(text)
    (gap,) = blast_radius(load_graph(Sources(dbt_manifest=str(path)), "duckdb"), [drop("id")]).gaps
    assert gap.code == f"schema_impact.dbt_manifest.{problem}"
    assert str(path) in gap.message


@needs_shared
@pytest.mark.parametrize("packed", sorted(SHARED.glob("dbt/*/")), ids=lambda path: path.name)
def test_every_compiled_node_of_a_real_project_is_followed_by_column(tmp_path, packed):
    for file in packed.glob("*.json.gz"):
        (tmp_path / file.stem).write_bytes(gzip.decompress(file.read_bytes()))
    graph = load_graph(Sources(dbt_manifest=str(tmp_path)), "duckdb")
    assert graph.nodes
    assert graph.evidence[0].gaps == []
    assert [node.id for node in graph.nodes.values() if graph.queries.problem(node)] == []


def test_a_view_on_a_broken_view_is_said_to_fail_with_it(tmp_path):
    def reading(parent, materialized):
        return model(f"select id from marts.{parent}", materialized=materialized)

    models = {
        "stg": model("select id, amount from shop.orders", materialized="view"),
        "sums": model("select amount from marts.stg", materialized="view"),
        "ids": reading("stg", "view"),
        "more_ids": reading("ids", "view"),
        "kept": reading("stg", "table"),
        "on_kept": reading("kept", "view"),
    }
    radius = blast_radius(dbt_graph(tmp_path, models), [drop("amount")])
    failing = {one.id for one in radius.consumers + radius.stale if "can fail" in one.reason}
    assert failing == {"sums", "ids", "more_ids"}


def test_asking_about_a_mistyped_column_does_not_look_safe(tmp_path):
    graph = dbt_graph(tmp_path, {"stg": STAR})
    (notice,) = readers(graph, "shop.orders.amout").notices
    assert "Did you mean 'amount'?" in notice.message
    assert readers(graph, "shop.orders.AMOUNT").notices == ()


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "snowflake"])
def test_capitals_outside_ascii_still_match(tmp_path, engine):
    models = {"m": "select Ärger from shop.Übersicht", "other": "select id from shop.Übersicht"}
    graph = dbt_graph(tmp_path, models, engine=engine, tables={"Übersicht": ["id", "Ärger"]})
    script = tmp_path / "drop.sql"
    script.write_text("ALTER TABLE shop.Übersicht DROP COLUMN Ärger", "utf-8")
    assert effects(graph, *find_changes(read_migration(script, engine))) == {"m": "breaks"}
