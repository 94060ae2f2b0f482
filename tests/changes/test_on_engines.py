"""The engine is the judge: a script that hurts what was there must carry the risk for it."""

import pytest

from dpone_impact_dagster.changes import find_changes, parse_script
from dpone_impact_dagster.changes.background import Background, inventory_of
from dpone_impact_dagster.changes.parsing import built_ins
from dpone_impact_dagster.targets.errors import SqlError
from tests.changes.examples import risks_of
from tests.engines import new_postgres

SETUP = """
    CREATE SCHEMA shop; CREATE SCHEMA scratch;
    CREATE TABLE shop.orders (id serial PRIMARY KEY, amount int, seen int);
    INSERT INTO shop.orders (amount) VALUES (1), (2);
    CREATE TABLE items (id int, qty int); INSERT INTO items VALUES (1, 1);
    CREATE UNIQUE INDEX one_item ON items (id); CREATE INDEX by_qty ON items (qty);
    CREATE FUNCTION shop.purge() RETURNS int LANGUAGE sql AS 'DELETE FROM shop.orders; SELECT 1';
    CREATE FUNCTION st_purge() RETURNS int LANGUAGE sql AS 'SELECT shop.purge()';
    CREATE FUNCTION shop.twice(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
    CREATE FUNCTION shop.wipe() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM shop.purge(); RETURN NEW; END';
    CREATE FUNCTION shop.stamp() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN NEW.qty := 9; RETURN NEW; END';
    CREATE TRIGGER stamp BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION shop.stamp();
    CREATE TABLE shop.inbox (id int); CREATE TABLE shop.outbox (id int);
    CREATE TRIGGER wipe AFTER INSERT ON shop.inbox FOR EACH ROW EXECUTE FUNCTION shop.wipe();
    CREATE RULE wipe AS ON INSERT TO shop.outbox DO ALSO DELETE FROM shop.orders;
    CREATE VIEW shop.purging AS SELECT shop.purge();
"""
ROWS = ["SELECT id, amount FROM shop.orders ORDER BY id", "SELECT id, qty FROM public.items"]
WRITERS = [
    "INSERT INTO shop.orders (amount) VALUES (-1), (-1)",
    "UPDATE public.items SET id = id",
    "INSERT INTO public.items VALUES (1, 1) ON CONFLICT (id) DO NOTHING",
]
LOOKUP = "CREATE TABLE shop.kinds (id int PRIMARY KEY); INSERT INTO shop.kinds VALUES (1);"
LINK = "ALTER TABLE shop.orders ADD kind int REFERENCES shop.kinds"
OWN = "CREATE TABLE scratch.t (id int);"

