"""A migration that may reach the tables of several manifests answers to all of them."""

import pytest

from tests import packs
from tests.shop import DROP_NOTE, write

DROP_BOTH = f"{DROP_NOTE} ALTER TABLE shop.customers DROP COLUMN email;"


def manifest(shop, table, engine="duckdb", **policy):
    sink = {"type": engine, "table": {"schema": "shop", "name": table}}
    write(shop.root / f"m/{table}.yaml", {"sink": sink | {"options": {"schema_impact": policy}}})
    shop.configure(manifests=["m"])


@pytest.fixture
def clickhouse(shop):
    """Only shop.customers is gated, and no witness would stop what the plan misses."""
    shop.settings["targets"] = {"warehouse": {"type": "clickhouse"}}
    shop.policy(mode="observe")
    manifest(shop, "customers", "clickhouse", mode="gate")
    return shop


def test_a_statement_that_can_touch_any_table_can_touch_a_gated_one(clickhouse):
    clickhouse.migration("1_known", DROP_NOTE)
    clickhouse.migration("2_unread", "FROBNICATE everything;")
    verdicts = [clickhouse.json("gate", name)["status"] for name in ("1_known", "2_unread")]
    assert verdicts == ["observed", "blocked"]


def test_a_pack_answers_for_what_its_sql_does_to_another_table(clickhouse):
    packs.write_pack(clickhouse.root / "migrations/own.json", packs.shadow_pack())
    other = packs.flat_pack("DROP TABLE shop.customers")
    packs.write_pack(clickhouse.root / "migrations/other.json", other)
    verdicts = [clickhouse.json("gate", name)["status"] for name in ("own", "other")]
    assert verdicts == ["observed", "blocked"]


def test_a_packs_shadow_table_is_under_the_policy_of_the_table_that_it_replaces(clickhouse):
    clickhouse.policy(mode="gate")
    manifest(clickhouse, "orders", "clickhouse", mode="observe")
    packs.write_pack(clickhouse.root / "migrations/own.json", packs.shadow_pack())
    assert clickhouse.json("gate", "own")["status"] == "observed"


def test_a_rollback_answers_to_the_project_for_a_table_that_has_no_manifest(shop):
    for table in ("orders", "customers"):
        manifest(shop, table, mode="observe")
    shop.db.run("CREATE TABLE shop.payments AS SELECT 1 AS id")
    undo = "DROP TABLE shop.customers; DROP TABLE shop.payments;"
    shop.migration("drop", f"{DROP_NOTE}\n-- dpone-impact: rollback\n{undo}")
    assert shop.apply("drop")["status"] == "applied"
    assert shop.cli("rollback", "drop", "--execute").code == 2
    assert shop.columns("shop.payments") == ["id"]


def test_one_tables_manifest_does_not_hide_the_sources_of_another(shop):
    manifest(shop, "customers", sources={"dbt_manifest": "crm.json", "database": True})
    manifest(shop, "orders", sources={"dbt_manifest": "sales.json", "database": False})
    shop.migration("drop", DROP_BOTH)
    sources = shop.gate().proposal("drop").policy.sources
    assert sorted(path.name for path in sources.dbt_manifests) == ["crm.json", "sales.json"]
    assert sources.database is True


def test_an_emergency_takes_somebody_whom_every_table_trusts(shop):
    manifest(shop, "customers", approval={"emergency_approvers": ["Ana"]})
    manifest(shop, "orders", approval={"emergency_approvers": ["ana", "bo"]})
    shop.migration("drop", DROP_BOTH)
    shop.cli("plan", "drop")
    urgent = ("approve", "drop", "--emergency", "--reason", "leak", "--by")
    assert [shop.cli(*urgent, by).code for by in ("bo", "ana")] == [2, 0]


@pytest.mark.parametrize("handed", ["m/customers.yaml", "elsewhere.yaml"])
def test_a_manifest_that_is_handed_in_cannot_lower_the_projects_policy(shop, handed):
    manifest(shop, "orders", enabled=False)
    (shop.root / "m/orders.yaml").rename(shop.root / "elsewhere.yaml")
    manifest(shop, "customers", mode="observe")
    shop.migration("drop", DROP_NOTE)
    assert shop.apply("drop", "--manifest", handed)["status"] == "blocked"
