"""Effect, path and reason for each kind of change, with the cases that users have reported."""

import pytest

from dpone_impact_dagster.lineage import blast_radius, derivations, readers
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import (
    ORDERS,
    add,
    change,
    consumers,
    dbt_graph,
    drop,
    effects,
    parents,
    retype,
)

SHOP = {
    "stg": "select id, amount as gross, status from shop.orders",
    "revenue": "select sum(gross) as total from marts.stg",
    "statuses": "select distinct status from marts.stg",
    "ids": "select id from shop.orders",
}


@pytest.fixture
def shop(tmp_path):
    return dbt_graph(tmp_path, SHOP, exposures={"board": {"name": "board", **parents("revenue")}})


def test_a_dropped_source_column_reaches_the_exposure(shop):
    """dbt-labs/dbt-core#9496"""
    radius = blast_radius(shop, [drop("amount")])
    assert [(c.id, c.effect, c.via, c.columns, c.reason) for c in radius.consumers] == [
        (
            "board",
            "changes",
            "revenue",
            ("total",),
            "reads all of revenue, which can change in total",
        ),
        ("revenue", "changes", "stg", ("gross",), "selects gross"),
        ("stg", "breaks", "shop.orders", ("amount",), "selects amount"),
    ]
    assert [(one.id, one.reason) for one in radius.stale] == [
        ("statuses", "stops refreshing while stg is broken")
    ]
    assert (radius.coverage.by_column, radius.coverage.by_table) == (4, 1)


def test_a_new_type_breaks_nobody_and_leaves_nobody_stale(shop):
    assert set(effects(shop, retype("amount")).values()) == {"changes"}
    assert blast_radius(shop, [retype("amount")]).stale == ()


def test_deleted_rows_or_a_cutover_reach_every_reader(shop):
    """ClickHouse/ClickHouse#105021"""
    assert effects(shop, change(Hazard.ROWS)) == dict.fromkeys([*SHOP, "board"], "changes")


def test_each_consumer_knows_which_changes_reach_it(shop):
    found = consumers(shop, drop("amount"), retype("status"))
    assert {key: one.causes for key, one in found.items()} == {
        "stg": (0, 1),
        "revenue": (0,),
        "board": (0,),
        "statuses": (1,),
    }


def test_a_new_column_breaks_a_positional_union(tmp_path):
    """TEAMSchools/teamster#5245"""
    models = {
        "a": "select * from shop.orders union all select * from shop.archive",
        "b": "select * from shop.orders",
        "c": "select id from shop.orders",
    }
    graph = dbt_graph(tmp_path, models)
    assert effects(graph, add("note")) == {"a": "breaks", "b": "changes"}
    both = effects(graph, add("note"), add("note", table=TableName("archive", "shop")))
    assert both == {"a": "changes", "b": "changes"}


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("where status = 'paid'", "filters on status"),
        ("join shop.customers on name = status", "joins on status"),
        ("join (select 'paid' as status) s using (status)", "joins on status"),
        ("group by id, status", "groups by status"),
        ("group by id having max(status) = 'paid'", "filters on status"),
        ("qualify rank() over (order by status) = 1", "ranks by status"),
        ("order by status limit 1", "sorts by status"),
    ],
)
def test_a_column_that_decides_rows_reaches_everything_downstream(tmp_path, rest, reason):
    """tobymao/sqlglot#7694"""
    models = {"paid": f"select id from shop.orders {rest}", "n": "select count(*) from marts.paid"}
    found = consumers(dbt_graph(tmp_path, models), drop("status"))
    assert (found["paid"].effect, found["paid"].reason) == ("breaks", reason)
    assert (found["n"].effect, found["n"].via) == ("changes", "paid")


@pytest.mark.parametrize(
    "sql",
    [
        "select id from shop.orders order by status",
        "with unused as (select status from shop.orders) select id from shop.orders",
    ],
)
def test_a_column_that_is_only_named_stops_there(tmp_path, sql):
    graph = dbt_graph(tmp_path, {"m": sql, "n": "select count(*) from marts.m"})
    assert effects(graph, drop("status")) == {"m": "breaks"}


