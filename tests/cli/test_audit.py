import csv
from datetime import timedelta

import pytest

from dpone_impact_dagster.gate import Seen, Terms
from dpone_impact_dagster.model.times import parse_instant
from tests.shop import DROP_NOTE, cli


def table(shop, *period):
    return list(csv.DictReader(shop.cli("audit", "--format", "csv", *period).out.splitlines()))


def test_each_decision_and_the_apply_have_a_row_and_no_cell_is_a_formula(shop):
    shop.migration("drop", DROP_NOTE)
    shop.cli("plan", "drop")
    shop.cli("reject", "drop", "--by", "=1+1", "--reason", "@SUM(A1);-2\nnow")
    shop.approve("drop", by="=1+1")
    shop.apply("drop")
    rejected, approved, applied = rows = table(shop)
    assert [row["event"] for row in rows] == ["rejected", "approved", "applied"]
    assert {row["by"] for row in rows} == {"'=1+1"}
    assert rejected["reason"] == "'@SUM(A1);'-2 now"
    assert "data_destructive" in approved["approved_risks"]
    assert "note" in rejected["change"]
    assert rejected["impact_plan_id"] == approved["impact_plan_id"] == applied["impact_plan_id"]
    assert [event["by"] for event in shop.json("audit")["events"]] == ["=1+1"] * 3
    assert "3 events" in shop.cli("audit").out
    assert "blocked 1 of 1" in shop.cli("summary").out


def test_a_period_includes_both_of_its_days(shop):
    shop.migration("drop", DROP_NOTE)
    last_minute = parse_instant("2025-02-28T23:59:00Z")
    for day in (0, 1, 31, 32):
        gate = shop.gate(clock=lambda day=day: last_minute + timedelta(days=day))
        proposal = gate.proposal("drop")
        seen = Seen(plan_id=gate.plan(proposal).plan.impact_plan_id)
        gate.approve(proposal, Terms(by=f"day {day}"), seen)
    march = table(shop, "--from", "2025-03-01", "--to", "2025-03-31")
    assert [row["by"] for row in march] == ["day 1", "day 31"]


@pytest.mark.parametrize(
    ("period", "cause"),
    [(["--from", "March"], "--from"), (["--from", "2025-03-02", "--to", "2025-03-01"], "after")],
)
def test_a_bad_period_is_refused(shop, period, cause):
    result = shop.cli("audit", *period)
    assert (result.code, cause in result.err) == (1, True)


def test_it_needs_a_project(tmp_path):
    assert "impact.yaml" in cli("audit", cwd=tmp_path).err
