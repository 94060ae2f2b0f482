import json
import re
from pathlib import Path

import pytest

from dpone_impact_dagster.changes import find_changes, read_migration
from dpone_impact_dagster.changes.rules import RULES
from tests.changes.examples import CASES, changes_of, risks_of
from tests.needs import SHARED, needs_shared


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.engine}: {case.sql[:70]}")
def test_a_script_makes_the_kinds_of_change_it_is_marked_with(case):
    changes = changes_of(case.sql, case.engine)
    assert {change.kind for change in changes} == case.kinds
    for change in changes:
        assert "None" not in change.summary + change.recommendation
        assert change.recommendation or not change.risks


def test_every_rule_has_a_case():
    only_in_packs = {"rename_alias", "listed_change"}
    assert {kind for case in CASES for kind in case.kinds} == set(RULES) - only_in_packs


def test_every_rule_has_a_section_that_states_its_risks():
    page = (Path(__file__).parents[2] / "docs" / "changes.md").read_text(encoding="utf-8")
    stated = dict(re.findall(r"(?m)^### (\w+)\n\nRisks: (.*)$", page))
    assert {kind: set(re.findall(r"`(\w+)`", line)) for kind, line in stated.items()} == {
        kind: set(rule.risks) for kind, rule in RULES.items()
    }


@needs_shared
def test_the_reference_scripts_get_their_risks():
    lines = (SHARED / "sql" / "statements.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines
    for case in map(json.loads, lines):
        found = risks_of(changes_of(case["sql"], case["engine"]))
        assert {*case["risks"]} <= found <= {*case["risks"], *case["may"]}, case["id"]


@needs_shared
def test_the_reference_packs_verify_and_get_their_risks():
    paths = sorted(SHARED.glob("packs/*/pack.json"))
    assert paths
    for path in paths:
        expected = json.loads(path.with_name("expected.json").read_text())
        migration = read_migration(path)
        found = risks_of(find_changes(migration))
        assert {*expected["risks"]} <= found <= {*expected["risks"], *expected["may"]}, path
        assert migration.pack_id == json.loads(path.read_text())["pack_id"]
        assert bool(migration.blockers) == ("blocked" in path.parent.name)
