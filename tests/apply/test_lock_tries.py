"""Applying beside an application's open transactions, on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from dpone_impact_dagster.apply.run import lock_tries
from dpone_impact_dagster.targets.target import poll
from tests.apply.shop import codes, run, said
from tests.apply.test_dropped_columns import ADD, LEFT, moved

WAITING = (
    "SELECT query_start FROM pg_stat_activity"
    " WHERE wait_event_type = 'Lock' AND datname = current_database()"
)


@contextmanager
def applying_beside(database, sql, *held):
    """Yield once apply waits for the transaction that ran `held`, which commits afterwards."""
    with ThreadPoolExecutor(1) as pool, database.open() as application, database.open() as watcher:
        with application.transaction():
            for statement in held:
                application.execute(statement)
            applied = pool.submit(run, database, sql)
            assert poll(lambda: watcher.query(WAITING), 60)
            yield application, watcher, applied
        applied.result()


@pytest.mark.parametrize("sql", [ADD, "VACUUM FULL shop.orders"])
def test_a_long_reader_is_waited_out_in_several_tries(postgres, monkeypatch, sql):
    monkeypatch.setattr(lock_tries, "FIRST_PAUSE_SECONDS", 0.01)
    hasty, tries = postgres.but(lock_timeout="200ms"), set()
    with applying_beside(hasty, sql, "SELECT * FROM shop.orders") as (_, watcher, applied):
        assert poll(lambda: tries.update(watcher.query(WAITING)) or len(tries) > 1, 60)
    assert applied.result().status == "applied"


def test_a_concurrent_index_waits_for_longer_than_the_lock_timeout(postgres):
    hasty = postgres.but(lock_timeout="10ms", lock_retry_timeout=0)
    sql = "CREATE INDEX CONCURRENTLY ON shop.orders (id)"
    with applying_beside(hasty, sql, "DELETE FROM shop.orders") as (_, watcher, applied):
        for_long = f"{WAITING} AND now() - query_start > '100 ms'"
        assert poll(lambda: watcher.query(for_long), 60)
    assert applied.result().status == "applied"


def test_a_transaction_that_reads_and_then_writes_survives_a_cast(postgres):
    patient = postgres.but(lock_timeout="1m", lock_retry_timeout=0)
    sql = "ALTER TABLE shop.orders ALTER id TYPE smallint"
    with applying_beside(patient, sql, "SELECT * FROM shop.orders") as (application, _, applied):
        application.execute("UPDATE shop.orders SET id = 9 WHERE id = 1")
    assert applied.result().status == "applied"


def test_a_row_in_flight_is_seen_before_its_column_is_dropped(postgres):
    sql = moved(ADD + "UPDATE shop.orders SET client_id = customer_id")
    run(postgres, sql, phase="expand")
    late = "INSERT INTO shop.orders (id, customer_id) VALUES (4, 104)"
    with applying_beside(postgres, sql, late) as (_, _, applied):
        pass
    assert codes(applied.result().blockers) == LEFT


def test_a_snapshot_from_before_the_lock_is_not_trusted(postgres):
    sql = moved(ADD + "UPDATE shop.orders SET client_id = customer_id")
    run(postgres, sql, phase="expand")
    name = postgres.settings["database"]
    postgres.run(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    assert "BEGIN ISOLATION LEVEL READ COMMITTED" in said(run(postgres, sql))
    assert "customer_id" in postgres.columns("shop.orders")
    drop = "ALTER TABLE shop.orders DROP COLUMN customer_id;"
    mended = sql.replace(drop, f"BEGIN ISOLATION LEVEL READ COMMITTED; {drop} COMMIT;")
    assert run(postgres, mended).status == "applied"


def test_no_table_is_read_under_a_lock_that_the_plan_calls_brief(postgres):
    postgres.run(
        "ALTER TABLE shop.orders ADD code varchar(5), ADD at timestamp(3)",
        "ALTER TABLE shop.orders ADD CHECK (status IS NOT NULL)",
    )
    sql = """
        ALTER TABLE shop.orders ALTER code TYPE text USING code::text;
        ALTER TABLE shop.orders ALTER at TYPE timestamp(6);
        ALTER TABLE shop.orders ALTER status SET NOT NULL;
        -- dpone-impact: validate
        SELECT 1 WHERE pg_stat_get_xact_numscans('shop.orders'::regclass) > 1
    """
    # The one scan that is allowed is the witness's look at a single row.
    assert run(postgres, sql).status == "applied"
