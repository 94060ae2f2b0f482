import pytest

from dpone_impact_dagster.changes import (
    declared_engine,
    is_migration_file,
    migration_name,
    natural_key,
    parse_script,
    read_migration,
)
from dpone_impact_dagster.changes.formats import scripts
from dpone_impact_dagster.model.errors import InputError

PHASED = """\
-- dpone-impact: engine postgres
-- dpone-impact: phase expand
ALTER TABLE t ADD größe int;
-- dpone-impact: validate
SELECT 1 FROM t WHERE größe <> size;
-- dpone-impact: phase contract
ALTER TABLE t DROP size;
-- dpone-impact: rollback
ALTER TABLE t DROP größe;
"""


def parse(text, engine="postgres"):
    return parse_script(text, "change", engine)


def sql(statements):
    return [statement.sql for statement in statements]


def test_markers_sort_statements_into_phases_validations_and_a_rollback():
    migration = parse(PHASED, engine=None)
    expand, contract = migration.phases
    assert (migration.engine, expand.name, contract.name) == ("postgres", "expand", "contract")
    assert [(s.number, s.line) for s in (*expand.operations, *expand.validations)] == [
        (1, 3),
        (2, 5),
    ]
    assert sql(migration.rollback) == ["ALTER TABLE t DROP größe"]
    assert migration.rollback_until == "contract"


def test_markers_count_in_the_id_and_other_comments_between_statements_do_not():
    original = parse(PHASED).pack_id
    assert parse(f"-- reviewed\n\n{PHASED}\n").pack_id == original
    assert parse(PHASED.replace("-- dpone-impact: validate\n", "")).pack_id != original
    assert parse("SELECT 1").pack_id != parse("SELECT 1", "duckdb").pack_id


def test_a_marker_inside_a_string_is_text():
    migration = parse("SELECT '\n-- dpone-impact: rollback\n'; DROP TABLE t")
    assert (len(migration.phases[0].operations), migration.rollback) == (2, ())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-- dpone-impact: phaze a", "line 1: unknown marker 'phaze a'"),
        ("DROP TABLE\n-- dpone-impact: phase a\nt", "line 2: this marker stands inside"),
        ("-- dpone-impact: phase a\n-- dpone-impact: phase a", "given twice"),
        ("-- dpone-impact: rollback\n-- dpone-impact: phase a", "must come last"),
        ("-- dpone-impact: rollback until b", "no phase 'b'"),
        ("-- dpone-impact: engine duckdb", "marked for duckdb"),
        ("DROP TABLE t;\n-- migrate:up", "before the up marker"),
        ("SELECT 1;\nALTER TABLE t DROP\xa0a", r"line 2: the invisible character U\+00A0"),
        ("UPDATE t SET a = 1\0 WHERE a IS NULL", "line 1: a NUL character"),
        ("-- +goose ENVSUB ON", "ENVSUB"),
        ("SELECT " + "(" * 201, "nested more than 200"),
        ("".join(f"-- dpone-impact: phase p{n}\n" for n in range(101)), "limit of 100 phases"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_script_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


def test_a_script_past_the_size_limit_is_refused():
    with pytest.raises(InputError, match="limit of 16 MB"):
        parse(" " * (scripts.MAX_SCRIPT_CHARACTERS + 1))


def test_a_script_with_no_statement_says_so():
    assert [warning.code for warning in parse("-- to do").warnings] == ["migration.empty"]


@pytest.mark.parametrize(
    ("up", "down"),
    [
        ("-- migrate:up transaction:false", "-- migrate:down"),
        ("-- +goose Up\n-- +goose StatementBegin", "-- +goose StatementEnd\n-- +goose Down"),
        ("-- +migrate Up", "-- +migrate Down"),
        ("", "---- create above / drop below ----"),
        ("", "-- //@UNDO"),
    ],
)
def test_the_down_part_of_another_tool_is_the_rollback(up, down):
    migration = parse(f"{up}\nCREATE TABLE t ()\n{down}\nDROP TABLE t;")
    assert sql(migration.phases[0].operations) == ["CREATE TABLE t ()"]
    assert sql(migration.rollback) == ["DROP TABLE t"]


def test_a_folder_yields_its_up_migrations_in_natural_order(tmp_path):
    ups = ["V1__a.sql", "V1.1__b.sql", "V2__c.SQL", "V10__d.sql", "R__views.sql"]
    others = ["U2__c.sql", "B5__base.sql", "afterMigrate.sql", "3_x.down.sql", ".V3__e.sql", "a.md"]
    for name in ups + others:
        (tmp_path / name).write_text("SELECT 1")
    (tmp_path / "connection.json").write_text('{"type": "duckdb"}')
    found = [path for path in tmp_path.iterdir() if is_migration_file(path)]
    assert [p.name for p in sorted(found, key=lambda p: natural_key(migration_name(p)))] == ups


def test_a_down_file_is_never_read_as_a_migration(tmp_path):
    for name in ("3_x.up.sql", "3_x.down.sql"):
        (tmp_path / name).write_text("SELECT 1")
    assert read_migration(tmp_path / "3_x.up.sql", "duckdb").name == "3_x"
    with pytest.raises(InputError, match="undoes a migration"):
        read_migration(tmp_path / "3_x.down.sql", "duckdb")


def test_a_pack_that_was_cut_short_is_reported_and_not_passed_over(tmp_path):
    path = tmp_path / "orders.json"
    path.write_text('{"schema_version": "dpone.schema_migration_pack.v1", "ddl": [')
    assert is_migration_file(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_script_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    path = tmp_path / "my änderung.sql"
    path.write_bytes(f"-- a first line\n{PHASED}".replace("\n", line_end).encode(encoding))
    assert declared_engine(path) == "postgres"
    assert read_migration(path).pack_id == parse(PHASED).pack_id
