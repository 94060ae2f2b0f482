"""Each folder here was written by a release. Never regenerate one; add the next beside it."""

import shutil
from pathlib import Path

import pytest

from dpone_impact_dagster.gate.service import Gate
from dpone_impact_dagster.project.project import Project
from tests.stored.projects import answer, restored, sql


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda folder: folder.name)
def project(request, tmp_path):
    return restored(request.param, tmp_path)


def test_every_record_and_plan_opens(project):
    history = Gate(Project.at(project)).history
    records = [record for name in history.migrations for record in history.records(name)]
    assert len(records) == len(list(project.glob("evidence/history/*/*")))
    plans = {record.impact_plan_id for record in records if record.kind == "planned"}
    assert len([plan for plan in map(history.store.plan, plans) if plan]) == 3


def test_the_ledger_alone_knows_what_was_applied(project):
    shutil.rmtree(project / "evidence/history")
    assert answer(project, "apply", "1_applied", "--execute")["status"] == "already_applied"


def test_a_started_migration_resumes(project):
    assert answer(project, "apply", "2_half_done", "--execute")["status"] == "applied"
    assert sql(project, "FROM shop.orders") == [(1, 70)]


@pytest.mark.parametrize("without", ["approvals", "evidence/history"])
def test_an_approval_still_matches_its_plan(project, without):
    shutil.rmtree(project / without)
    assert answer(project, "gate", "3_approved")["status"] == "allowed"


def test_a_baseline_still_catches_drift(project):
    sql(project, "UPDATE shop.payments SET amount = 1")
    assert (
        answer(project, "contract", "check", "contracts/payments.odcs.yaml")["status"] == "failed"
    )


def test_the_contract_in_force_outlives_its_file(project):
    (project / "contracts/payments.odcs.yaml").unlink()
    assert answer(project, "gate", "payments.odcs")["status"] == "blocked"
