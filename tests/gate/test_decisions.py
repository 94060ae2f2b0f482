import shutil
import subprocess
from datetime import datetime, timedelta

import pytest
import yaml

from tests.needs import missing
from tests.shop import COLUMNS, DROP_AMOUNT, DROP_NOTE, cli, write


@pytest.fixture(autouse=True)
def drop(shop):
    shop.migration("drop", DROP_NOTE)


def gate(shop, *more):
    return shop.json("gate", "drop", *more)


def life_of(approval):
    start, end = (datetime.fromisoformat(approval[key]) for key in ("approved_at", "expires_at"))
    return end - start


def test_approvals_add_up_until_every_owner_has_spoken(shop):
    shop.policy(approval={"require_owners": True}, owners={"support": {"members": ["Sam"]}})
    shop.approve("drop", by="finance")
    shop.approve("drop", by="a bystander")
    assert gate(shop)["awaited_owners"] == ["support"]
    assert shop.apply("drop")["status"] == "blocked"
    shop.approve("drop", by="sam")
    assert shop.apply("drop")["status"] == "applied"


def test_the_latest_decision_of_each_person_counts(shop):
    shop.approve("drop")
    shop.cli("reject", "drop", "--by", "support", "--reason", "we search by note")
    assert "we search by note" in shop.cli("gate", "drop").text
    assert gate(shop)["status"] == "blocked"
    shop.cli("revoke", "drop", "--by", "support")
    assert gate(shop)["status"] == "allowed"
    shop.cli("revoke", "drop", "--by", "finance")
    assert shop.apply("drop")["status"] == "blocked"
    assert shop.columns() == COLUMNS


def test_a_revoked_approval_file_stays_revoked_under_another_file_name(shop):
    shop.approve("drop", "--output", "approvals/drop.yaml")
    shop.cli("revoke", "drop", "--by", "finance")
    (shop.root / "migrations/drop.sql").rename(shop.root / "migrations/again.sql")
    assert shop.apply("again", "--approval", "approvals/drop.yaml")["status"] == "blocked"


@pytest.mark.parametrize("objection", ["reject", "revoke"])
def test_an_approval_that_was_dated_ahead_does_not_outlive_an_objection(shop, objection):
    given = shop.approve("drop", "--format", "json").json
    later = datetime.fromisoformat(given["approved_at"]) + timedelta(hours=3)
    write(shop.root / "approvals/drop.yaml", given | {"approved_at": later.isoformat()})
    shop.cli(objection, "drop", "--by", "finance", "--reason", "not yet")
    then = shop.gate(clock=lambda: later + timedelta(hours=1))
    assert then.review(then.proposal("drop")).verdict.status == "blocked"
    shop.approve("drop")
    assert gate(shop)["status"] == "allowed"


def test_no_approval_carries_over_to_sql_that_leaves_its_transaction(shop):
    shop.policy(approval={"carry_over": True})
    shop.approve("drop")
    shop.migration("drop", f"-- dpone-impact: no transaction\n{DROP_NOTE}")
    refused = shop.cli("gate", "drop")
    assert refused.code == 2
    assert "outside a transaction" in refused.text


def test_a_new_name_does_not_turn_a_failed_rehearsal_into_one_that_passed(shop):
    shop.policy(rehearse=True)
    script = shop.migration("drop", "ALTER TABLE shop.absent ADD COLUMN a INT;")
    assert shop.cli("rehearse", "drop").code == 2
    script.rename(script.with_stem("again"))
    assert shop.json("gate", "again")["status"] == "blocked"


def test_a_rejection_needs_a_reason(shop):
    assert shop.cli("reject", "drop", "--by", "support").code == 1


def test_nobody_approves_what_changed_since_they_looked(shop):
    shop.cli("plan", "drop")
    shop.migration("drop", DROP_AMOUNT)
    result = shop.cli("approve", "drop", "--by", "finance")
    assert result.code == 2
    assert "amount" in result.text


