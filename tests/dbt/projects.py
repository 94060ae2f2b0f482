"""Manifests shaped as dbt writes them, from models given as briefly as a test needs."""

import json
import re

from tests.shop import cli

SOURCES = {
    "orders": ["id", "customer_id", "amount", "status"],
    "archive": ["id", "customer_id", "amount", "status"],
    "customers": ["customer_id", "name", "region"],
}
MODELS = {
    "stg": "select id, customer_id, amount, status from {orders}",
    "revenue": "select customer_id, sum(amount) as revenue from {stg} group by customer_id",
    "statuses": "select distinct status from {stg}",
}


def manifest(models, schema="prod", project="shop", compiled=True, engine="duckdb", **sections):
    """A model is its SQL, with `{name}` for a parent, or a dict of `sql` and its other keys."""
    models = {name: m if isinstance(m, dict) else {"sql": m} for name, m in models.items()}
    nodes, spelt = {}, {name: f'"db"."raw"."{name}"' for name in SOURCES}
    ids = {name: f"source.{project}.raw.{name}" for name in SOURCES}
    ctes = dict.fromkeys(SOURCES, ())
    for name, model in models.items():
        config = {"materialized": "table"} | model.get("config", {})
        place = "_".join(filter(None, (schema, config.get("schema"))))
        alias, ids[name] = config.get("alias", name), f"model.{project}.{name}"
        relation = f'"db"."{place}"."{alias}"'
        parents = [p for p in re.findall(r"\{(\w+)\}", model["sql"]) if p != "this"]
        sql = model["sql"].format(this=relation, **spelt)
        above = tuple(dict.fromkeys(cte for parent in parents for cte in ctes[parent]))
        spelt[name], ctes[name] = relation, ()
        if config["materialized"] == "ephemeral":
            spelt[name], relation = f"__dbt__cte__{name}", None
            ctes[name] = (*above, f"{spelt[name]} as ({sql})")
        nodes[ids[name]] = {
            "resource_type": "model",
            "name": name,
            "fqn": [project, name],
            "database": "db",
            "schema": place,
            "alias": alias,
            "relation_name": relation,
            "raw_code": model["sql"],
            "compiled_code": f"with {', '.join(above)} {sql}" if above else sql,
            "depends_on": {"nodes": [ids[p] for p in parents], "macros": model.get("macros", [])},
        } | {key: value for key, value in model.items() if key not in ("sql", "macros")}
        nodes[ids[name]]["config"] = config
        if not compiled:
            del nodes[ids[name]]["compiled_code"]
    sources = {
        ids[name]: {"name": name, "database": "db", "schema": "raw", "relation_name": spelt[name]}
        for name in SOURCES
    }
    metadata = {"adapter_type": engine, "project_name": project}
    return {"metadata": metadata, "nodes": nodes, "sources": sources} | sections


def save(folder, document, catalog=True):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(json.dumps(document))
    if catalog:
        sources = {
            key: {"columns": {c: {"index": at} for at, c in enumerate(SOURCES[source["name"]])}}
            for key, source in document["sources"].items()
        }
        (folder / "catalog.json").write_text(json.dumps({"sources": sources}))
    return folder / "manifest.json"


def flags(root, base, head, catalog=True):
    base, head = (one if "nodes" in one else manifest(one) for one in (base, head))
    paths = save(root / "base", base, catalog), save(root / "head", head, catalog=False)
    return "--dbt-base", paths[0], "--dbt-head", paths[1]


def plan(root, base, head, *more, catalog=True):
    result = cli("plan", *flags(root, base, head, catalog), *more, "--format", "json", cwd=root)
    assert result.code != 1, result.text
    return result.json


def kinds(plan):
    return [(subject["change_type"], subject["column"]) for subject in plan["subjects"]]


def effects(plan):
    return {c["id"].rpartition(".")[2]: c["effect"] for c in plan["impacted_consumers"]}
