import json
from pathlib import Path

import msgspec

from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.snapshots import Dependent, QueryLogReader, Snapshot, TableRead
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import ORDERS, TABLES, change, drop, effects, retype, write_dbt


def graph_of(folder, *dependents, engine="clickhouse", listed=(), query_log=(), **sources):
    tables = (TableRead(ORDERS, tuple(TABLES["orders"])), *listed)
    snapshot = Snapshot(engine=engine, tables=tables, dependents=dependents, query_log=query_log)
    (path := folder / "database.json").write_bytes(msgspec.json.encode(snapshot))
    return load_graph(Sources(database=str(path), **sources), engine)


def view(name, sql, schema="shop"):
    return Dependent(id=name, node_type="view", table=TableName(name, schema), sql=sql)


def test_a_broken_view_fails_whoever_reads_it(tmp_path):
    graph = graph_of(
        tmp_path,
        view("paid", "select id, amount from shop.orders"),
        view("ids", "select id from paid"),
    )
    assert effects(graph, drop("amount")) == {"paid": "breaks", "ids": "breaks"}
    assert effects(graph, drop("status")) == {}


def test_a_materialized_view_loads_a_table_that_outlives_it(tmp_path):
    loader = Dependent(
        id="loader",
        node_type="materialized_view",
        sql="select * from shop.orders",
        writes=TableName("copy", "shop"),
    )
    graph = graph_of(tmp_path, loader, view("sums", "select sum(amount) from shop.copy"))
    assert effects(graph, drop("amount")) == {"loader": "changes", "sums": "changes"}


def test_a_view_can_give_its_columns_other_names(tmp_path):
    named = TableRead(TableName("v", "shop"), ("p", "q", "r", "s", "t"))
    views = (view("v", "select * from shop.orders"), view("w", "select r from shop.v"))
    graph = graph_of(tmp_path, *views, engine="duckdb", listed=[named])
    assert effects(graph, retype("amount")) == {"v": "changes", "w": "changes"}


def test_a_foreign_key_needs_its_columns(tmp_path):
    key = Dependent(id="refunds_fk", node_type="foreign_key", reads=(TableRead(ORDERS, ("id",)),))
    graph = graph_of(tmp_path, key, engine="postgres")
    assert effects(graph, drop("id")) == {"refunds_fk": "breaks"}
    assert effects(graph, drop("amount")) == {}


def test_the_view_of_a_dbt_model_is_that_model(tmp_path):
    sql = "select amount from shop.orders"
    dbt = write_dbt(tmp_path, {"m": sql}, engine="clickhouse")
    twin = msgspec.structs.replace(view("m", sql, "marts"), id="marts.m")
    assert effects(graph_of(tmp_path, twin, dbt_manifest=dbt), drop("amount")) == {"m": "breaks"}


def test_logged_readers_are_advice_beside_the_consumers(tmp_path):
    log = (QueryLogReader(user="analyst", read=TableRead(ORDERS, ("amount",)), queries=7),)
    graph = graph_of(tmp_path, query_log=log)
    radius = blast_radius(graph, [drop("amount")])
    assert radius.consumers == ()
    assert [one.reason for one in radius.query_log_readers] == ["read amount in 7 logged queries"]
    assert blast_radius(graph, [drop("status")]).query_log_readers == ()


def test_a_snapshot_or_a_plugin_that_is_not_there_is_a_gap():
    graph = load_graph(Sources(database=True, plugins={"looker": {}}), "duckdb")
    assert [gap.code for gap in blast_radius(graph, [change(Hazard.ROWS)]).gaps] == [
        "schema_impact.database.missing",
        "schema_impact.plugins.looker.missing",
    ]


def test_a_stored_snapshot_of_version_2_opens_whole():
    path = Path(__file__).parents[1] / "stored" / "snapshot.v2.json"
    graph = load_graph(Sources(database=str(path)), "postgres")
    assert graph.catalog.is_complete
    stored, opened = json.loads(path.read_text()), json.loads(msgspec.json.encode(graph.catalog))
    assert {key: opened[key] for key in stored} == stored
    assert effects(graph, drop("note", table=TableName("orders")))["public.notes"] == "breaks"