def test_comments_and_line_ends_keep_an_approval_and_other_sql_voids_it(shop):
    shop.approve("drop")
    (shop.root / "migrations/drop.sql").write_bytes(f"\ufeff-- why\r\n{DROP_NOTE}\r\n".encode())
    assert gate(shop)["status"] == "allowed"
    shop.migration("drop", DROP_AMOUNT)
    assert shop.apply("drop")["status"] == "blocked"


def test_max_ttl_caps_an_approval(shop):
    shop.policy(approval={"max_ttl": "2h"})
    approval = shop.approve("drop", "--expires", "30d", "--format", "json").json
    assert life_of(approval) == timedelta(hours=2)


def test_an_approval_does_not_count_before_its_time(shop):
    shop.approve("drop", "--not-before", "1d")
    assert shop.apply("drop")["status"] == "blocked"


def test_an_emergency_waives_owners_windows_and_order_and_stays_flagged(shop):
    shop.migration("before", DROP_AMOUNT)
    shop.policy(approval={"require_owners": True, "emergency_approvers": ["oncall"]})
    shop.target(window={"cron": "0 0 29 2 *", "zone": "UTC", "duration": "1m"})
    shop.cli("plan", "drop")
    urgent = ("--emergency", "--reason", "leak")
    assert shop.cli("approve", "drop", "--by", "finance", *urgent).code == 2
    approval = shop.approve("drop", *urgent, "--format", "json", by="oncall").json
    assert life_of(approval) == timedelta(hours=1)
    assert shop.apply("drop")["basis"] == "emergency"
    shop.cli("acknowledge", "drop", "--by", "oncall")
    assert "has not been reviewed" in shop.cli("status").text
    shop.cli("acknowledge", "drop", "--by", "finance")
    assert "has not been reviewed" not in shop.cli("status").text


def test_an_emergency_does_not_waive_a_probe(shop):
    shop.policy(approval={"emergency_approvers": ["oncall"]})
    shop.migration("drop", "ALTER TABLE shop.orders ALTER COLUMN amount TYPE INTEGER;")
    shop.approve("drop", "--emergency", "--reason", "why", by="oncall")
    assert shop.apply("drop")["status"] == "blocked"


def test_status_tells_the_whole_history(shop):
    shop.cli("reject", "drop", "--by", "finance", "--reason", "not in December")
    shop.approve("drop")
    shop.apply("drop")
    assert "not in December" in shop.cli("status", "drop").text
    kinds = [record["kind"] for record in shop.json("status", "drop")["history"]]
    assert kinds == ["rejected", "planned", "approved", "started", "applied"]


class TestSignatures:
    @pytest.fixture(autouse=True)
    def keys(self, shop):
        if not shutil.which("ssh-keygen"):
            missing("ssh-keygen")
        for name in ("finance", "stranger"):
            command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", shop.root / name]
            subprocess.run(command, check=True)
        write(shop.root / "signers", "finance " + (shop.root / "finance.pub").read_text())
        shop.policy(approval={"allowed_signers": "signers"})

    def signed_file(self, shop):
        shop.approve("drop", "--sign", "finance", "--output", "signed.yaml")
        shutil.rmtree(shop.root / ".dpone-impact")
        return yaml.safe_load((shop.root / "signed.yaml").read_text())

    def test_a_signed_approval_counts(self, shop):
        self.signed_file(shop)
        assert shop.apply("drop", "--approval", "signed.yaml")["status"] == "applied"

    @pytest.mark.parametrize("key", [[], ["--sign", "stranger"]])
    def test_no_key_or_the_wrong_one_is_refused_at_once(self, shop, key):
        shop.cli("plan", "drop")
        assert shop.cli("approve", "drop", "--by", "finance", *key).code == 2

    @pytest.mark.parametrize(
        "edit",
        [
            {"signature": None},
            {"expires_at": "2099-01-01T00:00:00Z"},
            {"approved_by": "support"},
            {"accept_loss": ["shop.orders.amount"]},
        ],
    )
    def test_an_edited_approval_counts_nowhere(self, shop, edit):
        write(shop.root / "approvals/drop.yaml", self.signed_file(shop) | edit)
        assert "schema_impact.approval_signature_invalid" in gate(shop)["blockers"]
        assert shop.apply("drop")["status"] == "blocked"


