"""Seeded DuckDB projects, whose models are built on one another from many shapes of SQL."""

import random

import duckdb

from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import dbt_graph
from tests.lineage.rebuilds import Model, Warehouse

SOURCES = {f"s{n}": ["id", *(f"s{n}_{letter}" for letter in "abcdefg")] for n in range(3)}
# Over the relations L and R, some of their columns l1.. and r1.., and new names n1...
SHAPES = [
    "select id, {l1} as {n1}, {l2} + {l3} as {n2}, {l4} as {n3}, {l1} % 5 as {n4} from {L}",
    "select * from {L}",
    "select *, {l1} * 2 as {n1} from {L}",
    "select * replace ({l1} + {l2} as {l3}) from {L}",
    "select * rename ({l1} as {n1}) from {L} where {l2} % 4 <> 0",
    "with l as (from {L}), idle as (select {l1} from l) select * exclude ({l2}), 1 as {n1} from l",
    "select l.*, r.{r1} as {n1} from {L} l left join {R} r using (id)",
    "select l.*, (select max({r1}) from {R} r where r.id <= l.id) as {n1} from {L} l",
    "select *, sum({l1}) over (partition by {l2} % 3 order by id)::int as {n1} from {L}",
    "from {L} l where exists (select * from {R} r where r.id = l.id and r.{r1} % 3 > 0)",
    "select id, {l1}, {l2}, {l3}, {l4} from {L} where id % 2 = 0 "
    "union all select id, {r1}, {r2}, {r3}, {r4} from {R} where id % 2 = 1",
    "select * from {L} where id < 9 union all select * from {L} where id >= 9",
    "select * from {L} where id < 9 union all by name "
    "select id, {r1} as {n1} from {R} where id >= 9",
    "select id // 2 as id, max(columns(* exclude (id))) from {L} group by 1",
    "select l.*, {n1} from {L} l, lateral (select l.{l1} - l.{l2} as {n1})",
    "select * from {L} order by {l1}, id limit 20",
]


def generate(seed, count):
    db = duckdb.connect(config={"threads": 1})
    db.execute("create schema shop; create schema marts")
    for source, (_, *names) in SOURCES.items():
        values = ", ".join(f"(hash(range, '{name}') % 97)::int as {name}" for name in names)
        db.execute(f"create table shop.{source} as select range as id, {values} from range(32)")
    rng, models = random.Random(seed), []
    columns = {f"shop.{name}": names for name, names in SOURCES.items()}
    for number in range(count):
        left, right = rng.choices(list(columns), k=2)
        slots = {"L": left, "R": right} | {f"n{n}": f"m{number}_{n}" for n in range(1, 5)}
        for side, table in (("l", left), ("r", right)):
            picked = rng.sample([name for name in columns[table] if name != "id"], 4)
            slots |= {f"{side}{n}": name for n, name in enumerate(picked, 1)}
        sql = rng.choice(SHAPES).format(**slots)
        db.execute(f"create table marts.m{number} as {sql}")
        columns[f"marts.m{number}"] = db.table(f"marts.m{number}").columns
        models.append(Model(f"m{number}", TableName(f"m{number}", "marts"), sql))
    # `id` stays, since it is what makes each sort and window give one answer.
    sources = {TableName(source, "shop"): names for source, (_, *names) in SOURCES.items()}
    return Warehouse(db, sources, models, disturbances=["({0} * 7 + id) % 97"])


def graph_of(warehouse, folder, *, catalog):
    folder.mkdir()
    models = {model.id: model.sql for model in warehouse.models}
    columns = {model.id: warehouse.columns_of(model.table) for model in warehouse.models}
    return dbt_graph(folder, models, tables=SOURCES, catalog=catalog and columns)
