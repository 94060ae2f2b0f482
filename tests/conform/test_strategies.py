from decimal import Decimal

import pytest

from dpone_impact_dagster.conform.layout import lay_out
from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.conform.spec import read_spec
from dpone_impact_dagster.contracts import read_contract
from dpone_impact_dagster.model.errors import Refusal
from tests.conform.warehouse import (
    ID,
    Warehouse,
    approve_cents_to_dollars,
    moment,
    notes,
    quantity,
    utc,
)
from tests.contracts.documents import column, custom
from tests.engines import ENGINES

PHONE = column("phone", "text", id="phone")
PHONES = column("phones", "text[]", id="phone")


def berlin_to_utc(warehouse):
    warehouse.version(
        ID,
        moment("placed_at", "timestamp", "Europe/Berlin"),
        quantity("amount", "bigint", "USD cents"),
        rows=[(1, "2024-01-15 12:00:00", 1999), (2, "2024-07-15 12:00:00", -1), (3, None, None)],
    )
    warehouse.version(
        ID,
        moment("placed_at", "timestamptz", "UTC"),
        quantity("amount", "decimal(18,2)", "USD"),
        rows=[(4, utc(2024, 8, 1, 9), "5.50")],
    )


def one_to_many(warehouse, table=None):
    phone = {**PHONE, "required": bool(table)}
    warehouse.version(ID, phone, rows=[(1, "030 1"), (2, "030 2")], table=table)
    warehouse.version(ID, PHONES, rows=[(3, ["040 1", "040 2"])])


def load(warehouse):
    return warehouse.gate().contracts.remedies.load(warehouse.root / "conform.yaml")


def test_a_new_dataset_holds_every_version_in_the_newest_shape(anywhere):
    berlin_to_utc(anywhere)
    before = anywhere.read("*", "raw.orders_v1")
    outcome = anywhere.conformed()
    assert outcome["status"] == "applied", outcome
    assert anywhere.read("*") == [
        (1, utc(2024, 1, 15, 11), Decimal("19.99")),
        (2, utc(2024, 7, 15, 10), Decimal("-0.01")),
        (3, None, None),
        (4, utc(2024, 8, 1, 9), Decimal("5.50")),
    ]
    assert anywhere.read("*", "raw.orders_v1") == before
    assert "Version 1.0.0: 3 rows reconciled" in notes(outcome)
    assert anywhere.json("plan", "1_conform")["required_approvals"] == []
    checked = anywhere.cli(
        "contract", "check", "migrations/1_conform.catalog.odcs.yaml", "--strict"
    )
    assert checked.code == 0, checked.text

    anywhere.insert("raw.orders_v1", (5, "2024-10-27 02:30:00", 100))
    anywhere.insert("raw.orders_v2", (6, utc(2024, 9, 1), "1.00"))
    first, second = load(anywhere), load(anywhere)
    assert (first.rows, first.repeated_times, second.rows, second.total_rows) == (2, 1, 0, 6)
    assert anywhere.read("placed_at")[4] == (utc(2024, 10, 27, 1, 30),)


@pytest.mark.parametrize(
    ("any_db", "in_place"),
    [("duckdb", False), *((engine, True) for engine in ENGINES)],
    indirect=["any_db"],
)
def test_versioned_records_keep_a_legacy_query_working(anywhere, in_place):
    if in_place:
        anywhere.schema("conformed")
    one_to_many(anywhere, "conformed.orders" if in_place else None)
    legacy = "WHERE phone IS NOT NULL"
    before = anywhere.read("id, phone", anywhere.versions[0]["table"], legacy)
    outcome = anywhere.conformed("versioned_records")
    assert outcome["status"] == "applied", outcome
    assert anywhere.read("id, phone", rest=legacy) == before == [(1, "030 1"), (2, "030 2")]
    assert anywhere.read("schema_version, phone, phones") == [
        (1, "030 1", ["030 1"]),
        (1, "030 2", ["030 2"]),
        (2, None, ["040 1", "040 2"]),
    ]
    [table] = read_contract(anywhere.root / "migrations/1_conform.catalog.odcs.yaml").tables
    valid = {field.name: field.custom.get("validinversions") for field in table.fields}
    assert valid == {"id": [1, 2], "phone": [1], "phones": [1, 2], "schema_version": None}
    assert comment_on(anywhere, "phone") == "Valid in schema_version 1."

    old_writer = "conformed.orders (id, phone)" if in_place else "raw.orders_v1"
    anywhere.insert(old_writer, (4, "030 4"))
    anywhere.insert("raw.orders_v2", (5, ["040 5"]))
    assert [load(anywhere).total_rows for _ in range(2)] == [5, 5]
    assert anywhere.read("schema_version, phones")[3:] == [(1, ["030 4"]), (2, ["040 5"])]


