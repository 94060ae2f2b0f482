"""Rebuilds of the tables that real warehouses have, while others write to them."""

import itertools
import threading

import pytest

from tests.apply.shop import LATE_ROW, codes, ids, rebuild_sql, run, said

EXOTIC = {
    "clickhouse": (
        "(id Int64, twice Int64 MATERIALIZED id * 2, m Map(String, Array(Float64)), j JSON,"
        " n Nested(a Int8, b String), s AggregateFunction(uniq, UInt64), e Enum8('a' = 1),"
        " t DateTime64(3, 'Asia/Tokyo'), k LowCardinality(Nullable(String)), also ALIAS id)"
        " ENGINE = MergeTree ORDER BY id",
        "(id, m, j, `n.a`, `n.b`, s) SELECT 1, map('x', [nan]), '{\"a\": 1}', [1], ['b'],"
        " uniqState(toUInt64(1))",
        "AS shop.odd",
        "EXCHANGE TABLES shop.odd AND shop.next; DROP TABLE shop.next",
    ),
    "postgres": (
        '(id serial PRIMARY KEY, "Mixed" json, p point, a int[], c char(3), x xml, f float8)',
        """VALUES (1, '{"a": 1}', '(1,2)', '{1,NULL}', 'a', '<a/>', 'NaN')""",
        "(LIKE shop.odd INCLUDING INDEXES)",
        "DROP TABLE shop.odd; ALTER TABLE shop.next RENAME TO odd",
    ),
    "duckdb": (
        "(id INT, \"Mixed\" STRUCT(a INT), m MAP(TEXT, INT), e ENUM('a'), b BLOB, l INT[])",
        "VALUES (1, {a: 1}, MAP {'x': 1}, 'a', 'x', [1, NULL])",
        "AS FROM shop.odd LIMIT 0",
        "DROP TABLE shop.odd; ALTER TABLE shop.next RENAME TO odd",
    ),
}


def test_a_faithful_copy_of_any_type_passes(shop):
    columns, rows, like, swap = EXOTIC[shop.engine]
    shop.run(f"CREATE TABLE shop.odd {columns}", f"INSERT INTO shop.odd {rows}")
    fill = "INSERT INTO shop.next SELECT * FROM shop.odd"
    outcome = run(shop, f"CREATE TABLE shop.next {like}; {fill}; {swap}")
    assert (outcome.status, said(outcome), ids(shop, "odd")) == ("applied", "", [1])


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        ("SELECT * FROM shop.orders WHERE status = 'paid'", [1, 2]),
        ("SELECT o.* FROM shop.orders o JOIN (SELECT 3 AS id) k ON k.id = o.id", [3]),
        ("SELECT id, customer_id, amount, CAST(now() AS TEXT), note FROM shop.orders", [1, 2, 3]),
        (
            "SELECT * FROM shop.orders WHERE id < 2; {} SELECT * FROM shop.orders WHERE id > 2",
            [1, 3],
        ),
    ],
)
def test_a_script_may_filter_join_and_compute(postgres, fill, expected):
    insert = "INSERT INTO shop.shadow (id, customer_id, amount, status, note)"
    sql = rebuild_sql("postgres").replace("SELECT * FROM shop.orders", fill.format(insert))
    sql = sql.replace("SELECT count(*) FROM shop.orders; SELECT count(*) FROM shop.shadow;", "")
    outcome = run(postgres, sql)
    assert (outcome.status, ids(postgres)) == ("applied", expected)
    short = ["cutover.fewer_rows:shop.orders"] if len(expected) < 3 else []
    assert codes(outcome.warnings) == short


def test_a_swap_by_rename_warns_of_the_views_that_it_cuts_off(clickhouse):
    clickhouse.run("CREATE MATERIALIZED VIEW shop.feed ENGINE = Null AS SELECT id FROM shop.orders")
    fill = "CREATE TABLE shop.next AS shop.orders; INSERT INTO shop.next SELECT * FROM shop.orders;"
    rename = "RENAME TABLE shop.orders TO shop.old, shop.next TO shop.orders;"
    for swap, expected in [
        (rename, ["cutover.views_stop:shop.orders"]),
        (f"{rename} DETACH TABLE shop.feed; ATTACH TABLE shop.feed", []),
        ("EXCHANGE TABLES shop.orders AND shop.next", []),
    ]:
        assert codes(run(clickhouse, fill + swap, execute=False).warnings) == expected


def test_a_replacing_table_keeps_its_latest_versions_under_a_new_partition_key(clickhouse):
    layout = "(id Int64, version UInt8) ENGINE = ReplacingMergeTree(version) {} ORDER BY id"
    clickhouse.run(
        f"CREATE TABLE shop.log {layout.format('')}",
        "SYSTEM STOP MERGES shop.log",
        "INSERT INTO shop.log VALUES (1, 1), (2, 1)",
        "INSERT INTO shop.log VALUES (1, 2)",
    )
    outcome = run(
        clickhouse,
        f"CREATE TABLE shop.next {layout.format('PARTITION BY id % 2')};"
        "INSERT INTO shop.next SELECT * FROM shop.log; EXCHANGE TABLES shop.log AND shop.next",
    )
    assert (outcome.status, said(outcome)) == ("applied", "")
    assert clickhouse.rows("SELECT * FROM shop.log FINAL ORDER BY id") == [(1, 2), (2, 1)]


@pytest.mark.parametrize("engine", ["postgres", "clickhouse"])
def test_no_acknowledged_row_is_lost_to_a_rebuild(engine, request):
    database, written, enough = request.getfixturevalue(engine), [1, 2, 3], threading.Event()
    insert = LATE_ROW.replace("VALUES (4,", "(id, customer_id, amount, status, note) VALUES ({},")

    def write():
        with database.open() as writer:
            for number in itertools.count(4):
                writer.execute(insert.format(number))
                written.append(number)
                if enough.wait(0.02):
                    return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        run(database, rebuild_sql(engine))
    finally:
        enough.set()
        writer.join()
    outcome = run(database, rebuild_sql(engine))
    held = "contract.rows_left_behind" in [finding.code for finding in outcome.blockers]
    assert held or outcome.stage.finished
    assert sorted({*ids(database), *(ids(database, "shadow") if held else ())}) == written


def test_a_script_may_catch_up_after_its_swap(clickhouse):
    sql = """CREATE TABLE shop.next AS shop.orders; INSERT INTO shop.next SELECT * FROM shop.orders;
        -- dpone-impact: phase cutover
        EXCHANGE TABLES shop.orders AND shop.next;
        INSERT INTO shop.orders SELECT * FROM shop.next WHERE id > 3;
        -- dpone-impact: phase contract
        DROP TABLE shop.next"""
    run(clickhouse, sql, phase="main")
    clickhouse.run(LATE_ROW)
    run(clickhouse, sql, phase="cutover")
    clickhouse.run(LATE_ROW.replace("(4,", "(5,"), LATE_ROW.replace("orders", "next"))
    assert codes(run(clickhouse, sql).blockers) == ["contract.rows_left_behind"]
    clickhouse.run(LATE_ROW)
    assert (run(clickhouse, sql).status, ids(clickhouse)) == ("applied", [1, 2, 3, 4, 4, 5])
