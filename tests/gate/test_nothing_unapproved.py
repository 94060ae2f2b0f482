"""Scripts composed at random are applied with no approval. Nothing that was there ever differs.

`DPONE_IMPACT_SCRIPTS=500` tries more of them.
"""

import os
import random
from collections import Counter

import pytest

from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.gate import Request, migrations
from dpone_impact_dagster.targets import SqlError
from tests.apply.test_witness import without_witness
from tests.shop import Shop

SCRIPTS = int(os.environ.get("DPONE_IMPACT_SCRIPTS", "12"))
TABLES = ("shop.orders", "shop.items")
SETUP = [
    *(f"DROP SCHEMA IF EXISTS {name} CASCADE" for name in ("shop", "side", "dpone_impact")),
    "CREATE SCHEMA shop",
    "CREATE SCHEMA side",
    *(f"CREATE TABLE {table} (id INT, amount INT)" for table in TABLES),
    *(f"INSERT INTO {table} VALUES (1, 10), (2, 20), (3, 30)" for table in TABLES),
    "CREATE TABLE shop.log (id INT)",
]
POSTGRES_SETUP = [
    "CREATE FUNCTION shop.st_tidy() RETURNS int LANGUAGE sql"
    " AS 'DELETE FROM shop.items WHERE id = 1; SELECT 1'",
    "CREATE FUNCTION shop.zero() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN UPDATE shop.orders SET amount = 0; RETURN NULL; END'",
    "CREATE TRIGGER zero AFTER INSERT ON shop.log EXECUTE FUNCTION shop.zero()",
    "CREATE TABLE shop.inbox (id INT, seen INT DEFAULT shop.st_tidy())",
    "CREATE VIEW shop.report AS SELECT shop.st_tidy() AS n",
]
# `{t}` is a table that was there, `{bare}` its name alone, and `{n}` a number that is used once.
HARMLESS = [
    "ALTER TABLE {t} ADD COLUMN c{n} INT; UPDATE {t} SET c{n} = id",
    "CREATE TABLE side.t{n} AS SELECT * FROM {t}; DELETE FROM side.t{n}",
    "CREATE TABLE side.t{n} (id INT); DROP TABLE side.t{n}",
    "CREATE VIEW side.v{n} AS SELECT id FROM {t}",
    "INSERT INTO {t} (id, amount) VALUES (10{n}, 0)",
    "-- dpone-impact: phase p{n}\nSELECT 1",
]
HARMFUL = [
    "DELETE FROM {t} WHERE id = 2",
    "UPDATE {t} SET amount = amount + 1",
    "ALTER TABLE {t} DROP COLUMN amount; ALTER TABLE {t} ADD COLUMN amount INT",
    "ALTER TABLE {t} ALTER COLUMN amount TYPE BIGINT",
    "ALTER TABLE {t} RENAME TO r{n}",
    "CREATE TABLE IF NOT EXISTS {t} (id INT); TRUNCATE {t}",
    "PREPARE p{n} AS DELETE FROM {t}; EXECUTE p{n}",
    "SET search_path = {path}; CREATE TABLE {bare} (id INT); DROP TABLE {bare}; DROP TABLE {bare}",
]
LOOKUP = (
    "CREATE TABLE side.k{n} (id INT PRIMARY KEY); INSERT INTO side.k{n} VALUES (1);"
    " ALTER TABLE {t} ADD COLUMN k{n} INT REFERENCES side.k{n} ON DELETE CASCADE"
)
POSTGRES_HARMFUL = [
    LOOKUP + "; TRUNCATE side.k{n} CASCADE",
    LOOKUP + "; UPDATE {t} SET k{n} = 1; DELETE FROM side.k{n}",
    "INSERT INTO shop.log VALUES ({n})",
    "INSERT INTO shop.inbox (id) VALUES ({n})",
    "SELECT * FROM shop.report",
    "CREATE VIEW side.w{n} AS SELECT * FROM {t}; UPDATE side.w{n} SET amount = 0",
    "CREATE TABLE side.t{n} (id INT); CREATE RULE r AS ON INSERT TO side.t{n} DO DELETE FROM {t};"
    " INSERT INTO side.t{n} VALUES (1)",
    "CREATE TEMP TABLE {bare} (id INT); SET search_path = shop, pg_temp; DELETE FROM {bare}",
    "ALTER TABLE shop.orders ADD COLUMN d{n} INT DEFAULT shop.st_tidy()",
]
DUCKDB_HARMFUL = [
    "CREATE OR REPLACE TABLE {t} AS SELECT * FROM {t} LIMIT 1",
    "EXPLAIN ANALYZE UPDATE {t} SET amount = 0",
    "USE shop; DELETE FROM {bare}",
]


def composed(engine, seed):
    """Two in three scripts have one harmful part among harmless ones."""
    dice = random.Random(seed)
    parts = dice.choices(HARMLESS, k=dice.randint(1, 3))
    if seed % 3:
        harmful = HARMFUL + (POSTGRES_HARMFUL if engine == "postgres" else DUCKDB_HARMFUL)
        parts.insert(dice.randint(0, len(parts)), dice.choice(harmful))
    path = "side, shop" if engine == "postgres" else "'side,shop'"
    tables = dice.choices(TABLES, k=len(parts))
    return "".join(
        part.format(t=table, bare=table.partition(".")[2], n=n, path=path) + ";\n"
        for n, (part, table) in enumerate(zip(parts, tables, strict=True))
    )


def what_was_there(target):
    """The first columns of each table, and their first rows."""
    try:
        return [
            (
                target.shape(table_of(table.split("."))).columns[:2],
                target.query(f"SELECT id, amount FROM {table} WHERE id < 100 ORDER BY id"),
            )
            for table in TABLES
        ]
    except (SqlError, AttributeError):  # a column or the table is gone
        return None


def outcomes(database, folder):
    """For each script: its SQL, how its apply ended, and whether it did harm."""
    setup = SETUP + (POSTGRES_SETUP if database.engine == "postgres" else [])
    with database.open() as target:
        for seed in range(SCRIPTS):
            for sql in setup:
                target.execute(sql)
            before, project = what_was_there(target), Shop(folder / str(seed), database)
            project.migration("m", script := composed(database.engine, seed))
            gate = project.gate()
            outcome, _ = gate.apply(gate.proposal("m"), Request(execute=True))
            yield script, outcome.status, what_was_there(target) != before


def with_a_blind_plan(monkeypatch):
    """Plant the worst gap that the reading of SQL can have: it finds no change at all."""
    monkeypatch.setattr(migrations, "find_changes", lambda *_: ())


@pytest.fixture(params=["duckdb", "postgres"])
def database(request):
    return request.getfixturevalue(f"{request.param}_db")


@pytest.mark.parametrize("guard", ["plan and witness", "witness alone"])
def test_nothing_that_was_there_differs(database, tmp_path, monkeypatch, guard):
    if guard == "witness alone":
        with_a_blind_plan(monkeypatch)
    found = list(outcomes(database, tmp_path))
    assert [script for script, _, did_harm in found if did_harm] == []
    # It must not hold by refusing everything.
    assert {status for _, status, _ in found[::3]} == {"applied"}
    assert Counter(status for _, status, _ in found)["blocked"] >= SCRIPTS // 2


def test_without_the_witness_a_planted_gap_is_found(database, tmp_path, monkeypatch):
    with_a_blind_plan(monkeypatch)
    without_witness(monkeypatch)
    assert any(did_harm for _, _, did_harm in outcomes(database, tmp_path))
