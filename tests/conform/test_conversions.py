import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from dpone_impact_dagster.changes import read_migration
from tests.conform.warehouse import ID, Warehouse, moment, quantity, utc
from tests.contracts.documents import column, custom

# Each with the two days of 2024 on which its clocks change. Lord Howe's move by half an hour.
ZONES = {
    "Europe/Berlin": ((3, 31), (10, 27)),
    "America/New_York": ((3, 10), (11, 3)),
    "Australia/Lord_Howe": ((4, 7), (10, 6)),
    "Asia/Kathmandu": ((1, 1), (7, 1)),
}
SESSION_ZONE = {
    "duckdb": "SET TimeZone = 'Pacific/Chatham'",
    "postgres": "SET TIME ZONE 'Pacific/Chatham'",
    "clickhouse": "SET session_timezone = 'Pacific/Chatham'",
}


def wall_times(chance, days):
    around = [
        datetime(2024, *day) + timedelta(minutes=minutes, microseconds=nudge)  # noqa: DTZ001
        for day in days
        for minutes in range(0, 270, 15)
        for nudge in (0, -1)
    ]
    start = datetime(1995, 1, 1)  # noqa: DTZ001
    anytime = [
        start + timedelta(microseconds=chance.randrange(40 * 365 * 86400 * 10**6))
        for _ in range(60)
    ]
    return [*around, *anytime, None]


def instant(wall, zone):
    """A skipped time takes the earlier offset and a repeated one the later: the later instant."""
    return wall and max(wall.replace(tzinfo=ZoneInfo(zone), fold=n).astimezone(UTC) for n in (0, 1))


def on_the_clock(moment, zone):
    return moment and moment.astimezone(ZoneInfo(zone)).replace(tzinfo=UTC, fold=0)


def run_in_another_zone(warehouse):
    result = warehouse.conform()
    assert result.code == 0, result.text
    assert warehouse.run_unrecorded(first=[SESSION_ZONE[warehouse.engine]]) is None


def test_times_agree_with_zoneinfo_whatever_the_sessions_zone(anywhere):
    chance = random.Random(8)
    walls = [wall_times(chance, days) for days in ZONES.values()]
    instants = [wall and wall.replace(tzinfo=UTC) for wall in walls[0]]
    old = [moment(f"t{i}", "timestamp", zone) for i, zone in enumerate(ZONES)]
    old += [moment("moved", "timestamp", "Europe/Berlin"), moment("local", "timestamptz")]
    rows = list(zip(range(len(instants)), *walls, walls[0], instants, strict=True))
    anywhere.version(ID, *old, rows=rows)
    new = [moment(f"t{i}", "timestamptz", "UTC") for i in range(len(ZONES))]
    new += [moment("moved", "timestamp", "America/New_York")]
    anywhere.version(ID, *new, moment("local", "timestamp", "Europe/Berlin"))
    run_in_another_zone(anywhere)

    assert anywhere.read("*") == [
        (
            number,
            *map(instant, times, ZONES),
            on_the_clock(instant(moved, "Europe/Berlin"), "America/New_York"),
            on_the_clock(local, "Europe/Berlin"),
        )
        for number, *times, moved, local in rows
    ]
    shifts = [
        wall.replace(tzinfo=ZoneInfo(zone)).utcoffset()
        - wall.replace(tzinfo=ZoneInfo(zone), fold=1).utcoffset()
        for zone, times in [*zip(ZONES, walls, strict=True), ("Europe/Berlin", walls[0])]
        for wall in filter(None, times)
    ]
    counted = sum(s < timedelta(0) for s in shifts), sum(s > timedelta(0) for s in shifts)
    tally = (
        "SELECT skipped_times, repeated_times FROM conformed.orders__backfill WHERE raw_rows > 0"
    )
    assert anywhere.db.rows(tally) == [counted]
    assert min(counted) > 20


# Old type and unit, new type and unit, factor, and a value's digits before and after the point.
SCALES = [
    ("bigint", "USD cents", "decimal(21,2)", "USD", "0.01", 18, 0),
    ("decimal(16,2)", "USD", "bigint", "USD cents", "100", 14, 2),
    ("bigint", "KWD minor", "decimal(38,9)", "KWD", "0.001", 18, 0),
    ("decimal(10,3)", "lb", "decimal(30,11)", "kg", "0.45359237", 7, 3),
    ("integer", "h", "bigint", "ms", "3600000", 9, 0),
    ("decimal(5,2)", "percent", "decimal(7,4)", "ratio", "0.01", 3, 2),
    ("integer", "count", "decimal(12,2)", "count", "1", 9, 0),
]


