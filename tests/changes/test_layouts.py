"""The folders, directives and placeholders of other migration tools."""

import json

import pytest

from dpone_impact_dagster.changes import parse_script, read_migration
from dpone_impact_dagster.changes.formats.scripts import first_release_id
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import short
from tests.engines import new_duckdb
from tests.shop import ADD_CHANNEL, DROP_NOTE, Shop, cli, write

SEED = "COPY towns (id, name) FROM stdin;\n1\tL'Aquila; -- old\n2\t\\N\n\\.\nANALYZE towns;\n"


def lay_out(shop, *names):
    for number, name in enumerate(names):
        write(shop.root / "migrations" / name, f"CREATE TABLE shop.t (c{number} int);")


def listed(shop):
    return list(shop.gate().project.migrations())


def warned(shop):
    return [warning["code"] for warning in shop.json("status")["warnings"]]


def test_init_finds_prismas_folders_and_passes_over_a_loose_script(tmp_path):
    top = tmp_path / "db" / "history"
    write(top / "migration_lock.toml", 'provider = "postgresql"')
    for name in ("10_b/migration.sql", "9_a/migration.sql", "init/migration.sql"):
        write(top / name, "SELECT 1")
    write(top / "init" / "seed.sql", "SELECT 2")
    found = cli("init", "--engine", "postgres", "--format", "json", cwd=tmp_path).json
    assert found["migrations"] == ["10_b", "9_a", "init"]
    assert [w["code"] for w in found["warnings"]] == ["migration.passed_over:seed.sql"]


def test_diesel_leaves_the_dashes_out_of_a_version_and_that_order_is_waited_in(shop):
    lay_out(shop, "20230105120000_a/up.sql", "2023-02-01-090000_b/up.sql", "notes.sql")
    assert listed(shop) == ["20230105120000_a", "2023-02-01-090000_b"]
    assert [m["state"] for m in shop.json("status")["migrations"]] == ["pending", "waiting"]
    assert shop.gate().proposal(shop.root / "migrations/20230105120000_a").name == listed(shop)[0]


def test_one_such_folder_does_not_hide_the_plain_scripts(shop):
    lay_out(shop, "1_a.sql", "2_b/up.sql", "3_c.sql")
    assert listed(shop) == ["1_a", "2_b", "3_c"]


def test_drizzle_runs_what_its_journal_lists_in_that_order(shop):
    lay_out(shop, "0000_a.sql", "0001_zebra.sql", "0001_ant.sql", "0002_stray.sql")
    entries = [{"tag": tag} for tag in ("0000_a", "0001_zebra", "0001_ant")]
    journal = write(shop.root / "migrations/meta/_journal.json", json.dumps({"entries": entries}))
    assert listed(shop) == ["0000_a", "0001_zebra", "0001_ant"]
    assert "journal does not list it" in shop.cli("apply", "0002_stray", "--execute").text
    write(journal, "{}")
    assert "expected Drizzle's journal" in shop.cli("status").text


def test_a_breakpoint_ends_a_statement():
    script = parse_script("SELECT 1\n--> statement-breakpoint\nSELECT 2", "x", "postgres")
    assert [statement.sql for statement in script.statements] == ["SELECT 1", "SELECT 2"]


def test_callbacks_and_programs_are_named_and_never_run(shop):
    callbacks = ["createSchema.sql", "beforeCreateSchema.sql", "afterMigrate__re-grant all.sql"]
    lay_out(shop, "V1__a.sql", "V2__fill.java", "V3__c.sql", "V4__d.sql", *callbacks)
    assert listed(shop) == ["V1__a", "V3__c", "V4__d"]
    assert len(warned(shop)) == 4
    code = "migration.in_code:V2__fill.java"
    assert [code in shop.json("plan", v)["warnings"] for v in listed(shop)] == [False, True, False]


