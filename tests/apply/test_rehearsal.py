"""Rehearsal says what would happen, and changes nothing."""

import pytest

from dpone_impact_dagster import apply
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.tables import TableName
from tests.apply.shop import codes, rebuild_sql, run, said, script
from tests.apply.states import state_of


def model(name, sql, reads="orders"):
    read = TableName(reads, "shop" if reads == "orders" else "marts")
    return Derivation(id=name, table=TableName(name, "marts"), sql=sql, reads=(read,))


MODELS = [
    model("revenue", "SELECT sum(amount) AS total FROM marts.staged", "staged"),
    model("staged", "SELECT * FROM shop.orders"),
    model("board", "SELECT total FROM marts.revenue", "revenue"),
    model("ids", "SELECT id, channel FROM marts.staged", "staged"),
    model("rotten", "SELECT nothing FROM shop.orders"),
]


def rehearse(database, sql, **options):
    before = state_of(database, ledger=True)
    with database.open(read_only=True) as target:
        rehearsal = apply.rehearse(target, script(database, sql), **options)
    assert state_of(database, ledger=True) == before
    return rehearsal


def test_it_replays_predecessors_and_names_the_consumers_that_really_fail(shop):
    earlier = script(shop, "ALTER TABLE shop.orders ADD COLUMN channel TEXT", "V0")
    sql = "ALTER TABLE shop.orders DROP COLUMN amount"
    rehearsal = rehearse(shop, sql, predecessors=[earlier], derivations=MODELS, sample_rows=2)
    assert rehearsal.blockers == ()
    assert set(rehearsal.consumers_built) == {"staged", "ids"}
    assert set(rehearsal.consumers_failed) == {"revenue", "board"}
    assert "amount" in rehearsal.consumers_failed["revenue"]
    assert codes(rehearsal.warnings) == ["rehearsal.consumer_skipped:rotten"]


def test_the_live_rows_are_probed_even_when_none_is_copied(duckdb):
    rehearsal = rehearse(duckdb, rebuild_sql("duckdb", customer_id="INTEGER"))
    [code] = codes(rehearsal.blockers)
    assert code.endswith(":shop.orders.customer_id")
    assert {step.status for step in rehearsal.operations} == {"executed"}


def test_a_started_migration_is_rehearsed_from_where_it_stands(clickhouse):
    run(clickhouse, rebuild_sql("clickhouse"), phase="backfill")
    rehearsal = rehearse(clickhouse, rebuild_sql("clickhouse"), sample_rows=10)
    assert rehearsal.blockers == ()
    assert [step.status for step in rehearsal.operations] == ["done"] * 3 + ["executed"] * 4


def test_sequences_go_on_from_the_sample_and_a_view_that_forbids_the_change_blocks(postgres):
    postgres.run(
        "ALTER TABLE shop.orders ADD COLUMN number serial PRIMARY KEY",
        "CREATE VIEW shop.totals AS SELECT sum(amount) FROM shop.orders",
    )
    sql = "INSERT INTO shop.orders (id) VALUES (4); ALTER TABLE shop.orders DROP COLUMN amount"
    rehearsal = rehearse(postgres, sql, sample_rows=3)
    assert codes(rehearsal.blockers) == ["sql_error:main_2"]
    assert "totals" in said(rehearsal)


@pytest.mark.parametrize(("rows", "blocks"), [(2, False), (3, True)])
def test_a_validation_blocks_only_on_all_of_the_rows(duckdb, rows, blocks):
    sql = "-- dpone-impact: validate\nSELECT count(*) FROM shop.orders; SELECT 4"
    rehearsal = rehearse(duckdb, sql, sample_rows=rows)
    assert (bool(rehearsal.blockers), bool(rehearsal.warnings)) == (blocks, not blocks)


def test_a_probe_that_must_wait_is_mentioned_and_a_broken_view_is_no_obstacle(duckdb):
    duckdb.run("CREATE TABLE t (x INT)", "CREATE VIEW broken AS SELECT x FROM t", "DROP TABLE t")
    sql = "UPDATE shop.orders SET note = ''; ALTER TABLE shop.orders ALTER note SET NOT NULL"
    rehearsal = rehearse(duckdb, sql)
    assert (rehearsal.blockers, codes(rehearsal.warnings)) == ((), ["rehearsal.probe_deferred"])


def test_a_failing_predecessor_is_named(duckdb):
    rehearsal = rehearse(duckdb, "SELECT 1", predecessors=[script(duckdb, "DROP TABLE no", "V0")])
    assert codes(rehearsal.blockers) == ["rehearsal.predecessor_failed"]


def test_the_scratch_copy_writes_no_file(shop, tmp_path):
    file = tmp_path / "export.csv"
    sql = f"COPY shop.orders TO '{file}'"
    if shop.engine == "clickhouse":
        sql = f"INSERT INTO FUNCTION file('{file}') SELECT * FROM shop.orders"
    rehearsal = rehearse(shop, sql, sample_rows=3)
    assert (rehearsal.blockers, codes(rehearsal.warnings)) == ((), ["rehearsal.inconclusive"])
    assert not file.exists()


def test_a_clusters_sql_is_rehearsed_on_one_engine(clickhouse):
    clickhouse.run(
        "CREATE MATERIALIZED VIEW shop.feed ENGINE = MergeTree ORDER BY id"
        " AS SELECT id, amount FROM shop.orders"
    )
    rehearsal = rehearse(
        clickhouse,
        "CREATE TABLE shop.t ON CLUSTER '{cluster}' (id Int8, v UInt8)"
        " ENGINE = ReplicatedReplacingMergeTree('/t/{shard}', '{replica}', v) ORDER BY id;"
        "ALTER TABLE shop.orders ON CLUSTER main DROP COLUMN amount",
    )
    assert [step.status for step in rehearsal.operations] == ["executed", "failed"]
    assert "feed" in said(rehearsal)
