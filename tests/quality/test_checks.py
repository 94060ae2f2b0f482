from datetime import UTC, datetime, timedelta

import pytest

from dpone_impact_dagster.contracts import read_contract
from dpone_impact_dagster.gate.inspection import Inspection
from dpone_impact_dagster.project.contracts import contract_target
from tests.conform.warehouse import ID, Warehouse, moment
from tests.contracts.documents import column, custom, document, enum, valid_values
from tests.engines import ENGINES
from tests.shop import write

NOW = datetime(2024, 7, 15, 12, tzinfo=UTC)
AMOUNT = column("amount", "integer", "integer", {"minimum": 0})


class Checked(Warehouse):
    def contract(self, *columns, rows=(), table=None, create=True, **root):
        table = {"physicalName": "raw.orders", **(table or {})}
        self.file = write(self.root / "orders.odcs.yaml", document(*columns, table=table, **root))
        if create:
            # The table itself enforces nothing, so that it can hold a breach.
            self.stored = [{**entry, "required": False} for entry in columns]
            self.create("raw.orders", self.stored)
        self.insert("raw.orders", *rows)

    def report(self, hours=0, staging=None, **options):
        gate = self.gate(clock=lambda: NOW + timedelta(hours=hours))
        contract = read_contract(self.file)
        target, table = contract_target(gate.project, contract), contract.tables[0].name
        staged = staging and f"raw.{staging}"
        inspection = Inspection(
            contract=contract, target=target, table=table, staging=staged, **options
        )
        return gate.contracts.check(inspection)[0]

    def unpassed(self, **options):
        results = self.report(**options).results
        assert [(r.check.id, r.message) for r in results if r.broken] == []
        return {r.check.id: r.status for r in results if r.status != "passed"}


@pytest.fixture
def anywhere(any_db, tmp_path):
    with any_db.kept_running():
        yield Checked(tmp_path, any_db)


@pytest.fixture
def warehouse(duckdb_db, tmp_path):
    return Checked(tmp_path, duckdb_db)


def failed(*names):
    return dict.fromkeys(names, "failed")


def level(name, value, unit="", element="", **actions):
    given = {"unit": unit, "element": element and f"orders.{element}"}
    return {
        "property": name,
        "value": value,
        **{k: v for k, v in given.items() if v},
        **custom(**actions),
    }


def sql(name, query, **threshold):
    return {"id": name, "type": "sql", "query": query, **(threshold or {"mustBe": 0})}


def test_freshness_reads_each_column_in_its_own_zone(anywhere):
    anywhere.contract(
        moment("local", "timestamp", "Europe/Berlin"),
        moment("zoned", "timestamptz"),
        column("day", "date"),
        slaProperties=[
            level("latency", 2, "h", "local"),
            level("latency", 2, "h", "zoned"),
            level("timeOfAvailability", "06:00+02:00", element="day"),
        ],
        rows=[
            ("2024-07-15 13:00:00", NOW - timedelta(hours=1), "2024-07-14"),
            ("2099-01-01 00:00:00", NOW + timedelta(days=900), "2099-01-01"),
        ],
    )
    assert anywhere.unpassed(hours=1) == {}
    assert anywhere.unpassed(hours=1.1) == failed("local.latency", "zoned.latency")
    assert "day.availability" not in anywhere.unpassed(hours=15.9)
    assert "day.availability" in anywhere.unpassed(hours=16)


