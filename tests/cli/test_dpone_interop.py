"""The real dpone, run from its own environment, on what we write."""

import json
import shutil
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
import yaml

from tests.needs import missing
from tests.shop import cli, consumer, write

REPOSITORY = Path(__file__).parents[2]
PYTHON = REPOSITORY / ".tools/dpone/bin/python"
SHOP = REPOSITORY / "dpone_impact_dagster/demo/shop"
FILES = ("--pack", "pack.json", "--impact", "impact.json")
APPROVAL = ("--approval", "approval.yaml")


# dpone takes seconds to import, so each of its commands is a fork of one process that has.
FORKER = """
import gc, importlib, json, os, sys

gc.disable()
command = importlib.import_module("dpone.cli.main")
parser = command.build_parser()
command.build_parser = lambda: parser
importlib.import_module("dpone.app.context")
for line in sys.stdin:
    if not os.fork():
        folder, *arguments = json.loads(line)
        os.chdir(folder)
        os.dup2(2, 1)
        try:
            command.main(arguments)
        except SystemExit as end:
            os._exit(end.code)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture(scope="module")
def dpone():
    """Runs `dpone schema` in a folder, and gives its exit code."""
    if not PYTHON.exists():
        missing("dpone")
    with Popen([PYTHON, "-c", FORKER], stdin=PIPE, stdout=PIPE, text=True) as forker:

        def run(folder, *arguments):
            print(json.dumps([str(folder), "schema", *arguments]), file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        yield run


@pytest.fixture
def folder(tmp_path):
    shutil.copyfile(next((SHOP / "migrations/analytics").glob("*.json")), tmp_path / "pack.json")
    shutil.copyfile(SHOP / "manifests/orders.yaml", tmp_path / "orders.yaml")
    plan(tmp_path)
    approval = cli("approve", *FILES, "--by", "finance", "--output", "approval.yaml", cwd=tmp_path)
    assert approval.code == 0, approval.text
    return tmp_path


def plan(folder, **policy):
    manifest = yaml.safe_load((folder / "orders.yaml").read_text())
    manifest["sink"]["options"]["schema_impact"].update(policy)
    write(folder / "orders.yaml", manifest)
    flags = ("--manifest", "orders.yaml", "--embed", "--format", "json", "--output", "impact.json")
    return cli("plan", "--pack", "pack.json", *flags, cwd=folder).json


def dpones_answers(dpone, folder, *approval):
    """The exit codes of its gate, which reads the plan, and its apply, which reads the pack."""
    phase = json.loads((folder / "impact.json").read_text())["phases"][0]
    commands = (
        ("impact", "gate", *FILES),
        ("migration", "apply", "--plan", "pack.json", "--phase", phase),
    )
    return [dpone(folder, *command, *approval) for command in commands]


def test_it_accepts_our_approval_and_refuses_without_it(dpone, folder):
    assert dpones_answers(dpone, folder) == [2, 2]
    assert dpones_answers(dpone, folder, *APPROVAL) == [0, 0]


def test_it_refuses_an_approval_that_has_gone_stale(dpone, folder):
    newcomer = consumer("newcomer", "growth", "amount", dataset="analytics.orders")
    plan(folder, sources={"manual": {"consumers": [newcomer]}})
    assert dpones_answers(dpone, folder, *APPROVAL) == [2, 2]


def test_it_refuses_a_blocked_plan_even_with_an_approval_of_its_ids(dpone, folder):
    blocked = plan(folder, unknown_dependency="block", sources={"dbt_manifest": "absent.json"})
    approval = yaml.safe_load((folder / "approval.yaml").read_text())
    write(folder / "approval.yaml", approval | {"impact_plan_id": blocked["impact_plan_id"]})
    assert dpones_answers(dpone, folder, *APPROVAL) == [2, 2]


def test_phases_that_its_ledger_calls_applied_without_running_them_stay_pending(dpone, folder):
    for phase in json.loads((folder / "impact.json").read_text())["phases"]:
        command = ("migration", "apply", "--plan", "pack.json", "--phase", phase, *APPROVAL)
        assert dpone(folder, *command) == 0
    ledger = folder / ".dpone/schema-migration/ledger.json"
    assert {r["status"] for r in json.loads(ledger.read_text())["records"]} == {"phase_applied"}
    cli("init", "--engine", "clickhouse", cwd=folder)
    shutil.copyfile(folder / "pack.json", folder / "migrations/orders.json")
    imported = cli("mark-applied", "--dpone-ledger", ledger, cwd=folder)
    assert "orders stays pending" in imported.text
