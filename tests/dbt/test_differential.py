"""Random edits of a model. DuckDB builds the project before and after, and decides."""

import random

import duckdb
import pytest

from tests.dbt.projects import effects, manifest, plan

SETUP = """
ATTACH ':memory:' AS db; USE db; CREATE SCHEMA raw; CREATE SCHEMA prod;
CREATE TABLE raw.orders AS SELECT i AS id, i % 7 AS customer_id, nullif(i * 13 % 11, 3) AS amount,
    ['paid', 'new', 'void'][i % 3 + 1] AS status FROM range(40) t(i);
CREATE TABLE raw.customers AS SELECT i AS customer_id, 'c' || i AS name, i % 2 AS region
    FROM range(2, 9) t(i);
"""
TEMPLATE = """
with {cte} as (
    select id, customer_id, {amount} as amount, status from {{orders}} where {filter}
)
select {distinct} {columns}
from {cte} as {o} {join} {{customers}} as c on {on}
{tail}
"""
COLUMNS = {
    "id": "{o}.id",
    "buyer": "{o}.customer_id",
    "amount": "{o}.amount",
    "region": "c.region",
    "rank": "rank() over (order by {o}.amount)",
}
# The first of each is the base's.
MEANINGS = {
    "amount": ["amount", "amount + 1", "coalesce(amount, 0)", "amount::text"],
    "filter": [("id > 1", "status <> 'void'"), ("id > 5", "status <> 'void'"), ("id > 1",)],
    "join": ["left join", "join", "full join"],
    "on": [("{o}.customer_id", "c.customer_id"), ("{o}.id", "c.customer_id")],
    "distinct": ["", "distinct"],
    "tail": ["", "where c.region = 1", "order by {o}.id limit 5", "qualify rank() over () = 1"],
}
READERS = {
    "total": "select sum(amount) as total from {m}",
    "by_region": "select region, count(*) as n from {m} group by region",
    "copy": "select * from {m}",
    "top": "select id from {copy} where rank < 9",
    "buyers": "select distinct buyer from {copy}",
    "named": "select name, id from {m} join {customers} on buyer = customer_id",
}


def written(rng, meaning, columns):
    """One of the many ways to write it."""
    shuffled = lambda items: rng.sample(list(items), len(items))  # noqa: E731
    parts = meaning | {
        "cte": rng.choice(["base", "paid_orders"]),
        "filter": " and ".join(shuffled(meaning["filter"])),
        "on": " = ".join(shuffled(meaning["on"])),
        "columns": ", ".join(f"{columns[name]} as {name}" for name in shuffled(columns)),
    }
    sql = TEMPLATE.format(o="{o}", **parts).replace("{o}", rng.choice(["o", "ord"]))
    return rng.choice(["{}", "select * from ({})", "with final as ({}) from final"]).format(sql)


def edited(rng, meaning, columns):
    meaning, columns = dict(meaning), dict(columns)
    for _ in range(rng.choice([0, 1, 1, 1, 2])):
        name, other = rng.sample(sorted(columns), 2)
        match rng.choice(["clause", "clause", "drop", "rename", "swap", "redefine", "add"]):
            case "clause":
                clause = rng.choice(sorted(MEANINGS))
                meaning[clause] = rng.choice(MEANINGS[clause][1:])
            case "drop":
                del columns[name]
            case "rename":
                columns[f"{name}_v2"] = columns.pop(name)
            case "swap":
                columns[name], columns[other] = columns[other], columns[name]
            case "redefine":
                columns[name] = f"nullif({columns[name]}, 1)"
            case "add":
                columns["name"] = "c.name"
    return meaning, columns


def built(database, models):
    """Each model's rows. A model that fails keeps its last table, as it does in dbt."""
    found = {}
    for node in manifest(models)["nodes"].values():
        table = node["relation_name"]
        try:
            database.execute(f"CREATE OR REPLACE TABLE {table} AS {node['compiled_code']}")
        except duckdb.Error:
            found[node["name"]] = None
            continue
        result = database.execute(f"FROM {table}")
        names = [column[0] for column in result.description]
        rows = (repr(sorted(zip(names, row, strict=True))) for row in result.fetchall())
        found[node["name"]] = sorted(rows)
    return found


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute(SETUP)
        yield connection


@pytest.mark.parametrize("seed", range(60))
def test_all_that_duckdb_finds_changed_is_listed_and_a_rewrite_is_not(tmp_path, database, seed):
    rng = random.Random(seed)
    old = {clause: choices[0] for clause, choices in MEANINGS.items()}, COLUMNS
    new = edited(rng, *old)
    base, head = ({"m": written(rng, *one)} | READERS for one in (old, new))
    before, after = built(database, base), built(database, head)
    found = plan(tmp_path, base, manifest(head, "ci"), catalog=seed % 3 > 0)
    listed = effects(found)
    assert None not in before.values()
    assert {name for name in READERS if before[name] != after[name]} <= set(listed)
    assert found["subjects"] or before["m"] == after["m"]
    if after["m"] is not None:
        assert all(after[name] is None for name in listed if listed[name] == "breaks")
    if new == old:
        assert (found["subjects"], listed) == ([], {})
