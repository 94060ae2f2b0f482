import pytest

from dpone_impact_dagster.changes import find_changes, parse_script
from dpone_impact_dagster.contracts.contract import Field, Table
from dpone_impact_dagster.contracts.evolution.adherence import fits
from dpone_impact_dagster.dialects.types import UNSTATED


def departs(name, clause):
    fields = tuple(Field(place=(), name=n, label=n, type=UNSTATED) for n in ("id", "day", "kind"))
    table = Table(place=(), name=name, label=name, fields=fields, sort_key=("id", "day"))
    migration = parse_script(f"ALTER TABLE shop.{name} {clause}", "m", "clickhouse")
    [change] = find_changes(migration)
    return not fits(table, change, "clickhouse")


@pytest.mark.parametrize("name", ["orders", "partition_log", "sort_order"])
def test_a_sort_key_is_held_to_its_contract_whatever_the_table_is_called(name):
    assert departs(name, "MODIFY ORDER BY (id, kind)")
    assert not departs(name, "MODIFY ORDER BY (id, day)")
    assert not departs(name, "MODIFY SAMPLE BY id")
