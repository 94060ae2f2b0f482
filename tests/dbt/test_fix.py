"""`fix` on small projects. DuckDB builds each before the rename and, once mended, after it."""

import json
import random
import re
from collections import Counter

import duckdb
import jinja2
import pytest

from dpone_impact_dagster.dbt.fix import models as mending
from dpone_impact_dagster.dbt.fix.edits import Edit
from tests.shop import cli, write

TABLES = {"orders": ["id", "buyer_id", "amount", "status"], "buyers": ["buyer_id", "name", "tier"]}
SETUP = """
CREATE SCHEMA raw;
CREATE TABLE raw.orders AS
SELECT i AS id, i % 4 AS buyer_id, i * 7 % 11 AS amount, i % 3 AS status FROM range(12) t(i);
CREATE TABLE raw.buyers AS SELECT i AS buyer_id, i + 5 AS name, i % 2 AS tier FROM range(3) t(i);
"""
MACROS = {
    "doubled": "{% macro doubled(c) %}{{ c }} * 2{% endmacro %}",
    "total": "{% macro total(c) %}sum({{ c }}) as total_{{ c }}{% endmacro %}",
}
SOURCES = """\
sources:
  - name: raw
    config:
      loaded_at_field: amount
    tables:
      - name: orders  # amount is in cents
        columns:
          - name: amount
            description: The amount.
            data_tests:
              - not_null:
                  config: {where: "amount > 0 and status <> 'amount'"}
      - name: buyers
        config: {loaded_at_field: tier}
"""
ORDERS, BUYERS = "{{ source('raw', 'orders') }}", "{{ source('raw', 'buyers') }}"
RENAME = "ALTER TABLE raw.orders RENAME COLUMN amount TO cents"


class Project:
    def __init__(self, root, models, engine="duckdb", catalog=True, sources=SOURCES):
        self.root, self.names = root, list(models)
        write(root / "dbt_project.yml", "name: shop\n")
        write(root / "models" / "sources.yml", sources)
        policy = {"sources": {"dbt_manifest": "target/manifest.json"}}
        write(root / "impact.yaml", {"targets": {"w": {"type": engine}}, "schema_impact": policy})
        self.engine, nodes = engine, {}
        for name, sql in models.items():
            write(root / "models" / f"{name}.sql", sql)
            nodes[f"model.shop.{name}"] = {
                "resource_type": "model",
                "name": name,
                "schema": "main",
                "original_file_path": f"models/{name}.sql",
                "raw_code": sql,
                "compiled_code": self.compiled(name),
                "depends_on": {"nodes": [f"source.{t}" for t in TABLES if f"'{t}')" in sql]},
            }
        source = {"source_name": "raw", "schema": "raw", "original_file_path": "models/sources.yml"}
        fields = {"orders": "amount", "buyers": "tier"}
        manifest = {
            "metadata": {"adapter_type": engine, "project_name": "shop"},
            "nodes": nodes,
            "sources": {
                f"source.{name}": source
                | {"name": name, "relation_name": f"raw.{name}", "loaded_at_field": fields[name]}
                for name in TABLES
            },
            "macros": {
                name: {"name": name, "package_name": "shop", "macro_sql": sql}
                for name, sql in MACROS.items()
            },
        }
        write(root / "target" / "manifest.json", json.dumps(manifest))
        listed = {
            f"source.{table}": {"columns": {c: {"index": at} for at, c in enumerate(columns)}}
            for table, columns in TABLES.items()
        }
        if catalog:
            write(root / "target" / "catalog.json", json.dumps({"sources": listed}))

    def text(self, name):
        return (self.root / "models" / name).read_text("utf-8-sig")

    def compiled(self, name, incremental=False):
        renamed = re.search(r"identifier: (\w+)", self.text("sources.yml"))
        tables = {"orders": renamed[1] if renamed else "orders", "buyers": "buyers"}
        return jinja2.Template("".join(MACROS.values()) + self.text(f"{name}.sql")).render(
            source=lambda _, table: f"raw.{tables[table]}",
            is_incremental=lambda: incremental,
            var=lambda _, default: default,
            run_query=lambda _: "amount",
        )

    def built(self, migration=""):
        found = {}
        with duckdb.connect() as db:
            db.execute(SETUP + migration)
            for name in self.names:
                for incremental in {False, "is_incremental" in self.text(f"{name}.sql")}:
                    result = db.sql(self.compiled(name, incremental))
                    found[name, incremental] = result.columns, Counter(result.fetchall())
        return found

    def fix(self, migration, *flags):
        return cli("fix", write(self.root / "m.sql", migration), *flags, cwd=self.root)

    def mend(self, migration):
        before = self.built()
        result = self.fix(migration, "--write")
        assert result.code == 0, result.text
        assert self.built(migration) == before, result.out
        return result