@pytest.mark.parametrize(
    ("condition", "runs"),
    [
        ("false", False),
        ("TRUE", True),
        ("${stage}==dev", False),
        ("(${stage}==dev || ${stage}==live) && ${stage}!=test", True),
    ],
)
def test_should_execute_decides_whether_a_file_is_a_migration(shop, condition, runs):
    shop.target(placeholders={"stage": "live"})
    lay_out(shop, "V1__a.sql")
    write(shop.root / "migrations/V1__a.sql.conf", f"# why\r\nshouldExecute = {condition}\r\n")
    assert listed(shop) == ["V1__a"] * runs


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("shouldExecute=${stage}==dev", "has no value"),
        ("shouldExecute=maybe", "expected true, false"),
        ("executeInTransacton=false", "executeInTransaction"),
        ("encoding=klingon", "cannot be read as klingon"),
        ("encoding=utf-8\nencoding=utf-8", "given twice"),
    ],
)
def test_a_conf_file_that_is_not_understood_stops_its_script(shop, text, said):
    lay_out(shop, "V1__a.sql")
    write(shop.root / "migrations/V1__a.sql.conf", text)
    [row] = shop.json("status")["migrations"]
    assert row["state"] == "unreadable"
    assert said in row["note"]


def alone(migration):
    return [s.autocommit for s in (*migration.statements, *migration.rollback)]


@pytest.mark.parametrize(
    ("top", "middle", "expected"),
    [
        ("-- +goose Up", "-- +goose Down", [False, False]),
        ("-- +goose Up\n-- +goose NO TRANSACTION", "-- +goose Down", [True, True]),
        ("-- migrate:up transaction:false", "-- migrate:down", [True, False]),
        ("-- migrate:up", "-- migrate:down transaction:false", [False, True]),
        ("-- +migrate Up notransaction", "-- +migrate Down", [True, False]),
        ("---- tern: disable-tx ----", "---- create above / drop below ----", [True, True]),
        ("-- dpone-impact: no transaction", "-- dpone-impact: phase b", [True, True]),
        ("", "-- dpone-impact: phase b\n-- dpone-impact: no-transaction", [False, True]),
        (
            "-- dpone-impact: phase main\n-- dpone-impact: no transaction",
            "-- dpone-impact: phase b",
            [True, False],
        ),
    ],
)
def test_no_transaction_covers_what_its_tool_means(top, middle, expected):
    text = f"{top}\nSELECT 1;\n{middle}\nSELECT 2;"
    assert alone(parse_script(text, "x", "postgres")) == expected


@pytest.mark.parametrize(
    ("script", "sidecar", "text"),
    [
        ("V1__a.sql", "V1__a.sql.conf", "executeInTransaction=false"),
        ("1_a/up.sql", "1_a/metadata.toml", "run_in_transaction = false"),
    ],
)
def test_a_file_beside_the_script_can_say_no_transaction(tmp_path, script, sidecar, text):
    write(tmp_path / sidecar, text)
    assert alone(read_migration(write(tmp_path / script, "SELECT 1"), "postgres")) == [True]


def test_no_transaction_needs_a_new_approval_and_keeps_what_ran_before_a_failure(shop):
    sql = f"{DROP_NOTE}\nINSERT INTO shop.orders (id) VALUES ('x');"
    shop.migration("V1", sql)
    shop.approve("V1")
    pack_id = shop.json("plan", "V1")["pack_id"]
    shop.migration("V1", f"-- +goose NO TRANSACTION\n{sql}")
    assert (shop.json("plan", "V1")["pack_id"], shop.cli("gate", "V1").code) == (pack_id, 2)
    shop.approve("V1")
    assert shop.apply("V1")["status"] == "failed"
    assert "note" not in shop.columns()


def test_inline_rows_are_loaded_as_they_stand(tmp_path, postgres_db):
    shop = Shop(tmp_path / "shop", postgres_db)
    shop.migration("V1", f"CREATE TABLE towns (id int, name text);\n{SEED}")
    assert shop.apply("V1")["status"] == "applied"
    assert postgres_db.rows("TABLE towns") == [(1, "L'Aquila; -- old"), (2, None)]


@pytest.mark.parametrize("rest", ["\n1\tx\n", " DROP TABLE t;\n1\tx\n\\.\n"])
def test_inline_rows_must_start_on_a_new_line_and_end(rest):
    with pytest.raises(InputError, match="line 1: COPY … FROM stdin needs its rows"):
        parse_script(f"COPY t FROM stdin;{rest}", "x", "postgres")


