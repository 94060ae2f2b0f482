"""SQL of engines that cannot run here, and SQL that cannot be followed."""

import pytest

from dpone_impact_dagster.lineage import blast_radius
from dpone_impact_dagster.lineage.sql import parsing
from dpone_impact_dagster.model.tables import TableName
from tests.lineage.projects import consumers, dbt_graph, drop, effects, retype

T = TableName("t", "shop")
TABLES = {"t": ["k", "a", "b", "c"], "u": ["k", "x"]}
DOUBLING = (
    "with c0 as (from shop.t), "
    + ", ".join(f"c{n + 1} as (select *, * from c{n})" for n in range(40))
    + " from c40"
)


def graph_of(folder, engine, sql):
    models = {"m": sql, "below": "select count(*) from marts.m"}
    return dbt_graph(folder, models, engine=engine, tables=TABLES)


# The columns whose loss breaks the query, then those that it can do without and still feels.
@pytest.mark.parametrize(
    ("engine", "sql", "breaking", "changing"),
    [
        ("snowflake", 'select A, "B" from SHOP.T', "ab", ""),
        ("snowflake", "select a:b.c::int from shop.t", "a", ""),
        ("snowflake", "select f.value:c from shop.t, lateral flatten(input => a) f", "a", ""),
        ("snowflake", "select value from shop.t, table(flatten(b))", "b", ""),
        ("snowflake", "select * exclude a rename b as z from shop.t", "ab", "kc"),
        ("snowflake", "select * ilike 'a%', k from shop.t", "ak", ""),
        ("snowflake", "select object_construct(*) from shop.t", "", "kabc"),
        ("snowflake", "select $2 from shop.t", "", "ka"),
        ("snowflake", "select dateadd(day, 1, a) as d, d + b from shop.t", "ab", ""),
        ("snowflake", "select x from shop.t asof join shop.u match_condition (a >= x)", "a", ""),
        ("snowflake", "select 1 from shop.t start with a = 1 connect by prior b = c", "abc", ""),
        ("snowflake", "select * from shop.t pivot (sum(a) for b in (any order by b))", "ab", "kc"),
        (
            "snowflake",
            "with r as (select a as n from shop.t union all select n + 1 from r) select n from r",
            "a",
            "",
        ),
        ("bigquery", "select e.c from `db`.`shop`.`t`, unnest(a) e with offset n", "a", ""),
        ("bigquery", "select e from `db.shop.t` o, o.b e", "b", ""),
        ("bigquery", "select * except (a) replace (b + 1 as c) from shop.t", "abc", "k"),
        ("bigquery", "select a.* from shop.t", "a", ""),
        ("bigquery", "select array(select as struct b, e from unnest(a) e) from shop.t", "ab", ""),
        ("bigquery", "select to_json_string(o) from shop.t o", "", "kabc"),
        ("bigquery", "select date_trunc(a, week(monday)) from shop.t", "a", ""),
        ("bigquery", "select a from `db.shop.t*` where _table_suffix > '1'", "a", ""),
        ("bigquery", "from shop.t |> where a > 1 |> select b", "ab", ""),
        (
            "bigquery",
            "select * from shop.t union all by name select 1 k, 1 a, 1 b, 1 c",
            "kabc",
            "",
        ),
        (
            "bigquery",
            "select one.* from (select array_agg(o order by a limit 1)[offset(0)] one "
            "from shop.t o group by k)",
            "ak",
            "bc",
        ),
        ("databricks", "select e from shop.t lateral view outer explode(a) v as e", "a", ""),
        ("databricks", "select posexplode(a) as (n, e) from shop.t cluster by b", "ab", ""),
        ("databricks", "select transform(a, c -> c + b) from shop.t", "ab", ""),
        ("databricks", "select x from shop.u left anti join shop.t on a = x", "a", ""),
        ("spark", "select `a` from `shop`.`t`", "a", ""),
        ("sqlserver", "select top 1 z = [a] from [shop].[t] order by b", "ab", ""),
        ("sqlserver", "select z from shop.t cross apply (select a + 1 as z) s", "a", ""),
        ("redshift", "select listagg(a) within group (order by b) from shop.t", "ab", ""),
        ("trino", "select e from shop.t cross join unnest(a) as s (e)", "a", ""),
        ("an_adapter_of_tomorrow", "select a from shop.t", "a", ""),
        ("clickhouse", "select dictGet('shop.t', 'a', x) from shop.u", "a", "kbc"),
        ("clickhouse", "select a from merge('shop', 't|u')", "a", ""),
        ("postgres", "select date_part(a, b) from shop.t; -- done", "ab", ""),
    ],
)
def test_which_columns_a_query_needs(tmp_path, engine, sql, breaking, changing):
    graph = graph_of(tmp_path, engine, sql)
    found = {column: effects(graph, drop(column, table=T)).get("m") for column in TABLES["t"]}
    expected = dict.fromkeys(breaking, "breaks") | dict.fromkeys(changing, "changes")
    assert found == dict.fromkeys(TABLES["t"]) | expected