def test_numbers_agree_with_decimal(anywhere):
    chance = random.Random(7)

    def values(whole, fraction):
        most = 10 ** (whole + fraction) - 1
        drawn = [chance.randint(-most, most) // 10 ** chance.randrange(whole) for _ in range(150)]
        return [*(Decimal(n).scaleb(-fraction) for n in (0, 1, 29, most, -most, *drawn)), None]

    rows = list(zip(range(156), *(values(*case[5:]) for case in SCALES), strict=True))
    anywhere.version(ID, *(quantity(f"n{i}", *c[:2]) for i, c in enumerate(SCALES)), rows=rows)
    anywhere.version(ID, *(quantity(f"n{i}", *c[2:4]) for i, c in enumerate(SCALES)))
    run_in_another_zone(anywhere)
    assert anywhere.read("*") == [
        (number, *(v and v * Decimal(case[4]) for v, case in zip(row, SCALES, strict=True)))
        for number, *row in rows
    ]


def test_contracts_with_only_logical_types_convert_too(anywhere):
    stored = ID, column("at", "timestamp"), column("amount", "bigint"), column("tag", "text")
    anywhere.create("raw.orders_v1", stored)
    anywhere.create(
        "raw.orders_v2",
        (
            ID,
            column("at", "timestamptz"),
            column("amount", "float8" if anywhere.engine != "clickhouse" else "Float64"),
            column("tag", "text[]"),
        ),
    )
    anywhere.version(
        ID,
        column("at", None, "timestamp", {"defaultTimezone": "Europe/Berlin"}),
        column("amount", None, "integer", **custom(unit="cents")),
        column("tag", None, "string"),
        rows=[(1, "2024-07-15 12:00:00", 1999, "a")],
        create=False,
    )
    anywhere.version(
        ID,
        column("at", None, "timestamp", {"timezone": True}),
        column("amount", None, "number", **custom(unit="dollars")),
        column("tag", None, "array", items={"logicalType": "string"}),
        rows=[(2, None, "0.29", ["b"])],
        create=False,
    )
    run_in_another_zone(anywhere)
    assert anywhere.read("*") == [
        (1, datetime(2024, 7, 15, 10, tzinfo=UTC), Decimal("19.99"), ["a"]),
        (2, None, Decimal("0.29"), ["b"]),
    ]


def test_a_logical_type_takes_the_column_as_it_is_stored(anywhere):
    key = "00000000-0000-0000-0000-000000000001"
    described = [
        column("id", None, "string", primaryKey=True),
        column("price", None, "number"),
        column("seen", None, "timestamp", {"defaultTimezone": "UTC"}),
        column("sent", None, "timestamp", {"defaultTimezone": "UTC", "timezone": True}),
    ]
    types = {"id": "UUID", "price": "real", "seen": "timestamptz", "sent": "timestamp"}
    stored = [column(*pair) for pair in types.items()]
    noon = utc(2024, 7, 15, 12)
    row = key, "12345.25", noon, "2024-07-15 12:00:00", "2024-07-15", -7
    anywhere.create("raw.orders_v1", [*stored, column("day", "date"), column("n", "int")])
    anywhere.create("raw.orders_v2", [*stored, column("day", "timestamp"), column("n", "text")])
    old = column("day", None, "date"), column("n", None, "integer")
    anywhere.version(*described, *old, rows=[row], create=False)
    new = column("day", None, "timestamp"), column("n", "varchar(32)")
    anywhere.version(*described, *new, create=False)
    run_in_another_zone(anywhere)
    assert anywhere.read("*") == [(key, Decimal("12345.25"), noon, noon, utc(2024, 7, 15), "-7")]


def test_a_single_precision_float_gains_no_digits(warehouse):
    warehouse.version(ID, column("x", "real"), rows=[(1, "19.99")])
    warehouse.versions.clear()
    warehouse.version(ID, column("x", None, "number"), create=False)
    run_in_another_zone(warehouse)
    assert warehouse.read("x") == [(Decimal("19.99"),)]


def test_a_value_is_not_cut_to_fit_its_logical_type(anywhere):
    anywhere.create("raw.orders_v1", [ID, column("n", "decimal(9,2)"), column("at", "timestamp")])
    described = column("n", None, "integer"), column("at", None, "date")
    rows = [(1, "1.5", "2024-07-15 12:00:00"), (2, "2", "2024-07-15 00:00:00"), (3, None, None)]
    anywhere.version(ID, *described, rows=rows, create=False)
    assert anywhere.conform().code == 0
    [check] = read_migration(anywhere.root / "migrations/1_conform.sql").phases[0].validations
    assert sorted(anywhere.db.rows(check.sql)) == [
        ("raw.orders_v1: at has a time of day. Declare its physicalType", 1),
        ("raw.orders_v1: n is not a whole number in range. Declare its physicalType", 1),
    ]


def test_a_utc_column_of_clickhouse_can_hold_another_zones_clock(clickhouse_db, tmp_path):
    def at(zone):
        return column("at", "DateTime('UTC')", "timestamp", {"defaultTimezone": zone})

    with clickhouse_db.kept_running():
        warehouse = Warehouse(tmp_path, clickhouse_db)
        warehouse.version(ID, at("Europe/Berlin"), rows=[(1, "2024-07-15 12:00:00")])
        warehouse.version(ID, at("UTC"), rows=[(2, "2024-07-15 12:00:00")])
        run_in_another_zone(warehouse)
        assert warehouse.read("at") == [(utc(2024, 7, 15, 10),), (utc(2024, 7, 15, 12),)]


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        (moment("x", "timestamp"), moment("x", "timestamptz", "UTC"), "defaultTimezone"),
        (moment("x", "timestamptz"), moment("x", "timestamp"), "new field names no time zone"),
        (moment("x", "timestamp", "CET"), moment("x", "timestamptz"), "'CET' is not a zone"),
        (moment("x", "timestamp"), moment("x", "timestamp(0)"), "parts of a second"),
        (moment("x", "text", "Europe/Berlin"), moment("x", "text", "UTC"), "its zone changes"),
        (moment("x", "int", "Europe/Berlin"), moment("x", "bigint", "UTC"), "its zone changes"),
        (column("x", "date"), moment("x", "timestamptz"), "which instant"),
        (column("x", "bigint"), column("x", "varchar(10)"), "lose or misread"),
        (quantity("x", "int", "beans"), quantity("x", "int", "USD"), "'beans' is not known"),
        (quantity("x", "int", "EUR"), quantity("x", "int", "USD"), "no constant"),
        (column("x", "int"), quantity("x", "int", "USD"), "Declare 'unit' in both"),
        (quantity("x", "int", "USD cents"), quantity("x", "int", "USD"), "a scale of 2"),
        (quantity("x", "int", "USD cents"), quantity("x", "double", "USD"), "Declare a decimal"),
        (quantity("x", "int", "s"), quantity("x", "decimal(20,4)", "min"), "no exact decimal"),
        (column("x", "bigint"), column("x", "int"), "a wider type"),
        (column("x", "bigint"), column("x", "double"), "can lose digits"),
        (column("x", "double"), column("x", "decimal(38,9)"), "can lose digits"),
        (column("x", "decimal(9,4)"), column("x", "decimal(12,2)"), "can lose decimals"),
        (column("x", "text"), column("x", "varchar(5)"), "cut text short"),
        (column("x", "text"), column("x", "int"), "lose or misread"),
        (column("x", "timestamp"), column("x", "date"), "lose or misread"),
        (column("x", "text[]"), column("x", "text"), "lose or misread"),
        (quantity("x", "int[]", "s"), quantity("x", "int[]", "ms"), "not one number"),
        (column("y", "int"), column("x", "int", required=True), "defaultValue"),
        (column("x", "int"), column("x", "int); DROP TABLE t; --"), "physicalType"),
        (
            column("x", "int", **custom(meaningVersion=1)),
            column("x", "int", **custom(meaningVersion=2)),
            "meaningVersion",
        ),
        (
            column("x", "int", **custom(nullMeaning="unknown")),
            column("x", "int", **custom(nullMeaning="zero")),
            "nullMeaning",
        ),
    ],
)
def test_nothing_is_guessed(warehouse, old, new, advice):
    warehouse.version(ID, old, create=False)
    warehouse.version(ID, new, create=False)
    result = warehouse.conform()
    assert result.code == 2
    assert "x in 1.0.0" in result.text
    assert advice in result.text
    assert not list((warehouse.root / "migrations").iterdir())


