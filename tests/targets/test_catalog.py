"""What a catalog says about the readers of a table."""

from dpone_impact_dagster.model.tables import TableName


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
