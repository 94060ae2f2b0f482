"""What earlier files, a snapshot and the live catalog add to a script's own text."""

import pytest

from dpone_impact_dagster.changes.background import following
from dpone_impact_dagster.gate import earlier_files
from tests.changes.examples import changes_of, risks_of
from tests.shop import Shop

TABLE = "CREATE TABLE shop.t (id int PRIMARY KEY, ref text);"
VIEW = "CREATE OR REPLACE VIEW shop.v AS SELECT id FROM shop.t;"
FUNCTION = "CREATE OR REPLACE FUNCTION shop.f() RETURNS int LANGUAGE sql AS 'SELECT 1';"
GUARDED = "ALTER TABLE shop.t ADD IF NOT EXISTS {0} text; CREATE UNIQUE INDEX ON shop.t ({0});"
STORE = "CREATE TABLE shop.t (id Int8) ENGINE = Memory;"
COPY = "AS SELECT id FROM shop.t;"


def project(tmp_path, engine, **target):
    shop = Shop(tmp_path / "project")
    shop.settings["targets"] = {"warehouse": {"type": engine, **target}}
    shop.configure()
    return shop


def risky_kinds(shop, name):
    return {change.kind for change in shop.gate().proposal(name).changes if change.risks}


@pytest.mark.parametrize(
    ("engine", "earlier", "sql", "expected"),
    [
        ("postgres", TABLE, VIEW + FUNCTION, ""),
        ("postgres", "", VIEW + FUNCTION, "replace_view alter_object"),
        ("postgres", TABLE + VIEW + FUNCTION, VIEW + FUNCTION, "replace_view alter_object"),
        ("postgres", TABLE + VIEW + "DROP VIEW shop.v", VIEW, ""),
        ("postgres", TABLE + "ALTER TABLE shop.older ADD n int", VIEW, "replace_view"),
        ("postgres", TABLE + "CALL make('shop.v')", VIEW, "replace_view"),
        ("postgres", TABLE, VIEW.replace("shop.t", "shop.older"), "replace_view"),
        ("postgres", TABLE, VIEW.replace("shop.v", "marts.v"), "replace_view"),
        ("postgres", TABLE, "DROP VIEW IF EXISTS shop.v;" + VIEW, ""),
        ("postgres", TABLE, "DROP VIEW IF EXISTS shop.v", "drop_view"),
        ("postgres", TABLE, "DROP TABLE IF EXISTS shop.u; CREATE TABLE shop.u ()", "drop_table"),
        (
            "postgres",
            TABLE,
            "CREATE TABLE IF NOT EXISTS shop.u (); TRUNCATE shop.u",
            "truncate_table",
        ),
        ("postgres", TABLE, GUARDED.format("code"), ""),
        ("postgres", TABLE, GUARDED.format("ref"), "add_constraint"),
        ("postgres", TABLE + FUNCTION, "SELECT shop.f()", ""),
        ("postgres", TABLE + "CREATE INDEX i ON shop.t (ref)", "DROP INDEX shop.i", ""),
        (
            "postgres",
            TABLE + "CREATE UNIQUE INDEX ON shop.t (ref)",
            "DROP INDEX CONCURRENTLY shop.t_ref_idx",
            "drop_unique_index",
        ),
        (
            "postgres",
            TABLE + "CREATE UNIQUE INDEX one ON shop.t (ref)",
            "ALTER INDEX shop.one RENAME TO spare; DROP INDEX shop.spare",
            "drop_unique_index",
        ),
        (
            "mysql",
            "CREATE TABLE t (a int, UNIQUE KEY one (a))",
            "ALTER TABLE t DROP INDEX one",
            "drop_unique_index",
        ),
        ("snowflake", TABLE, VIEW, "replace_view"),
        ("duckdb", TABLE, "CREATE OR REPLACE TABLE shop.u (id int)", "replace_table"),
        ("clickhouse", f"{STORE} CREATE VIEW shop.v {COPY}", "DROP VIEW shop.v", "drop_view"),
        (
            "clickhouse",
            f"{STORE} CREATE MATERIALIZED VIEW shop.v TO shop.u {COPY}",
            f"DROP TABLE shop.v; CREATE MATERIALIZED VIEW shop.v TO shop.u {COPY}",
            "drop_view",
        ),
        (
            "clickhouse",
            f"{STORE} CREATE MATERIALIZED VIEW shop.v ENGINE = Memory {COPY}",
            "DROP VIEW shop.v",
            "drop_table",
        ),
        (
            "clickhouse",
            f"{STORE} ALTER TABLE shop.t ADD COLUMN n Int8 DEFAULT 1",
            "ALTER TABLE shop.t MODIFY COLUMN n REMOVE DEFAULT",
            "drop_default reread_column",
        ),
    ],
)
def test_earlier_files_say_what_is_there(tmp_path, engine, earlier, sql, expected):
    shop = project(tmp_path, engine)
    shop.migration("V1__earlier", earlier)
    shop.migration("V2__change", sql)
    shop.migration("V3__later", VIEW + FUNCTION)
    assert risky_kinds(shop, "V2") == set(expected.split())


