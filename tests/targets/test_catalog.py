"""What a catalog says about the readers of a table."""

import msgspec

from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import Column, TableName


def size_of(snapshot, name):
    [size] = [size for size in snapshot.sizes if size.table.name == name]
    return size


def dependents(database):
    with database.open(read_only=True) as target:
        return {dependent.id: dependent for dependent in target.snapshot().dependents}


def test_views_and_foreign_keys(duckdb_db, postgres_db):
    for database in (duckdb_db, postgres_db):
        database.run(
            "CREATE SCHEMA shop",
            "CREATE TABLE shop.orders (id INT PRIMARY KEY, amount INT)",
            "CREATE TABLE shop.refunds (order_id INT REFERENCES shop.orders (id))",
            "CREATE VIEW shop.totals (total) AS SELECT sum(amount) FROM shop.orders",
        )
        key, view = dependents(database).values()
        assert (view.id, view.node_type) == ("shop.totals", "view")
        assert all(word in view.sql for word in ("shop.orders", "amount", "total"))
        assert (key.node_type, key.reads[0].columns) == ("foreign_key", ("id",))


def test_materialized_views_and_dictionaries(clickhouse_db):
    clickhouse_db.run(
        "CREATE DATABASE shop",
        "CREATE TABLE shop.orders (id UInt64, amount Int64) ENGINE = MergeTree ORDER BY id",
        "CREATE TABLE shop.`all sums` AS shop.orders",
        "CREATE MATERIALIZED VIEW shop.feed TO shop.`all sums` AS SELECT * FROM shop.orders",
        "CREATE DICTIONARY shop.by_id (id UInt64, amount Int64) PRIMARY KEY id"
        " SOURCE(CLICKHOUSE(DB 'shop' TABLE 'orders')) LAYOUT(HASHED()) LIFETIME(0)",
    )
    found = dependents(clickhouse_db)
    assert found["shop.feed"].writes == TableName("all sums", "shop")
    [read] = found["shop.by_id"].reads
    assert (read.table, read.columns) == (TableName("orders", "shop"), ("id", "amount"))


def snapshot_of(database):
    with database.open(read_only=True) as target:
        return target.snapshot()


def test_all_that_hangs_on_a_postgres_table(postgres_db):
    postgres_db.run(
        "CREATE FUNCTION fee(n int) RETURNS int IMMUTABLE RETURN n * 2",
        "CREATE TABLE orders (id int PRIMARY KEY, amount int DEFAULT fee(1), note varchar(9))",
        "CREATE UNIQUE INDEX one_note ON orders (lower(note)) WHERE amount > 0",
        "CREATE TABLE lines (of int REFERENCES orders ON DELETE CASCADE) PARTITION BY LIST (of)",
        "CREATE TABLE lines_1 PARTITION OF lines DEFAULT",
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'",
        "CREATE TRIGGER touch BEFORE UPDATE OF note ON orders EXECUTE FUNCTION stamp('a', 'b')",
        "CREATE RULE keep AS ON DELETE TO lines_1 DO INSTEAD NOTHING",
        "CREATE POLICY paid ON orders USING (amount > 0)",
        "CREATE PUBLICATION feed FOR TABLE orders (id, amount) WITH (publish = 'update')",
        "CREATE VIEW notes AS SELECT note FROM orders",
        "GRANT SELECT (id) ON orders TO PUBLIC",
        "INSERT INTO orders SELECT generate_series(1, 1234)",
        "INSERT INTO lines SELECT generate_series(1, 50)",
        "ANALYZE",
    )
    found = snapshot_of(postgres_db)
    assert found.is_complete
    assert msgspec.json.decode(msgspec.json.encode(found), type=Snapshot) == found
    relations = {one.table.name: one for one in found.relations}
    assert [one.name for one in relations["lines_1"].parents] == ["lines"]
    assert [one.name for one in relations["orders"].calls] == ["fee"]
    assert relations["orders"].columns[2] == Column("note", "character varying(9)")
    assert [(one.name, one.columns, one.unique, one.primary) for one in found.indexes] == [
        ("one_note", ("amount", "note"), True, False),
        ("orders_pkey", ("id",), True, True),
    ]
    [key], [trigger], [rule] = found.foreign_keys, found.triggers, found.rules
    assert (key.columns, key.on_delete, key.on_update) == (("of",), "cascade", "refuse")
    assert (trigger.events, trigger.function.name, trigger.arguments) == (
        ("update",),
        "stamp",
        ("a", "b"),
    )
    assert (rule.name, rule.event) == ("keep", "delete")
    assert [(one.name.name, one.volatility, one.body) for one in found.routines] == [
        ("fee", "immutable", "RETURN (n * 2)"),
        ("stamp", "volatile", "BEGIN RETURN NEW; END"),
    ]
    [feed], [grant] = found.publications, found.grants
    assert (feed.events, feed.tables[0].columns) == (("update",), ("id", "amount"))
    assert (grant.role, grant.privileges) == ("PUBLIC", ("SELECT",))
    assert {(b.kind, b.name, b.columns) for b in found.bindings if b.table.name == "orders"} == {
        ("policy", "paid", ("amount",)),
        ("publication", "feed", ("amount", "id")),
        ("trigger", "touch", ("note",)),
        ("view", "notes", ("note",)),
    }
    assert size_of(found, "orders").rows == 1200
    assert size_of(found, "lines").bytes == size_of(found, "lines_1").bytes > 0