@pytest.mark.parametrize(
    ("engine", "sql", "why"),
    [
        ("duckdb", "select a from shop.t where (", "cannot be parsed"),
        ("duckdb", "select 'a from shop.t", "cannot be parsed"),
        ("duckdb", "select 1; select a from shop.t", "not a single SELECT"),
        ("duckdb", "select * replace (0 as) from shop.t", "cannot be followed"),
        ("duckdb", "delete from shop.t", "not a single SELECT"),
        ("duckdb", "from query_table('shop.t')", "can read any table"),
        ("duckdb", "select columns(lambda n: len(n) = 1) from shop.t", "cannot be evaluated"),
        ("duckdb", "select z from (select columns('a|b') from shop.t)", "cannot be traced"),
        ("snowflake", "select identifier($name) from shop.t", "computed name"),
        ("snowflake", "select a from identifier('shop.t')", "name of a table"),
        ("snowflake", "select * from shop.t match_recognize (pattern (z) define z as b)", "MATCH"),
        ("bigquery", "select * from ml.predict(model m, table shop.t)", "passes a table"),
        ("databricks", "select `(b)?+.+` from shop.t", "regular expression"),
        ("clickhouse", "select toStartOfDay(b, 'UTC', a) from shop.t", "cannot be followed"),
        ("duckdb", f"select {'(' * 5000}a{')' * 5000} from shop.t", "nested too deeply"),
        ("duckdb", f"select {'not ' * 30_000}a from shop.t", "nested too deeply"),
        ("duckdb", f"select {'case ' * 30_000}a from shop.t", "nested too deeply"),
        ("duckdb", f"select {'date(' * 40}a{')' * 40} from shop.t", "nested too deeply"),
        ("duckdb", f"select {'array[' * 40}a{']' * 40} from shop.t", "nested too deeply"),
        ("duckdb", f"select a from shop.t {'join u ' * 40}", "nested too deeply"),
        ("duckdb", f"{'from (' * 3000}from shop.t{')' * 3000}", "nested too deeply"),
        ("duckdb", DOUBLING, "more than 20,000 columns"),
    ],
    ids=lambda value: value[:40],
)
def test_what_cannot_be_followed_is_unknown_and_so_is_all_below(tmp_path, engine, sql, why):
    found = consumers(graph_of(tmp_path, engine, sql), drop("a", table=T))
    assert {key: one.effect for key, one in found.items()} == {"m": "unknown", "below": "unknown"}
    assert why in found["m"].reason


@pytest.mark.parametrize("call", ["merge('shop', '^.')", "merge ('shop', '^.')"])
def test_a_pattern_reads_a_table_that_it_never_spells(tmp_path, call):
    graph = dbt_graph(tmp_path, {"m": f"select a from {call}"}, engine="clickhouse", tables=TABLES)
    assert effects(graph, drop("a", table=T)) == {"m": "breaks"}


def test_sql_over_the_size_limit_is_not_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_SQL_CHARACTERS", 10)
    graph = graph_of(tmp_path, "duckdb", "select b from shop.t")
    coverage = blast_radius(graph, [drop("a", table=T)]).coverage
    # The model below it is in doubt too.
    assert (coverage.untraced, coverage.reasons["its SQL is longer than 10 characters"]) == (2, 1)


@pytest.mark.parametrize(
    "sql",
    [
        f"select {' + '.join(['b'] * 3000)} + a from shop.t",
        " union all ".join(["select a from shop.t"] * 1500),
        f"select {'coalesce(' * 30}a{')' * 30} from shop.t",
        "select a as z0, "
        + ", ".join(f"z{n} + z{n} as z{n + 1}" for n in range(60))
        + " from shop.t",
    ],
    ids=["sum", "union", "calls", "aliases"],
)
def test_long_sql_is_followed(tmp_path, sql):
    assert effects(graph_of(tmp_path, "duckdb", sql), drop("a", table=T)) == {"m": "breaks"}


@pytest.mark.parametrize("engine", ["postgres", "clickhouse"])
def test_case_tells_columns_apart_where_the_engine_does(tmp_path, engine):
    models = {"upper": 'select "Amount" from shop.t', "lower": "select amount from shop.t"}
    graph = dbt_graph(tmp_path, models, engine=engine, tables={"t": ["amount", "Amount"]})
    assert effects(graph, drop("Amount", table=T)) == {"upper": "breaks"}


def test_a_member_of_a_struct_or_a_nested_column(tmp_path):
    models = {"city": "select home.city from shop.t", "zip": "select `tags.zip` from shop.t"}
    graph = dbt_graph(tmp_path, models, engine="clickhouse", tables={"t": ["home", "tags.zip"]})
    assert effects(graph, drop("home.city", table=T)) == {"city": "breaks"}
    assert effects(graph, retype("home", table=T)) == {"city": "changes"}
    assert effects(graph, drop("tags", table=T)) == {"zip": "breaks"}