SMALLEST = {
    "select id, amount, 'amount' as unit -- amount\nfrom @o": (
        "select id, cents as amount, 'amount' as unit -- amount\nfrom @o"
    ),
    "SELECT amount AS cents FROM @o": "SELECT cents FROM @o",
    "with s as (select * from @o) select amount, {{ doubled('amount') }} as x from s": (
        "with s as (select * from @o) select cents as amount, {{ doubled('cents') }} as x from s"
    ),
    "select id from @o {% if is_incremental() %}where amount > 3{% endif %}": (
        "select id from @o {% if is_incremental() %}where cents > 3{% endif %}"
    ),
    "select * from @o": "select * rename (cents as amount) from @o",
    "select {{ total('amount') }} from @o": (
        "select {{ total('amount') }} from (select * rename (cents as amount) from @o) as orders"
    ),
    "select id from @o {% if var('x', 0) %}where amount > 3{% endif %}": (
        "select id from (select * rename (cents as amount) from @o) as orders"
        " {% if var('x', 0) %}where amount > 3{% endif %}"
    ),
    "select id from @o": "select id from @o",
}


def spelt_out(sql):
    return sql.replace("@o", ORDERS).replace("@b", BUYERS)


@pytest.mark.parametrize("catalog", [True, False])
def test_the_patch_is_the_smallest_and_a_second_run_finds_nothing(tmp_path, catalog):
    models = {f"m{at}": spelt_out(sql) for at, sql in enumerate(SMALLEST)}
    project = Project(tmp_path, models, catalog=catalog)
    printed = project.fix(RENAME)
    assert project.text("m0.sql") == models["m0"]
    assert project.mend(RENAME).out == printed.out
    assert [project.text(f"{name}.sql") for name in models] == list(
        map(spelt_out, SMALLEST.values())
    )
    again = project.fix(RENAME)
    assert (again.code, again.out) == (0, "")


def test_the_sources_columns_tests_and_inherited_freshness_follow(tmp_path):
    project = Project(tmp_path, {})
    project.mend(RENAME)
    assert project.text("sources.yml") == (
        SOURCES.replace("name: amount", "name: cents")
        .replace('"amount >', '"cents >')
        .replace("in cents\n", "in cents\n        loaded_at_field: cents\n")
    )


def test_a_renamed_table_gets_an_identifier_and_keeps_its_name_in_queries(tmp_path):
    models = {
        "a": "select orders.id from @o",
        "b": "select id from @o",
        "c": "select id from raw.orders",
    }
    project = Project(tmp_path, {name: spelt_out(sql) for name, sql in models.items()})
    project.mend("ALTER TABLE raw.orders RENAME TO sales")
    assert [project.text(f"{name}.sql") for name in models] == [
        f"select orders.id from {ORDERS} as orders",
        f"select id from {ORDERS}",
        "select id from raw.sales",
    ]


def test_where_a_star_cannot_rename_it_is_spelt_out(tmp_path):
    project = Project(tmp_path, {"m": f"select o.* from {ORDERS} o"}, "postgres")
    project.mend(RENAME)
    assert project.text("m.sql").startswith("select o.id, o.buyer_id, o.cents as amount, o.status ")


@pytest.mark.parametrize(
    ("migration", "sql"),
    [
        ("ALTER TABLE raw.orders DROP COLUMN amount", "select id,\n  amount from @o"),
        (RENAME, "select id,\n {{ run_query('select amount') }} from @o"),
        (
            f"{RENAME}; ALTER TABLE raw.orders RENAME status TO amount",
            "select id,\n amount from @o",
        ),
    ],
)
def test_what_cannot_be_mended_is_listed_with_its_line_and_untouched(tmp_path, migration, sql):
    project = Project(tmp_path, {"m": spelt_out(sql)})
    result = project.fix(migration, "--write")
    assert (result.code, project.text("m.sql")) == (2, spelt_out(sql))
    assert "models/m.sql:2: " in result.err


def test_a_bare_name_is_a_table_of_the_default_schema_and_no_namesake(tmp_path):
    project = Project(tmp_path, {"m": f"select amount from {ORDERS}"})
    settings = tmp_path / "impact.yaml"
    plain = settings.read_text()
    for schema, mends in (("app", False), ("raw", True)):
        settings.write_text(
            plain.replace("type: duckdb", f"type: duckdb\n    default_schema: {schema}")
        )
        assert bool(project.fix("ALTER TABLE orders RENAME amount TO cents").out) is mends