@pytest.mark.parametrize("kind", ["date", "timestamptz"])
def test_completeness_wants_the_usual_volume_and_every_day(anywhere, kind):
    def rows(day, count):
        # Half past midnight in Berlin is still the day before in UTC.
        at = datetime(2024, 7, day - 1, 22, 30, tzinfo=UTC)
        return [(f"2024-07-{day:02}" if kind == "date" else at,)] * count

    day = column("day", kind) if kind == "date" else moment("day", kind, "Europe/Berlin")
    sizes = {7: 10, 8: 10, 9: 90, 10: 10, 12: 10, 13: 10, 14: 8, 15: 1}
    anywhere.contract(
        {**day, "partitioned": True},
        table=custom(baseline={"tolerancePercent": 10}),
        rows=[row for day, count in sizes.items() for row in rows(day, count)],
    )
    report = anywhere.report()
    assert [r.message for r in report.results if r.status == "failed"] == [
        "2024-07-14 has 8 rows, 20% off the trailing median of 10 (mustBeLessOrEqualTo 10)",
        "no rows for 2024-07-11",
    ]
    anywhere.insert("raw.orders", *rows(11, 10), *rows(14, 1))
    assert anywhere.unpassed() == {}


def test_a_table_with_no_dates_is_compared_with_its_earlier_sizes(warehouse):
    warehouse.contract(AMOUNT, table=custom(baseline={"tolerancePercent": 10}), rows=[(1,)] * 10)
    assert warehouse.unpassed() == {"volume": "not_run"}
    assert warehouse.unpassed(hours=24) == {}
    warehouse.insert("raw.orders", (1,), (1,))
    assert warehouse.unpassed(hours=48) == warehouse.unpassed(hours=72) == failed("volume")


RULED = [
    (column("a", "text", required=True), "x", None),
    (column("b", "text", **enum("it's", "b")), "it's", "c"),
    (column("c", "text", "string", {"pattern": r"^\d+$"}), "12", "1x"),
    (column("d", "text", "string", {"maxLength": 2}), "äö", "abc"),
    (column("e", "decimal(6,2)", "number", {"maximum": 0.29}), "0.29", "0.30"),
    (column("f", "integer", "integer", {"exclusiveMinimum": 0}), 1, 0),
    (column("g", "decimal(6,2)", "number", {"multipleOf": 0.05}), "0.15", "0.16"),
    (column("h", "date", "date", {"minimum": "2020-01-01"}), "2020-01-01", "2019-12-31"),
    (column("i", "text", "string", {"format": "email"}), "a@b.de", "a b@c.de"),
    (column("j", "bigint[]", "array", {"uniqueItems": True, "minItems": 1}), [1, 2], [1, 1]),
    (column("k", "integer", **valid_values(1, 2)), 2, 3),
    (column("l", "text", quality=[{"metric": "missingValues", "mustBe": 0}]), "x", ""),
    (column("m", "text", quality=[{"metric": "nullValues", "mustBe": 0}]), "", None),
]


def test_validity_covers_every_constraint_and_library_rule(anywhere):
    columns, good, bad = zip(*RULED, strict=True)
    anywhere.contract(*columns, rows=[good])
    assert anywhere.unpassed() == {}
    anywhere.insert("raw.orders", bad)
    results = anywhere.report().results[1:]
    assert sorted((r.check.columns[0], r.observed) for r in results if r.status == "failed") == [
        (entry["name"], 1) for entry in columns
    ]


def test_a_share_of_bad_rows_can_be_allowed_and_between_includes_its_ends(warehouse):
    count = {"metric": "rowCount", "mustBeBetween": [1, 1000]}
    table = {"quality": [count], **custom(validRowsPercent=99.9)}
    warehouse.contract(AMOUNT, table=table, rows=[(1,)] * 999 + [(-1,)])
    assert warehouse.unpassed() == {}
    warehouse.insert("raw.orders", (-1,))
    assert warehouse.unpassed() == failed("validRows", "rowCount")


def test_uniqueness_of_keys_and_columns_ignores_nulls(anywhere):
    line = column("line", "integer", primaryKey=True)
    rows = [(1, 1, None), (1, 2, None), (2, 1, "a")]
    anywhere.contract(ID, line, column("code", "text", unique=True), rows=rows)
    assert anywhere.unpassed() == {}
    anywhere.insert("raw.orders", (1, 2, "a"))
    assert anywhere.unpassed() == failed("primaryKey", "code.duplicateValues")


