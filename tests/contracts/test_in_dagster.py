import re

import dagster as dg
import pytest

from dpone_impact_dagster import check_load
from tests.contracts.documents import column, custom, document
from tests.orchestration.locations import approve, jobs, located
from tests.shop import write

ID = column("id", "int", primaryKey=True, id="id")
AMOUNT = column("amount", "bigint", "integer", {"minimum": 0}, **custom(unit="USD cents"))
LOCATION = """
@dg.asset(metadata={"dagster/table_name": "shop.orders"})
def loaded(): ...

@dg.asset(deps=[loaded])
def report(): ...

own = dg.Definitions(
    assets=[loaded, report],
    jobs=[dg.define_asset_job("nightly", [loaded, report], executor_def=dg.in_process_executor)],
)
defs = dg.Definitions.merge(own, build_definitions(HERE, own_assets=[loaded, report]))
"""


def release(shop, *columns, name="orders", table="shop.orders", **rest):
    shop.configure(contracts=["contracts"])
    content = document(*columns, table={"physicalName": table}, **rest)
    write(shop.root / f"contracts/{name}.odcs.yaml", content)


def checks_of(dagster, run):
    kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
    events = dagster.instance.all_logs(run.run_id, of_type=kind)
    found = [event.dagster_event.event_specific_data for event in events]
    return {f"{c.asset_key.to_user_string()}:{c.check_name}": c.passed for c in found}


def test_a_breach_blocks_what_is_downstream_of_the_teams_own_asset(shop):
    words = {"quality": [{"id": "words", "type": "text", "description": "Plausible."}]}
    release(shop, ID, {**AMOUNT, **words}, **custom(breachAction="block_downstream"))
    with located(shop, LOCATION) as dagster:
        assert checks_of(dagster, run := dagster.run("nightly")) == {
            "loaded:contract_columns": True,
            "loaded:contract_id_constraints": True,
            "loaded:contract_amount_constraints": True,
            "loaded:contract_primaryKey": True,
            "loaded:contract_words": False,
            "loaded:drift": True,
        }
        assert run.is_success
        shop.db.run("INSERT INTO shop.orders (id, amount) VALUES (3, -1)")
        assert not dagster.run("nightly").is_success
        assert len(dagster.instance.fetch_materializations(dg.AssetKey("report"), 9).records) == 1
        schedule = dagster.repository.get_schedule_def("contract_check_schedule")
        assert not checks_of(dagster, dagster.run(schedule.job_name))[
            "loaded:contract_amount_constraints"
        ]


def test_a_new_version_is_a_partition_that_waits_for_its_consumers(shop, inbox):
    shop.policy(owners={"finance": {"channel": inbox.url("finance")}})
    release(shop, ID, AMOUNT)
    with located(shop) as dagster:
        assert jobs(dagster.settle()) == []
        process = custom(deprecationWindow="30d", singleVersionReason="One feed only.")
        release(shop, ID, {**AMOUNT, **custom(unit="USD")}, version="2.0.0", **process)
        dagster.settle()
        assert any("window ends" in body["message"] for _, body in inbox.received)
        assert approve(dagster, "orders.odcs").is_success
        assert jobs(dagster.settle()) == []
        shown = dagster.shown("gate_verdict", "orders.odcs")
        assert shown["verdict"] == "blocked"
        assert "in 30 days. Not acknowledged by: finance" in str(shown)

        board = str(dagster.shown("migration_board"))
        link = re.search(r"\[\*\*Acknowledge\*\*\]\(\S+?\)", board)[0]
        assert link in shown["acknowledge"]
        assert dagster.follow(link, by="finance", reason="Ready.").is_success
        assert jobs(dagster.settle()) == [("apply_job", True), ("contract_check_job", True)]


def test_a_conformed_table_is_an_asset_that_adds_each_row_once(shop):
    shop.db.run("CREATE TABLE shop.orders_v2 (id INT, amounts BIGINT[])")
    release(shop, ID, {**AMOUNT, "id": "a"})
    amounts = column("amounts", "bigint[]", id="a", **custom(unit="USD cents"))
    release(shop, ID, amounts, name="next", table="shop.orders_v2", version="2.0.0")
    versions = [{"contract": f"contracts/{name}.odcs.yaml"} for name in ("orders", "next")]
    spec = {"strategy": "versioned_records", "target": "conformed.orders", "versions": versions}
    write(shop.root / "conform.yaml", spec)
    shop.configure(conformed=["conform.yaml"])
    key = dg.AssetKey(["conformed", "orders"])
    with located(shop) as dagster:
        node = dagster.repository.asset_graph.get(key)
        assert {parent.path[-1] for parent in node.parent_keys} == {"orders", "orders_v2"}
        assert node.metadata["valid_in_versions"] == {
            "id": [1, 2],
            "amount": [1],
            "amounts": [1, 2],
        }
        assert dagster.run("conform_job").is_success
        assert shop.columns("conformed.orders") is None

        shop.cli("conform", "conform.yaml", "--output", "migrations/1_conform.sql")
        assert shop.apply("1_conform")["status"] == "applied"
        shop.db.run("INSERT INTO shop.orders_v2 VALUES (3, [1, 2])")
        assert [dagster.run("conform_job").is_success for _ in range(2)] == [True, True]
        records = dagster.instance.fetch_materializations(key, 9, ascending=True).records
        assert [r.asset_materialization.metadata["rows_added"].value for r in records] == [1, 0]
    assert shop.db.rows("SELECT count(*) FROM conformed.orders") == [(3,)]


def test_a_loader_can_ask_before_it_publishes(shop):
    release(shop, ID, AMOUNT)
    shop.db.run("CREATE TABLE shop.load AS FROM shop.orders")
    check_load(shop.root, "contracts/orders.odcs.yaml", "shop.load")
    shop.db.run("UPDATE shop.load SET amount = -1")
    with pytest.raises(dg.Failure, match=r"is held\. amount\.constraints"):
        check_load(shop.root, "contracts/orders.odcs.yaml", "shop.load")