@pytest.mark.parametrize(
    ("sql", "blocked"),
    [
        ("DROP TABLE ${area}.t", True),
        ("DROP TABLE t_${area}", True),
        ('DROP TABLE "${area}".t', True),
        ("SELECT 'in ${area}'", True),
        ("DO $$ BEGIN DROP TABLE {{ .area }}.t; END $$", True),
        ("DROP TABLE {{area}}.t", True),
        ("SELECT '$5 {a}', '{{1,2},{3,4}}', 'Hi {{name}}', $${a}$$ /* ${area} */, 1", False),
        ("-- dpone-impact: no placeholders\nSELECT '${area}'", False),
    ],
)
def test_a_placeholder_without_a_value_blocks_the_script(tmp_path, sql, blocked):
    path = write(tmp_path / "V1.sql", sql)
    codes = [finding.code for finding in read_migration(path, "postgres").blockers]
    assert codes == ["migration.placeholder_unfilled:area"] * blocked
    assert not read_migration(path, "postgres", {"AREA": "north"}).blockers


def test_the_filled_sql_is_what_is_approved_and_run(shop):
    shop.migration("V1", 'ALTER TABLE shop.orders DROP COLUMN "${column}";')
    assert shop.apply("V1")["status"] == "blocked"
    shop.target(placeholders={"column": "amount"})
    shop.approve("V1")
    shop.target(placeholders={"column": "note"})
    assert shop.apply("V1")["status"] == "blocked"
    shop.approve("V1")
    assert shop.apply("V1")["status"] == "applied"
    assert shop.columns() == ["id", "amount", "status"]


def test_an_environment_follows_one_that_has_other_values(shop):
    def values(name):
        (shop.root / name).mkdir()
        connection = new_duckdb(shop.root / name).settings
        return {
            "targets": {"warehouse": {"placeholders": {"name": name}, "connection": connection}}
        }

    shop.configure(environments={"test": values("a"), "live": values("b") | {"after": "test"}})
    shop.migration("V1", "CREATE TABLE ${name} (id int);")
    assert shop.apply("V1", "--environment", "live")["status"] == "blocked"
    assert shop.apply("V1", "--environment", "test")["status"] == "applied"
    assert shop.apply("V1", "--environment", "live")["status"] == "applied"


def states(shop):
    return {row["migration"]: row["state"] for row in shop.json("status")["migrations"]}


@pytest.mark.parametrize("sql", [SEED, "SELECT '${area}'", "SELECT '${other}'"])
def test_what_the_first_release_recorded_does_not_look_edited(shop, sql):
    shop.settings["targets"] = {"warehouse": {"type": "postgres", "placeholders": {"area": "x"}}}
    shop.configure()
    shop.migration("V1", sql)
    shop.gate().history.add(RecordKind.MARKED, "V1", first_release_id(sql, "postgres"))
    assert states(shop) == {"V1": "marked_applied"}
    assert not shop.gate().proposal("V1").migration.blockers


def test_the_one_folder_that_the_first_release_could_run_keeps_its_name(shop):
    script = shop.migration("migration", ADD_CHANNEL)
    shop.cli("mark-applied", "migration", "--by", "ana", "--reason", "ran by hand")
    script.unlink()
    write(shop.root / "migrations/1_a/migration.sql", ADD_CHANNEL)
    write(shop.root / "migrations/2_b/migration.sql", DROP_NOTE)
    assert states(shop) == {"migration": "marked_applied", "2_b": "pending"}


def test_correcting_the_engine_is_no_edit(shop):
    shop.migration("V1", ADD_CHANNEL)
    shop.cli("mark-applied", "V1", "--by", "ana", "--reason", "ran by hand")
    shop.settings["targets"] = {"warehouse": {"type": "postgres"}}
    shop.configure()
    assert states(shop) == {"V1": "marked_applied"}
    shop.migration("V1", DROP_NOTE)
    assert states(shop) == {"V1": "edited"}


@pytest.mark.parametrize(
    ("sql", "released"),
    [
        (SEED, "a46239d99dcb"),
        ("SELECT '${area}'", "3e103c181673"),
        ("SELECT 1\n--> statement-breakpoint\nSELECT 2", "13ae49939bd3"),
    ],
)
def test_the_first_releases_ids_are_those_that_it_really_gave(sql, released):
    assert short(first_release_id(sql, "postgres")) == released