def test_consistency_follows_foreign_keys_and_sql_rules(anywhere):
    customers = {"name": "customers", "physicalName": "raw.customers", "properties": [ID]}
    anywhere.create("raw.customers", [{**ID, "required": False}])
    anywhere.insert("raw.customers", (1,), (None,))
    positive = sql("positive", "SELECT count(*) FROM {object} WHERE {property} < 1; -- why")
    anywhere.contract(
        column("id", "bigint", relationships=[{"to": "customers.id"}], quality=[positive]),
        table={"quality": [sql("named", "SELECT min(id) > 0 FROM orders", mustBe=True)]},
        others=[customers],
        rows=[(1,), (None,)],
    )
    assert anywhere.unpassed() == {}
    anywhere.insert("raw.orders", (0,))
    assert anywhere.unpassed() == failed("id.foreignKey", "positive", "named")


def test_distribution_is_held_to_a_stored_baseline(anywhere):
    band = custom(baseline={"nullRate": 5, "cardinality": 20, "mean": 20})
    anywhere.contract({**AMOUNT, **band}, rows=[(100,), (300,)])
    drifting = "amount.nullRate", "amount.cardinality", "amount.mean"
    assert anywhere.unpassed() == dict.fromkeys(drifting, "not_run")
    anywhere.insert("raw.orders", (100,), (300,))
    assert anywhere.unpassed() == {}
    anywhere.insert("raw.orders", (1,), (2,), (None,))
    assert anywhere.unpassed() == anywhere.unpassed() == failed(*drifting)
    anywhere.report(rebaseline=True)
    assert anywhere.unpassed() == {}


def test_the_correction_clock_runs_from_a_breach_to_the_next_pass(anywhere):
    anywhere.contract(AMOUNT, slaProperties=[level("timeToRepair", 4, "h")], rows=[(-1,)])
    breach = failed("amount.constraints")
    assert anywhere.unpassed() == anywhere.unpassed(hours=4) == breach
    assert anywhere.unpassed(hours=5) == breach | failed("timeToRepair")
    anywhere.db.run("TRUNCATE TABLE raw.orders")
    assert anywhere.unpassed(hours=6) == {}
    anywhere.insert("raw.orders", (-1,))
    assert anywhere.unpassed(hours=20) == breach
    anywhere.db.run("TRUNCATE TABLE raw.orders")
    assert anywhere.unpassed(hours=30) == failed("timeToRepair")
    assert anywhere.unpassed(hours=31) == {}


def test_what_cannot_run_is_never_passed_and_spoils_nothing_else(anywhere):
    rules = [
        {"id": "words", "type": "text", "description": "Looks right."},
        {"id": "soda", "type": "custom", "engine": "soda", "implementation": "x"},
        sql("typo", "SELECT count(*) FROM nowhere"),
        sql("many", "SELECT 0 UNION ALL SELECT 0"),
        sql("writes", "DELETE FROM raw.orders WHERE 1 = 1"),
        sql("two", "SELECT 0; DROP TABLE raw.orders"),
    ]
    pattern = column("code", "text", "string", {"pattern": "(a"})
    anywhere.contract(AMOUNT, pattern, table={"quality": rules}, rows=[(1, "a")])
    result = anywhere.cli("contract", "check", anywhere.file, "--format", "json")
    statuses = {check["id"]: check["status"] for check in result.json["checks"]}
    assert [name for name, status in statuses.items() if status != "not_run"] == [
        "columns",
        "amount.constraints",
    ]
    assert (result.code, result.json["status"], len(statuses)) == (1, "error", 9)
    assert anywhere.db.rows("SELECT count(*) FROM raw.orders") == [(1,)]


