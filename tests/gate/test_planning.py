from tests.lineage.projects import write_dbt
from tests.shop import DROP_NOTE, consumer, write


def test_many_manifests_share_one_reading_of_the_dbt_project_and_keep_their_own_consumers(shop):
    models = {"stg": "select status from shop.orders", "old": "select status from shop.archive"}
    write_dbt(shop.root, models)
    shop.policy(sources={"dbt_manifest": "manifest.json"})
    shop.configure(manifests=["manifests"])
    for table in ("archive", "orders"):
        declared = [consumer(f"{table}_report", "team", "status", dataset=f"shop.{table}")]
        options = {"schema_impact": {"sources": {"manual": {"consumers": declared}}}}
        sink = {"type": "duckdb", "table": {"schema": "shop", "name": table}, "options": options}
        write(shop.root / f"manifests/{table}.yaml", {"sink": sink})
        shop.migration(table, DROP_NOTE.replace("orders", table).replace("note", "status"))
    alone = shop.json("plan", "orders")["impact_plan_id"]

    gate = shop.gate()
    gate.plan(gate.proposal("archive"))
    (shop.root / "manifest.json").unlink()
    plan = gate.plan(gate.proposal("orders")).plan
    assert {consumer.id for consumer in plan.impacted_consumers} == {"stg", "orders_report"}
    assert plan.impact_plan_id == alone
