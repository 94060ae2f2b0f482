"""What `status` says is what happened."""

import json
import shutil

import pytest
from msgspec.structs import replace

from dpone_impact_dagster.gate.executors.base import Request
from tests import packs
from tests.shop import ADD_CHANNEL, COLUMNS, DROP_AMOUNT, DROP_NOTE, write

INSERT = "INSERT INTO shop.customers VALUES (1, 'a');"
DROP_CHANNEL = "ALTER TABLE shop.orders DROP COLUMN channel;"


def states(shop):
    return {row["migration"]: row["state"] for row in shop.json("status")["migrations"]}


def customers(shop):
    return shop.db.rows("SELECT count(*) FROM shop.customers")[0][0]


def test_the_same_sql_in_another_file_is_another_migration(shop):
    for name, sql in (("1_add", ADD_CHANNEL), ("2_drop", DROP_CHANNEL), ("3_add", ADD_CHANNEL)):
        shop.migration(name, sql)
        shop.approve(name)
        assert shop.apply(name)["status"] == "applied"
    assert shop.columns()[-1] == "channel"
    assert set(states(shop).values()) == {"applied"}


def test_an_approval_of_the_first_does_not_cover_its_repeat(shop):
    shop.migration("1_clear", "DELETE FROM shop.customers")
    shop.approve("1_clear", "--output", "approvals/clear.yaml")
    shop.apply("1_clear")
    shop.migration("2_clear", "DELETE FROM shop.customers")
    assert shop.apply("2_clear")["status"] == "blocked"


def test_each_repeat_runs_once_whatever_is_renamed_removed_or_forgotten(shop):
    first, second = shop.migration("1", INSERT), shop.migration("2", INSERT)
    planned = shop.json("plan", "2")["pack_id"]
    assert [shop.apply(name)["status"] for name in "12"] == ["applied", "applied"]
    assert shop.json("status", "2")["pack_id"] == planned
    first.unlink()
    assert states(shop) == {"2": "applied"}
    shop.migration("1", INSERT)
    second.rename(second.with_name("3.sql"))
    assert shop.apply("3")["status"] == "already_applied"
    shutil.rmtree(shop.root / ".dpone-impact")
    for name in "13":
        shop.apply(name)
    assert customers(shop) == 2


def test_a_repeat_that_an_earlier_release_recorded_as_applied_stays_so(shop):
    shop.migration("1", INSERT)
    gate = shop.gate()
    outcome, _ = gate.apply(gate.proposal("1"), Request(execute=True))
    gate.history.add_result(replace(outcome, migration="2", status="already_applied"))
    shop.migration("2", INSERT)
    assert (shop.apply("2")["status"], customers(shop)) == ("already_applied", 1)


def test_a_renamed_file_that_may_have_been_undone_is_refused_and_not_shown_as_applied(shop):
    first = shop.migration("1_add", ADD_CHANNEL)
    shop.apply("1_add")
    shop.migration("2_drop", DROP_CHANNEL)
    shop.approve("2_drop")
    shop.apply("2_drop")
    first.rename(first.with_name("3_add.sql"))
    assert shop.apply("3_add")["blockers"] == ["migration.repeated"]
    assert (states(shop)["3_add"], shop.json("status", "3_add")["status"]) == ("refused", "pending")


@pytest.mark.parametrize("text", ["", "-- soon\n"])
def test_an_empty_file_waits_and_holds_up_nothing(shop, text):
    shop.migration("1_soon", text)
    shop.migration("2_insert", INSERT)
    assert [shop.apply(name)["status"] for name in ("1_soon", "2_insert")] == [
        "nothing_to_apply",
        "applied",
    ]
    assert states(shop)["1_soon"] == "waiting"
    shop.migration("1_soon", ADD_CHANNEL)
    assert shop.apply("1_soon")["status"] == "applied"


def test_each_setback_has_its_word(shop):
    shop.migration("1_refused", DROP_NOTE)
    shop.migration("2_waiting", DROP_AMOUNT)
    shop.migration("3_failed", "INSERT INTO shop.customers VALUES ('x', 'y')")
    shop.migration("4_abandoned", "CREATE TABLE shop.a (id INT)")
    gone = shop.migration("5_deleted", "CREATE TABLE shop.b (id INT)")
    shop.migration("6_unreadable", "-- dpone-impact: nonsense")
    shop.apply("1_refused")
    shop.apply("3_failed")
    shop.cli("abandon", "4_abandoned", "--by", "ana", "--reason", "not needed")
    shop.cli("plan", "5_deleted")
    gone.unlink()
    found = states(shop)
    assert (len(found), found) == (6, {name: name[2:] for name in found})
    assert shop.json("status", "5_deleted")["state"] == "deleted"
    assert shop.cli("abandon", "5_deleted", "--by", "ana", "--reason", "gone").code == 0
    assert "5_deleted" not in states(shop)


def test_a_pack_that_was_tampered_with_is_malformed(shop):
    shop.configure(targets={"analytics": {"type": "clickhouse"}})
    pack = packs.rename_pack() | {"ddl": ["DROP TABLE shop.orders"], "phases": []}
    write(shop.root / "migrations/orders.json", json.dumps(pack))
    assert states(shop) == {"orders": "malformed"}


def test_an_interrupted_apply_shows_how_far_it_came(shop):
    shop.migration(
        "m", f"-- dpone-impact: phase one\n{ADD_CHANNEL}\n-- dpone-impact: phase two\n{INSERT}"
    )

    def interrupt(step):
        if step.phase == "two":
            raise KeyboardInterrupt

    gate = shop.gate()
    with pytest.raises(KeyboardInterrupt):
        gate.apply(gate.proposal("m"), Request(execute=True, on_step=interrupt))
    [row] = shop.json("status")["migrations"]
    assert (row["stage"], row["state"]) == ("partial", "started")
    assert "interrupted" in row["note"]
    assert (shop.apply("m")["status"], states(shop)) == ("applied", {"m": "applied"})


def test_a_repeated_name_stops_only_itself(shop):
    shop.migration("1_drop", DROP_NOTE)
    twin = shop.migration("other/1_drop", DROP_AMOUNT)
    shop.migration("2_insert", INSERT)
    assert shop.apply("2_insert")["status"] == "applied"
    assert states(shop)["1_drop"] == "unreadable"
    assert "same name" in shop.cli("apply", twin, "--execute").text
    assert shop.columns() == COLUMNS
