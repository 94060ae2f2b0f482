import json

import pytest

from dpone_impact_dagster.changes import find_changes, read_migration, touched_tables
from dpone_impact_dagster.model.errors import InputError
from tests.changes.examples import risks_of
from tests.packs import (
    ORDERS,
    flat_pack,
    listed,
    phase,
    rename_pack,
    sealed,
    shadow_pack,
    write_pack,
)

BREAKS, DESTROYS = "compatibility_breaking", "data_destructive"
WITHOUT_NOTE = {name: type_ for name, type_ in ORDERS.items() if name != "note"}


@pytest.fixture
def read(tmp_path):
    return lambda pack: read_migration(write_pack(tmp_path / "pack.json", pack))


@pytest.fixture
def changes(read):
    return lambda pack: find_changes(read(pack))


def risky(changes):
    return [(c.kind, c.column, c.phase) for c in changes if c.risks]


def test_a_shadow_pack_needs_three_approvals_and_its_contract_is_the_loss(changes):
    found = changes(shadow_pack())
    assert risks_of(found) == {BREAKS, DESTROYS, "shadow_cutover"}
    assert risky(found) == [
        ("cutover", None, "cutover"),
        ("change_layout", None, "cutover"),
        ("drop_retired_table", None, "contract"),
    ]
    assert {str(c.table) for c in found if c.risks} == {"shop.orders"}
    assert DESTROYS not in risks_of(c for c in found if c.phase != "contract")


def test_a_narrowed_type_is_named_with_both_types(changes):
    found = changes(shadow_pack(columns=ORDERS | {"id": "Int32"}, order_by=["id"]))
    [change] = [c for c in found if c.kind == "change_type"]
    assert change.summary == "Changes the type of shop.orders.id from Int64 to Int32"


def test_a_column_left_out_of_a_shadow_pack_is_dropped_though_it_is_not_listed(changes):
    pack = shadow_pack(columns=WITHOUT_NOTE)
    assert "note" not in json.dumps(pack["changes"])
    assert ("drop_column", "note", "cutover") in risky(changes(pack))


def test_the_sql_counts_where_desired_says_less(changes):
    pack = sealed(shadow_pack(columns=WITHOUT_NOTE) | {"desired": shadow_pack()["desired"]})
    assert ("drop_column", "note", "cutover") in risky(changes(pack))


def test_a_shadow_table_with_its_columns_in_another_order_moves_them(changes):
    found = changes(shadow_pack(columns=dict(reversed(ORDERS.items()))))
    assert ("move_column", "note", "cutover") in risky(found)


def test_a_direct_rename_is_one_change_to_the_old_name(changes):
    [change] = changes(rename_pack())
    assert (change.kind, change.column, change.after) == (
        "rename_column",
        "customer_id",
        "client_id",
    )
    assert risks_of([change]) == {BREAKS, "direct_rename"}


def test_expand_and_contract_is_risky_only_in_its_contract(changes):
    found = changes(rename_pack(direct=False))
    assert risky(found) == [("drop_column", "customer_id", "contract")]
    assert all(change.statement for change in found)


def test_a_change_with_no_sql_has_no_statement(changes):
    [change] = changes(flat_pack(columns=ORDERS | {"coupon": "Nullable(String)"}))
    assert (change.kind, change.statement, change.risks) == ("add_column", None, ())


def test_a_companion_column_reaches_the_readers_of_its_original(changes):
    found = changes(flat_pack(columns=ORDERS | {"__dpone__nc__amount": "Nullable(String)"}))
    assert ("column_values", "amount") in [(c.hazard, c.column) for c in found]
    assert risks_of(found) == set()


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("Int32", "INT", False),
        ("Decimal(18, 2)", "Decimal64(2)", False),
        ("String", "String CODEC(ZSTD(3))", False),
        ("FixedString(3)", "FixedString(10)", True),
        ("FixedString(10)", "FixedString(3)", True),
        ("Int32", "Float64", True),
        ("Nullable(String)", "String", True),
    ],
)
def test_any_type_change_breaks_and_another_spelling_is_none(changes, old, new, breaks):
    found = changes(flat_pack(actual={"id": old}, columns={"id": new}))
    assert risks_of(found) == ({BREAKS} if breaks else set())


def test_a_listed_change_of_an_unknown_kind_needs_approval(changes):
    pack = flat_pack(changes=[listed("sharding", "shard_key", "a", "b")])
    assert risky(changes(pack)) == [("listed_change", None, None)]


def test_a_second_statement_inside_one_step_is_judged(changes):
    assert DESTROYS in risks_of(changes(flat_pack("SELECT 1; DROP TABLE shop.customers")))


def test_edited_sql_changes_the_id_and_blocks(read):
    pack = rename_pack()
    pack["phases"][0]["operations"][0]["sql"] = "ALTER TABLE shop.orders DROP COLUMN amount"
    migration = read(pack)
    assert migration.pack_id != pack["pack_id"]
    assert [blocker.code for blocker in migration.blockers] == ["pack.pack_id_mismatch"]


def test_an_edited_actual_blocks(read):
    pack = shadow_pack(columns=WITHOUT_NOTE)
    del pack["actual"]["columns"]["note"]
    assert "pack.actual_fingerprint_mismatch" in [blocker.code for blocker in read(pack).blockers]


def test_the_packs_own_blockers_block(read):
    [blocker] = read(flat_pack(blockers=["physical_design.shadow_required:order_by"])).blockers
    assert "--strategy shadow" in blocker.message


def test_view_phases_outside_the_id_are_accepted_and_judged(read):
    pack = rename_pack()
    pack["phases"].insert(0, phase("compatibility_views_expand", "DROP TABLE shop.customers"))
    migration = read(pack)
    assert (migration.pack_id, migration.blockers) == (pack["pack_id"], ())
    assert DESTROYS in risks_of(find_changes(migration))


def test_a_pack_with_no_sql_still_touches_its_table(read):
    assert set(map(str, touched_tables(read(flat_pack())))) == {"shop.orders"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schema_version": "dpone.schema_migration_pack.v2"}, "schema_version"),
        ({"ddl": "DROP TABLE t"}, r"\$\.ddl"),
        ({"target": {"sink_type": "clickhouse", "table": ""}}, "`target` must name"),
        ({"phases": [phase("a"), phase("a")]}, "given twice"),
    ],
)
def test_a_malformed_pack_is_refused_with_the_cause(read, keys, message):
    with pytest.raises(InputError, match=message):
        read(flat_pack() | keys)
