"""Going on after a death between a statement and its record."""

import pytest

from dpone_impact_dagster import apply
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import Stage
from tests import packs
from tests.apply.shop import LATE_ROW, call, codes, die, ids, pack, rebuild_sql, run, said, script

DOUBLE = "INSERT INTO shop.orders SELECT * FROM shop.orders"
STATEMENTS = [
    "ALTER TABLE shop.orders ADD COLUMN channel String",
    "ALTER TABLE shop.orders RENAME COLUMN channel TO source",
    "ALTER TABLE shop.orders MODIFY COLUMN amount Decimal(20, 2)",
    "ALTER TABLE shop.orders UPDATE amount = amount * 100 WHERE 1",
    "DELETE FROM shop.orders WHERE id = 3",
    "ALTER TABLE shop.orders DROP COLUMN note",
    "CREATE TABLE shop.other AS shop.orders",
    "CREATE OR REPLACE TABLE shop.other ENGINE MergeTree ORDER BY id AS SELECT * FROM shop.orders",
    "TRUNCATE TABLE shop.other",
    "EXCHANGE TABLES shop.orders AND shop.other",
    "DROP TABLE shop.orders",
    "RENAME TABLE shop.other TO shop.orders",
]


def statuses(database, migration):
    return [step.status for step in call(database, apply.progress, migration).steps]


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_catalog_shows_whether_each_kind_of_statement_ran(clickhouse, when):
    migration = script(clickhouse, ";".join(STATEMENTS))
    for done, sql in enumerate(STATEMENTS):
        die(clickhouse, migration, **{when: sql})
        assert statuses(clickhouse, migration)[: done + 1] == ["done"] * done + ["started"]
    assert run(clickhouse, migration).status == "applied"
    rows = clickhouse.rows("SELECT id, amount, source FROM shop.orders ORDER BY id")
    assert rows == [(1, 1999, ""), (2, 2500, "")]


def test_an_exchange_that_ran_unrecorded_is_not_swapped_back(clickhouse):
    """As reported in pressly/goose#1106: the drop would then remove the new table."""
    migration = script(clickhouse, rebuild_sql("clickhouse"))
    die(clickhouse, migration, after="EXCHANGE")
    assert run(clickhouse, migration).status == "applied"
    assert "channel" in clickhouse.columns("shop.orders")
    assert ids(clickhouse) == [1, 2, 3]


def test_a_step_left_in_progress_is_listed_and_resumed(clickhouse):
    """As reported in getsentry/self-hosted#1212, where it could be neither rerun nor reverted."""
    migration = script(clickhouse, ";".join(STATEMENTS[:3]))
    die(clickhouse, migration, before=STATEMENTS[1])
    assert statuses(clickhouse, migration) == ["done", "started", "pending"]
    resumed = run(clickhouse, migration)
    assert [step.status for step in resumed.operations] == ["done", "executed", "executed"]


def test_a_step_that_never_ran_is_resumed_while_others_write(clickhouse):
    migration = script(clickhouse, STATEMENTS[0])
    die(clickhouse, migration, before="ALTER")
    clickhouse.run(LATE_ROW)
    assert run(clickhouse, migration).operations[0].status == "executed"


@pytest.mark.parametrize(
    ("ours", "instead"),
    [
        (STATEMENTS[0], "ALTER TABLE shop.orders ADD COLUMN theirs String"),
        (STATEMENTS[3], "ALTER TABLE shop.orders UPDATE amount = 5 WHERE 1"),
        (
            "RENAME TABLE shop.orders TO shop.a, shop.a TO shop.b",
            "RENAME TABLE shop.orders TO shop.a",
        ),
    ],
)
def test_half_a_statement_or_that_of_another_is_not_taken_for_ours(clickhouse, ours, instead):
    die(clickhouse, script(clickhouse, ours), before=ours, instead=[instead])
    assert run(clickhouse, ours).status == "outcome_unknown"


def test_a_half_filled_shadow_table_is_emptied_and_filled_again(clickhouse):
    migration = pack(packs.shadow_pack())
    backfill = migration.phases[2].operations[0].sql
    die(clickhouse, migration, before=backfill, instead=[backfill + " LIMIT 2"])
    die(clickhouse, migration, after="TRUNCATE")
    assert run(clickhouse, migration).status == "applied"
    assert ids(clickhouse) == [1, 2, 3]


@pytest.mark.parametrize(("ran", "rows"), [(True, 6), (False, 12)])
def test_an_insert_into_a_live_table_waits_for_a_person(clickhouse, ran, rows):
    migration = script(clickhouse, DOUBLE)
    die(clickhouse, migration, after=DOUBLE)
    outcome = run(clickhouse, migration)
    assert (outcome.status, outcome.stage) == ("outcome_unknown", Stage.PARTIAL)
    assert "`--step 1 --ran`" in said(outcome)
    with pytest.raises(Refusal, match="Step 1 does"):
        call(clickhouse, apply.settle, migration, step=2, ran=True, by="bo")
    call(clickhouse, apply.settle, migration, step=1, ran=ran, by="bo")
    assert run(clickhouse, migration).status == "applied"
    assert len(ids(clickhouse)) == rows


