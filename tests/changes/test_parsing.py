"""The details of actions, on which probes and crash recovery rely."""

import pytest

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes import parse_statement
from dpone_impact_dagster.model.tables import TableName
from tests.changes.examples import changes_of, risks_of

T, U = TableName("t", "s"), TableName("u", "s")


@pytest.mark.parametrize(
    ("engine", "sql", "expected"),
    [
        (
            "postgres",
            "ALTER TABLE s.t ADD IF NOT EXISTS a numeric(9, 2) DEFAULT 1 + 1 NOT NULL UNIQUE",
            act.AddColumn(
                T, act.ColumnDefinition("a", "numeric(9, 2)", True, "1 + 1", unique=True), True
            ),
        ),
        (
            "postgres",
            "ALTER TABLE s.t ALTER a TYPE timestamp(3) with time zone USING a::timestamptz",
            act.ChangeType(T, "a", "timestamp(3) with time zone", "a::timestamptz"),
        ),
        (
            "postgres",
            'ALTER TABLE s.t ADD CONSTRAINT k PRIMARY KEY (a, "B")',
            act.AddConstraint(T, "primary key", ("a", "B"), "k"),
        ),
        (
            "postgres",
            "CREATE UNIQUE INDEX CONCURRENTLY i ON s.t USING btree (lower(a) DESC, b) WHERE b > 0",
            act.CreateIndex(T, "i", ("lower(a)", "b"), True, "b > 0", concurrently=True),
        ),
        ("postgres", "ALTER TABLE s.t RENAME TO u", act.RenameTable(T, U)),
        (
            "postgres",
            "UPDATE s.t SET a = 0 WHERE a IS NULL RETURNING a",
            act.Update(T, ("a",), "a IS NULL", fills_nulls=True),
        ),
        ("duckdb", "INSERT INTO s.t (a) FROM s.u", act.Insert(T, ("a",), "FROM s.u")),
        ("duckdb", "INSERT INTO s.t VALUES (1)", act.Insert(T)),
        (
            "clickhouse",
            "ALTER TABLE s.t DELETE WHERE a = 1 SETTINGS mutations_sync = 2",
            act.Delete(T, "a = 1"),
        ),
        (
            "clickhouse",
            "ALTER TABLE s.t MODIFY COLUMN a Nullable(Int8) CODEC(ZSTD)",
            act.ChangeType(T, "a", "Nullable(Int8)"),
        ),
        (
            "clickhouse",
            "CREATE TABLE s.u AS s.t ENGINE = ReplacingMergeTree(v) PARTITION BY toYear(d) "
            "ORDER BY (a, f(b, c)) TTL d + INTERVAL 1 DAY SETTINGS index_granularity = 1",
            act.CreateTable(
                U,
                like=T,
                engine="ReplacingMergeTree(v)",
                order_by=("a", "f(b, c)"),
                partition_by="toYear(d)",
                ttl="d + INTERVAL 1 DAY",
            ),
        ),
    ],
)
def test_an_action_keeps_the_statements_own_text(engine, sql, expected):
    assert parse_statement(sql, engine) == (expected,)


def test_what_was_read_before_an_unreadable_clause_is_kept():
    dropped, rest = parse_statement("ALTER TABLE s.t DROP a, FROBNICATE", "postgres")
    assert dropped == act.DropColumn(T, "a")
    assert isinstance(rest, act.Unknown)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'open",
        "SELECT (1",
        "SELECT 1)",
        "SELECT 1 /* open",
        'DROP TABLE ""',
        "ALTER TABLE t",
        "ALTER TABLE t ADD a",
        "SELECT " + "(" * 5000 + ")" * 5000,
        "EXPLAIN ANALYZE " + "WITH a AS (" * 5000,
    ],
    ids=lambda sql: sql[:20],
)
def test_damaged_sql_is_unknown(sql):
    assert isinstance(parse_statement(sql, "postgres")[-1], act.Unknown)


@pytest.mark.parametrize(
    ("command", "is_read"),
    [
        ("format('SELECT $1.%I::text, %L', a, b) INTO c USING d", True),
        ("format('SELECT %s', a)", False),
        ("format('SELECT %I()', a)", False),
        ("format('SELECT %Ilower(1)', a)", False),
        ("format('SELECT * FROM %I', a)", False),
        ("format('DELETE FROM %I', a)", False),
        ("format('SELECT ''%L''', a)", False),
        ("format('SELECT 1 /* %L */', a)", False),
        ("format('SELECT %L', a) || b", False),
        ("format('SELECT 1' || b, a)", False),
    ],
)
def test_a_formatted_command_is_read_only_where_no_argument_can_make_it_harmful(command, is_read):
    changes = changes_of(f"DO $$ BEGIN EXECUTE {command}; END $$", "postgres")
    assert bool(risks_of(changes)) != is_read