LOSES_ROWS = [
    f"{LOOKUP} {LINK}; TRUNCATE shop.kinds CASCADE",
    f"{LOOKUP} {LINK} ON DELETE CASCADE; UPDATE shop.orders SET kind = 1; DELETE FROM shop.kinds",
    f"{LOOKUP} {LINK}; ALTER TABLE shop.kinds RENAME TO sorts; TRUNCATE shop.sorts CASCADE",
    "CREATE TABLE top (id int PRIMARY KEY);"
    f"CREATE TABLE shop.kinds (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES top); {LINK};"
    "TRUNCATE top CASCADE",
    f"{OWN} CREATE RULE r AS ON INSERT TO scratch.t DO (SELECT 1; DELETE FROM items);"
    "INSERT INTO scratch.t VALUES (1)",
    f"{OWN} CREATE TRIGGER t BEFORE TRUNCATE ON scratch.t EXECUTE FUNCTION shop.wipe();"
    "TRUNCATE scratch.t",
    "CREATE TABLE t (n int DEFAULT shop.purge()); INSERT INTO t DEFAULT VALUES",
    "CREATE VIEW v AS SELECT shop.purge(); CREATE VIEW w AS SELECT * FROM v; SELECT * FROM w",
    "CREATE VIEW v AS SELECT * FROM items; CREATE VIEW w AS SELECT * FROM v; DELETE FROM w",
    "CREATE VIEW v AS TABLE items; CREATE VIEW w AS TABLE v; DELETE FROM w",
    "CREATE VIEW v AS SELECT shop.purge(); TABLE v",
    "CREATE VIEW v AS SELECT shop.purge(); SELECT 1 FROM (items CROSS JOIN v)",
    "CREATE VIEW v AS SELECT shop.purge() n; DO 'BEGIN PERFORM n FROM v; END'",
    f"{OWN} INSERT INTO scratch.t VALUES (1); CREATE VIEW v AS SELECT shop.purge() n;"
    "DELETE FROM scratch.t USING v WHERE n = id",
    "CREATE MATERIALIZED VIEW m AS SELECT shop.purge() WITH NO DATA; REFRESH MATERIALIZED VIEW m",
    "ALTER TABLE items ADD n int DEFAULT shop.purge()",
    "SELECT st_purge()",
    "CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql RETURN shop.purge(); SELECT lower(1)",
    "CREATE TABLE a (); CREATE TABLE b () INHERITS (a); ALTER TABLE items INHERIT b; TRUNCATE a",
    "CREATE TEMP TABLE items (); SET search_path = public, pg_temp; DELETE FROM items",
    "SET search_path = pg_temp, public; CREATE TABLE items (); DELETE FROM public.items",
    "SET search_path = scratch, public; CREATE TABLE items (); DROP TABLE items;"
    "DROP TABLE IF EXISTS items",
    "CREATE SCHEMA fresh; SET search_path = fresh, public; DROP TABLE IF EXISTS items",
    "CREATE ROLE shop SUPERUSER; CREATE TABLE orders (); SET ROLE shop; TRUNCATE orders",
    "DO 'BEGIN IF false THEN CREATE TEMP TABLE items (); END IF; END'; DELETE FROM items",
    "CREATE TABLE t (); DO 'BEGIN IF false THEN ALTER TABLE t RENAME TO items; END IF; END';"
    "TRUNCATE items",
    "DO 'BEGIN CREATE TABLE items (); EXCEPTION WHEN others THEN NULL; END'; TRUNCATE items",
]
# Nothing in these scripts says what they set off.
LOSES_ROWS_BY_WHAT_IS_THERE = [
    "INSERT INTO shop.inbox VALUES (1)",
    "INSERT INTO shop.outbox VALUES (1)",
    "SELECT * FROM shop.purging",
    "ALTER TABLE items ADD n int; UPDATE items SET n = 1",
]
NEW = "ALTER TABLE shop.orders ADD n int;"
FAILS_WRITERS = [
    "CREATE PUBLICATION cdc FOR TABLE items",
    "CREATE PUBLICATION cdc FOR ALL TABLES",
    "ALTER TABLE shop.orders ADD n int CHECK (n IS NOT NULL OR amount > 0)",
    "ALTER TABLE shop.orders ADD n int GENERATED ALWAYS AS (amount) STORED UNIQUE",
    "ALTER TABLE shop.orders ADD n int GENERATED ALWAYS AS (amount) STORED CHECK (n > 0)",
    "ALTER TABLE shop.orders ADD n int DEFAULT 0, ADD CHECK (n > 0) NOT VALID",
    f"{NEW} UPDATE shop.orders SET n = 1; ALTER TABLE shop.orders ADD CHECK (n IS NOT NULL)",
    f"{NEW} ALTER TABLE shop.orders ADD CHECK (coalesce(n, 0) > 0) NOT VALID",
    f"{NEW} ALTER TABLE shop.orders ADD CHECK (NOT (n IS NULL)) NOT VALID",
    f"{NEW} CREATE UNIQUE INDEX ON shop.orders (n); ALTER TABLE shop.orders ALTER n SET DEFAULT 1",
    f"{NEW} CREATE UNIQUE INDEX ON shop.orders (n, amount) NULLS NOT DISTINCT",
    f"{NEW} CREATE UNIQUE INDEX ON shop.orders (coalesce(n, 0), amount)",
    "CREATE TABLE t (id int); ALTER SEQUENCE shop.orders_id_seq OWNED BY NONE;"
    "ALTER SEQUENCE shop.orders_id_seq SET SCHEMA public;"
    "ALTER SEQUENCE orders_id_seq OWNED BY t.id; DROP TABLE t CASCADE",
]
FAILS_WRITERS_BY_WHAT_IS_THERE = [
    "DROP INDEX one_item",
    "ALTER INDEX one_item RENAME TO spare; DROP INDEX spare",
    "ALTER INDEX shop.orders RENAME TO sales",
]
HARMLESS = [
    f"{LOOKUP} {LINK}; UPDATE shop.orders SET kind = 1",
    f"{LOOKUP} {LINK} ON DELETE SET NULL; UPDATE shop.orders SET kind = 1; DELETE FROM shop.kinds",
    "CREATE TABLE t (o int REFERENCES shop.orders ON DELETE CASCADE); TRUNCATE t CASCADE",
    f"{NEW} CREATE UNIQUE INDEX ON shop.orders (amount, n)",
    f"{NEW} ALTER TABLE shop.orders ADD CHECK (n > 0), ADD FOREIGN KEY (n) REFERENCES items (id)",
    f"{NEW} UPDATE shop.orders SET n = shop.twice(amount)",
    "INSERT INTO items VALUES (1, 1) ON CONFLICT DO NOTHING; DROP INDEX by_qty",
    "CREATE OR REPLACE VIEW shop.fresh AS SELECT shop.purge()",
    "CREATE OR REPLACE FUNCTION shop.fresh() RETURNS int LANGUAGE sql AS 'SELECT shop.purge()'",
    "CREATE TABLE IF NOT EXISTS shop.fresh (id int); CREATE UNIQUE INDEX ON shop.fresh (id)",
    f"{OWN} CREATE VIEW v AS SELECT * FROM scratch.t; DELETE FROM v",
]


