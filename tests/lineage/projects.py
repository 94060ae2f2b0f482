"""Small dbt projects and changes, written as briefly as a test needs them."""

import json
import re

from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.sources import DeclaredConsumer, DeclaredRead, Manual, Sources
from dpone_impact_dagster.model.tables import TableName

ORDERS = TableName("orders", "shop")
TABLES = {
    "orders": ["id", "customer_id", "amount", "status", "created_at"],
    "archive": ["id", "customer_id", "amount", "status", "created_at"],
    "customers": ["customer_id", "name", "region"],
}


def change(hazard, column=None, table=ORDERS, **more):
    return Change(kind="test", table=table, summary="test", hazard=hazard, column=column, **more)


def drop(column, **more):
    return change(Hazard.COLUMN_GONE, column, **more)


def retype(column, **more):
    return change(Hazard.COLUMN_VALUES, column, **more)


def add(column, **more):
    return change(Hazard.COLUMN_ADDED, column, **more)


def manual(**reads):
    """`name=("dataset", "column", ...)` for each consumer."""
    return Manual(
        consumers=tuple(
            DeclaredConsumer(
                id=name, reads=(DeclaredRead(dataset=dataset, columns=tuple(columns)),)
            )
            for name, (dataset, *columns) in reads.items()
        )
    )


def write_dbt(folder, models, *, engine="duckdb", tables=TABLES, catalog=True, **sections):
    """Sources are `shop.<name>` and models `marts.<name>`; a model is its SQL or its keys."""
    database = "" if engine == "clickhouse" else "db"
    ids = {name: f"source.{name}" for name in tables} | {name: name for name in models}
    nodes = {}
    for name, model in models.items():
        keys = model if isinstance(model, dict) else {"compiled_code": model}
        named = re.findall(r"(?:shop|marts)\.(\w+)", keys.get("compiled_code") or "")
        nodes[name] = {
            "resource_type": "model",
            "name": name,
            "alias": name,
            "schema": "marts",
            "database": database,
            "relation_name": f"marts.{name}",
            "depends_on": {"nodes": [ids[one] for one in named if one in ids and one != name]},
        } | keys
    sources = {
        ids[name]: {
            "name": "not_the_table",
            "identifier": name,
            "schema": "shop",
            "database": database,
            "relation_name": f"shop.{name}",
        }
        for name in tables
    }
    manifest = {"metadata": {"adapter_type": engine}, "nodes": nodes, "sources": sources}
    (folder / "manifest.json").write_text(json.dumps(manifest | sections))
    if catalog:
        listed = {ids[name]: columns for name, columns in tables.items()}
        listed |= catalog if isinstance(catalog, dict) else {}
        entries = {
            key: {"columns": {name: {"name": name, "index": at} for at, name in enumerate(names)}}
            for key, names in listed.items()
        }
        (folder / "catalog.json").write_text(json.dumps({"nodes": entries}))
    return str(folder / "manifest.json")


def dbt_graph(folder, models, *, engine="duckdb", **more):
    return load_graph(
        Sources(dbt_manifest=write_dbt(folder, models, engine=engine, **more)), engine
    )


def parents(*ids):
    return {"depends_on": {"nodes": list(ids)}}


def effects(graph, *changes):
    return {one.id: one.effect.value for one in blast_radius(graph, changes).consumers}


def consumers(graph, *changes):
    return {one.id: one for one in blast_radius(graph, changes).consumers}