def test_a_mutation_that_fails_is_never_called_done(clickhouse):
    sql = "ALTER TABLE shop.orders UPDATE amount = throwIf(id = 2) WHERE 1"
    for _ in range(2):
        outcome = run(clickhouse, sql)
        assert (outcome.status, outcome.stage) == ("failed", Stage.PARTIAL)
        assert "KILL MUTATION" in said(outcome)
    clickhouse.run("KILL MUTATION WHERE database = 'shop'")
    assert run(clickhouse, sql).status == "failed"


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_concurrent_index_ends_valid_and_single(postgres, when):
    build = "CREATE UNIQUE INDEX CONCURRENTLY ON shop.orders (id)"
    die(postgres, script(postgres, build), **{when: build})
    ours = "indrelid = 'shop.orders'::regclass"
    postgres.run(f"UPDATE pg_index SET indisvalid = {when == 'after'} WHERE {ours}")
    assert run(postgres, build).status == "applied"
    assert postgres.rows(f"SELECT indisvalid FROM pg_index WHERE {ours}") == [(True,)]


def test_an_index_that_fails_to_build_is_cleared_away(postgres):
    outcome = run(
        postgres, "CREATE INDEX CONCURRENTLY IF NOT EXISTS i ON shop.orders ((1 / (id - 2)))"
    )
    assert (outcome.status, outcome.stage) == ("failed", Stage.PENDING)
    assert postgres.rows("SELECT 1 FROM pg_indexes WHERE schemaname = 'shop'") == []


def test_a_resumed_script_gets_its_schema_and_temporary_table_back(shop):
    use = "SET search_path = shop" if shop.engine == "postgres" else "USE shop"
    sql = f"""{use}; CREATE TEMPORARY TABLE picked AS SELECT * FROM orders WHERE id = 1;
        -- dpone-impact: phase later
        INSERT INTO orders SELECT * FROM picked"""
    run(shop, sql, phase="main")
    assert run(shop, sql).status == "applied"
    assert ids(shop) == [1, 1, 2, 3]


def test_a_temporary_table_is_not_built_again_from_changed_rows(duckdb):
    sql = """CREATE TEMP TABLE kept AS FROM shop.orders; DELETE FROM shop.orders WHERE id = 1;
        -- dpone-impact: phase later
        INSERT INTO shop.orders FROM kept"""
    run(duckdb, sql, phase="main")
    assert run(duckdb, sql).status == "outcome_unknown"


def test_a_temporary_table_is_not_built_again_with_other_random_values(duckdb):
    sql = """CREATE TEMP TABLE keys AS SELECT id, uuid() AS key FROM shop.orders;
        CREATE TABLE shop.parents AS FROM keys;
        -- dpone-impact: phase later
        CREATE TABLE shop.children AS FROM keys"""
    run(duckdb, sql, phase="main")
    assert run(duckdb, sql).status == "outcome_unknown"


def test_a_rollback_to_a_savepoint_takes_no_record_with_it(postgres):
    sql = f"""BEGIN; {DOUBLE}; CREATE TABLE shop.next (LIKE shop.orders); SAVEPOINT s;
        INSERT INTO shop.next SELECT * FROM shop.orders; ROLLBACK TO s; COMMIT;
        -- dpone-impact: phase cutover
        DROP TABLE shop.orders; ALTER TABLE shop.next RENAME TO orders"""
    run(postgres, sql, phase="main")
    assert statuses(postgres, script(postgres, sql))[:7] == ["done"] * 7


def test_abandoning_lists_what_is_left_and_ends_the_migration(shop):
    migration = script(shop, rebuild_sql(shop.engine))
    run(shop, migration, phase="backfill")
    outcome = call(shop, apply.abandon, migration, by="bo", reason="replaced")
    assert outcome.stage == Stage.ABANDONED
    assert "migration.left_behind:shop.shadow" in codes(outcome.warnings)
    assert codes(run(shop, migration).blockers) == ["migration.abandoned"]
    assert ids(shop, "shadow") == [1, 2, 3]


def test_abandoning_an_edited_file_retires_the_half_applied_version(duckdb):
    run(duckdb, rebuild_sql("duckdb"), phase="backfill")
    edited = script(duckdb, DOUBLE)
    assert call(duckdb, apply.abandon, edited, by="bo", reason="").stage == Stage.PENDING
    assert run(duckdb, edited).status == "applied"


def test_a_marked_migration_is_not_run_and_cannot_be_abandoned(duckdb):
    migration = script(duckdb, DOUBLE)
    assert call(duckdb, apply.mark_applied, migration, by="bo", reason="old").stage == Stage.MARKED
    assert (run(duckdb, migration).status, ids(duckdb)) == ("already_applied", [1, 2, 3])
    with pytest.raises(Refusal, match="cannot be abandoned"):
        call(duckdb, apply.abandon, migration, by="bo", reason="")
