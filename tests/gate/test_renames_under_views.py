"""PostgreSQL's views follow a rename, and DuckDB's do not. The engine is the judge."""

import json

import pytest

from dpone_impact_dagster.targets import SqlError
from tests.dbt.projects import manifest, save
from tests.shop import Shop

RENAME = "ALTER TABLE orders RENAME amount TO total;"
REPLACE = (
    "ALTER TABLE orders ADD total int; UPDATE orders SET total = amount;"
    " ALTER TABLE orders DROP amount CASCADE;"
)


def shop_with_views(database, tmp_path, sql, kind="VIEW"):
    database.run(
        "CREATE TABLE orders (id int, amount int)",
        "INSERT INTO orders VALUES (1, 5)",
        f"CREATE {kind} revenue AS SELECT sum(amount) AS earned FROM orders",
        "CREATE VIEW doubled AS SELECT 2 * earned AS earned FROM revenue",
    )
    shop = Shop(tmp_path / "project", database)
    shop.policy(sources={"database": True})
    shop.migration("m", sql)
    shop.cli("snapshot")
    return shop


def effects(shop):
    consumers = shop.json("plan", "m")["impacted_consumers"]
    return {one["id"].rpartition(".")[2]: one["effect"] for one in consumers}


@pytest.mark.parametrize(
    ("kind", "sql"),
    [("VIEW", RENAME), ("MATERIALIZED VIEW", RENAME), ("VIEW", "ALTER TABLE orders RENAME TO o;")],
)
def test_a_postgres_view_goes_on_working(postgres_db, tmp_path, kind, sql):
    shop = shop_with_views(postgres_db, tmp_path, sql, kind)
    assert effects(shop) == {"revenue": "changes"}
    gate = shop.gate()
    rehearsal = gate.rehearse(gate.proposal("m"), sample_rows=10)
    assert (rehearsal.consumers_failed, len(rehearsal.consumers_built)) == ({}, 2)
    postgres_db.run(sql)
    assert postgres_db.rows("SELECT earned FROM doubled") == [(10,)]


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        ("duckdb_db", RENAME),
        ("postgres_db", REPLACE),
        ("postgres_db", f"{RENAME} ALTER TABLE orders DROP total CASCADE;"),
        ("postgres_db", "ALTER TABLE orders RENAME TO o; DROP TABLE o CASCADE;"),
        ("postgres_db", "ALTER TABLE orders RENAME TO o; ALTER TABLE o DROP amount CASCADE;"),
    ],
)
def test_any_other_view_breaks(request, tmp_path, engine, sql):
    database = request.getfixturevalue(engine)
    shop = shop_with_views(database, tmp_path, sql)
    assert effects(shop) == {"revenue": "breaks", "doubled": "breaks"}
    database.run(*sql.split(";")[:-1])
    with pytest.raises(SqlError):
        database.rows("SELECT earned FROM doubled")


def test_a_view_that_dbt_builds_breaks_at_its_next_run(postgres_db, tmp_path):
    shop = shop_with_views(postgres_db, tmp_path, RENAME)
    view = {
        "sql": "select sum(amount) as earned from public.orders",
        "config": {"materialized": "view"},
    }
    text = json.dumps(manifest({"revenue": view}, schema="public", engine="postgres"))
    [(database,)] = postgres_db.rows("SELECT current_database()")
    save(shop.root / "prod", json.loads(text.replace('"db', f'"{database}')), catalog=False)
    shop.policy(sources={"dbt_manifest": "prod/manifest.json"})
    assert effects(shop) == {"revenue": "breaks", "doubled": "changes"}
