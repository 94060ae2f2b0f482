import pytest

from dpone_impact_dagster.contracts import as_changes, diff_contracts, is_breaking, read_contract
from dpone_impact_dagster.model.changes import Hazard, Risk
from dpone_impact_dagster.model.tables import TableName
from tests.contracts.documents import column, contract, custom, enum, valid_values
from tests.needs import SHARED, needs_shared

OPEN = custom(enumOpen=True)


def typed(physical, logical=None, **options):
    return column("x", physical, logical, options)


def limited(logical, **options):
    return typed(None, logical, **options)


def zone(name, **options):
    return limited("timestamp", defaultTimezone=name, **options)


def rule(metric="nullValues", **rest):
    return {"quality": [{"metric": metric, **rest}]}


def sql(query, **rest):
    return {"quality": [{"type": "sql", "query": query, **rest}]}


def said(text, version=None):
    return {"description": text, **(custom(meaningVersion=version) if version else {})}


SAME = [
    *[
        (typed(a), typed(b))
        for a, b in [
            ("int", "INTEGER"),
            ("int4", "Int32"),
            ("int8", "bigint"),
            ("Int8", "tinyint"),
            ("numeric(10, 2)", "DECIMAL(10,2)"),
            ("decimal(10)", "decimal(10,0)"),
            ("Decimal64(2)", "Decimal(18, 2)"),
            ("character varying(20)", "VARCHAR(20)"),
            ("text", "string"),
            ("LowCardinality(String)", "String"),
            ("bool", "boolean"),
            ("double precision", "float8"),
            ("timestamptz", "TIMESTAMP(6) WITH TIME ZONE"),
            ("timestamp", "timestamp without time zone"),
            ("int[]", "array<integer>"),
            ("STRUCT(a INT, b TEXT)", "struct(a integer,b varchar)"),
        ]
    ],
    (typed("timestamp", "date"), typed("timestamp", "timestamp")),
    (zone("UTC"), zone("Etc/UTC")),
    (limited("timestamp"), zone("UTC", timezone=False)),
    (custom(unit="USD cents"), custom(unit="usd_minor")),
    (custom(unit="ms"), custom(unit="milliseconds")),
    (custom(nullMeaning="not applicable"), custom(null_meaning="notApplicable")),
    (said("Gross amount."), said("gross\n  amount")),
    (enum("new", "paid"), enum("paid", "new")),
    (enum("new", "paid"), valid_values("paid", "new")),
    (enum(1, 2), valid_values("2", "1")),
    ({}, {"required": False, "tags": ["pii"], "examples": [1], **custom(colour="red")}),
    (limited("integer", minimum=1), limited("integer", exclusiveMinimum=0)),
    (limited("number", minimum=0, exclusiveMinimum=True), limited("number", exclusiveMinimum=0)),
    (limited("string"), limited("string", minLength=0)),
    (rule(mustBe=0), rule(mustBeLessThan=1)),
    (rule(mustBe=0), rule(mustBeLessOrEqualTo=0, unit="percent")),
    ({"required": True}, {"required": True, **rule(mustBe=0)}),
    (sql("select 1", mustBe=1), sql("SELECT\n 1;", mustBe=1)),
    (
        limited("string", pattern="^a"),
        {**limited("string"), **rule("invalidValues", arguments={"pattern": "^a"}, mustBe=0)},
    ),
]
BREAKING = [
    *[
        ("change_type", typed(a), typed(b))
        for a, b in [
            ("int", "bigint"),
            ("int", "float"),
            ("varchar(3)", "varchar(10)"),
            ("varchar(10)", "varchar(3)"),
            ("char(3)", "varchar(3)"),
            ("numeric(18,4)", "numeric(10,2)"),
            ("timestamp", "timestamptz"),
            ("DateTime", "DateTime64(3)"),
            ("Int32", "UInt32"),
            ("text", "text[]"),
            ("json", "jsonb"),
            ("Enum8('a' = 1)", "Enum8('A' = 1)"),
            ("struct(text int)", "struct(string int)"),
        ]
    ],
    ("change_type", limited("integer"), limited("number")),
    ("change_type", limited("date"), limited("timestamp")),
    ("change_type", limited("integer", format="i32"), limited("integer", format="i64")),
    ("change_type", limited("integer"), limited("integer", format="i64")),
    ("change_type", limited("integer"), typed("text")),
    ("change_type", limited("vector", dimensions=3), limited("vector", dimensions=4)),
    ("change_unit", custom(unit="cents"), custom(unit="dollars")),
    ("change_unit", custom(unit="USD"), custom(unit="EUR")),
    ("change_unit", custom(unit="MB"), custom(unit="Mb")),
    ("change_unit", custom(unit="percent 0-1"), custom(unit="percent 0-100")),
    ("change_unit", custom(unit="ms"), {}),
    ("change_time_zone", zone("Europe/Berlin"), zone("UTC")),
    ("change_time_zone", limited("timestamp"), zone("Asia/Tokyo")),
    ("change_time_zone", zone("UTC"), zone("UTC", timezone=True)),
    ("change_time_zone", typed("DateTime('UTC')"), typed("DateTime('Asia/Tokyo')")),
    ("change_null_meaning", custom(nullMeaning="unknown"), custom(nullMeaning="zero")),
    ("change_meaning", said("Gross amount"), said("Net amount")),
    ("change_meaning", said("Gross amount"), said("Net amount", 1)),
    ("change_meaning", said("Amount", 1), said("Amount", 2)),
    ("narrow_enum", enum("new", "paid", "void"), enum("new", "paid")),
    ("narrow_enum", valid_values("new", "void"), valid_values("new")),
    ("narrow_enum", enum("new", "void") | OPEN, enum("new") | OPEN),
    ("widen_closed_enum", enum("new"), enum("new", "held")),
    ("widen_closed_enum", valid_values("new"), valid_values("new", "held")),
    ("widen_closed_enum", enum("new"), enum("new", "held") | OPEN),
    ("widen_closed_enum", enum("new"), {}),
    ("rename_column", {"id": "a"}, {"id": "a", "name": "y"}),
    ("rename_column", {}, {"physicalName": "y"}),
    ("remove_column", {}, {"name": "y"}),
    ("change_identity", {"primaryKey": True}, {}),
    ("change_identity", custom(stableIds=True), custom(stableIds=False)),
    ("change_partitioning", {}, {"partitioned": True}),
    ("change_sort_key", {}, custom(sortKey=1)),
    ("tighten_constraint", limited("string", pattern="a"), limited("string", pattern="b")),
    ("tighten_constraint", rule(mustBeLessThan=5), rule(mustBeLessThan=5, unit="percent")),
    ("tighten_constraint", {}, enum("new")),
    ("tighten_constraint", {"required": True, **custom(defaultValue="")}, {"required": True}),
]
HARMLESS = [
    ("widen_open_enum", enum("new") | OPEN, enum("new", "held") | OPEN),
    ("widen_open_enum", valid_values("new") | OPEN, valid_values("new", "held") | OPEN),
    ("add_documentation", said("Gross amount", 1), said("Amount before tax", "1")),
    ("add_documentation", {}, said("Gross amount")),
    ("add_documentation", limited("integer"), typed("bigint", "integer")),
    ("change_documentation", {}, custom(unit="cents")),
    ("change_documentation", {}, {"name": "y", "physicalName": "x"}),
    ("change_default", custom(defaultValue=0), custom(defaultValue=1)),
    ("deprecate", {}, {"deprecated": True}),
]
LOOSE_AND_TIGHT = [
    ({}, {"required": True}),
    ({}, {"unique": True}),
    ({}, {"relationships": [{"to": "customers.id"}]}),
    (typed("Nullable(String)"), typed("String")),
    (enum("a") | OPEN, enum("a")),
    (limited("string", maxLength=9), limited("string", maxLength=5)),
    (limited("string"), limited("string", pattern="^a")),
    (limited("string"), limited("string", format="email")),
    (limited("array"), limited("array", minItems=1)),
    (limited("number", minimum=0), limited("number", exclusiveMinimum=0)),
    (limited("number", maximum=10), limited("number", maximum=9.5)),
    (limited("number", multipleOf=0.01), limited("number", multipleOf=0.1)),
    (limited("date", minimum="2020-01-01"), limited("date", minimum="2021-01-01")),
    ({}, rule(mustBe=0)),
    (rule(mustBeLessThan=5), rule(mustBeLessThan=2)),
    (rule(mustBeLessThan=5, unit="percent"), rule(mustBe=0)),
    (rule(mustBeBetween=[0, 9]), rule(mustBeBetween=[1, 9])),
    (valid_values("a", mustBeLessThan=5), enum("a")),
    (sql("select 1", mustBeGreaterThan=-5), sql("select 1", mustBeGreaterThan=-2)),
]


