"""An approval is for what the approver saw, and a decision that does nothing says so."""

import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.shop import COLUMNS, DROP_AMOUNT, DROP_NOTE


@pytest.fixture(autouse=True)
def proposed(shop):
    shop.migration("drop", DROP_NOTE)


def printed(shop, command="gate"):
    return shlex.split(
        re.search(r"Approve it: dpone-impact (.*)", shop.cli(command, "drop").out)[1]
    )


def by(name, words):
    return [name if word == "NAME" else word for word in words]


@pytest.mark.parametrize("command", ["plan", "gate"])
def test_the_printed_command_approves_only_the_plan_that_it_was_printed_for(shop, command):
    words = by("ana", printed(shop, command))
    shop.migration("drop", "DROP TABLE shop.orders")
    shop.cli("gate", "drop")
    refused = shop.cli(*words)
    assert refused.code == 2
    assert "DROP TABLE" in refused.text
    assert shop.apply("drop")["status"] == "blocked"
    shop.migration("drop", DROP_NOTE)
    assert shop.cli(*words).code == 0
    assert shop.apply("drop")["status"] == "applied"


def test_a_pasted_placeholder_is_nobody(shop):
    assert "stands for your name" in shop.cli(*printed(shop)).text
    assert shop.cli("reject", "drop", "--by", "<name>", "--reason", "no").code == 1
    assert shop.json("gate", "drop")["approvals"] == []


@pytest.mark.parametrize("plan_id", ["", "abc123", "z" * 12])
def test_too_little_of_an_id_is_bad_input(shop, plan_id):
    shop.cli("plan", "drop")
    assert shop.cli("approve", "drop", "--by", "ana", "--plan-id", plan_id).code == 1


def test_policy_can_require_the_id(shop):
    shop.policy(approval={"require_plan_id": True})
    plan_id = shop.json("plan", "drop")["impact_plan_id"]
    assert shop.json("approve", "drop", "--by", "ana")["blockers"] == [
        "schema_impact.plan_id_required"
    ]
    assert shop.cli("approve", "drop", "--by", "ana", "--plan-id", plan_id).code == 0


@pytest.mark.parametrize(("answer", "code", "status"), [("y", 0, "allowed"), ("n", 2, "blocked")])
def test_a_terminal_shows_the_plan_and_asks(shop, answer, code, status):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "dpone_impact_dagster.cli", "approve", "drop", "--by", "ana"]
    with subprocess.Popen(
        command, cwd=shop.root, stdin=theirs, stdout=theirs, stderr=theirs
    ) as child:
        os.close(theirs)
        shown = b""
        while b"Approve this plan" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, f"{answer}\n".encode())
        with suppress(OSError):
            while os.read(ours, 4096):
                pass
    os.close(ours)
    assert b"lookup" in shown
    assert (child.returncode, shop.json("gate", "drop")["status"]) == (code, status)


def test_a_void_approval_shows_the_end_of_a_long_statement(shop):
    sql = f"UPDATE shop.orders SET note = 'x' WHERE id IN ({', '.join(map(str, range(2000)))})"
    shop.migration("drop", f"{sql} AND status = 'north'")
    shop.approve("drop")
    shop.migration("drop", f"{sql} AND status = 'south'")
    void = shop.json("gate", "drop")["findings"]["blockers"][0]["message"]
    assert re.search("north.* to .*south", void)
    assert len(void) < 300


@pytest.mark.parametrize("verb", ["reject", "revoke"])
@pytest.mark.parametrize("edited", [False, True])
def test_it_is_too_late_to_object_to_what_is_applied(shop, verb, edited):
    shop.approve("drop")
    shop.apply("drop")
    if edited:
        shop.migration("drop", DROP_AMOUNT)
    result = shop.cli(verb, "drop", "--by", "finance", "--reason", "stop")
    assert (result.code, shop.columns()) == (2, COLUMNS[:-1])
    assert "applied already" in result.text


def test_an_acknowledgement_of_nothing_is_refused(shop):
    assert shop.json("acknowledge", "drop", "--by", "ana")["blockers"] == [
        "schema_impact.nothing_to_acknowledge"
    ]


@pytest.mark.parametrize(
    ("column", "code"),
    [
        ("shop.orders.amount", 0),
        ("shop.orders.amuont", 2),
        ("shop.order.amount", 2),
        ("orders.amount", 1),
    ],
)
def test_a_loss_is_accepted_only_where_there_can_be_one(shop, column, code):
    shop.migration("drop", "ALTER TABLE shop.orders ALTER amount TYPE INTEGER")
    shop.cli("plan", "drop")
    assert shop.cli("approve", "drop", "--by", "ana", "--accept-loss", column).code == code
