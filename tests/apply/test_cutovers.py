"""No row stays behind in a table that is replaced."""

import pytest

from dpone_impact_dagster import apply
from dpone_impact_dagster.apply.cutover.cutover import MAX_REFILLS
from dpone_impact_dagster.model.execution import Stage
from tests import packs
from tests.apply.shop import LATE_ROW, call, codes, ids, leave, pack, rebuild_sql, run, said, script


def test_rows_that_arrive_before_the_validations_are_carried_over(shop):
    sql = rebuild_sql(shop.engine)
    run(shop, sql, through_phase="backfill")
    shop.run(LATE_ROW, "DELETE FROM shop.orders WHERE id = 1")
    assert run(shop, sql).status == "applied"
    assert ids(shop) == [2, 3, 4]


def test_a_change_after_the_validations_is_noticed_beside_a_null_in_a_computed_column(shop):
    sql = rebuild_sql(shop.engine, select="id, customer_id, amount * 100, status, note")
    run(shop, sql, through_phase="check")
    update = (
        "ALTER TABLE shop.orders UPDATE"
        if shop.engine == "clickhouse"
        else "UPDATE shop.orders SET"
    )
    shop.run(f"{update} amount = 2 WHERE note IS NULL")
    assert run(shop, sql).status == "applied"
    assert shop.rows("SELECT amount FROM shop.orders WHERE id = 2") == [(200,)]


def test_rows_that_arrive_after_the_validations_are_carried_over(postgres):
    run(postgres, rebuild_sql("postgres"), through_phase="check")
    postgres.run(LATE_ROW, "DELETE FROM shop.orders WHERE id = 1")
    assert run(postgres, rebuild_sql("postgres")).status == "applied"
    assert ids(postgres) == [2, 3, 4]


def test_a_table_made_by_create_as_is_made_again(postgres):
    sql = """CREATE TABLE shop.next AS SELECT o.*, now() AS copied_at FROM shop.orders o;
        CREATE INDEX ON shop.next (id);
        -- dpone-impact: phase cutover
        DROP TABLE shop.orders; ALTER TABLE shop.next RENAME TO orders;"""
    run(postgres, sql, phase="main")
    postgres.run(LATE_ROW)
    assert run(postgres, sql).status == "applied"
    assert ids(postgres) == [1, 2, 3, 4]
    assert postgres.rows("SELECT count(*) FROM pg_indexes WHERE tablename = 'orders'") == [(1,)]


def test_writers_that_never_pause_end_the_refills(clickhouse):
    migration, fills = pack(packs.shadow_pack()), []

    def keep_writing(step):
        fills.extend([step] if step.phase == "backfill" else [])
        if step.phase == "cutover":
            clickhouse.run(LATE_ROW.replace("(4,", f"({10 + len(fills)},"))

    outcome = run(clickhouse, migration, on_step=keep_writing)
    assert codes(outcome.blockers) == ["cutover.writers_active"]
    assert len(fills) == 1 + MAX_REFILLS
    assert run(clickhouse, migration).status == "applied"
    assert len(ids(clickhouse)) == 3 + len(fills)


def test_a_late_value_that_does_not_fit_stops_the_cutover(clickhouse):
    migration = pack(packs.shadow_pack(columns=packs.ORDERS | {"id": "Int8"}))
    run(clickhouse, migration, through_phase="validate")
    clickhouse.run(LATE_ROW.replace("(4,", "(300,"))
    assert codes(run(clickhouse, migration).blockers) == ["probe.values_changed:shop.orders.id"]
    assert ids(clickhouse) == [1, 2, 3, 300]


def test_a_column_added_after_the_backfill_stops_the_cutover(shop):
    run(shop, rebuild_sql(shop.engine), through_phase="check")
    shop.run("ALTER TABLE shop.orders ADD COLUMN vat INTEGER")
    assert codes(run(shop, rebuild_sql(shop.engine)).blockers) == ["migration.drift"]


def test_a_pack_whose_backfill_drops_rows_is_caught_without_its_validations(clickhouse):
    document = packs.shadow_pack()
    document["phases"][2]["operations"][0]["sql"] += " WHERE id < 3"
    document["phases"][3]["validations"] = []
    outcome = run(clickhouse, pack(packs.sealed(document)))
    assert codes(outcome.blockers) == ["cutover.differs"]
    assert "3 rows were expected, and there are 2" in said(outcome)
    assert ids(clickhouse) == [1, 2, 3]


def test_a_shadow_table_that_was_there_before_is_never_emptied(clickhouse):
    clickhouse.run("CREATE TABLE shop.next AS shop.orders", LATE_ROW.replace("orders", "next"))
    sql = """CREATE TABLE IF NOT EXISTS shop.next AS shop.orders;
        INSERT INTO shop.next SELECT * FROM shop.orders;
        -- dpone-impact: phase cutover
        EXCHANGE TABLES shop.orders AND shop.next"""
    run(clickhouse, sql, phase="main")
    clickhouse.run(LATE_ROW.replace("(4,", "(5,"))
    assert codes(run(clickhouse, sql).blockers) == ["cutover.rows_arrived"]
    assert ids(clickhouse, "next") == [1, 2, 3, 4]


def test_a_row_that_reached_the_retired_table_holds_the_drop_until_it_is_copied(shop):
    sql = rebuild_sql(shop.engine)
    run(shop, sql, through_phase="cutover")
    shop.run(LATE_ROW.replace("orders", "shadow"))
    outcome = run(shop, sql)
    assert codes(outcome.blockers) == ["contract.rows_left_behind"]
    assert "holds 1 row " in said(outcome)
    shop.run("INSERT INTO shop.orders SELECT *, '' FROM shop.shadow WHERE id = 4")
    assert run(shop, sql).status == "applied"