def test_declared_bounds_allow_a_narrower_type(warehouse):
    bounded = column("x", "bigint", "integer", {"minimum": 0, "maximum": 100})
    zero = column("y", "int", **custom(nullMeaning="zero"))
    warehouse.version(ID, bounded, zero, rows=[(1, 100, None)])
    warehouse.version(ID, column("x", "smallint", "integer"), column("y", "int", required=True))
    run_in_another_zone(warehouse)
    assert warehouse.read("*") == [(1, 100, 0)]


@pytest.mark.parametrize(
    ("spec", "entry", "message"),
    [
        ({"strategy": "new_datset"}, {}, "Did you mean 'new_dataset'?"),
        ({"target": "raw.orders_v1"}, {}, "must be a new one"),
        ({"target": "a; DROP TABLE b"}, {}, "not a table's name"),
        ({"extends": "7.0.0"}, {}, "extends"),
        ({"versions": []}, {}, "oldest first"),
        ({}, {"contract": "orders.v2.odcs.yaml"}, "oldest first"),
        ({}, {"contract": "absent.yaml"}, "cannot be read"),
        ({}, {"table": "raw.orders_v2"}, "version_column"),
        ({}, {"expressions": {"idd": "1"}}, "Did you mean 'id'?"),
        ({}, {"expressions": {"id": "1); DROP TABLE t; --"}}, "one whole SQL expression"),
    ],
)
def test_a_bad_spec_is_named(warehouse, spec, entry, message):
    warehouse.version(ID, create=False)
    warehouse.version(ID, create=False)
    warehouse.versions[0] |= entry
    result = warehouse.conform(**spec)
    assert (result.code, message in result.text) == (1, True), result.text
