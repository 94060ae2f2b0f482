"""The data is asked before it is changed."""

import pytest

from dpone_impact_dagster.apply import apply_migration
from dpone_impact_dagster.targets import SqlError
from tests import packs
from tests.apply.shop import LATE_ROW, codes, ids, leave, pack, rebuild_sql, run, said, script

ANY, CH, PG, DUCK = None, "clickhouse", "postgres", "duckdb"
# engine, old type, values, new type, what the probe finds
CASTS = [
    (ANY, "BIGINT", "1, -7, 2147483647", "INTEGER", None),
    (ANY, "INTEGER", "1, -7", "BIGINT", None),
    (ANY, "INTEGER", "1, -7", "TEXT", None),
    (ANY, "DECIMAL(12, 2)", "19.99, 0.07, 1.15", "DOUBLE PRECISION", None),
    (ANY, "DECIMAL(12, 4)", "1.5, 1.2345, 2.0001", "DECIMAL(12, 2)", "changed 2"),
    (ANY, "DECIMAL(12, 2)", "1, 19.99", "INTEGER", "changed 1"),
    (ANY, "BIGINT", "9007199254740993, 5", "DOUBLE PRECISION", "changed 1"),
    (ANY, "TIMESTAMP", "'2024-01-01 00:00:00', '2024-01-01 10:00:00'", "DATE", "changed 1"),
    (ANY, "DATE", "'2024-01-01'", "TIMESTAMP", None),
    (ANY, "TEXT", "'12', '0', '-3'", "INTEGER", None),
    (ANY, "TEXT", "'1.50', '0.5'", "DECIMAL(9, 2)", None),
    (ANY, "TEXT", "'007', '12'", "INTEGER", "changed 1"),
    (ANY, "TEXT", "'12', 'n/a', 'n/a'", "INTEGER", "rejected 2"),
    (ANY, "TEXT", "'2024-01-01'", "DATE", None),
    (ANY, "TEXT", "'2024-01-01', '2024-01-01 10:00:00'", "DATE", "changed 1"),
    (ANY, "TEXT", "'16777217', '0.1'", "REAL", "changed 1"),
    (CH, "Array(Int64)", "[1], [-1]", "Array(UInt64)", "changed 1"),
    (CH, "Int64", "5000000000, 1", "Int32", "changed 1"),
    (CH, "Int64", "-1, 1", "UInt64", "changed 1"),
    (CH, "String", "'5000000000', '1'", "Int32", "changed 1"),
    (CH, "Nullable(Int64)", "NULL, 300, 1", "Nullable(Int8)", "changed 1"),
    (CH, "Nullable(String)", "NULL, '3', 'x'", "Nullable(Int8)", "changed 1"),
    (CH, "Float64", "nan, 0.5, 0.1", "Float32", "changed 1"),
    (CH, "Array(Int64)", "[1], [300]", "Array(Int8)", "changed 1"),
    (CH, "String", "'a', 'c'", "Enum8('a' = 1, 'b' = 2)", "rejected 1"),
    (CH, "String", "'a', 'abc'", "FixedString(2)", "rejected 1"),
    (CH, "String", "'a'", "LowCardinality(String)", None),
    (CH, "Date32", "'1950-01-01', '2024-01-01'", "Date", "changed 1"),
    (PG, "BIGINT", "5000000000, 5000000000, 1, NULL", "INTEGER", "rejected 2"),
    (PG, "TEXT", "'abcd', 'ab'", "VARCHAR(3)", "changed 1"),
    (PG, "JSON", r"""'{"b" :1,"a":"\u0022\\"}', '[{"a":1},{"a":1}]'""", "JSONB", None),
    (PG, "JSON", """'{"a":1,"a":2}', '{"a":1}'""", "JSONB", "changed 1"),
    (PG, "TEXT", r"""'[{"k":{"a":1,"\u0061":2}}]', '7'""", "JSONB", "changed 1"),
    (PG, "TEXT", """'{"a":1,"a":2}'""", "JSON", None),
    (PG, "TEXT", """'{"a":1}', '{a}'""", "JSONB", "rejected 1"),
    (PG, "JSON[]", """ARRAY['{"a":1,"a":2}'::json], ARRAY['7'::json]""", "JSONB[]", "changed 1"),
    (DUCK, "BIGINT", "5000000000, 1, NULL", "INTEGER", "rejected 1"),
]
NAME = 'it\'s "a" `na`me; --'


