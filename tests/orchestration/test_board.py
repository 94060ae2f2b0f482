"""The board, and the forms that it links to."""

import re
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import pytest
import yaml

from dpone_impact_dagster.report.board import summary_lines
from dpone_impact_dagster.report.links import Launchpad
from tests.lineage.projects import write_dbt
from tests.orchestration.locations import located
from tests.report.plans import shop as shop_plan
from tests.shop import DROP_NOTE


def passed_checks(dagster):
    board = dg.AssetKey("migration_board")
    keys = [dg.AssetCheckKey(board, f"nothing_is_{word}") for word in ("rejected", "blocked")]
    found = map(dagster.instance.get_latest_asset_check_evaluation_record, keys)
    return [record.status.value == "SUCCEEDED" for record in found]


def link(text, label):
    return re.search(rf"\[\*\*{label}\*\*\]\((\S+)\)", text)[1]


def test_the_board_and_its_checks_follow_a_rejection_and_an_apply(shop, dagster):
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    row = dagster.shown("migration_board")["drop"]
    assert all(words in row for words in ("until it is approved", "lookup, margin"))
    assert len(row) < 1000
    assert passed_checks(dagster) == [True, False]

    assert dagster.follow(link(row, "Reject"), by="ana", reason="Month end").is_success
    dagster.settle()
    assert re.search("Rejected.* ana .*Month end", dagster.shown("migration_board")["drop"])
    assert passed_checks(dagster) == [False, True]

    assert dagster.follow(link(row, "Approve"), approved_by="ana").is_success
    dagster.settle()
    assert "approved by ana" in dagster.shown("migration_board")["drop"]
    assert passed_checks(dagster) == [True, True]


def test_the_board_shows_what_cannot_be_read_and_counts_the_past(shop):
    for number in range(7):
        shop.migration(f"V{number}", f"CREATE TABLE shop.t{number} (id INT)")
    shop.cli("mark-applied", "--through", "V6")
    shop.migration("V8", "-- dpone-impact: nonsense\nSELECT 1")
    bad, *past = shop.gate().board.rows()
    assert (bad.standing, "nonsense" in bad.waits_for) == ("blocked", True)
    assert [row.state[:17] for row in past] == ["Marked as applied"] * 7


def test_drift_is_on_the_board_until_it_is_accepted_and_then_in_the_audit(shop, dagster):
    shop.cli("drift")
    shop.db.run("ALTER TABLE shop.orders DROP COLUMN note")
    assert dagster.run("drift_job").is_success
    row = dagster.shown("migration_board")["shop.orders in warehouse"]
    assert "hurts lookup, margin" in row

    shop.db.run("ALTER TABLE shop.orders DROP COLUMN amount")
    assert "no longer that which you saw" in dagster.error_of(dagster.follow(row, by="ana"))
    dagster.run("drift_job")
    row = dagster.shown("migration_board")["shop.orders in warehouse"]
    assert dagster.follow(row, by="ana").is_success
    assert shop.gate().board.rows() == []
    assert [(row.event, row.by) for row in shop.gate().audit()] == [("accepted", "ana")]


def test_a_dbt_change_that_ci_judged_is_on_the_board(shop, tmp_path):
    manifests = []
    for name, columns in (("base", "id, amount"), ("head", "id")):
        (tmp_path / name).mkdir()
        models = {
            "sales": f"select {columns} from shop.orders",
            "cash": "select amount from marts.sales",
        }
        manifests += [f"--dbt-{name}", write_dbt(tmp_path / name, models)]
    states = []
    for command in (["gate"], ["reject", "--by", "ana", "--reason", "No."]):
        shop.cli(*command, *manifests)
        (row,) = shop.gate().board.rows()
        states.append((row.kind, row.standing))
    assert states == [("dbt change", "waiting"), ("dbt change", "rejected")]
    assert "Breaks: cash" in summary_lines(row)[1]


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_a_reason_typed_on_the_last_line_is_kept_whole(verb):
    plan, reason = shop_plan(), 'note: see ticket #4521, "the date" isn\'t set'
    address = Launchpad().approve(plan) if verb == "approve" else Launchpad().respond(plan, verb)
    form = parse_qs(urlsplit(address).query)["config"][0]
    (op,) = yaml.safe_load(form + reason)["ops"].values()
    assert op["config"].get("decision", op["config"])["reason"] == reason


def test_only_dagster_plus_vouches_for_the_launcher(shop, dagster, monkeypatch):
    shop.configure(evidence="evidence")
    shop.policy(owners={"finance": {"members": ["ana@example.com"]}})
    shop.migration("drop", DROP_NOTE)
    dagster.settle()
    plan_id = dagster.shown("gate_verdict", "drop")["impact_plan_id"]

    def launch(typed, **tags):
        decision = {"decision": {"approved_by": typed, "impact_plan_id": plan_id}}
        config = {"ops": {"approval": {"config": decision}}}
        return dagster.run("approve_job", "drop", tags, run_config=config)

    launch("bo", user="ana@example.com")
    monkeypatch.setenv("DAGSTER_CLOUD_DEPLOYMENT_NAME", "prod")
    assert "cannot decide as bo" in dagster.error_of(launch("bo", user="ana@example.com"))
    assert "names nobody" in dagster.error_of(launch("bo"))
    launch("finance", user="ana@example.com")
    assert [(row.by, row.proof) for row in shop.gate().audit()] == [
        ("bo", "none: the name was typed"),
        ("ana@example.com", "Dagster+ login"),
    ]


def test_a_job_of_the_team_that_took_our_partitions_is_warned_of(shop):
    source = """
        @dg.asset
        def digest(): ...

        theirs = dg.AssetSelection.all() - dg.AssetSelection.groups("schema_impact")
        jobs = [dg.define_asset_job("everything"), dg.define_asset_job("sound", theirs)]
        defs = dg.Definitions.merge(dg.Definitions([digest], jobs=jobs), build_definitions(HERE))
    """
    with located(shop, source) as dagster, pytest.warns(UserWarning, match="The job") as warned:
        dagster.tick("migration_sensor")
    assert re.findall(r"The job (\w+)", " ".join(str(w.message) for w in warned)) == ["everything"]
