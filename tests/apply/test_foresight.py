"""A loss is seen before the first statement however it is written, and sound SQL is let through."""

import pytest

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.targets import SqlError
from tests.apply.shop import codes, ids, run, said, script

ALTER = "ALTER TABLE shop.orders"
ROUNDS = "probe.values_changed:shop.orders.amount"


def replacing(engine, fill, layout="MergeTree"):
    """A script that puts a table with a whole-numbered amount in the place of shop.orders."""
    stored = f" ENGINE = {layout} ORDER BY id" if engine == "clickhouse" else ""
    return (
        f"CREATE TABLE shop.next (id BIGINT, amount INTEGER){stored};"
        f"INSERT INTO shop.next {fill};"
        "DROP TABLE shop.orders; ALTER TABLE shop.next RENAME TO orders"
    )


def test_a_cast_is_probed_whatever_comes_before_it(postgres):
    for sql, label in [
        (f"{ALTER} ALTER amount DROP NOT NULL, ALTER amount TYPE int", "orders.amount"),
        (f"{ALTER} ALTER amount SET NOT NULL, ALTER amount TYPE int", "orders.amount"),
        (f"{ALTER} DROP CONSTRAINT IF EXISTS c, ALTER amount TYPE int", "orders.amount"),
        (f"{ALTER} SET (fillfactor = 90); {ALTER} ALTER amount TYPE int", "orders.amount"),
        (f"{ALTER} RENAME amount TO total; {ALTER} ALTER total TYPE int", "orders.total"),
        (f"{ALTER} RENAME TO sales; ALTER TABLE shop.sales ALTER amount TYPE int", "sales.amount"),
        (
            f"DO $$ BEGIN IF true THEN {ALTER} ALTER amount TYPE int; END IF; END $$",
            "orders.amount",
        ),
    ]:
        outcome = run(postgres, sql, execute=False)
        assert codes(outcome.blockers) == [f"probe.values_changed:shop.{label}"], sql


def test_any_query_that_fills_a_replacement_is_probed(shop):
    for fill, refused in [
        ("SELECT DISTINCT id, amount FROM shop.orders", True),
        ("SELECT id, coalesce(amount, 0) FROM shop.orders", True),
        ("(SELECT id, amount FROM shop.orders)", True),
        ("WITH o AS (SELECT id, amount FROM shop.orders) SELECT * FROM o", True),
        ("SELECT id, amount::INTEGER FROM shop.orders JOIN (SELECT 1 AS k) s ON k = id", True),
        ("SELECT id, amount::INTEGER FROM shop.orders JOIN (SELECT 2 AS k) s ON k = id", False),
        ("SELECT DISTINCT id, round(amount) FROM shop.orders", False),
        ("SELECT id, amount * 100 FROM shop.orders UNION ALL SELECT 0, 0", False),
    ]:
        outcome = run(shop, replacing(shop.engine, fill), execute=False)
        assert codes((*outcome.blockers, *outcome.warnings)) == ([ROUNDS] if refused else []), fill


def test_clickhouse_is_left_untouched_by_a_refusal(clickhouse):
    narrow = "CREATE TABLE shop.{} (id Int64, amount Int32) ENGINE = MergeTree ORDER BY id;"
    for sql, code in [
        (f"{ALTER} DROP INDEX IF EXISTS i, MODIFY COLUMN amount Int32", ROUNDS),
        (
            narrow.format("next") + "EXCHANGE TABLES shop.orders AND shop.next;"
            "INSERT INTO shop.orders SELECT id, amount FROM shop.next",
            ROUNDS,
        ),
        (
            "RENAME TABLE shop.orders TO shop.old;"
            + narrow.format("orders")
            + "INSERT INTO shop.orders SELECT id, amount FROM shop.old",
            ROUNDS,
        ),
        (
            replacing(
                "clickhouse",
                "SELECT DISTINCT customer_id, id FROM shop.orders",
                layout="ReplacingMergeTree",
            ),
            "probe.duplicates:shop.orders.id",
        ),
    ]:
        assert codes(run(clickhouse, sql).blockers) == [code], sql
    assert clickhouse.rows("SHOW TABLES FROM shop") == [("orders",)]
    comment = f"{ALTER} COMMENT COLUMN note 'written on cluster two'"
    assert run(clickhouse, comment).status == "applied"


def test_a_copy_by_way_of_a_third_table_is_probed(duckdb):
    outcome = run(
        duckdb,
        "CREATE TABLE shop.kept AS FROM shop.orders; DROP TABLE shop.orders;"
        "CREATE TABLE shop.orders (id BIGINT, amount INTEGER);"
        "INSERT INTO shop.orders SELECT id, amount FROM shop.kept; DROP TABLE shop.kept",
    )
    assert (codes(outcome.blockers), ids(duckdb)) == ([ROUNDS], [1, 2, 3])


def test_a_row_that_is_committed_after_the_first_look_is_probed_too(postgres):
    postgres.run("UPDATE shop.orders SET amount = 1")
    with postgres.open() as writer:
        writer.execute("BEGIN")
        writer.execute("INSERT INTO shop.orders (id, amount) VALUES (4, 0.5)")
        sql = f"{ALTER} ALTER amount TYPE int"
        outcome = run(postgres, sql, on_step=lambda _: writer.execute("COMMIT"))
    assert codes(outcome.blockers) == [ROUNDS]


