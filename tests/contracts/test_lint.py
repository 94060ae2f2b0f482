import json

import pytest

from dpone_impact_dagster.contracts import is_contract_file, lint_contract, read_contract
from dpone_impact_dagster.model.errors import InputError
from tests.contracts.documents import column, custom, document, enum, valid_values, write
from tests.needs import SHARED, needs_shared

DIMENSIONS = [
    *("freshness", "completeness", "validity", "uniqueness"),
    *("consistency", "distribution", "correction"),
]
KEY = column("id", "bigint", primaryKey=True, description="The order's number")
STATED = {"required": True, "description": "What it means"}
NESTED = {"description": "What it means"}
TEXT = """\
apiVersion: v3.0.2
kind: DataContract
id: orders
version: 1.10
schema:
  - name: orders
    properties:
      - name: placed_at
        logicalType: timestamp
        {}
"""


def lint(folder, *columns, excused=DIMENSIONS, table=None, **root):
    table = table or custom(stableIds=True)
    root |= custom(notApplicable=dict.fromkeys(excused, "A fixed list"))
    findings = lint_contract(write(folder, document(*columns, table=table, **root)))
    return [(finding.rule, finding.level) for finding in findings]


@pytest.mark.parametrize(
    ("rule", "field", "remedy"),
    [
        ("unit", column("amount", "int", **STATED), custom(unit="USD cents")),
        ("allowed_values", column("status", "text", **STATED), enum("a") | custom(enumOpen=False)),
        (
            "allowed_values",
            column("x", **STATED, **enum("a"), **custom(enumOpen="maybe")),
            custom(enumOpen=True),
        ),
        (
            "null_meaning",
            column("note", "text", description="Free text"),
            custom(nullMeaning="n/a"),
        ),
        (
            "null_meaning",
            column("x", **NESTED, **custom(nullMeaning="it depends")),
            custom(nullMeaning="zero"),
        ),
        (
            "custom_property",
            column("x", **STATED, **custom(deprecationWindow="soon")),
            custom(deprecationWindow="30 days"),
        ),
        (
            "custom_property",
            column("x", **STATED, **custom(removeAfter="31.01.2027")),
            custom(removeAfter="2027-01-31"),
        ),
        (
            "breach_action",
            column("x", **STATED, **custom(breachAction={"validty": "quarantine"})),
            custom(breachAction={"validity": "quarantine", "default": "alert"}),
        ),
        (
            "time_zone",
            column("at", "timestamp", "timestamp", **STATED),
            {"logicalTypeOptions": {"defaultTimezone": "Europe/Berlin"}},
        ),
        (
            "time_zone",
            column("at", "timestamp", "timestamp", {"defaultTimezone": "CET"}, **STATED),
            {"logicalTypeOptions": {"defaultTimezone": "Etc/UTC"}},
        ),
        ("meaning", column("note", "text", required=True), STATED),
        (
            "unit",
            column(
                "box",
                "json",
                "object",
                properties=[column("weight", "int", **NESTED, **custom(nullMeaning="zero"))],
                **STATED,
            ),
            {
                "properties": [
                    column("weight", "int", **NESTED, **custom(unit="g", nullMeaning="zero"))
                ]
            },
        ),
    ],
)
def test_each_field_rule_fails_and_then_passes(tmp_path, rule, field, remedy):
    assert lint(tmp_path, KEY, field) == [(rule, "error")]
    assert lint(tmp_path, KEY, field | remedy) == []


def test_identity_needs_a_key_and_whether_it_is_stable(tmp_path):
    assert lint(tmp_path) == [("identity", "error")]
    assert lint(tmp_path, KEY, table={"description": "Orders"}) == [("identity", "error")]
    assert lint(tmp_path, KEY) == []


def test_a_dimension_needs_a_check_with_an_action_or_a_reason(tmp_path):
    others = [name for name in DIMENSIONS if name != "validity"]
    assert lint(tmp_path, KEY, excused=others) == [("quality_dimension", "warning")]
    for action, expected in [
        ({}, [("breach_action", "error")]),
        (custom(breachAction="shrug"), [("breach_action", "warning")]),
        (custom(breachAction="page owner; mark stale"), []),
    ]:
        field = column(
            "x", **STATED, **valid_values("a", mustBe=0, **action), **custom(enumOpen=False)
        )
        assert lint(tmp_path, KEY, field, excused=others) == expected


