import pytest

from dpone_impact_dagster.lineage import blast_radius, load_graph, readers
from dpone_impact_dagster.model.changes import Hazard
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import add, change, drop, effects, manual, retype


def graph_of(**reads):
    return load_graph(Sources(manual=manual(**reads)), "clickhouse")


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (drop("amount"), {"margin": "breaks", "export": "breaks"}),
        (drop("amount", after="total"), {"margin": "breaks", "export": "breaks"}),
        (drop("status"), {"export": "breaks"}),
        (retype("AMOUNT"), {"margin": "changes", "export": "changes"}),
        (add("note"), {"export": "changes"}),
        (change(Hazard.ROWS), {"margin": "changes", "export": "changes"}),
        (change(Hazard.TABLE_GONE), {"margin": "breaks", "export": "breaks"}),
        (change(Hazard.UNKNOWN), {"margin": "unknown", "export": "unknown"}),
        (change(Hazard.UNKNOWN, table=None), {"margin": "unknown", "export": "unknown"}),
        (change(Hazard.TABLE_GONE, table=TableName("*", "other")), {}),
        (
            change(Hazard.ROWS, table=TableName("*", "shop")),
            {"margin": "changes", "export": "changes"},
        ),
        (change(Hazard.NONE), {}),
    ],
)
def test_each_hazard_has_its_effect(changed, expected):
    graph = graph_of(margin=("clickhouse.shop.orders", "amount"), export=("shop.orders",))
    assert effects(graph, changed) == expected


@pytest.mark.parametrize(
    ("dataset", "matches"),
    [
        ("clickhouse.shop.orders", True),
        ("ClickHouse.Shop.Orders", True),
        ("`shop`.`orders`", True),
        ("orders", True),
        ("clickhouse://warehouse.example.com:8123/shop.orders", True),
        ("postgres.shop.orders", False),
        ("clickhouse.other.orders", False),
        ("s3://bucket/shop.orders", False),
    ],
)
def test_spellings_of_a_dataset(dataset, matches):
    assert bool(effects(graph_of(report=(dataset,)), drop("amount"))) is matches


def test_a_consumer_can_read_another():
    graph = graph_of(margin=("shop.orders", "amount"), board=("margin",))
    assert effects(graph, drop("amount")) == {"margin": "breaks", "board": "changes"}


def test_order_and_other_tables_leave_the_result_alone():
    a, b = ("shop.orders", "amount", "id"), ("shop.orders", "status")
    one = blast_radius(graph_of(a=a, b=b), [drop("amount")])
    other = blast_radius(
        graph_of(z=("shop.refunds",), b=b, a=(a[0], "id", "amount")), [drop("amount")]
    )
    assert one == other
    assert [node.id for node in one.nodes] == ["a", "b", "shop.orders"]


def test_a_source_that_does_not_know_the_table_says_so_and_offers_an_alias():
    reads = manual(report=("postgres.shop.orders",))
    (notice,) = blast_radius(load_graph(Sources(manual=reads), "clickhouse"), [drop("id")]).notices
    assert notice.code == "schema_impact.manual.table_unknown"
    assert "shop.orders in postgres" in notice.message
    aliased = Sources(manual=reads, aliases={"postgres.shop.orders": "clickhouse.shop.orders"})
    assert effects(load_graph(aliased, "clickhouse"), drop("id")) == {"report": "breaks"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shop.orders", ["a", "b"]),
        ("orders", ["a", "b"]),
        ("clickhouse.shop.orders", ["a", "b"]),
        ("shop.orders.amount", ["a"]),
        ("orders.amount", ["a"]),
        ('clickhouse.shop.orders."status"', ["b"]),
        ("shop.refunds", []),
    ],
)
def test_readers_of_a_table_or_column(name, expected):
    graph = graph_of(a=("shop.orders", "amount"), b=("shop.orders", "status"))
    assert [one.id for one in readers(graph, name).consumers] == expected


def test_no_sources_is_an_empty_graph():
    assert blast_radius(load_graph(Sources(), "duckdb"), [drop("id")]).graph_is_empty
