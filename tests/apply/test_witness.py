"""What each engine says that a transaction did, and what the gate makes of it."""

import json
from contextlib import suppress

import duckdb
import pytest

from dpone_impact_dagster.changes import parse_script
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.targets import Target
from dpone_impact_dagster.targets.duckdb import DuckDBTarget
from dpone_impact_dagster.targets.postgres.session import PostgresTarget
from tests.apply.shop import run, script
from tests.shop import Shop

TABLES = (
    "CREATE SCHEMA shop",
    "CREATE TABLE shop.orders (id INT, amount BIGINT, status TEXT, note TEXT)",
    "INSERT INTO shop.orders VALUES (1, 5, 'paid', 'a'), (2, 7, 'new', NULL), (3, 9, 'new', 'c')",
    "CREATE TABLE shop.log (id INT)",
    "CREATE TABLE shop.unused (id INT)",
    "CREATE TABLE shop.codes AS SELECT 1 AS id",
    "CREATE UNIQUE INDEX codes_id ON shop.codes (id)",
    "CREATE VIEW shop.one AS SELECT 1 AS id",
)
ALTER = "ALTER TABLE shop.orders"
ON_BOTH = {
    "SELECT count(*) FROM shop.orders": [],
    "INSERT INTO shop.log VALUES (1), (2)": ["insert_rows log 2"],
    "DELETE FROM shop.orders WHERE id < 3": ["delete_rows orders 2"],
    "DELETE FROM shop.orders WHERE id < 0": [],
    "WITH gone AS (SELECT 1 AS id) DELETE FROM shop.orders WHERE id IN (SELECT id FROM gone)": [
        "delete_rows orders 1"
    ],
    "UPDATE shop.orders SET note = 'x' WHERE id = 1": ["overwrite_column orders note 1"],
    f"{ALTER} ADD COLUMN n INT; UPDATE shop.orders SET n = id": ["add_column orders n"],
    f"{ALTER} DROP COLUMN note; {ALTER} ADD COLUMN note TEXT": [
        "drop_column orders note",
        "add_column orders note",
    ],
    f"{ALTER} RENAME COLUMN note TO remark": ["rename_column orders note"],
    f"{ALTER} ALTER COLUMN amount TYPE INT": ["change_type orders amount"],
    "ALTER TABLE shop.unused ALTER COLUMN id TYPE BIGINT": ["change_type unused id"],
    f"{ALTER} ALTER COLUMN id SET NOT NULL": ["set_not_null orders id"],
    f"{ALTER} RENAME TO sales": ["rename_table orders"],
    f"CREATE TABLE shop.b (id INT); {ALTER} RENAME TO a; ALTER TABLE shop.b RENAME TO orders": [
        "cutover orders",
        "create_table orders",
    ],
    "DROP TABLE shop.log; CREATE TABLE shop.log (id INT)": [
        "replace_table log",
        "create_table log",
    ],
    "CREATE TABLE shop.mine (id INT); DROP TABLE shop.mine": [],
    "CREATE TEMP TABLE log (id INT); INSERT INTO log VALUES (1); DELETE FROM log": [],
    "COMMENT ON TABLE shop.log IS 'x'; DROP VIEW shop.one": ["drop_view one"],
}
DUCKDB = {
    "TRUNCATE shop.orders": ["delete_rows orders 3"],
    "DROP INDEX shop.codes_id": ["drop_constraint codes"],
    "PREPARE p AS UPDATE shop.orders SET amount = 0; EXECUTE p": ["overwrite_column orders amount"],
    "EXPLAIN ANALYZE DELETE FROM shop.orders": ["delete_rows orders 3"],
    "CREATE OR REPLACE TABLE shop.log AS FROM shop.orders": [
        "replace_table log",
        "create_table log",
    ],
}
LOOKUP = f"CREATE TABLE shop.kinds (id INT PRIMARY KEY); {ALTER} ADD kind INT REFERENCES shop.kinds"
NEW_LOOKUP = ["add_column orders kind", "create_table kinds"]
REWRITE = f"{ALTER} ADD COLUMN r float DEFAULT random()"
RUN = "DO $$ BEGIN EXECUTE lower('{}'); END $$"
POSTGRES = {
    LOOKUP: NEW_LOOKUP,
    f"{LOOKUP}; TRUNCATE shop.kinds CASCADE": ["truncate_table orders", *NEW_LOOKUP],
    REWRITE: ["add_column orders r"],
    f"{REWRITE}; TRUNCATE shop.orders": ["truncate_table orders", "add_column orders r"],
    f"TRUNCATE shop.orders; {REWRITE}": ["truncate_table orders", "add_column orders r"],
    "TRUNCATE shop.orders; INSERT INTO shop.orders SELECT generate_series(1, 9)": [
        "truncate_table orders",
        "insert_rows orders 9",
    ],
    f"DO $$ BEGIN {ALTER} ADD n INT; UPDATE shop.orders SET n = 0; END $$": ["add_column orders n"],
    RUN.format("UPDATE shop.orders SET amount = 0"): ["overwrite_rows orders 3"],
    RUN.format(f"{ALTER} ALTER amount TYPE bigint USING 0"): ["overwrite_rows orders"],
    f"DO $$ BEGIN {ALTER} ADD CHECK (id > 0); END $$": ["add_constraint orders id"],
    "DROP INDEX shop.codes_id": ["drop_constraint codes id"],
    "CREATE OR REPLACE VIEW shop.one AS SELECT 2 AS id": ["replace_view one"],
    "CREATE PUBLICATION p FOR TABLE shop.log": ["add_constraint log"],
    "SET LOCAL track_counts = off; DELETE FROM shop.orders": ["overwrite_rows orders"],
}