def test_a_locked_table_does_not_hold_up_a_snapshot(postgres_db):
    postgres_db.run("CREATE TABLE orders (id int PRIMARY KEY)")
    with postgres_db.open() as holder, holder.transaction():
        holder.execute("LOCK TABLE orders")
        assert size_of(snapshot_of(postgres_db), "orders").bytes == 0


def test_duckdb_indexes_macros_and_sizes(duckdb_db):
    duckdb_db.run(
        "CREATE TABLE orders AS SELECT range AS id FROM range(1234)",
        "CREATE UNIQUE INDEX one_id ON orders (id)",
        "CREATE MACRO twice(n) AS n * 2",
    )
    found = snapshot_of(duckdb_db)
    assert [(one.name, one.unique) for one in found.indexes] == [("one_id", True)]
    assert [one.name.name for one in found.routines] == ["twice"]
    assert size_of(found, "orders").rows == 1200


def test_merge_and_buffer_tables_read_the_tables_behind_them(clickhouse_db):
    clickhouse_db.run(
        "CREATE DATABASE shop",
        "CREATE TABLE shop.orders_1 (id UInt64) ENGINE = MergeTree ORDER BY id",
        "CREATE TABLE shop.orders_x AS shop.orders_1",
        r"CREATE TABLE shop.every AS shop.orders_1 ENGINE = Merge(REGEXP('^sh'), '^orders_\\d')",
        "CREATE TABLE shop.orders AS shop.orders_1 ENGINE = Merge(shop, '^orders')",
        "CREATE TABLE shop.recent AS shop.orders_1"
        " ENGINE = Buffer(shop, orders_x, 1, 10, 100, 10, 100, 1000, 10000)",
        "CREATE FUNCTION twice AS (n) -> n * 2",
        "INSERT INTO shop.orders_1 SELECT number FROM numbers(1234)",
    )
    found = snapshot_of(clickhouse_db)
    behind = {d.id: [read.table.name for read in d.column_lineage["id"]] for d in found.dependents}
    assert behind == {
        "shop.every": ["orders_1"],
        "shop.orders": ["orders_1", "orders_x"],
        "shop.recent": ["orders_x"],
    }
    assert [one.name.name for one in found.routines] == ["twice"]
    assert size_of(found, "orders_1").rows == 1200