def comment_on(warehouse, name):
    sql = {
        "duckdb": "SELECT comment FROM duckdb_columns() WHERE schema_name = 'conformed'"
        f" AND column_name = '{name}'",
        "clickhouse": "SELECT comment FROM system.columns WHERE database = 'conformed'"
        f" AND name = '{name}'",
        "postgres": "SELECT col_description(attrelid, attnum) FROM pg_attribute"
        f" WHERE attrelid = 'conformed.orders'::regclass AND attname = '{name}'",
    }
    return warehouse.db.rows(sql[warehouse.engine])[0][0]


def test_a_third_version_extends_a_versioned_table(anywhere):
    anywhere.version(ID, quantity("amount", "integer", "EUR cents"), PHONE, rows=[(1, 250, None)])
    anywhere.version(ID, quantity("amount", "decimal(12,2)", "EUR"), PHONE, rows=[(2, "3.10", "a")])
    anywhere.conform("versioned_records")
    assert anywhere.what_stops() is None
    micros = quantity("amount", "bigint", "EUR micros")
    anywhere.version(ID, micros, {**PHONES, "required": True}, rows=[(3, 7, ["b"])])
    anywhere.conform("versioned_records", name="2_extend", extends="2.0.0")
    assert anywhere.what_stops("2_extend") is None
    assert anywhere.read("schema_version, amount, amount_v2, amount_v3, phones") == [
        (1, 250, Decimal("2.50"), 2_500_000, []),
        (2, None, Decimal("3.10"), 3_100_000, ["a"]),
        (3, None, None, 7, ["b"]),
    ]


@pytest.mark.parametrize("any_db", ["clickhouse"], indirect=True)
def test_clickhouse_never_stores_a_default_in_place_of_null(anywhere):
    warehouse, note = anywhere, column("note", "text")
    warehouse.create("raw.orders", [{**entry, "required": True} for entry in (ID, PHONE, note)])
    warehouse.version(ID, PHONE, note, rows=[(1, "a", "x")], table="raw.orders", create=False)
    warehouse.version(ID, PHONES, note, rows=[(2, ["b"], None)])
    warehouse.conform("versioned_records", "raw.orders")
    assert "note must be made Nullable" in warehouse.what_stops()
    warehouse.db.run("ALTER TABLE raw.orders MODIFY COLUMN note Nullable(String)")
    assert warehouse.what_stops() is None
    assert warehouse.read("phone, note", "raw.orders") == [("a", "x"), (None, None)]


def test_clickhouse_is_checked_for_the_nulls_that_later_loads_bring(clickhouse_db, tmp_path):
    with clickhouse_db.kept_running():
        warehouse = Warehouse(tmp_path, clickhouse_db)
        clickhouse_db.run(
            "CREATE TABLE raw.orders (id Int64, phone String, code UUID, n Int32, note String)"
            " ENGINE = MergeTree ORDER BY id"
        )
        retired = [column(name, None, "string") for name in ("phone", "code")]
        retired.append(column("n", None, "integer"))
        warehouse.version(ID, *retired, column("note", "text"), table="raw.orders", create=False)
        warehouse.version(ID, column("note", "text"), rows=[(1, None)])
        assert warehouse.conform("versioned_records", "raw.orders").code == 0
        loading = Loading(lay_out(read_spec(warehouse.root / "conform.yaml", "clickhouse")))
        clickhouse_db.run("ALTER TABLE raw.orders ADD COLUMN schema_version Int32")
        assert sorted(
            problem for problem, _ in clickhouse_db.rows(loading.obstacles(extended=True))
        ) == [
            "raw.orders: code is not a String. Declare its physicalType",
            "raw.orders: n must be made Nullable for 2.0.0",
            "raw.orders: note must be made Nullable for these rows",
        ]


def test_a_table_that_has_a_version_column_already_keeps_it(warehouse):
    mark = column("schema_version", "integer")
    warehouse.version(ID, PHONE, mark, rows=[(1, "a", 1)], table="raw.orders")
    warehouse.version(ID, PHONES, rows=[(2, ["b"])])
    assert warehouse.conformed("versioned_records", "raw.orders")["status"] == "applied"
    assert warehouse.read("*", "raw.orders") == [(1, "a", 1, ["a"]), (2, None, 2, ["b"])]


def test_the_producers_own_version_tells_the_rows_of_one_table_apart(anywhere):
    mark = column("v", "text")
    amount = [quantity("amount", "bigint", unit) for unit in ("s", "ms")]
    rows = [(1, "1.4", 2), (2, "2", 2000)]
    anywhere.version(ID, mark, amount[0], table="raw.events", rows=rows)
    anywhere.version(ID, mark, amount[1], table="raw.events", create=False)
    assert anywhere.conformed("versioned_records", version_column="v")["status"] == "applied"
    assert anywhere.read("schema_version, amount, amount_v2") == [
        ("1.4", 2, 2000),
        ("2", None, 2000),
    ]
    anywhere.insert("raw.events", (3, "3.0", 1))
    with pytest.raises(Refusal, match="v names no version"):
        load(anywhere)