@pytest.mark.parametrize(("name", "target"), [("V2__view", {"apply": "external"}), ("R__view", {})])
def test_no_name_is_taken_as_free_where_that_cannot_be_relied_on(tmp_path, name, target):
    shop = project(tmp_path, "postgres", **target)
    shop.migration("V1__table", TABLE)
    shop.migration(name, VIEW)
    assert risky_kinds(shop, name) == {"replace_view"}


def test_a_snapshot_shows_that_a_table_is_new_and_apply_checks_it(shop):
    shop.migration("V1__copy", "CREATE OR REPLACE TABLE shop.copy AS SELECT 1 AS id")
    assert risky_kinds(shop, "V1") == {"replace_table"}
    assert shop.cli("snapshot").code == 0
    assert risky_kinds(shop, "V1") == set()

    shop.db.run("CREATE TABLE shop.copy AS SELECT 7 AS id")
    assert shop.apply("V1")["status"] == "blocked"
    assert shop.db.rows("SELECT id FROM shop.copy") == [(7,)]
    assert risky_kinds(shop, "V1") == {"replace_table"}


def test_the_live_catalog_shows_a_unique_index_and_the_next_plan_can_be_approved(
    tmp_path, postgres_db
):
    postgres_db.run("CREATE TABLE stock (sku text)", "CREATE UNIQUE INDEX one ON stock (sku)")
    shop = Shop(tmp_path / "project", postgres_db)
    shop.migration("V1__tidy", "DROP INDEX CONCURRENTLY one")
    assert risky_kinds(shop, "V1") == set()

    refused = shop.apply("V1")
    assert refused["status"] == "blocked"
    assert postgres_db.rows("SELECT to_regclass('one') IS NOT NULL") == [(True,)]
    assert shop.json("plan", "V1")["impact_plan_id"] == refused["impact_plan_id"]
    shop.approve("V1")
    assert shop.apply("V1")["status"] == "applied"


@pytest.mark.parametrize(
    "between",
    [
        "\n-- dpone-impact: phase later\n",
        "CREATE INDEX CONCURRENTLY ON shop.orders (id);",
        "ALTER TYPE mood ADD VALUE 'ok';",
        "BEGIN;",
        "DO 'BEGIN COMMIT; END';",
    ],
)
@pytest.mark.parametrize(
    "start",
    [
        "SET LOCAL search_path = scratch; CREATE TABLE t ();",
        "SET LOCAL search_path = scratch; CREATE TABLE scratch.t ();",
        "CREATE TEMP TABLE t () ON COMMIT DROP;",
    ],
)
def test_a_name_stops_being_the_scripts_own_where_apply_may_commit(start, between):
    assert risks_of(changes_of(f"{start} DELETE FROM t")) == set()
    changes = changes_of(f"{start} {between} DELETE FROM t")
    assert "t" in {str(change.table) for change in changes if change.kind == "delete_rows"}


