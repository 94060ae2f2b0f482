"""`conformed.v1` is a project as the first release left it. Never regenerate it."""

from decimal import Decimal
from pathlib import Path

import pytest

from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.project.project import Project
from tests.stored.projects import answer, restored, sql

SPEC = "conform/orders.yaml"


@pytest.fixture
def project(tmp_path):
    return restored(Path(__file__).with_name("conformed.v1"), tmp_path)


def load(project):
    return Gate(Project.at(project)).contracts.remedies.load(project / SPEC)


def approve_and_apply(project, name):
    plan_id = answer(project, "plan", name)["impact_plan_id"]
    answer(project, "approve", name, "--by", "growth", "--plan-id", plan_id)
    return answer(project, "apply", name, "--execute")["status"]


def test_the_half_done_migration_keeps_its_plan_and_ends_once_the_rest_is_approved(project):
    states = [row["state"] for row in answer(project, "status")["migrations"]]
    assert states == ["applied", "partial"]
    started = Gate(Project.at(project)).history.latest_plan("2_half_done")
    assert answer(project, "plan", "2_half_done")["impact_plan_id"] == started.impact_plan_id

    sql(project, "INSERT INTO shop.customers (id, email) VALUES (2, 'b@example.com')")
    assert answer(project, "apply", "2_half_done", "--execute")["status"] == "blocked"
    assert approve_and_apply(project, "2_half_done") == "applied"
    assert sql(project, "FROM shop.customers") == [(1, "a@example.com"), (2, "b@example.com")]


@pytest.mark.parametrize("has_file", [True, False])
def test_the_conversions_that_it_applied_still_load(project, has_file):
    if not has_file:
        (project / "migrations/1_conformed.sql").unlink()
    sql(project, "INSERT INTO raw.orders_v1 VALUES (3, 199, '2024-01-01 01:00')")
    assert load(project).rows == 1
    loaded = "SELECT euros, placed_at = '2024-01-01 00:00:00+00' FROM conformed.orders WHERE id = 3"
    assert sql(project, loaded) == [(Decimal("1.99"), True)]


def test_the_dataset_takes_a_new_version_through_the_gate(project):
    second = (project / "conform/orders.v2.odcs.yaml").read_text()
    third = second.replace("2.0.0", "3.0.0").replace("name: euros", "name: total")
    (project / "conform/orders.v3.odcs.yaml").write_text(third)
    with (project / SPEC).open("a") as spec:
        spec.write("  - {contract: orders.v3.odcs.yaml, table: raw.orders_v3}\nextends: 2.0.0\n")
    sql(project, "CREATE TABLE raw.orders_v3 (id INT, total DECIMAL(18, 2), placed_at TIMESTAMPTZ)")
    with pytest.raises(Refusal):
        load(project)

    answer(project, "conform", SPEC, "--output", "migrations/3_third.sql")
    assert approve_and_apply(project, "3_third") == "applied"
    sql(project, "INSERT INTO raw.orders_v3 VALUES (4, 8, now())")
    sql(project, "INSERT INTO raw.orders_v1 VALUES (3, 199, NULL)")
    assert load(project).rows == 2
    totals = sql(project, "SELECT total FROM conformed.orders ORDER BY id")
    assert totals == [(Decimal(total),) for total in ("12.5", "3.5", "1.99", "8")]
