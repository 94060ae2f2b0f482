"""Rehearsal compares each consumer's rows before and after, inside the engine."""

import msgspec
from msgspec.structs import replace

from dpone_impact_dagster import apply
from dpone_impact_dagster.apply.rehearsal.differences import Tables
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.comparisons import ColumnDifference, described
from dpone_impact_dagster.model.tables import TableName
from tests.apply.shop import script


def model(name, sql, *reads, **more):
    tables = tuple(TableName(*reversed(read.split("."))) for read in reads)
    return Derivation(id=name, table=TableName(name, "shop"), sql=sql, reads=tables, **more)


def table(database, name, select):
    with database.open() as target:
        target.execute(f"CREATE TABLE shop.{name}{target.dialect.table_options()} AS {select}")


def rehearse(database, sql, models, rows=100):
    with database.open(read_only=True) as target:
        done = apply.rehearse(target, script(database, sql), derivations=models, sample_rows=rows)
    assert done.blockers == ()
    return done, {one.consumer: one for one in done.comparisons}


def test_a_change_of_values_is_measured_and_a_clock_or_a_stale_table_is_not(shop):
    table(shop, "sales", "SELECT 1 AS id, 45000 AS cents UNION ALL SELECT 2, 55000")
    table(shop, "staged", "SELECT 9 AS id, 0.5 AS total, now() AS built")
    shop.run("CREATE VIEW shop.ids AS SELECT id, built FROM shop.staged")
    models = [
        model(
            "staged",
            "SELECT id, cents / 100.0 AS total, now() AS built FROM shop.sales",
            "shop.sales",
        ),
        model(
            "revenue", "SELECT sum(total) AS total FROM shop.staged", "shop.staged", shown_in=("a",)
        ),
        model("ids", "SELECT id, built FROM shop.staged", "shop.staged", shown_in=("a", "b")),
    ]
    sql = "UPDATE shop.sales SET cents = cents / 100"
    if shop.engine == "clickhouse":
        sql = "ALTER TABLE shop.sales UPDATE cents = cents / 100 WHERE true"
    rehearsal, _ = rehearse(shop, sql, models)
    assert described(rehearsal.comparisons) == [
        "a: shows rows that differ (revenue)",
        "revenue: differs in 1 row; it had 1 row",
        "revenue.total: \N{MINUS SIGN}99% in total, 1 value differs",
        "staged: differs in 2 rows; it had 2 rows, leaving out the unstable built",
        "staged.total: \N{MINUS SIGN}99% in total, 2 values differ",
        "b: identical, as is all that it shows (ids)",
        "ids: identical in 2 rows, leaving out the unstable built",
    ]
    assert b"450" not in msgspec.json.encode(rehearsal.comparisons)


def test_a_mended_model_is_compared_with_the_view_that_it_was(duckdb):
    duckdb.run("CREATE VIEW shop.staged AS SELECT id, amount FROM shop.orders")
    staged = model("staged", "SELECT id, cents AS amount FROM shop.orders", "shop.orders")
    total = model("total", "SELECT sum(amount) AS amount FROM shop.staged", "shop.staged")
    rename = "ALTER TABLE shop.orders RENAME COLUMN amount TO cents"
    rehearsal, found = rehearse(duckdb, rename, [staged, total])
    assert (rehearsal.warnings, rehearsal.sample) == ((), "all rows")
    assert all(found[name].identical for name in ("staged", "total"))
    wrong = replace(staged, sql="SELECT id, id AS amount FROM shop.orders WHERE cents IS NOT NULL")
    assert rehearse(duckdb, rename, [wrong, total])[1]["total"].differs
    duckdb.run("DROP VIEW shop.staged", "CREATE TABLE shop.staged AS SELECT 1 AS id, 2 AS amount")
    assert all(one.not_compared for one in rehearse(duckdb, rename, [staged, total])[1].values())


def test_a_sample_is_taken_so_that_joins_meet(duckdb):
    table(duckdb, "buyers", "SELECT i AS id FROM range(1000) t(i)")
    table(duckdb, "sales", "SELECT i AS id, 999 - i AS buyer_id FROM range(1000) t(i)")
    sql = "SELECT s.id FROM shop.sales s JOIN shop.buyers b ON b.id = s.buyer_id"
    joined = model("joined", sql, "shop.sales", "shop.buyers")
    rehearsal, found = rehearse(duckdb, "ALTER TABLE shop.sales ADD COLUMN x INT", [joined], 10)
    assert (found["joined"].rows_after, rehearsal.sample) == (10, "up to 10 rows of each table")


def test_rows_are_paired_by_a_key_and_else_counted(duckdb):
    def compare(before, after):
        with duckdb.open() as target:
            for name, rows in (("a", before), ("b", after)):
                target.execute(f"CREATE OR REPLACE TABLE {name} AS FROM (VALUES {rows}) t(id, n)")
            return Tables(target, TableName("a"), TableName("b")).compare("m")

    found = compare("(1, 10), (2, NULL), (3, 10)", "(1, 10), (2, 5), (4, 10), (5, 5)")
    assert (found.rows_gained, found.rows_lost, found.rows_differing) == (2, 1, 1)
    assert found.columns == (ColumnDifference(name="n", values_differing=1, total_change=0.5),)
    assert compare("(1, 1), (2, 2)", "(1, 2), (2, 1)").rows_differing == 2
    assert compare("(1, 1), (1, 1)", "(1, 1), (1, 1), (1, 1)").rows_gained == 1
    assert compare("(1, 1), (2, 2)", "(2::BIGINT, 2.0), (1, 1.0)").identical


def test_wide_numbers_that_duckdbs_own_hash_confuses_differ(duckdb_db):
    with duckdb_db.open() as target:
        target.execute("CREATE TABLE a AS SELECT 1 AS id, 0::HUGEINT AS total")
        target.execute("CREATE TABLE b AS SELECT 1 AS id, -1::HUGEINT AS total")
        assert Tables(target, TableName("a"), TableName("b")).compare("m").rows_differing == 1