class Undone(Exception):
    pass


def witnessed(target, sql):
    with suppress(Undone), target.transaction():
        witness = target.witness()
        for step in migration_steps(parse_script(sql, "m", target.dialect.engine)):
            with witness.watching(step):
                target.execute(step.sql)
        changes = witness.changes()
        raise Undone
    facts = ((c.kind, c.table.name, c.column, c.rows) for c in changes)
    return [" ".join(str(fact) for fact in some if fact is not None) for some in facts]


@pytest.fixture(params=["duckdb", "postgres"])
def database(request):
    database = request.getfixturevalue(f"{request.param}_db")
    database.run(*TABLES)
    return database


@pytest.fixture
def project(postgres_db, tmp_path):
    postgres_db.run(*TABLES)
    return Shop(tmp_path / "project", postgres_db)


def trigger(project, when, body):
    project.db.run(
        "CREATE FUNCTION shop.react() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$ BEGIN {body}; RETURN NEW; END $$",
        f"CREATE {when} FOR EACH ROW EXECUTE FUNCTION shop.react()",
    )


PURGE_ON_LOG = ("TRIGGER t AFTER INSERT ON shop.log", "DELETE FROM shop.orders WHERE id > 1")
LOG = "INSERT INTO shop.log VALUES (1);"


def without_witness(monkeypatch):
    for kind in (DuckDBTarget, PostgresTarget):
        monkeypatch.setattr(kind, "witness", Target.witness)


def orders(project):
    return project.db.rows("SELECT id, amount FROM shop.orders ORDER BY id")


def test_the_engine_tells_what_each_transaction_did(database):
    expected = ON_BOTH | (DUCKDB if database.engine == "duckdb" else POSTGRES)
    with database.open() as target:
        assert {sql: witnessed(target, sql) for sql in expected} == expected


@pytest.mark.skipif(duckdb.__version__ < "2", reason="triggers came with DuckDB 2.0")
def test_duckdb_is_followed_into_triggers_and_nested_writes(duckdb_db):
    duckdb_db.run(
        *TABLES,
        "CREATE TRIGGER a AFTER INSERT ON shop.log FOR EACH STATEMENT"
        " INSERT INTO shop.unused VALUES (1)",
        "CREATE TRIGGER b AFTER INSERT ON shop.unused FOR EACH STATEMENT"
        " UPDATE shop.orders SET note = 'x'",
    )
    nested = "CREATE TABLE c AS WITH gone AS (DELETE FROM shop.orders RETURNING id) FROM gone"
    with duckdb_db.open() as target:
        assert witnessed(target, LOG) == [
            "insert_rows log 1",
            "overwrite_column orders note",
            "insert_rows unused 1",
        ]
        assert witnessed(target, nested) == ["delete_rows orders 3", "create_table c"]


