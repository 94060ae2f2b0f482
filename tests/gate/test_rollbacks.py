"""A rollback is planned, shown, gated and announced."""

import re
import shlex

import pytest

from dpone_impact_dagster.gate import rollbacks
from tests.apply.test_witness import without_witness
from tests.shop import ADD_CHANNEL, COLUMNS, DROP_NOTE, Shop

DROP_CHANNEL = "ALTER TABLE shop.orders DROP COLUMN channel;"


def applied(shop, forward, undo):
    shop.migration("m", f"{forward}\n-- dpone-impact: rollback\n{undo}")
    shop.approve("m")
    assert shop.apply("m")["status"] == "applied"


def roll_back(shop):
    return shop.json("rollback", "m", "--execute")


def test_it_is_shown_with_its_consumers_and_waits_for_an_approval_of_its_own(shop, inbox):
    shop.policy(owners={"support": {"channel": inbox.url("support")}})
    applied(shop, ADD_CHANNEL, DROP_NOTE)
    shown = shop.cli("rollback", "m")
    assert shown.code == 2
    assert all(words in shown.text for words in ("Drops column note", "lookup", "margin"))
    assert "schema_impact.approval_required:data_destructive" in roll_back(shop)["blockers"]
    assert [status["state"] for status in shop.json("status")["migrations"]] == ["applied"]

    command = re.search(r"dpone-impact (approve .*?--by) NAME", shown.text)[1]
    assert shop.cli(*shlex.split(command), "finance").code == 0
    shop.cli("reject", "m", "--rollback", "--by", "support", "--reason", "We read it")
    assert roll_back(shop)["status"] == "blocked"
    shop.cli("revoke", "m", "--rollback", "--by", "support")
    assert roll_back(shop)["status"] == "rolled_back"
    assert "note" not in shop.columns()
    titles = [told["title"] for _, told in inbox.received]
    assert [title.startswith("m.rollback in") for title in titles] == [True, True]
    assert titles[-1].endswith("was applied")


@pytest.mark.parametrize("older_release", [False, True])
def test_removing_what_the_migration_made_and_nobody_reads_needs_no_approval(
    shop, monkeypatch, older_release
):
    with monkeypatch.context() as patch:
        if older_release:
            without_witness(patch)
        applied(
            shop,
            f"{ADD_CHANNEL} CREATE TABLE shop.tags (id INT);",
            f"{DROP_CHANNEL} DROP TABLE shop.tags;",
        )
    result = roll_back(shop)
    assert (result["status"], result["basis"], shop.columns()) == (
        "rolled_back",
        "risk_free",
        COLUMNS,
    )


def test_it_needs_one_once_somebody_reads_what_it_removes(shop):
    applied(shop, ADD_CHANNEL, DROP_CHANNEL)
    shop.add_consumer("sales", "growth", "channel")
    result = roll_back(shop)
    assert result["status"] == "blocked"
    assert [consumer["id"] for consumer in result["plan"]["impacted_consumers"]] == ["sales"]


@pytest.mark.parametrize(
    ("forward", "undo"),
    [
        ("CREATE TABLE IF NOT EXISTS shop.customers (id INT);", "DROP TABLE shop.customers;"),
        (
            "ALTER TABLE shop.customers ADD COLUMN mail TEXT;"
            " UPDATE shop.customers SET mail = email; ALTER TABLE shop.customers DROP email;",
            "ALTER TABLE shop.customers DROP COLUMN mail;",
        ),
    ],
)
def test_it_needs_one_to_remove_what_may_hold_older_values(shop, forward, undo):
    applied(shop, forward, undo)
    assert roll_back(shop)["status"] == "blocked"


def test_it_needs_one_after_a_later_migration_has_given_the_name_to_older_rows(shop):
    applied(shop, "CREATE TABLE shop.people (id INT);", "DROP TABLE shop.people;")
    shop.migration("n", "DROP TABLE shop.people; ALTER TABLE shop.customers RENAME TO people;")
    shop.approve("n")
    assert shop.apply("n")["status"] == "applied"
    assert roll_back(shop)["status"] == "blocked"


def test_what_runs_outside_a_transaction_is_judged_by_the_live_catalog(postgres_db, tmp_path):
    postgres_db.run("CREATE TABLE kept (id INT)", "CREATE UNIQUE INDEX kept_id ON kept (id)")
    shop = Shop(tmp_path / "project", postgres_db)
    applied(shop, "CREATE TABLE tags (id INT);", "DROP INDEX CONCURRENTLY kept_id;")
    assert roll_back(shop)["blockers"] == ["schema_impact.approval_required:compatibility_breaking"]
    assert shop.cli("approve", "m", "--rollback", "--by", "finance").code == 0
    assert roll_back(shop)["status"] == "rolled_back"


def test_the_engine_has_the_last_word_on_a_rollback_too(postgres_db, tmp_path, monkeypatch):
    monkeypatch.setattr(rollbacks, "INSPECTED_ENGINES", ())  # as if the catalog hid the rule
    postgres_db.run(
        "CREATE TABLE log (id INT)",
        "CREATE TABLE kept AS SELECT 1 AS id",
        "CREATE RULE r AS ON INSERT TO log DO ALSO DELETE FROM kept",
    )
    shop = Shop(tmp_path / "project", postgres_db)
    applied(shop, "CREATE TABLE tags (id INT);", "DROP TABLE tags; INSERT INTO log VALUES (1);")
    assert roll_back(shop)["blockers"] == ["migration.exceeds_plan:public.kept"]
    assert "schema_impact.approval_required:data_destructive" in roll_back(shop)["blockers"]
    assert postgres_db.rows("SELECT id FROM kept") == [(1,)]
    assert shop.cli("approve", "m", "--rollback", "--by", "finance").code == 0
    assert roll_back(shop)["status"] == "rolled_back"


@pytest.mark.parametrize(
    "later",
    [
        "DROP TABLE shop.customers;",
        "INSERT INTO shop.people VALUES (7, 'new');",
        "CREATE INDEX people_id ON shop.people (id);",
    ],
)
def test_it_needs_one_once_a_later_migration_may_rest_on_what_it_removes(shop, later):
    applied(shop, "CREATE TABLE shop.people AS FROM shop.customers;", "DROP TABLE shop.people;")
    shop.migration("n", "CREATE TABLE shop.tags (id INT);")
    assert shop.apply("n")["status"] == "applied"
    assert shop.json("rollback", "m")["basis"] == "risk_free"
    shop.migration("o", later)
    shop.approve("o")
    assert shop.apply("o")["status"] == "applied"
    assert roll_back(shop)["status"] == "blocked"


def test_it_needs_one_after_a_migration_that_was_run_by_other_means(shop):
    applied(shop, "CREATE TABLE shop.people AS FROM shop.customers;", "DROP TABLE shop.people;")
    shop.migration("n", "DROP TABLE shop.customers;")
    assert shop.cli("mark-applied", "n").code == 0
    assert roll_back(shop)["status"] == "blocked"