def test_a_shared_yaml_anchor_is_left(tmp_path):
    sources = SOURCES.replace("columns:", "columns: &both") + "        columns: *both\n"
    result = Project(tmp_path, {}, sources=sources).fix(RENAME, "--format", "json")
    assert (result.code, result.json["left"][0]["line"]) == (2, 8)


def test_a_file_keeps_its_byte_order_mark_and_line_ends(tmp_path):
    project = Project(tmp_path, {"m": f"-- é\nselect amount\nfrom {ORDERS}\n"})
    saved = f"\ufeff-- é\r\nselect amount\r\nfrom {ORDERS}\n"
    (file := tmp_path / "models" / "m.sql").write_bytes(saved.encode())
    project.mend(RENAME)
    assert file.read_bytes().decode() == saved.replace("amount", "cents as amount")


SHAPES = [
    "select $a, $b + 1 as x from @o where $c > 0 order by $a",
    "select $a, sum($b) as $b from @o group by $a having sum($b) > 0 order by $b",
    "select $a + 1 as $b, $b as y, $c::int from @o",
    "with s as (select * from @o), t as (select * from s where $a > 0) select *, $b as z from t",
    "with s as (select distinct * from @o) select s.$a, $b from s",
    "with s as (select * exclude ($a) from @o) select * from s",
    "select buyer_id, $a, $p from @o join @b using (buyer_id) where $b > 0",
    "select buyer_id, $p, count($a) as n from @b left join @o using (buyer_id) group by 1, 2",
    "select * from @o full join @b using (buyer_id)",
    "select $a, $p from @o natural join @b",
    "select o.*, $p from @o o join @b b on o.buyer_id = b.buyer_id and $a > 0",
    "select $p from @b b where exists (select 1 from @o o where o.id = b.buyer_id and $a > $q)",
    "select $a from @o where $b in (select $p from @b)",
    "select $a from @o union all select $b from @o union all select $p from @b",
    "select $a, rank() over (order by $b) as r from @o qualify sum($c) over (partition by $a) > 1",
    "select x.$a, y.$a as other from @o x, (select * from @o) y where x.$b = y.$c",
    "select {% for c in ['$a', '$b'] %}{{ c }} as {{ c }}_x, {% endfor %}1 as one from @o",
    "select to_json(o) as whole, $a from @o o",
    "select columns('$a|$b') from @o",
    "select $a from @o {% if is_incremental() %}where $b > (select min($p) from @b){% endif %}",
]


def generated(root, seed):
    chance, models = random.Random(seed), {}
    for at, shape in enumerate(SHAPES):
        picks = chance.sample(["id", "amount", "status"], 3) + chance.sample(["name", "tier"], 2)
        for mark, column in zip("abcpq", picks, strict=True):
            shape = shape.replace(f"${mark}", column)
        models[f"m{at}"] = spelt_out(shape)
    return Project(root, models)


@pytest.mark.parametrize(
    ("seed", "migration"),
    list(
        enumerate(
            [
                RENAME,
                "ALTER TABLE raw.orders RENAME COLUMN status TO tier",
                "ALTER TABLE raw.orders RENAME COLUMN buyer_id TO customer_id",
                "ALTER TABLE raw.buyers RENAME COLUMN name TO amount",
                'ALTER TABLE raw.orders RENAME COLUMN id TO "order"',
                f"{RENAME}; ALTER TABLE raw.orders RENAME id TO x;"
                "ALTER TABLE raw.orders RENAME TO sales",
            ]
        )
    ),
)
def test_every_generated_model_keeps_its_columns_and_rows(tmp_path, seed, migration):
    generated(tmp_path, seed).mend(migration)


def test_a_planted_bad_patch_is_caught_by_the_checks_and_without_them_by_duckdb(
    tmp_path, monkeypatch
):
    def bad(statement, **_):
        at = statement.sql.index("amount")
        return [Edit(at, at + len("amount"), "status as amount")]

    monkeypatch.setattr(mending, "_in_place", bad)
    Project(tmp_path / "a", {"m": f"select amount from {ORDERS}"}).mend(RENAME)
    monkeypatch.setattr(mending, "require_the_same", lambda *_: None)
    with pytest.raises(AssertionError, match="status as amount"):
        Project(tmp_path / "b", {"m": f"select amount from {ORDERS}"}).mend(RENAME)