def compare(folder, old, new, **settings):
    versions = (contract(folder, {"name": "x", **side}) for side in (old, new))
    return diff_contracts(*versions, **settings)


def verdicts(differences):
    return {difference.rule: difference.verdict for difference in differences}


@pytest.mark.parametrize(("one", "other"), SAME)
def test_another_spelling_is_no_change(tmp_path, one, other):
    assert compare(tmp_path, one, other) == ()
    assert not is_breaking(compare(tmp_path, other, one))


@pytest.mark.parametrize(("rule", "old", "new"), BREAKING)
def test_breaking_changes(tmp_path, rule, old, new):
    [found] = [d for d in compare(tmp_path, old, new) if d.verdict == "breaking"]
    assert found.rule == rule
    assert found.instead
    assert found.breaks != "nobody"


@pytest.mark.parametrize(("rule", "old", "new"), HARMLESS)
def test_harmless_changes(tmp_path, rule, old, new):
    [found] = compare(tmp_path, old, new)
    assert found.rule == rule
    assert found.verdict != "breaking"


@pytest.mark.parametrize(("loose", "tight"), LOOSE_AND_TIGHT)
def test_tightening_breaks_and_loosening_is_a_notice(tmp_path, loose, tight):
    assert verdicts(compare(tmp_path, loose, tight)) == {"tighten_constraint": "breaking"}
    assert verdicts(compare(tmp_path, tight, loose)) == {"loosen_constraint": "notice"}


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        (custom(nullMeaning="unknown"), {"add_optional_column": "notice"}),
        ({"required": True, **custom(defaultValue=0)}, {"add_optional_column": "notice"}),
        ({"required": True}, {"add_required_column": "breaking"}),
    ],
)
def test_adding_a_column(tmp_path, added, expected):
    old, new = (
        contract(tmp_path, column("a")),
        contract(tmp_path, column("a"), column("b", **added)),
    )
    assert verdicts(diff_contracts(old, new)) == expected


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("varchar(3)", "varchar(10)", False),
        ("varchar(3)", "text", False),
        ("text", "varchar(3)", True),
    ],
)
def test_a_setting_allows_longer_text_only(tmp_path, old, new, breaks):
    assert is_breaking(compare(tmp_path, typed(old), typed(new), allow_longer_text=True)) == breaks