def test_a_missing_table_or_column_is_a_breach(warehouse):
    warehouse.contract(ID, AMOUNT, create=False)
    assert "raw.orders does not exist" in warehouse.cli("contract", "check", warehouse.file).text
    warehouse.db.run("CREATE TABLE raw.orders (ID TEXT)")
    result = warehouse.cli("contract", "check", warehouse.file)
    assert result.code == 2
    assert "id is VARCHAR, not bigint, amount is missing" in result.text


@pytest.mark.parametrize(
    ("logical", "fitting", "other"),
    [
        ("integer", "DECIMAL(38,0)", "DECIMAL(9,2)"),
        ("number", "BIGINT", "VARCHAR"),
        ("string", "UUID", "DATE"),
        ("array", "JSON", "VARCHAR"),
    ],
)
def test_a_column_is_held_to_its_logical_type(warehouse, logical, fitting, other):
    warehouse.contract(column("a", None, logical), column("b", None, logical), create=False)
    warehouse.db.run(f"CREATE TABLE raw.orders (a {fitting}, b {other})")
    [result] = warehouse.report().results
    assert (result.status, result.message) == ("failed", f"b is {other}, not {logical}")


def test_a_foreign_key_can_point_to_a_table_that_the_contract_leaves_out(warehouse):
    warehouse.contract(column("id", "bigint", relationships=[{"to": "customers.id"}]), rows=[(1,)])
    assert warehouse.report().results[-1].message == "raw.customers does not exist"
    warehouse.create("raw.customers", [ID])
    assert warehouse.unpassed() == failed("id.foreignKey")
    warehouse.insert("raw.customers", (1,))
    assert warehouse.unpassed() == {}


def test_an_sql_rule_is_not_failed_by_the_last_bit_of_a_float(warehouse):
    query = "SELECT 0.1::DOUBLE + 0.2::DOUBLE"
    rules = [sql("near", query, mustBe=0.3), sql("off", query, mustBe=0.3000001)]
    warehouse.contract(AMOUNT, table={"quality": rules})
    assert warehouse.unpassed() == failed("off")


def test_a_tables_settings_can_stand_at_the_top_of_the_contract(warehouse):
    settings = custom(validRowsPercent=50, baseline={"tolerancePercent": 10})
    warehouse.contract(AMOUNT, rows=[(1,), (-1,)], **settings)
    assert warehouse.unpassed() == {"volume": "not_run"}


def test_quarantine_moves_bad_rows_and_loses_none(anywhere):
    rows = [(1, 5), (2, -1), (3, None), (4, 7), (4, 8), (5, -2), (5, -2)]
    anywhere.contract(ID, AMOUNT, rows=rows, **custom(breachAction="quarantine_rows"))
    assert [action.status for action in anywhere.report().actions] == ["due"]
    assert len(anywhere.read("id", "raw.orders")) == len(rows)
    [action] = anywhere.report(execute=True).actions
    assert action.message == "moved 5 rows to raw.orders__quarantine"
    kept, moved = (anywhere.read("id, amount", f"raw.orders{s}") for s in ("", "__quarantine"))
    assert (kept, sorted(kept + moved)) == ([(1, 5), (3, None)], rows)
    assert anywhere.unpassed() == {}

    anywhere.db.run("ALTER TABLE raw.orders ADD COLUMN note TEXT")
    anywhere.insert("raw.orders", (6, -1, "kept"))
    anywhere.report(execute=True)
    side = anywhere.read("note, quarantined_by_check", "raw.orders__quarantine_2")
    assert side == [("kept", "amount.constraints")]


def test_a_whole_partition_can_be_quarantined(anywhere):
    day = column("day", "date", partitioned=True)
    rows = [(1, "2024-07-13", 1), (2, "2024-07-14", 1), (3, "2024-07-14", -1)]
    anywhere.contract(ID, day, {**AMOUNT, **custom(breachAction="quarantine_partition")}, rows=rows)
    anywhere.report(execute=True)
    assert anywhere.read("id", "raw.orders") == [(1,)]
    assert anywhere.read("id", "raw.orders__quarantine") == [(2,), (3,)]


