"""Changes that had no migration, on real databases."""

import json
import shutil
from pathlib import Path

import pytest

from tests.lineage.projects import write_dbt
from tests.shop import ADD_CHANNEL, DROP_AMOUNT, DROP_NOTE, Shop

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def watched(shop):
    assert shop.cli("snapshot").code == 0
    return shop


def drift(shop):
    """The exit code, and each change with those whom it hurts."""
    result = shop.cli("drift", "--format", "json")
    return result.code, {
        (one["change"]["kind"], one["change"].get("column")): [c["id"] for c in one["consumers"]]
        for one in result.json["drift"]
    }


def release(shop, name, sql):
    shop.migration(name, sql)
    shop.approve(name)
    assert shop.apply(name)["status"] == "applied"


def test_drift_lasts_until_it_is_undone_or_accepted_whatever_is_snapshot(watched):
    watched.db.run(DROP_AMOUNT)
    watched.cli("snapshot")
    assert drift(watched) == (2, {("drop_column", "amount"): ["margin"]})
    assert [one.change.column for one in watched.gate().open_drift()] == ["amount"]
    [row] = watched.gate().board.rows()
    assert (row.name, "It hurts margin" in row.waits_for) == ("shop.orders in warehouse", True)
    watched.db.run("ALTER TABLE shop.orders ADD amount BIGINT")
    assert drift(watched) == (0, {})
    watched.db.run("ALTER TABLE shop.orders ALTER note TYPE BLOB")
    assert drift(watched) == (2, {("change_type", "note"): ["lookup", "margin"]})
    assert watched.cli("drift", "--accept").code == 1
    assert watched.cli("drift", "--accept", "--by", "ana").code == 0
    assert (watched.gate().open_drift(), drift(watched)) == ([], (0, {}))


def test_what_appears_hurts_nobody_and_is_missed_only_by_its_readers(watched):
    watched.db.run(ADD_CHANNEL, "CREATE TABLE shop.spare (id int)", "CREATE TABLE shop.b (id int)")
    watched.add_consumer("mix", "growth", "channel")
    watched.cli("snapshot")
    watched.db.run("DROP TABLE shop.spare")
    assert drift(watched) == (0, {("add_column", "channel"): [], ("create_table", None): []})
    watched.db.run("ALTER TABLE shop.orders DROP channel", "DROP TABLE shop.b")
    assert drift(watched) == (2, {("drop_column", "channel"): ["mix"]})


MIGRATIONS = {
    "postgres": "CREATE TABLE fresh (id serial PRIMARY KEY, tags text[], code varchar(3));"
    "ALTER TABLE parcels ALTER id TYPE numeric(20, 2), ALTER label SET NOT NULL, ADD at date;"
    "ALTER TABLE parcels RENAME label TO title; ALTER TABLE parcels RENAME TO boxes;"
    "DROP TABLE vans CASCADE",
    "duckdb": "CREATE TABLE fresh AS SELECT 1 AS id; ALTER TABLE vans ADD Plate varchar(9);"
    "ALTER TABLE parcels RENAME label TO title; ALTER TABLE parcels ALTER id TYPE bigint;"
    "CREATE TABLE next (id int); DROP TABLE fresh; ALTER TABLE next RENAME TO fresh;"
    "ALTER TABLE parcels RENAME TO boxes",
    "clickhouse": "CREATE TABLE fresh (id UInt8, n Nested(a Int8)) ENGINE = Memory;"
    "ALTER TABLE parcels RENAME COLUMN label TO title; RENAME TABLE parcels TO boxes;"
    "ALTER TABLE vans ADD COLUMN plate LowCardinality(Nullable(String))",
}


def test_a_migration_explains_what_it_did_and_no_more(tmp_path, any_db):
    shop = Shop(tmp_path / "shop", any_db)
    tail = " ENGINE = MergeTree ORDER BY id" * (any_db.engine == "clickhouse")
    with any_db.kept_running():
        any_db.run(
            f"CREATE TABLE parcels (id int, label text, weight int){tail}",
            f"CREATE TABLE vans (id int){tail}",
            "CREATE VIEW fleet AS SELECT * FROM vans",
        )
        shop.cli("snapshot")
        release(shop, "V1", MIGRATIONS[any_db.engine])
        any_db.run("ALTER TABLE boxes DROP COLUMN weight")
        assert drift(shop) == (0, {("drop_column", "weight"): []})


def test_what_a_migration_added_is_missed_even_before_the_first_look(watched):
    release(watched, "V1", ADD_CHANNEL)
    watched.db.run("ALTER TABLE shop.orders DROP channel")
    assert drift(watched)[1] == {("drop_column", "channel"): []}


def test_sql_that_was_run_by_hand_is_drift_until_it_is_marked_as_applied(watched):
    watched.migration("V1", DROP_NOTE)
    watched.db.run(DROP_NOTE)
    assert drift(watched)[0] == 2
    watched.cli("mark-applied", "V1", "--by", "ana", "--reason", "ran by hand")
    assert drift(watched) == (0, {})


def test_what_dbt_builds_is_no_drift(watched):
    path = write_dbt(watched.root, {"sales": "select amount from shop.orders"})
    watched.policy(sources={"dbt_manifest": str(path)})
    watched.db.run("CREATE SCHEMA marts", "CREATE TABLE marts.sales (amount int)")
    assert drift(watched) == (0, {})


