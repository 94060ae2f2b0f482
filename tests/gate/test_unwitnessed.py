"""Where nothing can be rolled back, the plan must see the harm beforehand."""

import pytest

from dpone_impact_dagster.changes import find_changes, parse_script
from tests.changes.examples import risks_of
from tests.shop import Shop

EVENT_TRIGGER = (
    "CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN {}; END'",
    "CREATE EVENT TRIGGER on_ddl ON ddl_command_end WHEN TAG IN ('CREATE INDEX')"
    " EXECUTE FUNCTION on_ddl()",
)
BUFFER = "CREATE TABLE buffer AS prices ENGINE = Buffer(default, prices, 1, 1, 2, 1, 2, 1, 2)"


@pytest.mark.parametrize(
    ("body", "is_applied"), [("DELETE FROM orders", False), ("NOTIFY schema_changed", True)]
)
def test_an_event_trigger_is_judged_with_a_concurrent_index(
    postgres_db, tmp_path, body, is_applied
):
    postgres_db.run("CREATE TABLE orders AS SELECT 1 AS id")
    postgres_db.run(*(statement.format(body) for statement in EVENT_TRIGGER))
    shop = Shop(tmp_path / "shop", postgres_db)
    shop.migration("index", "CREATE INDEX CONCURRENTLY by_id ON orders (id);")
    assert (shop.apply("index")["status"] == "applied") == is_applied
    assert postgres_db.rows("SELECT id FROM orders") == [(1,)]


@pytest.mark.parametrize("is_new", [True, False])
def test_an_insert_through_a_buffer_needs_an_approval(clickhouse_db, tmp_path, is_new):
    clickhouse_db.run(
        "CREATE TABLE prices (id Int8, price Int8) ENGINE = ReplacingMergeTree ORDER BY id",
        "INSERT INTO prices VALUES (1, 10)",
        *([] if is_new else [BUFFER]),
    )
    shop = Shop(tmp_path / "shop", clickhouse_db)
    insert = "INSERT INTO buffer VALUES (1, 0); OPTIMIZE TABLE buffer;"
    shop.migration("seed", f"{BUFFER}; {insert}" if is_new else insert)
    result = shop.cli("apply", "seed", "--execute")
    assert (result.code, "data_destructive" in result.text) == (2, True)
    assert clickhouse_db.rows("SELECT price FROM prices FINAL") == [(10,)]


@pytest.mark.parametrize(("name", "risks"), [("round", {"compatibility_breaking"}), ("net", set())])
def test_a_macro_that_hides_a_built_in_is_breaking(name, risks):
    script = parse_script(f"CREATE MACRO {name}(x, n) AS floor(x)", "macro", "duckdb")
    assert risks_of(find_changes(script)) == risks


@pytest.mark.parametrize(
    ("ttl", "code"), [("MODIFY TTL day + INTERVAL 1 YEAR", 2), ("MODIFY COMMENT ' TTL '", 0)]
)
def test_optimize_needs_an_approval_where_it_would_apply_a_ttl(clickhouse_db, tmp_path, ttl, code):
    clickhouse_db.run(
        "CREATE TABLE visits (day Date) ENGINE = MergeTree ORDER BY day",
        "INSERT INTO visits VALUES ('2001-01-01')",
        f"ALTER TABLE visits {ttl} SETTINGS materialize_ttl_after_modify = 0",
    )
    shop = Shop(tmp_path / "shop", clickhouse_db)
    shop.migration("merge", "OPTIMIZE TABLE visits FINAL;")
    assert shop.cli("apply", "merge", "--execute").code == code
    assert clickhouse_db.rows("SELECT count() FROM visits") == [(1,)]
