import pytest

from dpone_impact_dagster.contracts import (
    draft_contract,
    draft_from_dbt_source,
    lint_contract,
    read_contract,
)
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.tables import Column, TableName, TableShape
from tests.contracts.documents import write
from tests.shop import Shop

SOURCE = "source.shop.raw.orders"


def generic_test(name, **arguments):
    metadata = {"name": name, "kwargs": arguments}
    return {"column_name": "status", "test_metadata": metadata, "depends_on": {"nodes": [SOURCE]}}


MANIFEST = {
    "sources": {
        SOURCE: {
            "name": "orders",
            "schema": "raw",
            "columns": {"status": {"name": "status", "description": "Where it is"}},
        }
    },
    "nodes": {"a": generic_test("not_null"), "b": generic_test("accepted_values", values=["no"])},
}


def test_a_draft_is_valid_and_guesses_nothing(tmp_path):
    columns = (
        Column("id", "bigint", False),
        Column("yes: #", "numeric(9,2)"),
        Column("at", "timestamp"),
    )
    shape = TableShape(columns=columns, primary_key=("id",), partition_by="RANGE (at)")
    path = write(tmp_path, draft_contract(TableName("orders", "shop"), shape, "postgres"))
    contract = read_contract(path)
    [table] = contract.tables
    assert contract.location(table) == TableName("orders", "shop")
    assert (table.key, table.partition_by, table.fields[1].name) == (("id",), ("at",), "yes: #")
    errors = {finding.rule for finding in lint_contract(path) if finding.level == "error"}
    assert errors == {"identity", "meaning", "null_meaning", "time_zone", "unit"}


def test_a_dbt_source_brings_its_tests_and_catalog_types(tmp_path):
    catalog = {"sources": {SOURCE: {"columns": {"STATUS": {"name": "STATUS", "type": "TEXT"}}}}}
    text = draft_from_dbt_source(MANIFEST, "raw.orders", catalog)
    [field] = read_contract(write(tmp_path, text)).tables[0].fields
    assert (field.physical_type, field.required, field.allowed) == ("TEXT", True, ("no",))
    assert field.description == "Where it is"
    with pytest.raises(InputError, match=SOURCE):
        draft_from_dbt_source(MANIFEST, "raw.order")


@pytest.mark.parametrize("engine", ["duckdb_db", "postgres_db"])
def test_a_draft_of_a_live_table_has_its_key_in_order(request, tmp_path, engine):
    database = request.getfixturevalue(engine)
    database.run("CREATE TABLE lines (n int, id int, note text, PRIMARY KEY (id, n))")
    text = Shop(tmp_path / "project", database).cli("contract", "draft", "lines").out
    assert read_contract(write(tmp_path, text)).tables[0].key == ("id", "n")
