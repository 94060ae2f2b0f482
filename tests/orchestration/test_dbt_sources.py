"""This names what we use of dagster-dbt's metadata: a spec's manifest, translator and unique id."""

from dagster_dbt import DagsterDbtTranslator

from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.orchestration.table_assets import TableAssets


def resource(kind, name, **more):
    return {
        "unique_id": f"{kind}.shop.{name}",
        "resource_type": kind,
        "name": "orders",
        "fqn": ["shop", name],
        "database": "dw",
        "config": {},
        **more,
    }


def test_a_table_is_the_source_that_dbt_reads():
    sources = [
        resource("source", "app", source_name="app", schema="shop", identifier="orders"),
        resource("source", "archive", source_name="archive", schema="old", identifier="orders"),
    ]
    by_id = {source["unique_id"]: source for source in sources}
    model = resource(
        "model", "orders", schema="marts", alias="orders", depends_on={"nodes": [*by_id]}
    )
    manifest = {"metadata": {}, "nodes": {model["unique_id"]: model}, "sources": by_id}
    assets = TableAssets(
        [DagsterDbtTranslator().get_asset_spec(manifest, model["unique_id"], None)]
    )
    assert assets.key_of(TableName("orders", "shop")).path == ["app", "orders"]
    assert assets.key_of(TableName("orders", "old")).path == ["archive", "orders"]
