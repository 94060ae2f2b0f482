"""A change to one member of a struct, or of a whole row, reaches only that member's readers."""

import pytest

from tests.lineage.projects import dbt_graph, drop, effects, retype

LATEST = "array_agg(o order by o.created_at desc limit 1)[offset(0)]"
READERS = {
    "amounts": "select sum({}amount) as total from marts.latest",
    "states": "select {}status from marts.latest",
}


@pytest.mark.parametrize(
    ("sql", "prefix"),
    [
        (f"select kept.* from (select {LATEST} as kept from shop.orders o group by o.id)", ""),
        (f"select {LATEST}.* from shop.orders o group by o.id", ""),
        (f"select {LATEST} as kept from shop.orders o group by o.id", "kept."),
        ("select any_value(o having max created_at) as kept from shop.orders o", "kept."),
    ],
)
def test_the_newest_row_of_each_key(tmp_path, sql, prefix):
    readers = {name: reader.format(prefix) for name, reader in READERS.items()}
    graph = dbt_graph(tmp_path, {"latest": sql, **readers}, engine="bigquery")
    assert effects(graph, drop("status")) == {"latest": "changes", "states": "breaks"}
    assert effects(graph, retype("amount")) == {"latest": "changes", "amounts": "changes"}
    assert set(effects(graph, retype("created_at"))) == {"latest", "amounts", "states"}


def test_a_struct_that_is_built_and_passed_on(tmp_path):
    models = {
        "built": "select struct(amount as paid, struct(status) as more) as s from shop.orders",
        "passed": "select * from marts.built union all select s from marts.built",
        "copied": "select s from marts.built",
        "paid": "select c.s.paid from marts.copied c",
        "state": "select s.more.status from marts.copied",
    }
    graph = dbt_graph(tmp_path, models, engine="bigquery")
    assert set(effects(graph, retype("amount"))) == {"built", "passed", "copied", "paid"}
    assert set(effects(graph, retype("status"))) == {"built", "passed", "copied", "state"}


def test_a_member_of_a_stored_struct(tmp_path):
    models = {
        "whole": "select address from shop.orders",
        "city": "select address.city from marts.whole",
        "street": "select address.street from marts.whole",
    }
    graph = dbt_graph(tmp_path, models, engine="bigquery", tables={"orders": ["id", "address"]})
    assert effects(graph, drop("address.city")) == {"whole": "changes", "city": "breaks"}
