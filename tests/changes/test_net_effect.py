"""What lineage is told: which table and column, under which name, and what readers meet."""

import pytest

from dpone_impact_dagster.changes import parse_script, touched_tables
from tests.changes.examples import changes_of, risks_of


def hazards(sql, engine="postgres"):
    return [
        f"{change.hazard} {change.table}{f'.{change.column}' if change.column else ''}"
        for change in changes_of(sql, engine)
        if change.hazard != "none"
    ]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ('ALTER TABLE Shop.ORDERS DROP "Note"', ["column_gone shop.orders.Note"]),
        ("ALTER TABLE t DROP a, ADD a text", ["column_values t.a", "column_added t.a"]),
        ("ALTER TABLE t DROP a, ADD a text; ALTER TABLE t DROP a", ["column_gone t.a"]),
        ("ALTER TABLE t RENAME a TO b; ALTER TABLE t DROP b", ["column_gone t.a"]),
        (
            "ALTER TABLE t RENAME TO u; ALTER TABLE u DROP a",
            ["table_gone t", "column_gone t.a"],
        ),
        ("ALTER TABLE t RENAME TO u; CREATE VIEW t AS TABLE u", ["rows t"]),
        ("DROP TABLE t; CREATE TABLE t (a int)", ["rows t"]),
        ("DROP TABLE t; CREATE TABLE t (a int); DROP TABLE t", ["table_gone t"]),
        ("DROP SCHEMA shop CASCADE; CREATE SCHEMA shop", ["table_gone shop.*"]),
        (
            "ALTER TABLE t RENAME TO old; ALTER TABLE new RENAME TO t; ALTER TABLE t DROP a",
            ["table_gone new", "rows t", "column_gone t.a"],
        ),
        ("SET search_path = shop; TRUNCATE t", ["rows shop.t"]),
        ('SET search_path = "$user", shop, public; TRUNCATE t', ["rows shop.t", "rows public.t"]),
        ("BEGIN; SET LOCAL search_path = a; COMMIT; TRUNCATE t", ["rows t"]),
        ("SET search_path = a; RESET search_path; TRUNCATE t", ["rows t"]),
        ("CREATE VIEW v AS SELECT * FROM shop.t; DELETE FROM v", ["rows shop.t"]),
        ("CALL purge()", ["unknown None"]),
    ],
)
def test_readers_meet_the_net_effect_under_the_names_they_know(sql, expected):
    assert hazards(sql) == expected


@pytest.mark.parametrize(
    ("engine", "sql", "expected"),
    [
        ("clickhouse", "USE Shop; ALTER TABLE Orders DROP COLUMN Note", "Shop.Orders.Note"),
        ("duckdb", 'ALTER TABLE Shop."Orders" DROP "Note"', "shop.orders.note"),
        ("snowflake", 'USE db; USE SCHEMA s; ALTER TABLE t DROP COLUMN "a"', "DB.S.T.a"),
        ("bigquery", "ALTER TABLE `a-1.Shop.Orders` DROP COLUMN Note", "a-1.Shop.Orders.note"),
        ("mssql", "ALTER TABLE Db..[My Orders] DROP COLUMN Note", "db.dbo.my orders.note"),
        ("postgres", "ALTER TABLE магазин.заказы DROP цена", "магазин.заказы.цена"),
    ],
)
def test_names_follow_their_engine(engine, sql, expected):
    assert hazards(sql, engine) == [f"column_gone {expected}"]


def test_a_direct_rename_names_the_old_column_and_the_safe_steps():
    [change] = changes_of("ALTER TABLE shop.orders RENAME customer_id TO client_id")
    assert (change.column, change.after) == ("customer_id", "client_id")
    assert change.summary == "Renames column customer_id of shop.orders to client_id"
    assert change.recommendation.startswith("Expand and contract: add client_id")


def test_an_exchange_reaches_the_readers_of_both_names_though_no_column_changes():
    sql = "EXCHANGE TABLES shop.orders AND shop.orders_shadow"
    assert hazards(sql, "clickhouse") == ["rows shop.orders", "rows shop.orders_shadow"]
    assert risks_of(changes_of(sql, "clickhouse")) == {"shadow_cutover"}


def test_a_risk_belongs_to_the_phase_that_brings_it():
    changes = changes_of("""
        -- dpone-impact: phase expand
        ALTER TABLE t ADD b int;
        UPDATE t SET b = a;
        -- dpone-impact: phase contract
        ALTER TABLE t ALTER b SET NOT NULL;
        ALTER TABLE t DROP a;
    """)
    assert [(c.kind, c.phase, c.statement) for c in changes] == [
        ("add_column", "expand", 1),
        ("add_required_column", "contract", 3),
        ("drop_column", "contract", 4),
    ]


@pytest.mark.parametrize(
    ("first", "second", "risk"),
    [
        ("ALTER TABLE t RENAME TO u", "ALTER TABLE u RENAME TO t", "direct_rename"),
        ("CREATE TEMP TABLE t (a int)", "DROP TABLE t", "data_destructive"),
    ],
)
def test_what_cancels_out_within_a_phase_does_not_across_two(first, second, risk):
    assert risks_of(changes_of(f"{first}; {second}")) == set()
    assert risk in risks_of(changes_of(f"{first};\n-- dpone-impact: phase later\n{second}"))


def test_a_validation_is_judged_and_a_rollback_is_not():
    assert risks_of(changes_of("-- dpone-impact: validate\nDELETE FROM t RETURNING 1"))
    assert not risks_of(changes_of("CREATE TABLE t ();\n-- dpone-impact: rollback\nDROP TABLE t"))


def test_what_cannot_be_read_carries_every_risk_and_says_why():
    [change] = changes_of("ALTER TABLE t FROBNICATE a")
    assert len(change.risks) == 4
    assert "`FROBNICATE a` is not understood" in change.summary


def test_touched_tables_are_those_made_changed_or_read():
    sql = """
        SET search_path = shop;
        CREATE TABLE made (id int REFERENCES parents (id));
        WITH recent AS (SELECT extract(year FROM day) FROM orders o JOIN crm.people USING (id))
        INSERT INTO made SELECT 1 FROM recent, unnest(ARRAY[1]) WHERE a IS DISTINCT FROM b;
        ALTER TABLE made RENAME TO kept;
        REVOKE ALL ON made FROM analyst;
    """
    assert set(map(str, touched_tables(parse_script(sql, "change", "postgres")))) == {
        "shop.made",
        "shop.kept",
        "shop.parents",
        "shop.orders",
        "crm.people",
    }
