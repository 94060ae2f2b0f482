"""Real engines decide. Each form is run before and after each change to `t`, and compared."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import duckdb
import pytest
import sqlglot

from dpone_impact_dagster.lineage import queries
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import add, dbt_graph, drop, effects, retype
from tests.needs import missing

T = TableName("t", "shop")
COLUMNS = ["id", "k", "a", "b", "c"]
TABLES = {"t": COLUMNS, "v": COLUMNS, "u": ["id", "k", "x", "y"]}
FILES = {
    "duckdb": ("common", "standard", "duckdb"),
    "postgres": ("common", "standard", "postgres"),
    "clickhouse": ("common", "clickhouse"),
}
# At the floors: what sqlglot cannot parse, and so is `unknown`, and what DuckDB cannot run.
TOO_NEW = set()
if sqlglot.__version__.startswith("28."):
    TOO_NEW |= {
        "table t",
        "from t where id < 9 union all from t where id >= 9",
        "select a from view(select * from t where b > 3)",
        "select id from t where exists (from u where x = a)",
        "with o as (select k, a, b from t) pivot o on k in (0, 1) using count(*)",
    }
if duckdb.__version__.startswith("1."):
    TOO_NEW |= {"select j.a from (t join u using (id, k)) j"}


def select_list(**replaced):
    return ", ".join(filter(None, (replaced.get(name, f"o.{name}") for name in COLUMNS)))


# Each change, with what `t` then holds.
CHANGES = [
    *((drop(c, table=T), select_list(**{c: ""})) for c in COLUMNS),
    *((drop(c, table=T, after="z9"), select_list(**{c: f"o.{c} as z9"})) for c in COLUMNS),
    *((retype(c, table=T), select_list(**{c: f"(o.{c} * 7 + o.id) % 12 as {c}"})) for c in COLUMNS),
    *((add(c, table=T), f"{select_list()}, o.id % 5 as {c}") for c in ("extra", "x")),
]


@pytest.fixture(scope="module", params=FILES)
def engine(request):
    """The engine's name, and a function from SQL to its columns and rows, or None if it fails."""
    starters = {"duckdb": _duckdb, "postgres": _postgres, "clickhouse": _clickhouse}
    yield from starters[request.param](request)


def _cursor_runner(connection, error):
    def run(sql):
        try:
            cursor = connection.execute(sql)
        except error:
            return None
        return ([c[0] for c in cursor.description], cursor.fetchall()) if cursor.description else ()

    return run


def _duckdb(_):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("create schema shop; use shop")
        yield "duckdb", _cursor_runner(connection, duckdb.Error)


def _postgres(request):
    import psycopg

    server = request.getfixturevalue("postgres_server")
    login = {"user": server.user, "password": server.password.reveal(), "dbname": server.database}
    with psycopg.connect(
        host=server.host, port=server.port, **login, autocommit=True, prepare_threshold=None
    ) as connection:
        connection.execute("create schema shop; set search_path = shop")
        run = _cursor_runner(connection, psycopg.Error)

        def as_a_table(sql):
            found = run(sql)
            return None if found and len(set(found[0])) < len(found[0]) else found

        yield "postgres", as_a_table
        connection.execute("drop schema shop cascade")


def _clickhouse(_):
    try:
        from chdb.session import Session
    except ImportError:
        missing("chdb")

    def run(sql):
        try:
            text = session.query(sql, "JSONCompact").bytes()
        except RuntimeError:
            return None
        answer = json.loads(text) if text else None
        return ([column["name"] for column in answer["meta"]], answer["data"]) if answer else ()

    with Session() as session:
        session.query("create database shop; use shop")
        session.query("set default_table_engine = 'MergeTree', max_threads = 1")
        session.query("set create_table_empty_primary_key_by_default = 1")
        yield "clickhouse", run


def stock(run):
    for table, columns in {**TABLES, "original": COLUMNS}.items():
        salt, selects = 5 if table == "u" else 0, []
        for n in range(12):
            values = [n, n % 3, *((n * n * p + n * salt + p) % 11 for p in (2, 3, 7))]
            cells = zip(values, columns, strict=False)
            selects.append("select " + ", ".join(f"cast({v} as int) as {c}" for v, c in cells))
        rows = " union all ".join(selects)
        assert run(f"create table {table} as select * from ({rows}) s order by id") is not None


class Contents(NamedTuple):
    columns: list
    # Each column as a bag of values, and the bag of whole rows.
    values: dict
    rows: Counter


def contents(answer):
    if not answer:
        return None
    names, rows = answer
    bags = {name: Counter(repr(row[at]) for row in rows) for at, name in enumerate(names)}
    return Contents(names, bags, Counter(map(repr, rows)))


def test_the_engine_agrees(engine, tmp_path, monkeypatch):
    # Each form meets every change, and need not be parsed for each.
    monkeypatch.setattr(queries, "_TREES_KEPT", None)
    name, run = engine
    stock(run)
    files = (Path(__file__).with_name("forms") / f"{file}.sql" for file in FILES[name])
    lines = [line for file in files for line in file.read_text().splitlines() if line[:2] != "--"]
    lines = [line for line in lines if line.removeprefix("~") not in TOO_NEW]
    forms = {f"m{number}": line.removeprefix("~") for number, line in enumerate(lines)}
    loose = {line[1:] for line in lines if line.startswith("~")}
    before = {model: contents(run(sql)) for model, sql in forms.items()}
    assert [forms[model] for model, answer in before.items() if not answer] == []
    # One more model for each column of each form shows which columns a change is passed on to.
    probes = {
        f"{model}_{at}": (model, column)
        for model, (columns, *_) in before.items()
        for at, column in enumerate(columns)
        if columns.count(column) == 1
    }
    models = forms | {probe: f'select "{c}" from marts.{m}' for probe, (m, c) in probes.items()}
    graphs = {}
    for catalog in (True, False):
        (folder := tmp_path / str(catalog)).mkdir()
        graphs[catalog] = dbt_graph(folder, models, engine=name, tables=TABLES, catalog=catalog)

    faults = set()
    for change, selected in CHANGES:
        run("drop table t")
        assert run(f"create table t as select {selected} from original o") is not None
        label = f"{change.hazard} {change.column} {change.after or ''}"
        said, blind = effects(graphs[True], change), effects(graphs[False], change)
        after = {model: contents(run(sql)) for model, sql in forms.items()}
        for model, sql in forms.items():
            old, new, effect = before[model], after[model], said.get(model)
            differs = old != new
            named = re.search(rf"\b{change.column}\b", sql, re.IGNORECASE)
            if not new and effect != "breaks":
                faults.add((sql, label, f"fails, but is called {effect}"))
            elif differs and not (effect and model in blind):
                faults.add((sql, label, f"missed {'without' if effect else 'with'} a catalog"))
            elif effect == "unknown" or (effect == "breaks" and new and sql not in loose):
                faults.add((sql, label, f"runs, but is called {effect}"))
            elif effect and not (
                differs or named or "*" in sql or "natural" in sql or sql in loose
            ):
                faults.add((sql, label, "is listed for nothing"))
        for probe, (model, column) in probes.items():
            if after[model]:
                old, new = (answer[model].values.get(column) for answer in (before, after))
                if old != new and not (probe in said and probe in blind):
                    faults.add((forms[model], label, f"missed the reader of {column}"))
                elif (
                    new is None
                    and said[probe] != "breaks"
                    and column.isidentifier()
                    and forms[model] not in loose
                ):
                    faults.add((forms[model], label, f"the reader of {column} fails"))
    if faults:
        pytest.fail("\n".join(map(" | ".join, sorted(faults))), pytrace=False)
