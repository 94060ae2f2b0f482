import gzip
import json
import sys
from datetime import UTC, datetime

import pytest

from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.project.config import Window
from tests import packs
from tests.engines import new_clickhouse
from tests.needs import SHARED, needs_shared
from tests.shop import ADD_CHANNEL, COLUMNS, DROP_AMOUNT, DROP_NOTE, Shop, write

STAGING, PRODUCTION = ("--environment", "staging"), ("--environment", "production")


@pytest.fixture
def staging(shop, tmp_path):
    other = Shop(tmp_path / "staging")
    targets = {"warehouse": {"connection": other.db.settings}}
    shop.configure(environments={"staging": {"targets": targets}, "production": {}})
    shop.migration("drop", DROP_NOTE)
    return other


def test_a_staging_approval_never_unlocks_production(shop, staging):
    shop.approve("drop", "--output", "approvals/drop.yaml", environment=STAGING)
    assert shop.apply("drop", *PRODUCTION)["status"] == "blocked"
    assert shop.apply("drop", *STAGING)["status"] == "applied"
    assert (shop.columns(), staging.columns()) == (COLUMNS, COLUMNS[:-1])


def test_a_connection_file_does_not_take_a_staging_approval_to_production(shop, staging):
    shop.approve("drop", environment=STAGING)
    write(shop.root / "production.json", json.dumps({"type": "duckdb", "path": "warehouse.duckdb"}))
    write(shop.root / "staging.json", json.dumps(staging.db.settings))
    command = "apply", "drop", "--execute", *STAGING, "--target-connection"
    refused = shop.cli(*command, "production.json")
    assert (refused.code, "--environment production" in refused.text) == (1, True)
    assert shop.cli(*command, "staging.json").code == 0
    assert (shop.columns(), staging.columns()) == (COLUMNS, COLUMNS[:-1])


def test_production_can_wait_for_staging(shop, staging):
    shop.configure(environments={"production": {"after": "staging"}})
    shop.approve("drop", environment=PRODUCTION)
    waiting = shop.apply("drop", *PRODUCTION)
    assert waiting["blockers"] == ["migration.waits_for_environment:staging"]
    shop.approve("drop", environment=STAGING)
    shop.apply("drop", *STAGING)
    assert shop.apply("drop", *PRODUCTION)["status"] == "applied"


def test_with_several_environments_one_must_be_named(shop, staging):
    result = shop.cli("apply", "drop", "--execute")
    assert result.code == 1
    assert "--environment" in result.err


@pytest.mark.parametrize(
    "lowered", [{"mode": "observe"}, {"enabled": False}, {"approval": {"required_for": []}}]
)
def test_a_manifest_cannot_go_below_the_floor(shop, staging, lowered):
    sink = {"type": "duckdb", "table": {"schema": "shop", "name": "orders"}}
    write(shop.root / "m/orders.yaml", {"sink": sink | {"options": {"schema_impact": lowered}}})
    floor = {"mode": "gate", "approval": {"required_for": ["data_destructive"]}}
    shop.configure(manifests=["m"], environments={"production": {"floor": floor}})
    assert shop.apply("drop", *PRODUCTION)["status"] == "blocked"
    assert shop.apply("drop", *STAGING)["status"] == "applied"


def test_a_closed_window_holds_an_approved_migration(shop):
    shop.migration("drop", DROP_NOTE)
    shop.target(window={"cron": "0 0 29 2 *", "zone": "UTC", "duration": "1m"})
    shop.approve("drop")
    assert shop.apply("drop")["blockers"] == ["migration.window_closed"]
    shop.target(window={"cron": "* * * * *"})
    assert shop.apply("drop")["status"] == "applied"


@pytest.mark.parametrize(("month", "hour", "is_open"), [(1, 1, True), (7, 0, True), (7, 1, False)])
def test_a_window_keeps_its_own_zone(month, hour, is_open):
    window = Window(cron="* 2 * * *", zone="Europe/Berlin")
    now = datetime(2026, month, 15, hour, 30, tzinfo=UTC)
    assert (window.next_opening(now) is None) == is_open


def test_a_migration_waits_only_for_earlier_ones_on_its_tables(shop):
    shop.migration("V2__drop", DROP_AMOUNT)
    shop.migration("V10__add", ADD_CHANNEL)
    shop.migration("V11__other", "ALTER TABLE shop.customers ADD COLUMN tier TEXT;")
    assert shop.apply("V10__add")["blockers"] == ["migration.waits_for:V2__drop"]
    assert shop.apply("V11__other")["status"] == "applied"
    assert shop.cli("abandon", "V2__drop", "--by", "ana", "--reason", "not needed").code == 0
    assert shop.apply("V10__add")["status"] == "applied"
    assert shop.apply("V2__drop")["status"] == "blocked"


def test_a_script_edited_after_its_apply_is_refused(shop):
    shop.migration("add", ADD_CHANNEL)
    shop.apply("add")
    shop.migration("add", ADD_CHANNEL.replace("channel", "region"))
    assert "edited" in shop.cli("apply", "add", "--execute").text
    assert "region" not in shop.columns()