def test_contract_does_not_drop_the_new_table_after_a_swap_by_hand(clickhouse):
    migration = pack(packs.shadow_pack())
    run(clickhouse, migration, through_phase="cutover")
    clickhouse.run(migration.rollback[0].sql)
    assert codes(run(clickhouse, migration).blockers) == ["contract.not_retired"]


def test_x14_a_sorting_key_need_not_be_unique(clickhouse):
    outcome = run(clickhouse, pack(packs.shadow_pack(order_by=["status"])))
    assert (outcome.status, codes(outcome.warnings)) == (
        "applied",
        ["validation_overruled:validate_5"],
    )
    assert ids(clickhouse) == [1, 2, 3]


def test_a_wider_type_may_hash_differently(clickhouse):
    outcome = run(
        clickhouse, pack(packs.shadow_pack(columns=packs.ORDERS | {"amount": "Decimal(38, 6)"}))
    )
    assert (outcome.status, codes(outcome.warnings)) == (
        "applied",
        ["validation_overruled:validate_3"],
    )


@pytest.mark.parametrize(
    "layout",
    [
        "ReplacingMergeTree(version) ORDER BY id",
        "MergeTree ORDER BY id TTL day + INTERVAL 1 YEAR DELETE WHERE version < 2",
    ],
)
def test_merges_and_expiry_are_not_taken_for_lost_rows(clickhouse, layout):
    clickhouse.run(
        f"CREATE TABLE shop.log (id Int64, version UInt8, day Date) ENGINE = {layout}",
        "SYSTEM STOP MERGES shop.log",
        "INSERT INTO shop.log VALUES (1, 1, '2001-01-01'), (2, 1, today())",
        "INSERT INTO shop.log VALUES (1, 2, '2001-01-01')",
    )
    sql = """CREATE TABLE shop.next AS shop.log; INSERT INTO shop.next SELECT * FROM shop.log;
        -- dpone-impact: phase cutover
        EXCHANGE TABLES shop.log AND shop.next;
        -- dpone-impact: phase contract
        DROP TABLE shop.next"""
    run(clickhouse, sql, phase="main")
    clickhouse.run("OPTIMIZE TABLE shop.next FINAL")
    started = []
    assert run(clickhouse, sql, phase="cutover", on_step=started.append).status == "phase_applied"
    assert len(started) == 1
    clickhouse.run(
        "SYSTEM START MERGES shop.next", "OPTIMIZE TABLE shop.next FINAL", "TRUNCATE shop.log"
    )
    assert run(clickhouse, sql).status == "applied"


def roll_back(database, migration, execute=True):
    return call(
        database, apply.rollback_migration, migration, by="bo", authorize=leave, execute=execute
    )


def test_x11_a_rollback_really_runs_once_and_the_migration_can_follow_it(shop):
    migration = script(shop, rebuild_sql(shop.engine))
    # Before the cutover it drops the shadow table, and swaps nothing.
    run(shop, migration, phase="backfill")
    assert roll_back(shop, migration).status == "rolled_back"
    assert (shop.columns("shop.shadow"), shop.columns("shop.orders")[-1]) == (None, "note")

    assert run(shop, migration, through_phase="cutover").status == "phase_applied"
    assert roll_back(shop, migration, execute=False).status == "dry_run"
    assert "channel" in shop.columns("shop.orders")
    outcome = roll_back(shop, migration)
    assert (outcome.status, outcome.stage) == ("rolled_back", Stage.ROLLED_BACK)
    assert codes(roll_back(shop, migration).blockers) == ["rollback.nothing_applied"]
    assert "channel" not in shop.columns("shop.orders")
    shop.run(LATE_ROW)
    assert run(shop, migration).status == "applied"
    assert (ids(shop), shop.columns("shop.orders")[-1]) == ([1, 2, 3, 4], "channel")
    assert codes(roll_back(shop, migration).blockers) == ["rollback.too_late"]


def test_rows_written_after_the_cutover_survive_a_rollback_and_the_next_apply(clickhouse):
    migration = pack(packs.shadow_pack())
    run(clickhouse, migration, through_phase="cutover")
    clickhouse.run(LATE_ROW)
    assert codes(roll_back(clickhouse, migration).warnings) == ["rollback.rows_in_shadow"]
    assert run(clickhouse, migration).status == "failed"
    assert ids(clickhouse, migration.pack.shadow_table.name) == [1, 2, 3, 4]


def test_a_script_is_rolled_back_only_by_its_own_sql(duckdb):
    add = "ALTER TABLE shop.orders ADD COLUMN x INT;"
    assert codes(roll_back(duckdb, script(duckdb, add)).blockers) == ["rollback.unsupported"]
    migration = script(duckdb, f"{add}\n-- dpone-impact: rollback\nALTER TABLE shop.orders DROP x")
    for _ in range(2):
        assert run(duckdb, migration).status == "applied"
        assert roll_back(duckdb, migration).status == "rolled_back"
        assert "x" not in duckdb.columns("shop.orders")
    run(duckdb, migration)
    edited = script(duckdb, f"{add}\n-- dpone-impact: rollback\nDROP TABLE shop.orders")
    assert codes(roll_back(duckdb, edited).blockers) == ["migration.edited"]