def test_what_another_session_does_meanwhile_is_not_ours(postgres_db):
    postgres_db.run(*TABLES)
    with postgres_db.open() as target, target.transaction():
        witness = target.witness()
        postgres_db.run("DROP TABLE shop.unused", "DELETE FROM shop.orders", "TRUNCATE shop.log")
        target.execute("INSERT INTO shop.log VALUES (1)")
        assert [change.kind for change in witness.changes()] == ["insert_rows"]


def test_the_ledger_keeps_the_counts(database):
    assert run(database, script(database, f"{LOG} DELETE FROM shop.orders")).status == "applied"
    rows = database.rows(
        "SELECT detail FROM dpone_impact.ledger WHERE event = 'done' ORDER BY entry"
    )
    counts = [(c["kind"], c["rows"]) for c in json.loads(rows[-1][0])["changes"]]
    assert counts == [("insert_rows", 1), ("delete_rows", 3)]


@pytest.mark.parametrize(
    "when",
    [PURGE_ON_LOG[0], "CONSTRAINT TRIGGER t AFTER INSERT ON shop.log INITIALLY DEFERRED"],
)
def test_harm_beyond_the_plan_is_undone_and_can_then_be_approved(project, when):
    trigger(project, when, PURGE_ON_LOG[1])
    project.migration("log", LOG)
    first, before = project.json("plan", "log"), orders(project)
    refused = project.apply("log")
    assert refused["blockers"] == ["migration.exceeds_plan:shop.orders"]
    said = refused["findings"]["blockers"][0]["message"]
    assert all(words in said for words in ("2 rows", "data_destructive", "margin (finance)"))
    assert (orders(project), project.db.rows("SELECT * FROM shop.log")) == (before, [])

    second = project.json("plan", "log")
    assert second["impact_plan_id"] != first["impact_plan_id"]
    assert {consumer["id"] for consumer in second["impacted_consumers"]} == {"margin", "lookup"}
    assert "schema_impact.approval_required:data_destructive" in project.apply("log")["blockers"]
    project.approve("log")
    assert (project.apply("log")["status"], orders(project)) == ("applied", before[:1])


def test_an_approval_to_lose_one_thing_is_none_to_lose_another(project):
    trigger(project, *PURGE_ON_LOG)
    project.policy(approval={"carry_over": True})
    project.migration("drop", f"{LOG} {ALTER} DROP COLUMN note")
    project.approve("drop")
    assert project.apply("drop")["blockers"] == ["migration.exceeds_plan:shop.orders"]
    stale = project.cli("apply", "drop", "--execute")
    assert stale.code == 2
    assert "now Deletes rows from shop.orders" in stale.text
    assert len(orders(project)) == 3


def test_a_started_migration_takes_the_new_plan_and_goes_on(project):
    trigger(project, *PURGE_ON_LOG)
    project.migration(
        "two",
        "-- dpone-impact: phase a\nDELETE FROM shop.orders WHERE id = 0;\n"
        "-- dpone-impact: phase b\nINSERT INTO shop.codes VALUES (2);",
    )
    project.db.run(
        "CREATE RULE r AS ON INSERT TO shop.codes DO ALSO UPDATE shop.log SET id = 0",
        "ALTER TABLE shop.log DISABLE TRIGGER t",
        LOG,
    )
    project.approve("two")
    refused = project.apply("two")
    assert (refused["stage"], refused["blockers"]) == (
        "partial",
        ["migration.exceeds_plan:shop.log"],
    )
    assert project.apply("two")["status"] == "blocked"
    project.approve("two")
    assert project.apply("two")["status"] == "applied"