def test_code_that_multiplies_is_unknown_and_not_followed_for_ever():
    define = "CREATE FUNCTION f{0}() RETURNS int LANGUAGE sql RETURN f{1}() + f{1}();"
    sql = "".join(define.format(n, n + 1) for n in range(30)).replace("f30()", "1")
    summaries = [change.summary for change in changes_of(f"{sql} SELECT f0()")]
    assert any("more than 1000 calls" in summary for summary in summaries)


@pytest.fixture
def followed(monkeypatch):
    names = []

    def follow(inventory, migration):
        names.append(migration.name)
        following.follow_migration(inventory, migration)

    monkeypatch.setattr(earlier_files, "follow_migration", follow)
    return names


def test_judging_a_whole_history_follows_each_file_once(tmp_path, followed):
    shop, names = project(tmp_path, "postgres"), [f"V{n}__view" for n in range(1, 21)]
    for name in names:
        shop.migration(name, VIEW.replace("shop.v", name))
    gate = shop.gate()
    for name in names:
        gate.proposal(name)
    assert followed == names[:-1]


def test_judging_one_write_parses_only_the_files_that_define_its_table(tmp_path, followed):
    shop = project(tmp_path, "postgres")
    shop.migration("V1__log", "CREATE TABLE log (id int PRIMARY KEY)")
    for n in range(2, 21):
        shop.migration(f"V{n}__more", f"CREATE TABLE t{n} (); INSERT INTO log VALUES ({n})")
    assert risky_kinds(shop, "V19") == set()
    assert set(followed) == {"V1__log"}


def test_a_rule_is_found_under_the_name_that_its_table_had(tmp_path):
    shop = project(tmp_path, "postgres")
    shop.migration("V1__rule", "CREATE RULE r AS ON INSERT TO inbox DO DELETE FROM orders")
    shop.migration("V2__rename", "ALTER TABLE inbox RENAME TO mail")
    shop.migration("V3__seed", "INSERT INTO mail VALUES (1)")
    assert risky_kinds(shop, "V3") == {"delete_rows"}


def test_the_first_run_of_a_repeatable_file_makes_its_view_and_the_catalog_checks_that(shop):
    shop.migration("V1__t", TABLE)
    shop.apply("V1__t")
    shop.migration("R__v", VIEW)
    assert risky_kinds(shop, "R__v") == set()
    shop.db.run("CREATE VIEW shop.v AS SELECT 1 AS id")
    assert shop.apply("R__v")["status"] == "blocked"


def test_dropping_a_key_and_then_its_index_needs_one_approval(postgres_db, tmp_path):
    postgres_db.run("CREATE TABLE jobs (name text UNIQUE)")
    shop = Shop(tmp_path / "shop", postgres_db)
    key = "jobs_name_key"
    shop.migration("key", f"ALTER TABLE jobs DROP CONSTRAINT {key}; DROP INDEX IF EXISTS {key}")
    shop.approve("key")
    assert shop.apply("key")["status"] == "applied"


def test_an_approval_that_the_catalog_voids_says_what_it_showed(shop):
    shop.db.run("CREATE UNIQUE INDEX one_each ON shop.customers (id)")
    shop.migration("drop", "ALTER TABLE shop.orders DROP note; DROP INDEX shop.one_each")
    shop.approve("drop")
    assert "now Drops the unique index" in shop.cli("apply", "drop", "--execute").text


@pytest.mark.parametrize(("index", "status"), [("by_sku", "applied"), ("by_code", "blocked")])
def test_a_dropped_key_covers_its_own_index_and_no_other(tmp_path, postgres_db, index, status):
    postgres_db.run(
        "CREATE TABLE stock (sku text CONSTRAINT by_sku UNIQUE, code text)",
        "CREATE UNIQUE INDEX by_code ON stock (code)",
    )
    shop = Shop(tmp_path / "project", postgres_db)
    sql = f"ALTER TABLE stock DROP CONSTRAINT IF EXISTS by_sku; DROP INDEX IF EXISTS {index}"
    shop.migration("V1__tidy", sql)
    shop.approve("V1")
    assert shop.apply("V1")["status"] == status
    assert postgres_db.rows("SELECT to_regclass('by_code') IS NOT NULL") == [(True,)]