@pytest.fixture(scope="module")
def postgres(postgres_server, tmp_path_factory):
    with new_postgres(postgres_server, tmp_path_factory.mktemp("risks")).open() as target:
        for statement in parse_script(SETUP, "setup", "postgres").statements:
            target.execute(statement.sql)
        yield target


@pytest.fixture(scope="module")
def catalog(postgres):
    return inventory_of(postgres.snapshot(), postgres.dialect)


def risks(sql, catalog=None, engine="postgres"):
    known = Background(load_catalogs=lambda: [catalog], is_verified=True) if catalog else None
    return risks_of(find_changes(parse_script(sql, "change", engine), known))


def answers(target, probes):
    found = []
    for sql in probes:
        target.execute("SAVEPOINT probe")
        try:
            found.append(target.query(sql) if sql.startswith("SELECT") else target.execute(sql))
        except SqlError:
            found.append("fails")
        target.execute("ROLLBACK TO probe")
    return found


def disturbs(target, sql, probes):
    target.execute("BEGIN")
    try:
        before = answers(target, probes)
        assert "fails" not in before
        for statement in parse_script(sql, "change", "postgres").statements:
            target.execute(statement.sql)
        return answers(target, probes) != before
    finally:
        target.execute("ROLLBACK")


@pytest.mark.parametrize("sql", LOSES_ROWS + LOSES_ROWS_BY_WHAT_IS_THERE)
def test_what_loses_rows_is_destructive(postgres, catalog, sql):
    assert disturbs(postgres, sql, ROWS)
    assert "data_destructive" in risks(sql, catalog)
    assert "data_destructive" in risks(sql) or sql in LOSES_ROWS_BY_WHAT_IS_THERE


@pytest.mark.parametrize("sql", FAILS_WRITERS + FAILS_WRITERS_BY_WHAT_IS_THERE)
def test_what_fails_a_writer_breaks_compatibility(postgres, catalog, sql):
    assert disturbs(postgres, sql, WRITERS)
    assert "compatibility_breaking" in risks(sql, catalog)
    assert "compatibility_breaking" in risks(sql) or sql in FAILS_WRITERS_BY_WHAT_IS_THERE


@pytest.mark.parametrize("sql", HARMLESS)
def test_what_hurts_nobody_has_no_risk(postgres, catalog, sql):
    assert not disturbs(postgres, sql, ROWS + WRITERS)
    assert risks(sql, catalog) == set()


def test_every_built_in_is_one_of_the_engines_own(postgres):
    own = "SELECT proname FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace"
    assert built_ins.IN_CATALOG - {name for (name,) in postgres.query(own)} == set()


def test_clickhouse_rows_change_only_under_a_destructive_risk(clickhouse_db):
    scripts = {
        "ALTER TABLE {} MODIFY COLUMN currency DEFAULT 'EUR'": True,
        "INSERT INTO {} VALUES (1, 'paid', 'USD')": True,
        "ALTER TABLE {} MODIFY COLUMN status Enum8('void' = 1, 'paid' = 2)": True,
        "ALTER TABLE {} MODIFY COLUMN status Enum8('new' = 1, 'paid' = 2, 'void' = 3)": False,
    }
    with clickhouse_db.open() as target:
        target.execute("CREATE DATABASE shop")
        for number, (script, changes_rows) in enumerate(scripts.items()):
            table = f"shop.t{number}"
            target.execute(
                f"CREATE TABLE {table} (id Int8, status Enum8('new' = 1, 'paid' = 2))"
                " ENGINE = ReplacingMergeTree ORDER BY id"
            )
            target.execute(f"INSERT INTO {table} VALUES (1, 'new')")
            target.execute(f"ALTER TABLE {table} ADD COLUMN currency String DEFAULT 'USD'")
            known = inventory_of(target.snapshot(), target.dialect)
            target.execute(sql := script.format(table))
            rows = target.query(f"SELECT toString(status), currency FROM {table} FINAL")
            assert ([*map(tuple, rows)] != [("new", "USD")]) == changes_rows, sql
            assert ("data_destructive" in risks(sql, known, "clickhouse")) == changes_rows, sql
