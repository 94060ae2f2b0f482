import json
import re
import sys
import time

import dagster as dg

from dpone_impact_dagster.gate import ATTEMPTS
from tests import packs
from tests.engines import new_clickhouse
from tests.orchestration.locations import approve, jobs, located
from tests.shop import ADD_CHANNEL, COLUMNS, DROP_AMOUNT, DROP_NOTE, Shop, write


def verdict(dagster, name="drop"):
    return dagster.shown("gate_verdict", name)


def link(dagster, label):
    return verdict(dagster)[label.lower()]


def test_a_new_file_is_planned_held_approved_and_applied(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    assert [run.job_name for run in dagster.settle()] == ["plan_job"]
    shown = verdict(dagster)
    assert (shown["verdict"], shop.columns()) == ("blocked", COLUMNS)
    assert [row.data["Owner"] for row in shown["consumers_by_owner"].records] == [
        "finance",
        "support",
    ]
    assert shown["impact_plan_id"] == shop.json("plan", "drop")["impact_plan_id"][:19]
    assert "data:image/svg+xml;base64," in shown["review"]

    assert approve(dagster, "drop").is_success
    assert jobs(dagster.settle()) == [("apply_job", True)]
    assert shop.columns() == COLUMNS[:-1]
    assert verdict(dagster)["verdict"] == "applied"
    assert "approved by finance" in verdict(dagster)["decision"]
    assert "lookup" in verdict(dagster)["dashboards"]
    assert dagster.shown("applied_migration", "drop")["approvers"] == "finance"
    assert dagster.settle() == []


def test_two_approvals_in_one_tick_both_apply_once(shop, dagster):
    shop.migration("one", DROP_NOTE)
    shop.migration("two", "ALTER TABLE shop.customers DROP COLUMN email")
    dagster.settle()
    approve(dagster, "one")
    approve(dagster, "two")
    requests = dagster.tick("release_sensor")
    assert [request.partition_key for request in requests] == ["one", "two"]
    assert all(dagster.launch("release_sensor", request).is_success for request in requests)
    assert jobs(dagster.settle()) == []
    assert (shop.columns(), shop.columns("shop.customers")) == (COLUMNS[:-1], ["id"])


def test_the_verdict_follows_edits_evidence_decisions_and_expiry(shop, dagster):
    shop.target(release="manual")
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    approve(dagster, "drop")
    assert (jobs(dagster.settle()), verdict(dagster)["verdict"]) == ([], "allowed")

    shop.add_consumer("newcomer", "growth", "note")
    dagster.settle()
    assert "newcomer" in verdict(dagster)["blockers"]
    shop.migration("drop", DROP_AMOUNT)
    dagster.settle()
    assert "amount" in verdict(dagster)["blockers"]

    approve(dagster, "drop", expires="2s")
    dagster.settle()
    time.sleep(2)
    dagster.settle()
    assert "expired" in verdict(dagster)["blockers"]


def test_a_rejection_and_a_revocation_in_dagster_bind_the_command_too(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    approve(dagster, "drop")
    assert dagster.follow(link(dagster, "Reject"), by="support", reason="we need it").is_success
    assert jobs(dagster.settle()) == []
    assert "we need it" in verdict(dagster)["blockers"]
    for person in ("finance", "support"):
        assert dagster.follow(link(dagster, "Revoke"), by=person).is_success
    assert shop.apply("drop")["status"] == "blocked"


def test_a_safe_migration_waits_for_an_approval_unless_policy_grants_one(shop, dagster):
    shop.migration("add", ADD_CHANNEL)
    shop.migration("drop", "ALTER TABLE shop.customers DROP COLUMN email")
    assert jobs(dagster.settle()) == []
    shop.policy(approval={"auto_approve_safe": True})
    assert jobs(dagster.settle()) == [("approve_job", True), ("apply_job", True)]
    assert (shop.columns()[-1], shop.columns("shop.customers")) == ("channel", ["id", "email"])


def test_an_approval_made_in_ci_against_the_snapshot_is_adopted_after_the_merge(shop, dagster):
    shop.db.run("CREATE VIEW shop.notes AS SELECT note FROM shop.orders")
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    branch = write(shop.root / "branch/drop.sql", DROP_NOTE)
    shop.approve(branch, "--output", "approvals/drop.yaml")
    for record in (shop.root / ".dpone-impact/evidence/history/drop").iterdir():
        record.unlink()
    branch.rename(shop.root / "migrations/drop.sql")
    assert jobs(dagster.settle()) == [("approve_job", True), ("apply_job", True)]
    assert dagster.shown("approval", "drop")["approved_by"] == "finance"


def test_the_sensor_releases_migrations_of_one_table_in_turn(shop, dagster):
    shop.migration("V2", DROP_NOTE)
    shop.migration("V10", DROP_AMOUNT)
    dagster.settle()
    approve(dagster, "V10")
    assert jobs(dagster.settle()) == []
    assert "V2" in verdict(dagster, "V10")["apply_waits"]
    approve(dagster, "V2")
    assert jobs(dagster.settle()) == [("apply_job", True)] * 2


def test_an_sql_error_waits_for_a_new_approval(shop, dagster):
    shop.migration("drop", "ALTER TABLE shop.orders DROP COLUMN absent")
    dagster.settle()
    approve(dagster, "drop")
    assert jobs(dagster.settle()) == [("apply_job", False)]
    assert "absent" in verdict(dagster)["warnings"]
    shop.db.run("ALTER TABLE shop.orders ADD COLUMN absent INT")
    assert jobs(dagster.settle()) == []
    approve(dagster, "drop")
    assert jobs(dagster.settle()) == [("apply_job", True)]


def test_a_held_lock_is_tried_again_a_bounded_number_of_times(shop, dagster):
    shop.target(connection={"lock_timeout": "50ms"})
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    approve(dagster, "drop")
    with shop.db.open() as target, target.lock("another applier"):
        assert jobs(dagster.settle()) == [("apply_job", False)] * ATTEMPTS
    assert dagster.run("apply_job", "drop").is_success


def test_observe_mode_records_and_the_sensor_applies_nothing(shop, dagster):
    shop.policy(mode="observe", approval={"auto_approve_safe": True})
    shop.migration("add", ADD_CHANNEL)
    shop.migration("drop", DROP_NOTE)
    shop.migration("unreadable", "-- dpone-impact: nonsense\nSELECT 1")
    assert dagster.repository.get_schedule_def("observe_schedule").job_name == "observe_job"
    assert dagster.run("observe_job").is_success
    assert shop.gate().history.latest("drop", ["observed"]).observation.blockers
    shop.approve("drop")
    assert jobs(dagster.settle()) == []
    assert shop.columns() == COLUMNS


def test_an_unreadable_file_fails_its_own_run_with_the_cause(shop, dagster):
    shop.migration("bad", "-- dpone-impact: nonsense\nSELECT 1")
    shop.migration("drop", DROP_NOTE)
    bad, good = dagster.settle()
    assert "nonsense" in dagster.error_of(bad)
    assert good.is_success


def test_what_the_command_finishes_is_finished_in_dagster(shop, dagster):
    shop.target(apply="external")
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    approve(dagster, "drop")
    assert jobs(dagster.settle()) == [("apply_job", True)]
    assert dagster.shown("applied_migration", "drop") == {}
    shop.cli("mark-applied", "drop")
    dagster.settle()
    assert dagster.shown("applied_migration", "drop")["status"] == "marked_applied"


def test_an_apply_after_a_rollback_rebuilds_again(shop):
    back = "\n-- dpone-impact: rollback\nALTER TABLE shop.orders RENAME COLUMN memo TO note;"
    shop.migration("rename", "ALTER TABLE shop.orders RENAME COLUMN note TO memo;" + back)
    shop.policy(sources={"dagster": True})
    source = """
        @dg.asset(deps=[dg.AssetKey(["shop", "orders"])])
        def digest(): ...

        ours = build_definitions(HERE, rebuild="key:digest")
        defs = dg.Definitions.merge(dg.Definitions([digest], executor=dg.in_process_executor), ours)
    """
    with located(shop, source) as dagster:
        for _ in range(2):
            dagster.settle()
            approve(dagster, "rename")
            assert jobs(dagster.settle()).count(("rebuild_impacted_job", True)) == 1
            shop.cli("rollback", "rename")
            shop.cli("approve", "rename", "--rollback", "--by", "finance")
            assert shop.json("rollback", "rename", "--execute")["status"] == "rolled_back"


def test_a_failed_rehearsal_blocks_the_verdict(shop):
    shop.policy(rehearse=True)
    shop.migration("drop", "ALTER TABLE shop.orders ALTER COLUMN amount TYPE INTEGER")
    with located(shop) as dagster:
        dagster.settle()
        assert dagster.shown("rehearsal", "drop")["result"] == "failed"
        assert "In rehearsal" in verdict(dagster)["blockers"]


def test_a_prefix_and_a_resource_with_an_environment_variable(shop, tmp_path, monkeypatch):
    real = Shop(tmp_path / "real")
    monkeypatch.setenv("WAREHOUSE", real.db.settings["path"])
    shop.migration("drop", DROP_NOTE)
    shop.configure(dagster_url="http://127.0.0.1:3000")
    source = """
        targets = {"warehouse": TargetResource(path=dg.EnvVar("WAREHOUSE"))}
        defs = build_definitions(HERE, key_prefix="ops/impact", targets=targets)
    """
    with located(shop, source) as dagster:
        dagster.settle()
        (link,) = re.findall(r"http://127.0.0.1\S+", shop.cli("plan", "drop").out)
        dagster.follow(link, approved_by="finance")
        dagster.settle()
    assert (shop.columns(), real.columns()) == (COLUMNS, COLUMNS[:-1])


def test_editing_a_manifest_is_enough_when_a_command_writes_the_pack(tmp_path):
    shop = Shop(tmp_path / "shop", new_clickhouse(tmp_path))
    manifest = write(shop.root / "source.json", json.dumps(packs.rename_pack()))
    copy = "import shutil, sys; shutil.copy(*sys.argv[1:])"
    command = [sys.executable, "-c", copy, "{manifest}", "{output}"]
    generator = {"manifest": "source.json", "pack": "migrations/orders.json", "command": command}
    shop.configure(generate=[generator])
    with located(shop) as dagster:
        dagster.settle()
        assert verdict(dagster, "orders")["pack_id"] == packs.rename_pack()["pack_id"][:19]
        manifest.write_text(json.dumps(packs.shadow_pack()))
        dagster.settle()
        assert verdict(dagster, "orders")["pack_id"] == packs.shadow_pack()["pack_id"][:19]


def test_wiping_the_event_log_loses_no_record(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    approve(dagster, "drop")
    dagster.settle()
    before = shop.json("status", "drop")
    dagster.instance.wipe()
    assert not dagster.instance.get_latest_materialization_event(dg.AssetKey("approval"))
    assert shop.json("status", "drop") == before
    assert jobs(dagster.settle()) == []
