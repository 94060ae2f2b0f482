"""The real dpone, run from its own environment, on what we write."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.needs import missing
from tests.shop import cli, consumer, write

REPOSITORY = Path(__file__).parents[2]
DPONE = REPOSITORY / ".tools/dpone/bin/dpone"
SHOP = REPOSITORY / "dpone_impact_dagster/demo/shop"
FILES = ("--pack", "pack.json", "--impact", "impact.json")
APPROVAL = ("--approval", "approval.yaml")


@pytest.fixture
def folder(tmp_path):
    if not DPONE.exists():
        missing("dpone")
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


def dpones_answers(folder, *approval):
    """The exit codes of its gate, which reads the plan, and its apply, which reads the pack."""
    phase = json.loads((folder / "impact.json").read_text())["phases"][0]
    commands = (
        ("impact", "gate", *FILES),
        ("migration", "apply", "--plan", "pack.json", "--phase", phase),
    )
    return [
        subprocess.run([DPONE, "schema", *c, *approval], cwd=folder, capture_output=True).returncode
        for c in commands
    ]


def test_it_accepts_our_approval_and_refuses_without_it(folder):
    assert dpones_answers(folder) == [2, 2]
    assert dpones_answers(folder, *APPROVAL) == [0, 0]


def test_it_refuses_an_approval_that_has_gone_stale(folder):
    newcomer = consumer("newcomer", "growth", "amount", dataset="analytics.orders")
    plan(folder, sources={"manual": {"consumers": [newcomer]}})
    assert dpones_answers(folder, *APPROVAL) == [2, 2]


def test_it_refuses_a_blocked_plan_even_with_an_approval_of_its_ids(folder):
    blocked = plan(folder, unknown_dependency="block", sources={"dbt_manifest": "absent.json"})
    approval = yaml.safe_load((folder / "approval.yaml").read_text())
    write(folder / "approval.yaml", approval | {"impact_plan_id": blocked["impact_plan_id"]})
    assert dpones_answers(folder, *APPROVAL) == [2, 2]


def test_phases_that_its_ledger_calls_applied_without_running_them_stay_pending(folder):
    for phase in json.loads((folder / "impact.json").read_text())["phases"]:
        command = ("migration", "apply", "--plan", "pack.json", "--phase", phase, *APPROVAL)
        subprocess.run([DPONE, "schema", *command], cwd=folder, capture_output=True, check=True)
    ledger = folder / ".dpone/schema-migration/ledger.json"
    assert {r["status"] for r in json.loads(ledger.read_text())["records"]} == {"phase_applied"}
    cli("init", "--engine", "clickhouse", cwd=folder)
    shutil.copyfile(folder / "pack.json", folder / "migrations/orders.json")
    imported = cli("mark-applied", "--dpone-ledger", ledger, cwd=folder)
    assert "orders stays pending" in imported.text