def test_the_list_of_migrations_keeps_up_with_decisions_and_edits(shop):
    def note():
        return shop.json("status")["migrations"][0]["note"]

    shop.cli("gate", "drop")
    assert "needs approval" in note()
    shop.cli("reject", "drop", "--by", "finance", "--reason", "Not yet.")
    assert note() == "rejected by finance"
    shop.approve("drop")
    assert note() == "approved by finance"
    shop.apply("drop")
    assert note() == ""
    shop.migration("drop", DROP_AMOUNT)
    assert "edited since" in note()
    assert "Approve it" not in shop.cli("gate", "drop").out + shop.cli("plan", "drop").out


def test_a_version_names_a_migration_when_only_one_has_it(shop):
    shop.migration("V2__note", DROP_NOTE)
    shop.migration("V20__amount", DROP_AMOUNT)
    assert shop.json("plan", "V2")["migration"] == "V2__note"
    shop.migration("V2__again", DROP_AMOUNT)
    assert shop.cli("plan", "V2").code == 1


@pytest.mark.parametrize("command", [["summary"], ["gate", "drop"]])
def test_the_wrong_folder_is_named_as_the_cause(tmp_path, command):
    assert "no impact.yaml here or above" in cli(*command, cwd=tmp_path).err


class TestAcceptedLoss:
    def blockers(self, shop, sql, accepted):
        shop.policy(rehearse=True)
        shop.migration("drop", sql)
        shop.cli("rehearse", "drop")
        shop.approve("drop", "--output", "given.yaml")
        given = yaml.safe_load((shop.root / "given.yaml").read_text())
        before = gate(shop)["blockers"]
        later = {"approved_by": "support", "accept_loss": accepted(before)}
        write(shop.root / "approvals/drop.yaml", given | later)
        return before, gate(shop)["blockers"]

    def test_it_lifts_what_the_rehearsals_probe_found(self, shop):
        sql = "ALTER TABLE shop.orders ALTER COLUMN amount TYPE FLOAT USING amount"
        shop.db.run("UPDATE shop.orders SET amount = 5000000001 WHERE id = 1")
        before, after = self.blockers(shop, sql, lambda _: ["Shop.Orders.Amount"])
        assert (before, after) == (["probe.values_changed:shop.orders.amount"], [])

    def test_it_never_lifts_a_statement_that_failed(self, shop):
        sql = "ALTER TABLE shop.orders DROP COLUMN absent"
        before, after = self.blockers(shop, sql, lambda codes: [c.partition(":")[2] for c in codes])
        assert after == before != []

    @pytest.mark.parametrize("name", ["amount", "", "."])
    def test_it_names_a_table_too(self, shop, name):
        shop.cli("plan", "drop")
        refused = shop.cli("approve", "drop", "--by", "finance", "--accept-loss", name)
        assert "SCHEMA.TABLE.COLUMN" in refused.text
        assert gate(shop)["status"] == "blocked"


def test_a_consumer_that_failed_in_rehearsal_is_one_sentence_of_the_verdict(shop):
    shop.db.run("CREATE VIEW shop.notes AS SELECT note FROM shop.orders")
    shop.policy(sources={"database": True})
    shop.cli("snapshot")
    shop.cli("rehearse", "drop")
    warnings = gate(shop)["findings"]["warnings"]
    messages = [w["message"] for w in warnings if "consumer_failed" in w["code"]]
    assert [message[-1] for message in messages] == ["."]
