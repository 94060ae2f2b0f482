"""Lock advice in the plan, and `blocking_locks`."""

import pytest

from tests.shop import Shop

REWRITE = "ALTER TABLE orders ADD token float DEFAULT random()"
CODE = "lock.blocking:public.orders"


@pytest.fixture
def shop(tmp_path, postgres_db):
    postgres_db.run("CREATE TABLE orders AS SELECT generate_series(1, 30) AS id", "ANALYZE orders")
    shop = Shop(tmp_path / "project", postgres_db)
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    shop.migration("token", REWRITE)
    return shop


def test_the_plan_warns_in_every_form_and_a_growing_table_keeps_its_id(shop):
    plan = shop.json("plan", "token")
    [entry] = plan["locks"]
    assert (entry["lock"], entry["work"], entry["rows"]) == ("ACCESS EXCLUSIVE", "rewrite", 30)
    assert CODE in plan["warnings"]
    for form in ("text", "md", "html"):
        shown = shop.cli("plan", "token", "--format", form).text
        assert "Holds out readers and writers while it rewrites the table" in shown
    shop.db.run("INSERT INTO orders SELECT * FROM orders", "ANALYZE orders")
    shop.cli("snapshot")
    later = shop.json("plan", "token")
    assert (later["locks"][0]["rows"], later["impact_plan_id"]) == (60, plan["impact_plan_id"])


def test_block_refuses_a_blocking_step_until_it_is_written_safely(shop):
    shop.policy(blocking_locks="block", mode="observe")
    assert shop.json("gate", "token")["would_block"] == [CODE]
    shop.policy(mode="gate")
    assert shop.json("plan", "token")["status"] == shop.apply("token")["status"] == "blocked"
    assert shop.columns("public.orders") == ["id"]
    shop.migration("token", "ALTER TABLE orders ADD token float")
    assert shop.apply("token")["status"] == "applied"


def test_block_refuses_a_drop_that_apply_would_compare_and_code_that_is_not_read(shop):
    shop.policy(blocking_locks="block")
    shop.migration("1_add", "ALTER TABLE orders ADD key int")
    shop.migration("2_fill", "UPDATE orders SET key = id")
    shop.migration("3_drop", "ALTER TABLE orders DROP id")
    shop.migration("4_call", "CALL tidy()")
    plan = shop.json("plan", "3_drop")
    assert (plan["blockers"], plan["locks"][0]["probe"]) == ([CODE], "copied_column")
    assert shop.json("plan", "4_call")["blockers"] == ["lock.unknown"]


def test_concurrently_inside_begin_is_refused_before_anything_runs(shop):
    index = "BEGIN; CREATE INDEX CONCURRENTLY ON orders (id); COMMIT"
    shop.migration("token", f"ALTER TABLE orders ADD token float; {index}")
    assert "migration.sure_to_fail" in shop.json("plan", "token")["warnings"]
    assert shop.apply("token")["status"] == "blocked"
    assert shop.columns("public.orders") == ["id"]