def test_quarantine_does_not_cascade_to_rows_that_it_has_not_copied(postgres_db, tmp_path):
    warehouse = Checked(tmp_path, postgres_db)
    warehouse.contract(ID, AMOUNT, rows=[(1, -1)], **custom(breachAction="quarantine"))
    postgres_db.run(
        "ALTER TABLE raw.orders ADD PRIMARY KEY (id)",
        "CREATE TABLE raw.lines (id BIGINT REFERENCES raw.orders ON DELETE CASCADE)",
        "INSERT INTO raw.lines VALUES (1)",
    )
    [action] = warehouse.report(execute=True).actions
    assert (action.status, "cascade to raw.lines" in action.message) == ("failed", True)
    assert warehouse.read("id", "raw.lines") == [(1,)]


def test_a_stale_mark_lasts_until_the_check_passes(anywhere):
    fresh = level("latency", 1, "h", breachAction="mark_stale")
    anywhere.contract(moment("at", "timestamptz"), slaProperties=[fresh])
    marks = "SELECT table_name, check_id FROM dpone_impact.stale_tables"
    for _ in range(2):
        anywhere.report(execute=True)
        assert anywhere.db.rows(marks) == [("raw.orders", "at.latency")]
    anywhere.insert("raw.orders", (NOW,))
    anywhere.report(execute=True)
    assert anywhere.db.rows(marks) == []


@pytest.mark.parametrize(
    ("any_db", "action", "load", "left"),
    [
        *((engine, "reject_load", "rejected", []) for engine in ENGINES),
        *((engine, "quarantine_rows", "accepted", [(1,)]) for engine in ENGINES),
        ("duckdb", "hold_publication", "held", [(1,), (2,)]),
        ("duckdb", "alert", "held", [(1,), (2,)]),
    ],
    indirect=["any_db"],
)
def test_a_load_is_judged_in_its_staging_table(anywhere, action, load, left):
    anywhere.contract(ID, AMOUNT, rows=[(9, 9)], **custom(breachAction=action))
    anywhere.create("raw.load", anywhere.stored)
    anywhere.insert("raw.load", (1, 1))
    command = "contract", "check", anywhere.file, "--staging", '"raw"."load"', "--execute"
    assert anywhere.json(*command)["load"] == "accepted"
    anywhere.insert("raw.load", (2, -1))
    result = anywhere.cli(*command, "--format", "json")
    assert (result.json["load"], result.code) == (load, 0 if load == "accepted" else 2)
    assert anywhere.read("id", "raw.load") == left
    aside = anywhere.read("id", "raw.load__quarantine") if len(left) < 2 else []
    assert (sorted(left + aside), anywhere.read("id", "raw.orders")) == ([(1,), (2,)], [(9,)])


def test_owners_and_consumers_hear_of_each_breach_once(warehouse, inbox):
    teams = {name: {"channel": inbox.url(name)} for name in ("sales", "finance", "audit")}
    teams["sales"]["pager"] = inbox.url("pager")
    warehouse.policy(owners=teams)
    warehouse.add_consumer("cash", "finance", "amount", dataset="raw.orders")
    promises = custom(breachAction=["page_owner", "alert_consumers"], consumers=["audit", "mute"])
    warehouse.contract(AMOUNT, rows=[(-1,)], team={"name": "sales"}, **promises)
    warehouse.report()
    assert inbox.received == []
    for _ in range(2):
        actions = warehouse.report(execute=True).actions
    assert [(who, body["type"]) for who, body in inbox.received] == [
        ("pager", "failure"),
        ("audit", "warning"),
        ("finance", "warning"),
    ]
    assert "amount.constraints" in inbox.received[0][1]["message"]
    assert [a.message for a in actions if a.status == "failed"] == [
        "owners.mute.channel is not set"
    ]
