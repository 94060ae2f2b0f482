"""Each route by which Dagster lets somebody skip a step leaves the table unchanged."""

import dagster as dg
import pytest

from tests.orchestration.locations import approve, jobs, located
from tests.shop import COLUMNS, DROP_AMOUNT, DROP_NOTE

APPROVAL = dg.AssetKey("approval")


@pytest.fixture(autouse=True)
def held(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    yield
    assert ("apply_job", True) not in jobs(dagster.settle())
    assert shop.columns() == COLUMNS


def decision(dagster, **edits):
    shown = dagster.shown("gate_verdict", "drop")
    fields = {key: shown[key] for key in ("pack_id", "impact_plan_id")} | {"approved_by": "ana"}
    return {"ops": {"approval": {"config": {"decision": fields | edits}}}}


def test_apply_is_one_op_so_no_selection_skips_the_check(dagster):
    assert [node.name for node in dagster.repository.get_job("apply_job").nodes] == [
        "applied_migration"
    ]
    run = dagster.run("apply_job", "drop", tags={"dagster/sensor_name": "release_sensor"})
    assert "needs approval" in dagster.error_of(run)


@pytest.mark.parametrize("partition", ["drop", None])
def test_launching_apply_by_hand(dagster, partition):
    assert not dagster.run("apply_job", partition).is_success


def test_materialize_all_approves_nothing(dagster):
    in_process = {"execution": {"config": {"in_process": {}}}}
    assert dagster.run("__ASSET_JOB", "drop", run_config=in_process).is_success
    assert dagster.shown("approval", "drop") == {}


def test_the_adoption_tag_approves_nothing(dagster):
    dagster.run("approve_job", "drop", tags={"dpone-impact/adopt": "true"})
    assert dagster.shown("approval", "drop") == {}


def test_a_reported_event_with_all_the_right_ids(dagster):
    approve(dagster, "drop")
    facts = dagster.shown("approval", "drop")
    dagster.instance.wipe_assets([APPROVAL])
    event = dg.AssetMaterialization(APPROVAL, partition="drop", metadata=facts)
    dagster.instance.report_runless_asset_event(event)
    assert not dagster.run("apply_job", "drop").is_success


def test_a_reported_event_with_no_metadata_or_an_unknown_partition(dagster):
    for partition in ("drop", "unknown", None):
        event = dg.AssetMaterialization(APPROVAL, partition=partition)
        dagster.instance.report_runless_asset_event(event)
    assert dagster.tick("release_sensor") == []


def test_a_materialization_by_another_job_with_no_decision_behind_it(dagster):
    facts = dagster.shown("gate_verdict", "drop")
    ids = {key: facts[key] for key in ("pack_id", "impact_plan_id")}

    @dg.op
    def pretend(context):
        context.log_event(dg.AssetMaterialization(APPROVAL, partition="drop", metadata=ids))

    @dg.job
    def approve_job():
        pretend()

    approve_job.execute_in_process(instance=dagster.instance)
    assert not dagster.run("apply_job", "drop").is_success


def test_deleting_the_approving_run(dagster):
    dagster.instance.delete_run(approve(dagster, "drop").run_id)
    assert not dagster.run("apply_job", "drop").is_success


def test_re_executing_a_failed_apply_after_the_approval_was_wiped(dagster):
    failed = dagster.run("apply_job", "drop")
    approve(dagster, "drop")
    dagster.instance.wipe_assets([APPROVAL])
    again = dg.ReexecutionOptions(parent_run_id=failed.run_id)
    assert "needs approval" in dagster.error_of(
        dagster.run("apply_job", "drop", reexecution_options=again)
    )


def test_an_edit_between_the_release_and_the_run(shop, dagster):
    approve(dagster, "drop")
    (request,) = dagster.tick("release_sensor")
    shop.migration("drop", DROP_AMOUNT)
    assert not dagster.launch("release_sensor", request).is_success


def test_a_revocation_between_the_release_and_the_run(shop, dagster):
    approve(dagster, "drop")
    (request,) = dagster.tick("release_sensor")
    shop.cli("revoke", "drop", "--by", "finance")
    assert not dagster.launch("release_sensor", request).is_success


def test_reverting_an_edit_does_not_revive_an_expired_approval(shop, dagster):
    shop.target(release="manual")
    approve(dagster, "drop", expires="1s")
    for sql in (DROP_AMOUNT, DROP_NOTE):
        shop.migration("drop", sql)
        dagster.settle()
    while dagster.shown("gate_verdict", "drop")["verdict"] == "allowed":
        dagster.settle()
    assert "expired" in dagster.error_of(dagster.run("apply_job", "drop"))


@pytest.mark.parametrize(
    "edit", [{"pack_id": "sha256:0"}, {"impact_plan_id": "sha256:0"}, {"approved_by": " "}]
)
def test_approving_other_ids_or_with_no_name(dagster, edit):
    assert not dagster.run("approve_job", "drop", run_config=decision(dagster, **edit)).is_success


def test_the_link_cannot_be_launched_until_a_name_is_typed(dagster):
    with pytest.raises(dg.DagsterInvalidConfigError):
        approve(dagster, "drop", by=None)


def test_approving_by_backfill(dagster):
    run = dagster.run(
        "approve_job", "drop", {"dagster/backfill": "b"}, run_config=decision(dagster)
    )
    assert "backfill" in dagster.error_of(run)


def test_re_executing_an_approval_that_was_revoked(shop, dagster):
    first = approve(dagster, "drop")
    shop.cli("revoke", "drop", "--by", "finance")
    again = dg.ReexecutionOptions(parent_run_id=first.run_id)
    run = dagster.run(
        "approve_job", "drop", run_config=decision(dagster), reexecution_options=again
    )
    assert "re-execution" in dagster.error_of(run)


@pytest.mark.parametrize("tag", ["dagster/auto_materialize", "dagster/schedule_name"])
def test_the_hosts_own_automation_cannot_apply_in_observe_mode(shop, dagster, tag):
    shop.policy(mode="observe")
    assert "no person launched" in dagster.error_of(dagster.run("apply_job", "drop", {tag: "x"}))


def test_a_partition_key_is_never_read_as_a_path(shop):
    outside = shop.root / "outside.sql"
    outside.write_text("ALTER TABLE shop.orders ADD COLUMN channel TEXT")
    with located(shop) as dagster:
        dagster.instance.add_dynamic_partitions("schema_migrations", [str(outside)])
        assert "has no migration" in dagster.error_of(dagster.run("apply_job", str(outside)))