def test_a_cast_is_refused_exactly_when_it_would_alter_or_reject_a_value(shop):
    stored = " ENGINE = MergeTree ORDER BY ()" if shop.engine == CH else ""
    with shop.open() as target:
        column = target.dialect.quote(NAME)
        for number, (engine, old, values, new, expected) in enumerate(CASTS):
            if engine not in (ANY, shop.engine):
                continue
            table = f"shop.t{number}"
            rows = ", ".join(f"({value})" for value in values.split(", "))
            target.execute(f"CREATE TABLE {table} ({column} {old}){stored}")
            target.execute(f"INSERT INTO {table} VALUES {rows}")
            using = f" USING CAST({column} AS {new})" if shop.engine == PG else ""
            cast = script(shop, f"ALTER TABLE {table} ALTER COLUMN {column} TYPE {new}{using}")
            outcome = apply_migration(target, cast, lambda _: leave(), execute=bool(expected))
            case = (old, new, said(outcome))
            if expected:
                kind, count = expected.split()
                assert codes(outcome.blockers) == [f"probe.values_{kind}:{table}.{NAME}"], case
                assert f" {count} value" in said(outcome), case
            else:
                assert (outcome.status, outcome.warnings) == ("dry_run", ()), case


def test_x01_a_narrowing_pack_is_refused_before_anything_is_touched(clickhouse):
    migration = pack(packs.shadow_pack(columns=packs.ORDERS | {"customer_id": "Int32"}))
    outcome = run(clickhouse, migration)
    assert codes(outcome.blockers) == ["probe.values_changed:shop.orders.customer_id"]
    assert "--accept-loss shop.orders.customer_id" in said(outcome)
    assert clickhouse.rows("SHOW TABLES FROM shop") == [("orders",)]

    outcome = run(clickhouse, migration, accept_loss=("shop.orders.customer_id",))
    assert outcome.status == "applied"
    assert "probe.loss_accepted:shop.orders.customer_id" in codes(outcome.warnings)
    assert clickhouse.rows("SELECT customer_id FROM shop.orders WHERE id = 2") == [(705032704,)]
    [(recorded,)] = clickhouse.rows("SELECT detail FROM dpone_impact.ledger WHERE entry = 1")
    assert '"accept_loss":["shop.orders.customer_id"]' in recorded


@pytest.mark.parametrize(
    "select", ["*", "id, CAST(customer_id AS INTEGER) AS c, orders.amount, status, note"]
)
def test_a_script_that_narrows_through_a_shadow_table_is_refused_too(shop, select):
    outcome = run(shop, rebuild_sql(shop.engine, select=select, customer_id="INTEGER"))
    assert [code.partition(":")[2] for code in codes(outcome.blockers)] == [
        "shop.orders.customer_id"
    ]
    assert shop.columns("shop.shadow") is None


def test_a_cast_inside_create_table_as_is_probed(duckdb):
    outcome = run(
        duckdb,
        "CREATE TABLE shop.next AS SELECT * EXCLUDE (note) REPLACE (amount::INTEGER AS amount)"
        " FROM shop.orders; DROP TABLE shop.orders; ALTER TABLE shop.next RENAME TO orders",
    )
    assert codes(outcome.blockers) == ["probe.values_changed:shop.orders.amount"]


def test_a_table_replaced_by_a_query_over_itself_is_probed(clickhouse):
    sql = "REPLACE TABLE shop.orders {} ENGINE = Memory AS SELECT id, {} FROM shop.orders"
    for columns, value in [
        ("", "toInt32(customer_id) AS c"),
        ("(id Int64, c Int32)", "customer_id"),
    ]:
        outcome = run(clickhouse, sql.format(columns, value))
        assert codes(outcome.blockers) == ["probe.values_changed:shop.orders.customer_id"]
    assert run(clickhouse, sql.format("", "toInt128(customer_id) AS c")).status == "applied"


@pytest.mark.parametrize(("type_", "status"), [("INTEGER", "blocked"), ("TEXT", "applied")])
def test_a_column_is_kept_if_its_copy_is_too_narrow(shop, type_, status):
    update = "ALTER TABLE shop.orders UPDATE" if shop.engine == CH else "UPDATE shop.orders SET"
    outcome = run(
        shop,
        f"ALTER TABLE shop.orders ADD COLUMN total {type_};"
        f"{update} total = CAST(amount AS {type_}) WHERE true;"
        "ALTER TABLE shop.orders DROP COLUMN amount",
    )
    assert outcome.status == status
    assert ("amount" in shop.columns("shop.orders")) == (status == "blocked")


def not_null(engine):
    change = "MODIFY COLUMN note String DEFAULT ''" if engine == CH else "ALTER note SET NOT NULL"
    return f"ALTER TABLE shop.orders {change};"


