"""Generated migrations on real engines: kept columns, remade views and a shadow table."""

from decimal import Decimal

import pytest

from tests.conform.warehouse import Warehouse, approve_cents_to_dollars


def test_on_clickhouse_the_columns_take_turns_at_filling_each_other(tmp_path, clickhouse_db):
    def insert(columns, *row):
        warehouse.insert(f"raw.orders (id, {columns})", row)

    def apply_through(phase):
        warehouse.approve("V1", "--through-phase", phase)
        return warehouse.apply("V1")

    with clickhouse_db.kept_running():
        warehouse = Warehouse(tmp_path, clickhouse_db)
        clickhouse_db.run("CREATE TABLE raw.orders (id Int32, customer String) ORDER BY id")
        insert("customer", 1, "a")
        assert warehouse.rewrite("ALTER TABLE raw.orders RENAME COLUMN customer TO buyer").code == 0
        apply_through("expand")
        insert("customer", 2, "b")
        insert("customer, buyer", 3, "c", "c")
        assert apply_through("handover")["status"] == "phase_applied"
        insert("buyer", 4, "d")
        assert warehouse.read("customer, buyer", "raw.orders") == [(v, v) for v in "abcd"]
        insert("customer", 5, "e")
        assert "customer and buyer disagree" in str(apply_through("contract")["findings"])
        clickhouse_db.run("ALTER TABLE raw.orders UPDATE buyer = customer WHERE id = 5")
        assert apply_through("contract")["status"] == "applied"
        assert warehouse.read("*", "raw.orders") == list(enumerate("abcde", 1))


def test_a_converted_column_follows_the_old_one_unless_its_writer_fills_both(tmp_path, postgres_db):
    warehouse, table = Warehouse(tmp_path, postgres_db), "raw.orders"
    approve_cents_to_dollars(warehouse, table)
    assert warehouse.apply("1_conform")["status"] == "phase_applied"
    postgres_db.run(
        "UPDATE raw.orders SET cents = 6",
        "INSERT INTO raw.orders VALUES (2, 100, NULL), (3, NULL, 7)",
    )
    warehouse.approve("1_conform")
    assert warehouse.apply("1_conform")["status"] == "applied"
    assert warehouse.read("*", table) == [(1, Decimal("0.06")), (2, 1), (3, 7)]


VIEWS = """
SELECT relname, relowner::regrole::text, relacl::text, reloptions, obj_description(oid),
    col_description(oid, 1), relispopulated, relhasindex
FROM pg_class WHERE relnamespace = 'raw'::regnamespace AND relkind IN ('v', 'm') ORDER BY 1
"""


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ("ALTER total TYPE bigint", [(1, "a", 450), (2, "b", 7)]),
        ("DROP total", [(1, "a"), (2, "b")]),
    ],
)
def test_the_views_in_the_way_are_made_again_with_all_that_they_had(postgres, change, rows):
    postgres.policy(sources={"database": True})
    postgres.db.run(
        "CREATE VIEW raw.staged WITH (security_barrier) AS"
        " WITH source AS (SELECT * FROM raw.orders) SELECT * FROM source",
        "CREATE MATERIALIZED VIEW raw.stored AS SELECT * FROM raw.staged",
        "CREATE UNIQUE INDEX ON raw.stored (id)",
        "GRANT SELECT ON raw.staged TO pg_monitor WITH GRANT OPTION",
        "COMMENT ON VIEW raw.staged IS 'it''s; staged'",
        "COMMENT ON COLUMN raw.stored.id IS 'the key'",
        "ALTER DEFAULT PRIVILEGES IN SCHEMA raw GRANT INSERT ON TABLES TO pg_monitor",
        "GRANT SELECT ON raw.stored TO PUBLIC",
    )
    before = postgres.db.rows(VIEWS)
    postgres.cli("snapshot")
    assert postgres.rewrite(f"ALTER TABLE raw.orders {change}").code == 0
    assert "made again" in str(postgres.json("plan", "direct.sql")["recommendations"])
    postgres.approve("V1")
    outcome = postgres.apply("V1")
    assert outcome["status"] == "applied", outcome["findings"]
    assert postgres.db.rows(VIEWS) == before
    assert postgres.read("*", "raw.stored") == rows


def test_a_view_that_computes_with_the_column_or_has_changed_since_stops_it(postgres):
    postgres.db.run("CREATE VIEW raw.big AS SELECT id FROM raw.orders WHERE total > 9")
    assert "mend that view first" in postgres.rewrite("ALTER TABLE raw.orders DROP total").text
    postgres.rewrite("ALTER TABLE raw.orders ALTER total TYPE bigint")
    postgres.db.run("CREATE OR REPLACE VIEW raw.big AS SELECT id FROM raw.orders WHERE total > 5")
    postgres.approve("V1")
    assert postgres.apply("V1")["status"] != "applied"
    assert postgres.read("id", "raw.big") == [(1,), (2,)]


def test_a_new_sort_key_becomes_a_shadow_table_and_an_exchange(tmp_path, clickhouse_db):
    with clickhouse_db.kept_running():
        warehouse = Warehouse(tmp_path, clickhouse_db)
        clickhouse_db.run(
            "CREATE TABLE raw.orders (id Int32, buyer String, twice Int64 MATERIALIZED id * 2)"
            " ENGINE = MergeTree PARTITION BY id % 2 PRIMARY KEY id ORDER BY (id, buyer)"
            " SETTINGS index_granularity = 4096 COMMENT 'all orders'",
            "INSERT INTO raw.orders VALUES (1, 'b'), (2, 'a')",
        )
        assert warehouse.rewrite("ALTER TABLE raw.orders MODIFY ORDER BY (buyer, id)").code == 0
        assert "conform" in str(warehouse.json("plan", "direct.sql")["recommendations"])
        warehouse.approve("V1")
        outcome = warehouse.apply("V1")
        assert outcome["status"] == "applied", outcome["findings"]
        [(layout, comment)] = clickhouse_db.rows(
            "SELECT engine_full, comment FROM system.tables WHERE database = 'raw'"
        )
        assert all(part in layout for part in ("BY id % 2", "ORDER BY (buyer, id)", "= 4096"))
        assert comment == "all orders"
        assert warehouse.read("id, buyer, twice", "raw.orders") == [(1, "b", 2), (2, "a", 4)]