def test_moving_columns_changes_nothing_but_moving_partition_keys_does(tmp_path):
    a, b = (column(name, primaryKey=True, partitioned=True) for name in "ab")
    assert diff_contracts(contract(tmp_path, a, b), contract(tmp_path, b, a)) == ()
    first, second = ({"partitionKeyPosition": n} for n in (1, 2))
    old, new = contract(tmp_path, a | first, b | second), contract(tmp_path, a | second, b | first)
    assert verdicts(diff_contracts(old, new)) == {"change_partitioning": "breaking"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (custom(sortKey="a, b"), custom(sortKey=["a", "b"]), {}),
        (custom(sortKey="a, b"), custom(sortKey="b, a"), {"change_sort_key": "breaking"}),
        ({}, {"physicalName": "orders_2"}, {"rename_table": "breaking"}),
        ({}, {"name": "sales"}, {"remove_table": "breaking", "add_table": "safe"}),
        (said("Orders"), said("All orders"), {"change_documentation": "notice"}),
        (
            {"dataGranularityDescription": "One row per order"},
            {"dataGranularityDescription": "One row per line"},
            {"change_grain": "breaking"},
        ),
    ],
)
def test_table_changes(tmp_path, old, new, expected):
    versions = (contract(tmp_path, table=table) for table in (old, new))
    assert verdicts(diff_contracts(*versions)) == expected


def test_service_levels(tmp_path):
    def keeps(value, **rest):
        return contract(tmp_path, slaProperties=[{"property": "retention", "value": value, **rest}])

    assert diff_contracts(keeps("P2D"), keeps(48, unit="h")) == ()
    assert verdicts(diff_contracts(keeps("P2Y"), keeps("P1Y"))) == {"shorten_retention": "breaking"}
    assert not is_breaking(diff_contracts(keeps("P1Y"), keeps("P2Y")))


def test_a_nested_field_is_named_by_its_path_and_traced_as_its_column(tmp_path):
    def lines(*members):
        items = {"logicalType": "object", "properties": list(members)}
        return contract(tmp_path, column("lines", logical="array", items=items))

    old, new = lines(column("sku"), column("qty", "int")), lines(column("qty", "bigint"))
    assert [(d.rule, d.field) for d in diff_contracts(old, new)] == [
        ("remove_column", "lines[].sku"),
        ("change_type", "lines[].qty"),
    ]
    assert {(c.column, c.hazard) for c in as_changes(old, new)} == {("lines", Hazard.COLUMN_VALUES)}


def test_a_new_unit_is_a_change_to_the_column_where_the_servers_put_it(tmp_path):
    servers = [{"server": "main", "type": "clickhouse", "host": "h", "port": 1, "database": "shop"}]
    old, new = (
        contract(tmp_path, column("amount", **custom(unit=unit)), servers=servers)
        for unit in ("cents", "dollars")
    )
    [change] = as_changes(old, new)
    assert (change.table, change.column) == (TableName("orders", "shop"), "amount")
    assert (change.hazard, change.risks) == (Hazard.COLUMN_VALUES, (Risk.COMPATIBILITY_BREAKING,))


def test_deleting_or_retiring_a_contract_removes_its_tables(tmp_path):
    old = contract(tmp_path)
    for new in (None, contract(tmp_path, status="retired")):
        assert [change.hazard for change in as_changes(old, new)] == [Hazard.TABLE_GONE]


@needs_shared
def test_public_contracts_differ_from_themselves_in_nothing():
    paths = sorted((SHARED / "odcs").glob("*.yaml"))
    assert paths
    for path in paths:
        assert diff_contracts(read_contract(path), read_contract(path)) == ()


def test_typographic_quotes_are_no_new_meaning(tmp_path):
    old, new = (
        contract(tmp_path, column("a", description=f"The buyer{mark}s total")) for mark in "'\u2019"
    )
    assert diff_contracts(old, new) == ()
