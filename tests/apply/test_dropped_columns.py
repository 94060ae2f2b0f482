"""A column is dropped after its backfill, and writers went on in between."""

import pytest

from tests.apply.shop import codes, run

LEFT = ["probe.values_left_behind:shop.orders.customer_id"]
ADD = "ALTER TABLE shop.orders ADD COLUMN client_id BIGINT;"


def moved(backfill, dropped="customer_id"):
    return f"""
        -- dpone-impact: phase expand
        {backfill};
        -- dpone-impact: phase contract
        ALTER TABLE shop.orders DROP COLUMN {dropped};
    """


def update(database, assignment, where="true"):
    if database.engine == "clickhouse":
        return f"ALTER TABLE shop.orders UPDATE {assignment} WHERE {where}"
    return f"UPDATE shop.orders SET {assignment} WHERE {where}"


def test_a_value_updated_since_the_backfill_holds_the_drop(shop):
    sql = moved(ADD + update(shop, "client_id = customer_id * 10"))
    run(shop, sql, phase="expand")
    shop.run(update(shop, "customer_id = 777", "id = 1"))
    shop.run("INSERT INTO shop.orders (id, client_id) VALUES (4, 40)")
    outcome = run(shop, sql)
    assert codes(outcome.blockers) == LEFT
    assert "1 row " in outcome.blockers[0].message
    shop.run(update(shop, "client_id = 7770", "id = 1"))
    assert run(shop, sql).status == "applied"


@pytest.mark.parametrize(
    ("backfill", "old"),
    [
        ("UPDATE shop.orders o SET client_id = o.customer_id WHERE client_id IS NULL", None),
        ("UPDATE shop.orders SET (note, client_id) = ('x', shop.orders.customer_id)", None),
        (
            "UPDATE shop.orders SET client_id = customer_id WHERE id < 3;"
            "UPDATE shop.orders SET client_id = customer_id WHERE id >= 3;"
            "UPDATE shop.orders SET client_id = client_id + 1",
            None,
        ),
        (
            "UPDATE shop.orders SET client_id = k.id FROM (VALUES (101, 1), (777, 2)) k (was, id)"
            " WHERE k.was = orders.customer_id",
            None,
        ),
        (
            "UPDATE shop.orders SET client_id = customer_id;"
            "ALTER TABLE shop.orders RENAME customer_id TO retired;"
            "ALTER TABLE shop.orders RENAME client_id TO customer_id",
            "retired",
        ),
    ],
)
def test_any_form_of_backfill_is_compared_by_its_own_expression(postgres, backfill, old):
    old = old or "customer_id"
    sql = moved(ADD + backfill, old)
    run(postgres, sql, phase="expand")
    postgres.run(f"UPDATE shop.orders SET {old} = 777 WHERE id = 1")
    assert codes(run(postgres, sql).blockers) == [f"probe.values_left_behind:shop.orders.{old}"]
    postgres.run(f"UPDATE shop.orders SET {old} = 101 WHERE id = 1")
    outcome = run(postgres, sql)
    assert (outcome.status, outcome.warnings) == ("applied", ())


@pytest.mark.parametrize(
    ("old", "value", "new", "backfill", "warned"),
    [
        ("was", "'a'", "now_is", "new = old::text::now_is", False),
        ("int", "20240131", "date", "new = old::text::date", False),
        ("text", "'{}'", "json", "new = old::json", False),
        ("numeric", "19.99", "int", "new = round(old)", False),
        ("int", "1", "int", "new = old; UPDATE t SET old = NULL", False),
        ("int", "1", "int", "new = old, old = 0", False),
        ("int", "1", "int", "new = 0; DO $$ BEGIN UPDATE t SET new = old; END $$", True),
        ("int", "1", "float", "new = old + random()", True),
    ],
)
def test_a_faithful_move_is_not_refused(postgres_db, old, value, new, backfill, warned):
    postgres_db.run(
        "CREATE TYPE was AS ENUM ('a')",
        "CREATE TYPE now_is AS ENUM ('a')",
        f"CREATE TABLE t AS SELECT {value}::{old} AS old",
    )
    sql = f"ALTER TABLE t ADD new {new}; UPDATE t SET {backfill}; ALTER TABLE t DROP old"
    outcome = run(postgres_db, sql)
    assert outcome.status == "applied"
    assert codes(outcome.warnings) == ["probe.skipped:public.t.old"] * warned


def test_a_later_value_that_the_backfill_cannot_convert_holds_the_drop(postgres):
    sql = moved(ADD + "UPDATE shop.orders SET client_id = 1000000 / (customer_id - 777)")
    run(postgres, sql, phase="expand")
    postgres.run(update(postgres, "customer_id = 777", "id = 1"))
    assert codes(run(postgres, sql).blockers) == LEFT


def test_a_row_beyond_the_last_batch_holds_the_drop(shop):
    ranges = ("id >= 0 AND id < 2", "id BETWEEN 2 AND 3")
    sql = moved(ADD + ";".join(update(shop, "client_id = customer_id", ids) for ids in ranges))
    run(shop, sql, phase="expand")
    shop.run("INSERT INTO shop.orders (id, customer_id) VALUES (4, 104)")
    assert codes(run(shop, sql).blockers) == LEFT
    shop.run(update(shop, "client_id = customer_id", "id = 4"))
    assert run(shop, sql).status == "applied"


@pytest.mark.parametrize(
    "filters", [["id < 2"], ["id = 1", "id = 2"], ["id < 2", "id > 2 AND status = 'paid'"]]
)
def test_rows_that_a_filter_leaves_out_are_taken_as_meant(duckdb, filters):
    backfill = ";".join(update(duckdb, "client_id = customer_id", where) for where in filters)
    assert run(duckdb, moved(ADD + backfill)).status == "applied"


def test_a_drop_inside_a_block_is_compared_too(postgres):
    drop = "ALTER TABLE shop.orders DROP COLUMN customer_id;"
    sql = moved(ADD + update(postgres, "client_id = customer_id"))
    sql = sql.replace(drop, f"DO $$ BEGIN IF true THEN {drop} END IF; END $$")
    run(postgres, sql, phase="expand")
    postgres.run(update(postgres, "customer_id = 777", "id = 1"))
    assert codes(run(postgres, sql).blockers) == LEFT