def test_rows_that_the_user_cannot_see_are_not_taken_for_probed(postgres):
    role = f"owner_of_{postgres.settings['database']}"
    postgres.run(
        f"CREATE ROLE {role} LOGIN PASSWORD 'word'",
        f"ALTER SCHEMA shop OWNER TO {role}",
        f"{ALTER} OWNER TO {role}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    )
    owner = postgres.but(user=role, password="word")
    for sql in (
        f"{ALTER} ALTER amount TYPE int",
        replacing("postgres", "SELECT id, 1 FROM shop.orders"),
    ):
        assert codes(run(owner, sql).blockers) == ["probe.rows_hidden:shop.orders"]
    with pytest.raises(SqlError, match="ledger cannot be created"):
        run(owner, f"{ALTER} ADD x int")


def test_sound_migrations_are_not_refused(postgres):
    postgres.run(
        "CREATE TYPE state AS ENUM ('paid', 'new')",
        f"{ALTER} ALTER status TYPE state USING status::state",
        "CREATE TABLE shop.customers AS SELECT DISTINCT customer_id AS id FROM shop.orders",
        "ALTER TABLE shop.customers ADD PRIMARY KEY (id)",
        f"{ALTER} ADD FOREIGN KEY (customer_id) REFERENCES shop.customers ON DELETE CASCADE",
        f"{ALTER} ADD at timestamptz DEFAULT '2024-01-01 00:00+09'",
    )
    for number, sql in enumerate(
        [
            "ALTER TYPE state RENAME TO old; CREATE TYPE state AS ENUM ('paid', 'open');"
            f"{ALTER} ALTER status TYPE state USING replace(status::text, 'new', 'open')::state",
            f"DO $$ BEGIN IF false THEN {ALTER} ALTER note TYPE int USING note::int; END IF;END $$",
            "DO $$ BEGIN UPDATE shop.orders SET amount = round(amount);"
            f"{ALTER} ALTER amount TYPE int; END $$",
            f"SET TIME ZONE 'Asia/Tokyo'; {ALTER} ALTER at TYPE date",
            f"DELETE FROM shop.customers WHERE id > 101; {ALTER} ALTER note SET NOT NULL",
            f"{ALTER} ADD memo text; UPDATE shop.orders SET memo = note;"
            f"UPDATE shop.orders SET memo = NULL WHERE memo = 'x'; {ALTER} DROP note",
            "CREATE TABLE shop.next (n serial, id bigint, PRIMARY KEY (n));"
            "INSERT INTO shop.next SELECT nextval('shop.next_n_seq'), id FROM shop.orders;"
            "DROP TABLE shop.orders; ALTER TABLE shop.next RENAME TO orders",
        ]
    ):
        outcome = run(postgres, script(postgres, sql, f"V{number}"))
        assert (outcome.status, said(outcome)) == ("applied", ""), sql
    assert postgres.rows("SELECT n FROM shop.orders ORDER BY n") == [(1,), (2,)]


def test_duckdb_commits_where_its_indexes_need_it(duckdb):
    duckdb.run(
        'CREATE TABLE "Заказы" ("Ünï" INTEGER)', "CREATE INDEX by_note ON shop.orders (note)"
    )
    for number, sql in enumerate(
        [
            f"DROP INDEX shop.by_note; {ALTER} DROP note",
            "DELETE FROM shop.orders WHERE id > 1; CREATE UNIQUE INDEX j ON shop.orders (status)",
            'ALTER TABLE "Заказы" ALTER "Ünï" SET NOT NULL; CREATE TABLE next ("Ünï" SMALLINT);'
            'INSERT INTO next FROM "Заказы"; DROP TABLE "Заказы";'
            'ALTER TABLE next RENAME TO "Заказы"',
        ]
    ):
        outcome = run(duckdb, script(duckdb, sql, f"V{number}"))
        assert (outcome.status, said(outcome)) == ("applied", ""), sql
    clash = "DELETE FROM shop.orders; INSERT INTO shop.orders (status) VALUES ('a'), ('a')"
    assert (run(duckdb, clash).status, ids(duckdb)) == ("failed", [1])


def test_a_failure_names_the_way_on_and_quotes_no_row(postgres):
    postgres.run(f"{ALTER} ADD CHECK (id < 9)")
    message = said(run(postgres, "UPDATE shop.orders SET id = 9"))
    assert "No step took effect" in message
    assert "19.99" not in message


@pytest.mark.parametrize(
    ("old", "new", "fits"),
    [
        ("character varying(10)", "varchar(20)", True),
        ("varchar(10)", "text", True),
        ("numeric(10,2)", "decimal(12, 2)", True),
        ("numeric(10,2)", "numeric(10,3)", False),
        ("numeric", "numeric(30)", False),
        ("text", "varchar(20)", False),
        ("varchar(10)", "numeric(20)", False),
    ],
)
def test_a_longer_type_needs_no_probe(old, new, fits):
    assert dialect_for("postgres").only_lengthens(old, new) == fits


def test_a_probe_that_runs_out_of_memory_is_not_skipped(clickhouse):
    with clickhouse.open() as target, pytest.raises(SqlError) as caught:
        target.query(
            "SELECT groupArray(number) FROM numbers(1e7) SETTINGS max_memory_usage = 1000000"
        )
    assert not caught.value.is_about_the_query


def test_a_columns_name_is_never_taken_for_the_engines_complaint(shop):
    names = ("wait_s", "timeout_s", "out_of_memory")
    layout = " ENGINE = MergeTree ORDER BY tuple()" if shop.engine == "clickhouse" else ""
    shop.run(
        f"CREATE TABLE shop.jobs ({', '.join(f'{name} TEXT' for name in names)}){layout}",
        "INSERT INTO shop.jobs VALUES ('quince', 'quince', 'quince')",
    )
    for name in names:
        using = "" if layout else f" USING CAST({name} AS INTEGER)"
        outcome = run(shop, f"ALTER TABLE shop.jobs ALTER COLUMN {name} TYPE INTEGER{using}")
        assert codes(outcome.blockers) == [f"probe.values_rejected:shop.jobs.{name}"]