def test_observe_mode_only_records_it(project):
    trigger(project, *PURGE_ON_LOG)
    project.policy(mode="observe")
    project.migration("log", LOG)
    result = project.apply("log")
    assert result["status"] == "applied"
    assert "migration.exceeds_plan:shop.orders" in result["warnings"]
    assert [(c["kind"], c["rows"]) for c in result["witnessed"]][-1] == ("delete_rows", 2)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("NEW.amount := 0", "blocked"),
        ("NEW.n := NEW.n + 1", "applied"),
        ("IF (CASE WHEN true THEN true END) THEN NEW.n := 1; NEW.Amount = 0; END IF", "blocked"),
        ("NEW.n := 1; SELECT 0 INTO NEW.amount", "blocked"),
        ("SELECT 1 INTO NEW.n", "applied"),
        ("DECLARE r record := NEW; BEGIN r.amount := 0; RETURN r; END", "blocked"),
    ],
)
def test_a_backfill_may_set_off_a_trigger_that_leaves_older_columns_alone(project, body, status):
    trigger(project, "TRIGGER t BEFORE UPDATE ON shop.orders", body)
    project.migration("fill", f"{ALTER} ADD COLUMN n INT; UPDATE shop.orders SET n = id")
    before = orders(project)
    assert (project.apply("fill")["status"], orders(project)) == (status, before)


def test_a_partition_is_judged_as_a_part_of_its_table(project):
    project.db.run(
        "CREATE TABLE shop.events (id INT) PARTITION BY RANGE (id)",
        "CREATE TABLE shop.events_1 PARTITION OF shop.events FOR VALUES FROM (0) TO (9)",
        "INSERT INTO shop.events VALUES (1), (2)",
    )
    project.add_consumer("funnel", "growth", "id", dataset="shop.events")
    project.migration("1_delete", "DELETE FROM shop.events WHERE id = 1")
    project.approve("1_delete")
    assert project.apply("1_delete")["status"] == "applied"
    project.migration("2_drop", "DROP TABLE shop.events_1")
    project.approve("2_drop")
    assert "funnel (growth)" in project.cli("apply", "2_drop", "--execute").text


@pytest.mark.parametrize("older_release", [False, True])
def test_what_an_earlier_phase_made_is_the_migrations_own(
    database, tmp_path, monkeypatch, older_release
):
    project = Shop(tmp_path / "project", database)
    project.migration(
        "own",
        f"""
        -- dpone-impact: phase make
        CREATE TABLE shop.work (id INT); INSERT INTO shop.work VALUES (1);
        ALTER TABLE shop.work RENAME TO stage;
        {ALTER} ADD COLUMN n INT; {ALTER} RENAME COLUMN n TO m;
        -- dpone-impact: phase use
        UPDATE shop.orders SET m = id; DELETE FROM shop.stage;
        -- dpone-impact: phase tidy
        DROP TABLE shop.stage;
        """,
    )
    with monkeypatch.context() as patch:
        if older_release:
            without_witness(patch)
        assert project.apply("own", "--phase", "make")["status"] == "phase_applied"
    assert project.apply("own")["status"] == "applied"


def test_a_script_can_still_choose_its_isolation_level(project):
    project.migration("log", f"BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; {LOG} COMMIT;")
    assert project.apply("log")["status"] == "applied"


def test_code_that_commits_by_itself_needs_approval_and_is_said_to_have_gone_unseen(project):
    project.migration("batch", f"DO $$ BEGIN {LOG} COMMIT; END $$")
    assert len(project.apply("batch")["blockers"]) == len(Risk)
    project.approve("batch")
    result = project.apply("batch")
    assert (result["status"], "migration.unwitnessed" in result["warnings"]) == ("applied", True)


def test_a_rehearsal_shows_what_the_engine_did(tmp_path):
    project = Shop(tmp_path / "project")
    project.migration("purge", "PREPARE p AS DELETE FROM shop.orders; EXECUTE p")
    shown = project.cli("rehearse", "purge", "--sample-rows", "10").text
    assert "Deletes rows from shop.orders (2 rows)" in shown
