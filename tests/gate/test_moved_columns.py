"""A column is added, backfilled and dropped by three files, and writers go on in between."""

import pytest

DROP = "ALTER TABLE shop.orders DROP COLUMN note;"


def backfilled(shop, backfill):
    shop.migration("1_add", "ALTER TABLE shop.orders ADD COLUMN remark TEXT;")
    shop.migration("2_fill", f"UPDATE shop.orders SET {backfill};")
    shop.migration("3_rename", "ALTER TABLE shop.orders RENAME remark TO comment;")
    shop.migration("4_drop", DROP)
    assert shop.apply("1_add")["status"] == "applied"
    for name in ("2_fill", "3_rename"):
        shop.approve(name)
        assert shop.apply(name)["status"] == "applied"
    shop.approve("4_drop")


@pytest.mark.parametrize(
    "write", ["UPDATE shop.orders SET note = 'b'", "INSERT INTO shop.orders (note) VALUES ('b')"]
)
def test_a_value_written_since_the_backfill_holds_the_drop(shop, write):
    backfilled(shop, "remark = upper(note)")
    shop.db.run(write)
    assert shop.apply("4_drop")["blockers"] == ["probe.values_left_behind:shop.orders.note"]
    shop.db.run("UPDATE shop.orders SET comment = upper(note)")
    assert shop.apply("4_drop")["status"] == "applied"


def test_a_column_that_only_chose_the_rows_was_not_moved(shop):
    backfilled(shop, "remark = 'noted' WHERE note IS NOT NULL")
    shop.db.run("UPDATE shop.orders SET note = 'b'")
    assert shop.apply("4_drop")["status"] == "applied"