def test_nulls_are_counted_before_the_first_statement(shop):
    outcome = run(shop, "ALTER TABLE shop.orders ADD COLUMN channel TEXT;" + not_null(shop.engine))
    assert codes(outcome.blockers) == ["probe.nulls:shop.orders.note"]
    assert "1 row" in said(outcome)
    assert "channel" not in shop.columns("shop.orders")


@pytest.mark.parametrize(("rows", "status"), [("note IS NULL", "applied"), ("id = 1", "blocked")])
def test_a_probe_waits_for_the_step_that_repairs_its_column(shop, rows, status):
    update = "ALTER TABLE shop.orders UPDATE" if shop.engine == CH else "UPDATE shop.orders SET"
    assert run(shop, f"{update} note = '' WHERE {rows};" + not_null(shop.engine)).status == status


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        (
            "CREATE UNIQUE INDEX i ON shop.orders (customer_id)",
            "duplicates:shop.orders.customer_id",
        ),
        ("CREATE UNIQUE INDEX i ON shop.orders (lower(status))", "duplicates:shop.orders.status"),
        ("CREATE UNIQUE INDEX i ON shop.orders (status) WHERE id > 1", None),
        ("CREATE UNIQUE INDEX i ON shop.orders (nullif(note, note))", None),
        ("ALTER TABLE shop.orders ADD UNIQUE (status)", "duplicates:shop.orders.status"),
        ("ALTER TABLE shop.orders ADD PRIMARY KEY (note)", "nulls:shop.orders.note"),
        ("ALTER TABLE shop.orders ADD x int NOT NULL", "nulls:shop.orders.x"),
        ("ALTER TABLE shop.orders ALTER amount TYPE int USING round(amount * 100)", None),
        (
            "ALTER TABLE shop.orders ALTER note TYPE text USING coalesce(note, ''),"
            " ALTER note SET NOT NULL",
            None,
        ),
        (
            "SET search_path = public, shop; ALTER TABLE orders ALTER amount TYPE int",
            "values_changed:shop.orders.amount",
        ),
    ],
)
def test_keys_and_required_columns(postgres, sql, code):
    outcome = run(postgres, sql)
    assert codes(outcome.blockers) == ([f"probe.{code}"] if code else [])


def test_a_replacing_engine_may_not_fold_rows_unasked(clickhouse):
    sql = rebuild_sql(CH, layout="ReplacingMergeTree ORDER BY customer_id")
    sql = sql.replace("SELECT count(*) FROM shop.orders; SELECT count(*) FROM shop.shadow;", "")
    outcome = run(clickhouse, sql)
    assert codes(outcome.blockers) == ["probe.duplicates:shop.orders.customer_id"]
    assert "1 duplicate " in said(outcome)
    assert run(clickhouse, sql, accept_loss=("shop.orders.customer_id",)).status == "applied"
    assert len(ids(clickhouse, "orders FINAL")) == 2


def test_a_value_written_to_the_old_column_after_its_backfill_holds_the_drop(clickhouse):
    migration = pack(packs.rename_pack(direct=False))
    run(clickhouse, migration, through_phase="validate")
    clickhouse.run(LATE_ROW.replace("VALUES", "(id, customer_id, amount, status, note) VALUES"))
    for execute in (False, True):
        outcome = run(clickhouse, migration, execute=execute)
        assert codes(outcome.blockers) == ["probe.values_left_behind:shop.orders.customer_id"]
    clickhouse.run("ALTER TABLE shop.orders UPDATE client_id = customer_id WHERE id = 4")
    assert run(clickhouse, migration).status == "applied"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("ALTER TABLE shop.orders ADD COLUMN vat Int8", "the column vat is new"),
        ("ALTER TABLE shop.orders DROP COLUMN note", "the column note is gone"),
        ("ALTER TABLE shop.orders MODIFY COLUMN amount Float64", "amount is Float64"),
        ("ALTER TABLE shop.orders ADD COLUMN k Int8, MODIFY ORDER BY (id, k)", "key is id, k"),
        ("DROP TABLE shop.orders", "does not exist"),
    ],
)
def test_drift_is_refused_and_named(clickhouse, change, named):
    clickhouse.run(change)
    outcome = run(clickhouse, pack(packs.shadow_pack()))
    assert codes(outcome.blockers) == ["migration.drift"]
    assert named in said(outcome)


def test_an_invalid_index_is_not_taken_for_a_finished_one(postgres):
    build = "CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS i ON shop.orders (status)"
    with pytest.raises(SqlError):
        postgres.run(build)
    postgres.run("DELETE FROM shop.orders WHERE id = 1")
    assert codes(run(postgres, script(postgres, build)).blockers) == [
        "probe.invalid_index:shop.orders"
    ]
