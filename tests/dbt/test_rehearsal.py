"""A dbt change is rehearsed: the base's SQL against the head's, on each engine."""

import json

from tests.conform.warehouse import Warehouse
from tests.shop import write

STAGED = "select id, cents / 100.0 as total from raw.orders"
REVENUE = "select sum(total) as total from raw.staged"


def manifest(folder, engine, **models):
    def node(name, sql):
        reads = [key for key in ("orders", *models) if f"raw.{key}" in sql]
        parents = ["source.s.orders" if key == "orders" else f"model.s.{key}" for key in reads]
        place = {"name": name, "schema": "raw", "relation_name": f"raw.{name}"}
        code = {"raw_code": sql, "compiled_code": sql, "depends_on": {"nodes": parents}}
        return {"resource_type": "model", "config": {"materialized": "table"}, **place, **code}

    source = {"resource_type": "source", "name": "orders", "schema": "raw"}
    document = {
        "metadata": {"adapter_type": engine, "project_name": "s"},
        "nodes": {f"model.s.{name}": node(name, sql) for name, sql in models.items()},
        "sources": {"source.s.orders": source},
    }
    return write(folder / "manifest.json", json.dumps(document))


def stocked(tmp_path, database):
    shop = Warehouse(tmp_path, database)
    shop.create("raw.orders", [{"name": name, "physicalType": "int"} for name in ("id", "cents")])
    shop.insert("raw.orders", (1, 450), (2, 550))
    return shop


def rehearse(shop, *migration, **head):
    base = manifest(shop.root / "base", shop.engine, staged=STAGED, revenue=REVENUE)
    flags = ("--dbt-base", base, "--dbt-head", manifest(shop.root / "head", shop.engine, **head))
    result = shop.cli("rehearse", *migration, *flags, "--sample-rows", 10)
    assert result.code == 0, result.text
    return result.text, shop.cli("plan", *migration, *flags, "--format", "md").text


def test_a_redefined_column_is_measured_all_the_way_down(tmp_path, any_db):
    with any_db.kept_running():
        cheaper = STAGED.replace("100.0", "10000.0")
        for said in rehearse(stocked(tmp_path, any_db), staged=cheaper, revenue=REVENUE):
            assert "revenue.total: \N{MINUS SIGN}99% in total" in said


def test_a_refactor_and_a_rename_with_its_fix_are_identical(tmp_path, duckdb_db):
    shop = stocked(tmp_path, duckdb_db)
    inlined = "select sum(cents / 100.0) as total from raw.orders"
    said, _ = rehearse(shop, revenue=inlined)
    assert "revenue: identical" in said
    assert "staged" not in said
    shop.migration("V1", "ALTER TABLE raw.orders RENAME cents TO amount")
    said, _ = rehearse(shop, "V1", staged=STAGED.replace("cents", "amount"), revenue=REVENUE)
    assert "staged: identical" in said
    assert "revenue: identical" in said