def test_a_misspelt_custom_property_is_pointed_out(tmp_path):
    field = column("x", **STATED, **custom(meaningVerison=1))
    assert lint(tmp_path, KEY, field) == [("custom_property", "warning")]
    [finding] = lint_contract(write(tmp_path, document(schema=[], **custom(deprecationWindw="9d"))))
    assert "Did you mean 'deprecationWindow'?" in finding.message


def test_a_service_level_takes_the_breach_action_of_its_column(tmp_path):
    day = column("day", "date", **STATED)
    levels = [{"property": "latency", "value": 1, "unit": "d", "element": "orders.day"}]
    assert lint(tmp_path, KEY, day, slaProperties=levels) == [("breach_action", "error")]
    assert lint(tmp_path, KEY, day | custom(breachAction="page"), slaProperties=levels) == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("requierd: true", "unknown key 'requierd'. Did you mean 'required'?"),
        ("primarykey: true", "Did you mean 'primaryKey'?"),
        ("required: perhaps", "expected true or false, found 'perhaps'"),
        ("logicalTypeOptions: {timezone: UTC}", "goes in 'defaultTimezone'"),
        ("logicalTypeOptions: {maxLength: 3}", "unknown key 'maxLength'"),
        ("quality: [{metric: nullValues}]", "exactly one of: mustBe"),
        ("quality: [{metric: nullValues, mustBeBetween: 3}]", "expected a list"),
        ("quality: [{metric: nulValues, mustBe: 0}]", "Did you mean 'nullValues'?"),
        ("quality: [{metric: invalidValues, mustBe: 0, arguments: {validValues: a}}]", "a list"),
        ("customProperties: {unit: ms}", "expected a list, found a mapping"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(tmp_path, line, message):
    path = write(tmp_path, TEXT.format(line))
    assert any(
        f.line == 10 and f.level == "error" and message in f.message for f in lint_contract(path)
    )
    with pytest.raises(InputError, match="line 10"):
        read_contract(path)


@pytest.mark.parametrize(
    "text", ["", "[1]", "kind: DataContract", "dataContractSpecification: 1.1.0"]
)
def test_other_documents_are_refused(tmp_path, text):
    with pytest.raises(InputError):
        read_contract(write(tmp_path, text))


def test_two_columns_cannot_share_a_name(tmp_path):
    with pytest.raises(InputError, match="'a' is used twice"):
        read_contract(write(tmp_path, document(column("a"), column("b", physicalName="a"))))


def test_older_and_looser_spellings_are_read(tmp_path):
    lines = "required: yes\n        tags:\n        quality: [{rule: duplicateCount, mustBe: 0}]"
    contract = read_contract(write(tmp_path, TEXT.format(lines)))
    [field] = contract.tables[0].fields
    assert (contract.version, field.required, field.rules[0].metric) == (
        "1.10",
        True,
        "duplicateValues",
    )


def test_a_mistake_that_hides_no_promise_stops_only_lint(tmp_path):
    path = write(tmp_path, document(servers=[{"server": "main", "type": "postgres"}]))
    assert read_contract(path).servers[0].engine == "postgres"
    assert any("'host' is a required" in finding.message for finding in lint_contract(path))


def test_contract_files_are_known_by_name_or_content(tmp_path):
    files = {"a.json": json.dumps(document()), "b.yml": TEXT, "c.odcs.yaml": "[", "d.yaml": "a: 1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [is_contract_file(tmp_path / name) for name in files] == [True, True, True, False]


@needs_shared
def test_public_contracts_are_valid_odcs():
    findings = [f for path in (SHARED / "odcs").glob("*.yaml") for f in lint_contract(path)]
    assert findings
    assert [finding for finding in findings if finding.rule.startswith("odcs")] == []
