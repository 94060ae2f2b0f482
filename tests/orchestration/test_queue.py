"""Runs that wait in Dagster's queue, get lost, or meet a file that is gone."""

import dagster as dg
import pytest

from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate import plans
from tests.orchestration.locations import approve, jobs, queued
from tests.shop import ADD_CHANNEL, COLUMNS, DROP_NOTE


def verdict(dagster, name="drop"):
    return dagster.shown("gate_verdict", name)


@pytest.fixture
def approved(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    approve(dagster, "drop")


def test_a_rejection_in_a_real_run_queue_is_not_overtaken(shop):
    shop.migration("drop", DROP_NOTE)
    with queued(shop) as (dagster, submit, dequeue):
        dagster.settle()
        approve(dagster, "drop")
        [released] = dagster.tick("release_sensor")
        config = {"by": "support", "reason": "we need it", "pack_id": verdict(dagster)["pack_id"]}
        rejection = submit(
            "reject_job", {"dagster/priority": "0"}, {"ops": {"reject": {"config": config}}}
        )
        assert dagster.tick("release_sensor") == []
        assert shop.apply("drop")["blockers"] == ["schema_impact.objection_queued"]
        apply = submit("apply_job", {**released.tags, "dagster/priority": "1"})
        assert dequeue() == [(apply, False)]
        assert dequeue() == [(rejection, True)]
        assert jobs(dagster.settle()) == []
        assert shop.apply("drop")["blockers"] == ["schema_impact.rejected"]
    assert shop.columns() == COLUMNS


def test_it_is_released_once_the_rejection_that_refused_it_is_withdrawn(shop, dagster, approved):
    [request] = dagster.tick("release_sensor")
    shop.cli("reject", "drop", "--by", "support", "--reason", "wait")
    assert not dagster.launch("release_sensor", request).is_success
    assert jobs(dagster.settle()) == []
    assert verdict(dagster)["state"] == "refused"
    shop.cli("revoke", "drop", "--by", "support")
    assert jobs(dagster.settle()) == [("apply_job", True)]


def test_the_verdict_says_what_an_allowed_migration_waits_for(shop, dagster):
    shop.migration("add", ADD_CHANNEL)
    shop.migration("drop", "ALTER TABLE shop.customers DROP COLUMN absent")
    dagster.settle()
    approve(dagster, "drop")
    dagster.settle()
    assert "once somebody approves it" in verdict(dagster, "add")["apply_waits"]
    assert verdict(dagster)["state"] == "failed"
    assert "Approve it again" in verdict(dagster)["apply_waits"]


def test_a_lost_plan_run_is_requested_again(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    assert len(dagster.tick("migration_sensor")) == 1
    assert [run.job_name for run in dagster.settle()] == ["plan_job"]
    assert verdict(dagster)["verdict"] == "blocked"


def test_a_file_that_is_deleted_broken_empty_or_doubled_says_so_and_stops_no_other(shop, dagster):
    shop.policy(approval={"auto_approve_safe": True})
    deleted, broken = (
        shop.migration("3_deleted", DROP_NOTE),
        shop.migration("4_broken", "DROP TABLE a"),
    )
    dagster.settle()
    deleted.unlink()
    broken.write_text("-- dpone-impact: nonsense")
    shop.migration("0_empty", "")
    shop.migration("1_twice", "DROP TABLE b")
    shop.migration("again/1_twice", "DROP TABLE c")
    shop.migration("2_add", ADD_CHANNEL)
    dagster.settle()
    expected = {
        "0_empty": "waiting",
        "1_twice": "unreadable",
        "3_deleted": "deleted",
        "4_broken": "unreadable",
    }
    assert {name: verdict(dagster, name)["state"] for name in expected} == expected
    assert shop.columns()[-1] == "channel"
    [output] = dagster.instance.all_logs(
        dagster.run("observe_job").run_id, dg.DagsterEventType.STEP_OUTPUT
    )
    rows = output.dagster_event.step_output_data.metadata["migrations"].records
    assert {row.data["Migration"]: row.data["State"] for row in rows} == expected


def test_an_apply_whose_run_died_is_shown_as_interrupted(shop, dagster, approved):
    shop.target(release="manual")
    gate = shop.gate()
    gate.history.run_id = dagster.run("observe_job").run_id
    gate.history.add(RecordKind.STARTED, "drop", gate.proposal("drop").pack_id)
    dagster.settle()
    assert verdict(dagster)["state"] == "interrupted"


def test_each_run_plans_once(shop, dagster, monkeypatch):
    made = []
    build = plans.build_plan
    monkeypatch.setattr(plans, "build_plan", lambda *given: made.append(1) or build(*given))
    shop.migration("drop", DROP_NOTE)
    runs = [*dagster.settle(), approve(dagster, "drop"), dagster.run("apply_job", "drop")]
    assert [run.job_name for run in runs] == ["plan_job", "approve_job", "apply_job"]
    assert len(made) == len(runs)