def test_a_started_migration_resumes_under_a_fresh_approval_of_its_plan(shop):
    marker = "-- dpone-impact: phase"
    shop.migration("move", f"{marker} expand\n{ADD_CHANNEL}\n{marker} contract\n{DROP_NOTE}")
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    first = shop.approve("move", "--through-phase", "expand", "--format", "json").json
    assert shop.apply("move")["status"] == "phase_applied"
    shop.apply("move")
    assert shop.columns() == [*COLUMNS, "channel"]
    second = shop.approve("move", "--format", "json").json
    assert second["impact_plan_id"] == first["impact_plan_id"]
    assert shop.apply("move")["status"] == "applied"


def test_a_view_made_after_the_approval_stops_the_apply(shop):
    shop.migration("drop", DROP_NOTE)
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    shop.approve("drop")
    shop.db.run("CREATE VIEW shop.notes AS SELECT note FROM shop.orders")
    assert "shop.notes" in shop.cli("apply", "drop", "--execute").text
    assert shop.columns() == COLUMNS


def test_dpones_ledger_is_imported_but_for_its_dry_runs(tmp_path):
    shop = Shop(tmp_path / "shop", new_clickhouse(tmp_path))
    records = []
    for name, step in (("amount", {"status": "executed"}), ("customer_id", {})):
        pack = packs.rename_pack(name, "renamed")
        packs.write_pack(shop.root / f"migrations/{name}.json", pack)
        records.append({"pack_id": pack["pack_id"], "status": "applied", "operations": [step]})
    write(shop.root / "ledger.json", json.dumps({"records": records}))
    assert shop.json("mark-applied", "--dpone-ledger", "ledger.json")["migrations"] == ["amount"]


def test_the_summary_says_what_observe_mode_would_have_blocked(shop):
    shop.migration("drop", DROP_NOTE)
    shop.add_consumer("orphan", None, "note")
    shop.policy(mode="observe")
    shop.apply("drop")
    text = shop.cli("summary").text
    assert "drop" in text
    assert "orphan" in text


class TestExternal:
    def command(self, shop, code=0):
        log = "open('ran', 'a').write(sys.argv[1] + '\\n')"
        script = f"import sys; {log}; sys.exit({code})"
        shop.target(apply="external", command=[sys.executable, "-c", script, "{name}"])
        return shop.root / "ran"

    def test_the_command_runs_once_after_the_gate_and_with_no_shell(self, shop):
        name = "drop; $(touch x)"
        shop.migration(name, DROP_NOTE)
        ran = self.command(shop)
        assert shop.apply(name)["status"] == "blocked"
        shop.approve(name)
        assert [shop.apply(name)["status"] for _ in "12"] == ["applied", "already_applied"]
        assert ran.read_text() == name + "\n"

    def test_a_failed_command_is_not_called_applied(self, shop):
        shop.migration("add", ADD_CHANNEL)
        self.command(shop, code=3)
        assert "exited with 3" in shop.cli("apply", "add", "--execute").text
        assert shop.json("status", "add")["status"] == "pending"

    def test_a_refusal_does_not_answer_for_a_command_whose_outcome_is_unknown(self, shop):
        shop.migration("add", ADD_CHANNEL)
        ran, gate = self.command(shop), shop.gate()
        gate.history.add(RecordKind.STARTED, "add", gate.proposal("add").pack_id)
        shop.migration("add", ADD_CHANNEL.replace("channel", "${unfilled}"))
        assert shop.apply("add")["status"] == "blocked"
        shop.migration("add", ADD_CHANNEL)
        assert shop.apply("add")["status"] == "outcome_unknown"
        assert not ran.exists()
        shop.cli("settle", "add", "--not-ran")
        assert shop.apply("add")["status"] == "applied"

    def test_with_no_command_it_waits_for_mark_applied(self, shop):
        shop.migration("add", ADD_CHANNEL)
        shop.target(apply="external")
        assert shop.apply("add")["status"] == "awaiting_external"
        shop.cli("mark-applied", "add")
        assert shop.apply("add")["status"] == "already_applied"

    @needs_shared
    def test_a_snowflake_migration_is_planned_approved_and_handed_over(self, shop):
        for packed in (SHARED / "dbt/jaffle_snowflake").glob("*.gz"):
            write(shop.root / "dbt" / packed.stem, gzip.decompress(packed.read_bytes()).decode())
        shop.settings["targets"] = {"warehouse": {"type": "snowflake"}}
        shop.policy(sources={"dbt_manifest": "dbt/manifest.json"})
        ran = self.command(shop)
        shop.migration("drop", "alter table test_db.raw.raw_orders drop column tax_paid;")
        consumers = shop.json("plan", "drop")["impacted_consumers"]
        assert any(c["id"].endswith("stg_orders") and c["effect"] == "breaks" for c in consumers)
        shop.approve("drop")
        assert shop.apply("drop")["status"] == "applied"
        assert ran.read_text() == "drop\n"


@pytest.mark.parametrize("cron", ["* 2 31 2 *", "* 25 * * *", "* * * *", "* two * * *"])
def test_a_window_that_could_never_open_is_refused(cron):
    with pytest.raises(ValueError, match="is not a cron expression"):
        Window(cron=cron, zone="UTC")
