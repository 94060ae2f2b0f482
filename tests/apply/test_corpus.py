"""The reference scripts and dpone's own packs, on real engines."""

import json
import os

import pytest

from dpone_impact_dagster import apply
from dpone_impact_dagster.changes import read_migration
from dpone_impact_dagster.dialects import dialect_for, split_script
from dpone_impact_dagster.model.tables import TableName
from tests.apply.shop import codes, run, said, script
from tests.apply.states import contents_of, state_of
from tests.needs import SHARED, needs_shared

pytestmark = needs_shared

# The scripts that would change values of the reference data, or lose a view and a grant.
REFUSED = {
    "ch-narrow": "probe.values_changed:analytics.orders.amount",
    "ch-not-null": "probe.nulls:analytics.orders.coupon_code",
    "pg-swap-and-drop": "cutover.leaves_behind:analytics.orders",
}
_EMPTY = {
    "clickhouse": "DROP DATABASE IF EXISTS {} SYNC",
    "duckdb": "DROP SCHEMA IF EXISTS {} CASCADE",
    "postgres": "DROP SCHEMA IF EXISTS {} CASCADE",
}


def directly(database, sql):
    database.run(*(statement.sql for statement in split_script(sql, dialect_for(database.engine))))


def reset(database):
    schemas = ("dpone_impact", "archive", "cold", "analytics")
    emptying = ";".join(map(_EMPTY[database.engine].format, schemas))
    setup = (SHARED / "sql/setup" / f"{database.engine}.sql").read_text()
    directly(database, emptying + ";" + setup.replace("DEFAULT now()", "DEFAULT '2024-01-01'"))


def test_each_script_leaves_what_running_it_directly_leaves(any_db):
    lines = (SHARED / "sql/statements.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if case["engine"] == any_db.engine]
    if not os.environ.get("DPONE_IMPACT_WHOLE_CORPUS"):
        cases = [c for at, c in enumerate(cases) if at % 12 == 11 or c["id"] in REFUSED]
    assert cases
    wrong = {}
    with any_db.kept_running():
        for case in cases:
            reset(any_db)
            if case["id"] in REFUSED:
                expected = state_of(any_db)
            else:
                directly(any_db, case["sql"])
                expected = state_of(any_db)
                reset(any_db)
            outcome = run(any_db, script(any_db, case["sql"]))
            refusals = [REFUSED[case["id"]]] if case["id"] in REFUSED else []
            if codes(outcome.blockers) != refusals or state_of(any_db) != expected:
                wrong[case["id"]] = (outcome.status, said(outcome))
    assert wrong == {}


def pack_case(database, number):
    [folder] = (SHARED / "packs").glob(f"{number}_*")
    database.run(*map(_EMPTY[database.engine].format, ("analytics", "dpone_impact")))
    if (folder / "setup.sql").exists():
        directly(database, (folder / "setup.sql").read_text())
    else:
        database.run(f"CREATE {'SCHEMA' if number == '20' else 'DATABASE'} analytics")
    return read_migration(folder / "pack.json")


def orders_in(database):
    with database.open() as target:
        return contents_of(target, TableName("orders", "analytics"))


def test_each_pack_ends_as_it_should(clickhouse):
    endings = {
        "applied": "02 05 09 10 14 17",
        "nothing_to_apply": "01 03 11 12 13",
        "blocked": "07 08 18",
        "failed": "04 16 22",
    }
    for status, numbers in endings.items():
        for number in numbers.split():
            migration = pack_case(clickhouse, number)
            before = None if status == "applied" else orders_in(clickhouse)
            outcome = run(clickhouse, migration)
            assert outcome.status == status, (number, said(outcome))
            if status != "applied":
                assert before, number
                assert orders_in(clickhouse) == before, number


def test_the_postgres_pack_applies(postgres):
    assert run(postgres, pack_case(postgres, "20")).status == "applied"


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        ("04", ["sql_error:validate_3"]),
        ("08", ["probe.nulls:analytics.orders.note"]),
        ("16", ["sql_error:backfill_shadow_table"]),
        ("22", ["sql_error"]),
    ],
)
def test_rehearsal_foresees_the_packs_that_fail(clickhouse, number, expected):
    migration = pack_case(clickhouse, number)
    with clickhouse.open(read_only=True) as target:
        found = codes(apply.rehearse(target, migration).blockers)
    assert len(found) == len(expected)
    assert all(map(str.startswith, found, expected))