def test_a_reader_is_found_though_dbts_catalog_has_lost_the_column_too(watched):
    models = {"stg": "select * from shop.orders", "sales": "select status from marts.stg"}
    left = ["id", "amount", "note"]
    path = write_dbt(watched.root, models, tables={"orders": left}, catalog={"stg": left})
    watched.policy(sources={"dbt_manifest": path, "database": True})
    watched.db.run("ALTER TABLE shop.orders DROP status")
    watched.cli("snapshot")
    assert "sales" in drift(watched)[1]["drop_column", "status"]


def test_each_owner_hears_of_each_change_once(watched, inbox):
    teams = {name: {"channel": inbox.url(name)} for name in ("finance", "support")}
    watched.policy(owners=teams)
    for sql in (DROP_AMOUNT, "SELECT 1", DROP_NOTE, "SELECT 1"):
        watched.db.run(sql)
        drift(watched)
    assert [name for name, _ in inbox.received] == ["finance", "finance", "support"]
    assert "amount" not in inbox.received[1][1]["message"]


def test_missing_evidence_is_in_the_headline_and_a_target_that_is_down_hides_nothing(watched):
    watched.policy(sources={"dbt_manifest": "gone.json"})
    watched.configure(targets={"lake": {"connection": {"type": "duckdb", "path": "gone.duckdb"}}})
    watched.db.run("ALTER TABLE shop.orders DROP status")
    result = watched.cli("drift")
    assert (result.code, "no known consumer" in result.text) == (1, False)
    assert "evidence of who reads them is missing; lake could not be checked" in result.text
    watched.policy(unknown_dependency="block")
    assert drift(watched)[0] == 2


def test_a_real_dlt_load_sends_text_to_a_variant_column(shop, monkeypatch):
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(shop.root / "dlt"))
    import dlt

    destination = dlt.destinations.duckdb(shop.db.settings["path"])
    pipeline = dlt.pipeline("payments", destination=destination, dataset_name="raw")
    shop.add_consumer("takings", "finance", "amount", dataset="raw.payments")
    shop.add_consumer("count", "finance", "id", dataset="raw.payments")
    pipeline.run([{"id": 1, "amount": 5}], table_name="payments")
    shop.cli("snapshot")
    pipeline.run([{"id": 2, "amount": "five"}], table_name="payments")
    assert shop.db.rows("SELECT amount FROM raw.payments WHERE id = 2") == [(None,)]
    assert drift(shop) == (2, {("companion_column", "amount"): ["takings"]})


def test_a_column_that_its_loader_stopped_filling_is_retired(tmp_path, any_db):
    shop, is_clickhouse = Shop(tmp_path / "shop", any_db), any_db.engine == "clickhouse"
    number, tail = ("Nullable(int)", "ENGINE = Memory") if is_clickhouse else ("int", "")
    shop.add_consumer("takings", "finance", "amount", "coupon", dataset="sales")
    with any_db.kept_running():
        any_db.run(
            f"CREATE TABLE sales (amount {number}, coupon {number}, _fivetran_synced date) {tail}",
            "INSERT INTO sales VALUES (1, 1, '2026-01-01'), (2, NULL, '2026-01-01')",
        )
        shop.cli("snapshot")
        any_db.run("INSERT INTO sales VALUES " + ", ".join(["(NULL, NULL, '2026-01-02')"] * 10))
        assert drift(shop) == (2, {("retired_column", "amount"): ["takings"]})
        shop.cli("drift", "--accept", "--by", "ana")
        assert drift(shop) == (0, {})


def test_a_snapshot_of_the_first_release_is_the_first_baseline(shop):
    table = {"table": {"name": "orders", "schema": "shop"}, "columns": ["id", "amount", "note"]}
    old = {"engine": "duckdb", "tables": [table]}
    shop.gate().project.store.write("snapshots/database.warehouse.json", json.dumps(old).encode())
    shop.db.run(DROP_AMOUNT)
    shop.cli("snapshot")
    assert drift(shop)[1]["drop_column", "amount"] == ["margin"]


def test_a_stored_baseline_and_report_carry_on(shop):
    shutil.copytree(STORED / "drift.v1", shop.root / ".dpone-impact/evidence/drift")
    shop.db.run(DROP_AMOUNT)
    [stored] = shop.gate().open_drift()
    assert drift(shop) == (2, {("drop_column", "amount"): ["margin"]})
    assert shop.gate().open_drift()[0].first_seen == stored.first_seen


def test_a_consumer_is_not_given_the_reason_of_another_change(watched):
    watched.db.run(DROP_NOTE, "ALTER TABLE shop.orders ALTER amount TYPE TEXT")
    found = watched.json("drift")["drift"]
    reasons = {one["change"]["column"]: one["consumers"][-1]["reason"] for one in found}
    assert ("note" in reasons["note"], "note" in reasons["amount"]) == (True, False)


def test_our_own_quarantine_table_is_no_drift(watched):
    watched.db.run("CREATE TABLE shop.orders__quarantine (id int)")
    assert drift(watched) == (0, {})