def test_duckdb_builds_a_model_whose_only_fault_is_in_an_unused_cte(tmp_path):
    ctes = "with a as (select status from shop.orders), b as (from a)"
    readers = {
        "named": "select status from marts.m",
        "paired": "select id from (from shop.archive union all from marts.m)",
    }
    unused = dbt_graph(tmp_path, {"m": f"{ctes} select * from shop.orders", **readers})
    assert effects(unused, drop("status")) == dict.fromkeys(["m", *readers], "breaks")
    used = dbt_graph(tmp_path, {"m": f"{ctes} select o.* from shop.orders o, b", **readers})
    assert effects(used, drop("status")) == {"m": "breaks", "named": "changes"}


@pytest.mark.parametrize("catalog", [True, False])
def test_a_star_in_a_cte(tmp_path, catalog):
    """SQLMesh/sqlmesh#5328"""
    sql = "with o as (select * from shop.orders) select amount from o"
    graph = dbt_graph(tmp_path, {"m": sql}, catalog=catalog)
    assert effects(graph, drop("amount")) == {"m": "breaks"}
    assert effects(graph, drop("status")) == {}


def test_a_rename_passes_through_a_star_and_moves_nothing(tmp_path):
    models = {
        "copy": "select * from shop.orders",
        "named": "select amount from marts.copy",
        "paired": "select id from (from shop.archive union all from marts.copy)",
    }
    assert effects(dbt_graph(tmp_path, models), drop("amount", after="total")) == {
        "copy": "changes",
        "named": "breaks",
    }


def test_two_columns_that_swap_names_only_change(shop):
    swap = (drop("amount", after="status"), drop("status", after="amount"))
    assert set(effects(shop, *swap).values()) == {"changes"}


def test_new_positions_matter_only_to_readers_by_position(tmp_path):
    models = {
        "paired": "select id from (from shop.archive union all from shop.orders)",
        "named": "with o as (select * from shop.orders) select id from o",
    }
    assert effects(dbt_graph(tmp_path, models), change(Hazard.COLUMN_ORDER)) == {
        "paired": "changes"
    }


def test_cascade_breaks_every_view_that_goes_with_it(tmp_path):
    view = {"config": {"materialized": "view"}}
    models = {
        "inner": {"compiled_code": "with o as (select * from shop.orders) select id from o"} | view,
        "outer": {"compiled_code": "select id from marts.inner"} | view,
        "table": "select id from marts.outer",
        "below": "select id from marts.table",
    }
    graph = dbt_graph(tmp_path, models, engine="postgres")
    assert effects(graph, drop("amount")) == {}
    gone = dict.fromkeys(("inner", "outer", "table"), "breaks")
    assert effects(graph, drop("amount", cascade=True)) == gone


def test_a_cycle_ends(tmp_path):
    models = {
        "a": "select amount + b.q as p, b.r from shop.orders, marts.b",
        "b": "select p as q, 1 as r from marts.a",
    }
    found = consumers(dbt_graph(tmp_path, models), retype("amount"))
    assert {key: one.via for key, one in found.items()} == {"a": "shop.orders", "b": "a"}


def test_columns_behind_a_circle_of_stars_do_not_depend_on_who_asks_first(tmp_path):
    models = {"a": "select *, 1 as x from marts.b", "b": "select *, 2 as y from marts.a"}

    def columns(order):
        graph = dbt_graph(tmp_path, models, catalog=False)
        return {one: graph.queries.columns(graph.nodes[one].outputs[0]) for one in order}

    assert columns("ab") == columns("ba") == {"a": ("*", "x"), "b": ("*", "y")}


def test_a_chain_longer_than_the_stack_without_a_catalog(tmp_path):
    models = {"m0": "select id, amount from shop.orders"}
    models |= {f"m{n}": f"select * from marts.m{n - 1}" for n in range(1, 1200)}
    graph = dbt_graph(tmp_path, models, catalog=False)
    assert [one.id for one in readers(graph, "marts.m1198.amount").consumers] == ["m1199"]


def test_a_rehearsal_gets_the_models_parents_first(shop):
    order = [one.id for one in derivations(shop, [ORDERS])]
    assert sorted(order) == sorted(SHOP)
    assert order.index("stg") < order.index("revenue")
