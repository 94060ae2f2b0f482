"""DuckDB builds a seeded project before and after each change, and decides who is hurt."""

import random
from collections import Counter

import duckdb
import pytest

from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import add, dbt_graph, drop, effects, retype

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
    "from {L} l where exists (from {R} r where r.id = l.id and r.{r1} % 3 > 0)",
    "select id, {l1}, {l2}, {l3}, {l4} from {L} where id % 2 = 0 "
    "union all select id, {r1}, {r2}, {r3}, {r4} from {R} where id % 2 = 1",
    "from {L} where id < 9 union all from {L} where id >= 9",
    "from {L} where id < 9 union all by name select id, {r1} as {n1} from {R} where id >= 9",
    "select id // 2 as id, max(columns(* exclude (id))) from {L} group by 1",
    "select l.*, {n1} from {L} l, lateral (select l.{l1} - l.{l2} as {n1})",
    "select * from {L} order by {l1}, id limit 20",
]


def generate(db, seed, count=32):
    rng, models = random.Random(seed), {}
    columns = {f"shop.{name}": names for name, names in SOURCES.items()}
    for number in range(count):
        left, right = rng.choices(list(columns), k=2)
        slots = {"L": left, "R": right} | {f"n{n}": f"m{number}_{n}" for n in range(1, 5)}
        for side, table in (("l", left), ("r", right)):
            picked = rng.sample([name for name in columns[table] if name != "id"], 4)
            slots |= {f"{side}{n}": name for n, name in enumerate(picked, 1)}
        models[f"m{number}"] = sql = rng.choice(SHAPES).format(**slots)
        db.execute(f"create table marts.m{number} as {sql}")
        columns[f"marts.m{number}"] = db.table(f"marts.m{number}").columns
    return models, {name[6:]: names for name, names in columns.items() if name[:5] == "marts"}


def fingerprint(db, model):
    table = db.table(f"marts.{model}")
    return table.columns, Counter(table.fetchall())


def rebuild(db, models, before, source, select):
    """A model that fails keeps its old table, as it does in dbt."""
    outcome, changed = {}, [f"shop.{source}"]
    db.execute(f"create or replace table shop.{source} as select {select} from saved.{source}")
    for model, sql in models.items():
        if any(f"{table} " in f"{sql} ".replace(")", " ") for table in changed):
            try:
                db.execute(f"create or replace table marts.{model} as {sql}")
            except duckdb.BinderException:
                outcome[model] = "breaks"
                continue
            if fingerprint(db, model) != before[model]:
                outcome[model] = "changes"
                changed.append(f"marts.{model}")
    for table in changed:
        db.execute(f"create or replace table {table} as from saved.{table.partition('.')[2]}")
    return outcome


@pytest.mark.parametrize(("seed", "catalog"), [(1, True), (2, True), (3, False)])
def test_nobody_is_missed_and_few_are_listed_for_nothing(seed, catalog, tmp_path):
    db = duckdb.connect(config={"threads": 1})
    db.execute("create schema shop; create schema marts; create schema saved")
    for source, (_, *names) in SOURCES.items():
        values = ", ".join(f"(hash(range, '{name}') % 97)::int as {name}" for name in names)
        db.execute(f"create table shop.{source} as select range as id, {values} from range(32)")
        db.execute(f"create table saved.{source} as from shop.{source}")
    models, columns = generate(db, seed)
    for model in models:
        db.execute(f"create table saved.{model} as from marts.{model}")
    before = {model: fingerprint(db, model) for model in models}
    graph = dbt_graph(tmp_path, models, tables=SOURCES, catalog=catalog and columns)

    hurt, listed = set(), set()
    for source, (_, *names) in SOURCES.items():
        table = TableName(source, "shop")
        cases = [(add("extra", table=table), "*, 1 as extra")]
        for name in names:
            cases += [
                (drop(name, table=table), f"* exclude ({name})"),
                (drop(name, table=table, after="renamed"), f"* rename ({name} as renamed)"),
                (retype(name, table=table), f"* replace (({name} * 7 + id) % 97 as {name})"),
            ]
        for change, select in cases:
            truth, said = rebuild(db, models, before, source, select), effects(graph, change)
            assert set(truth) <= set(said), change
            broken = [model for model in truth if truth[model] == "breaks"]
            # Without a catalog, the other side of a union by name may still have the column.
            assert not catalog or all(said[model] == "breaks" for model in broken), change
            assert "unknown" not in said.values()
            hurt.update((source, change.column, model) for model in truth)
            listed.update((source, change.column, model) for model in said)
    assert len(hurt) > 100
    assert len(hurt) / len(listed) > 0.9