def test_renames_defaults_and_expressions_carry_over_several_versions(anywhere):
    odd = "it's; -- odd"
    anywhere.version(
        ID,
        column("total", "integer", id="sum"),
        column("tax", "integer"),
        rows=[(1, 119, 19)],
        expressions={"sum": "total - tax", odd: "total"},
    )
    anywhere.version(ID, column("net", "integer", id="sum"), rows=[(2, 50)])
    channel = column("channel", "text", required=True, **custom(defaultValue="o'web"))
    anywhere.version(
        ID,
        column("sum", "bigint", id="sum", description="Net.\n-- dpone-impact: rollback"),
        channel,
        column(odd, "integer"),
        rows=[(3, 7, "app", 0)],
    )
    anywhere.conform()
    assert anywhere.what_stops() is None
    assert anywhere.read("*") == [(1, 100, "o'web", 119), (2, 50, "o'web", None), (3, 7, "app", 0)]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ((9, 10**12), "amount is out of range"),
        ((9, None), "amount is NULL"),
        ((2, 1), "more than once"),
    ],
)
def test_a_row_that_does_not_fit_stops_it_before_anything_is_made(anywhere, row, problem):
    anywhere.version(ID, quantity("amount", "bigint", "USD cents"), rows=[(1, 5), row])
    anywhere.version(ID, quantity("amount", "decimal(8,2)", "USD", required=True), rows=[(2, 1)])
    anywhere.conform()
    assert problem in anywhere.what_stops()
    assert anywhere.columns("conformed.orders") is None


def test_a_table_that_belies_its_contract_is_not_read_in_the_sessions_zone(warehouse):
    berlin_to_utc(warehouse)
    warehouse.db.run("ALTER TABLE raw.orders_v1 ALTER placed_at TYPE TIMESTAMPTZ")
    assert "is stored with a zone" in notes(warehouse.conformed())


@pytest.mark.parametrize("key", [True, False])
@pytest.mark.parametrize("fault", [" WHERE id > 1", ", (SELECT 1 UNION ALL SELECT 2) AS twice"])
def test_a_backfill_that_loses_or_repeats_rows_is_not_applied(anywhere, key, fault):
    columns = {**ID, "primaryKey": key}, PHONE
    anywhere.version(*columns, rows=[(1, "a"), (2, "b")])
    anywhere.version(*columns, rows=[(3, "c")])
    anywhere.conform()
    file = anywhere.root / "migrations/1_conform.sql"
    head, end, tail = file.read_text().rpartition(
        "orders_v1" + '"`'[anywhere.engine == "clickhouse"] + ";"
    )
    file.write_text(head + end[:-1] + fault + ";" + tail)
    stopped = anywhere.what_stops()
    assert "do not add up" in stopped or "duplicate key" in stopped
    assert stopped.startswith("failed") or anywhere.engine != "duckdb"


def test_a_load_waits_for_the_backfill_and_needs_a_key(warehouse):
    one_to_many(warehouse)
    warehouse.conform()
    with pytest.raises(Refusal, match="has not been backfilled"):
        load(warehouse)
    warehouse.version({**ID, "primaryKey": False}, PHONES)
    assert "cannot be loaded later" in warehouse.conform().text
    with pytest.raises(Refusal, match="primaryKey"):
        load(warehouse)


def test_a_direct_rename_becomes_an_expand_and_a_contract(anywhere):
    amount = column("amount", "bigint", required=True)
    anywhere.version(ID, amount, PHONE, rows=[(1, 5, "a")], table="raw.orders")
    sql = "ALTER TABLE raw.orders RENAME COLUMN amount TO total;"
    direct = anywhere.migration("1_rename", f"{sql} ALTER TABLE raw.orders DROP COLUMN phone;")
    [advice] = [r for r in anywhere.json("plan", "1_rename")["recommendations"] if "--output" in r]
    command = advice.split("`")[1].split()[1:]
    written = anywhere.cli(*command[:-1], "migrations/2_pair.sql")
    assert (written.code, "total gets no default, index or key" in written.text) == (0, True)
    direct.unlink()

    anywhere.approve("2_pair", "--through-phase", "expand")
    assert anywhere.apply("2_pair")["status"] == "phase_applied"
    assert anywhere.read("amount, total, phone", "raw.orders") == [(5, 5, "a")]
    anywhere.insert("raw.orders (id, amount)", (2, 6))
    anywhere.approve("2_pair")
    outcome = anywhere.apply("2_pair")
    assert outcome["status"] == "applied", outcome
    assert anywhere.read("*", "raw.orders") == [(1, 5), (2, 6)]


def test_the_old_column_stays_while_the_two_disagree(warehouse):
    table = "raw.orders"
    approve_cents_to_dollars(warehouse, table)
    warehouse.apply("1_conform")
    warehouse.db.run("UPDATE raw.orders SET cents = 6")
    warehouse.approve("1_conform")
    assert "cents and usd disagree" in notes(warehouse.apply("1_conform"))
    assert warehouse.read("cents, usd", table) == [(6, Decimal("0.05"))]
