"""What a plan says of all that hangs on a table, against what PostgreSQL then does."""

import msgspec
import pytest

from dpone_impact_dagster.changes import find_changes, parse_script
from dpone_impact_dagster.impact.dependents import with_forecast
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.lineage import blast_radius, load_graph
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.targets import SqlError
from tests.engines import new_postgres
from tests.shop import Shop

CODE = """
CREATE TABLE items (id int PRIMARY KEY, a int, b int, c int, spare int);
CREATE TABLE other (id int, n int);
CREATE TABLE log (id int, what int);
INSERT INTO items VALUES (1, 1, 1, 1, 1);
INSERT INTO other VALUES (1, 1);
"""
BODIES = {
    "into_scalar": "DECLARE x int; BEGIN SELECT a INTO STRICT x FROM items WHERE id = 1; END",
    "into_record": "DECLARE r record; BEGIN SELECT * INTO r FROM items; RAISE NOTICE '%', r.b; END",
    "row_type": "DECLARE r items%ROWTYPE; BEGIN r.c := 1; END",
    "column_type": "DECLARE x items.a%TYPE; BEGIN NULL; END",
    "looping": "DECLARE r record; x int; BEGIN <<each>> FOR r IN SELECT i.* FROM items i LOOP"
    " IF r.a > 0 THEN x := CASE WHEN true THEN 1 END; ELSE EXIT each; END IF; END LOOP; END",
    "counting": "BEGIN FOR i IN 1..(SELECT max(b) FROM items) LOOP NULL; END LOOP; END",
    "cursored": "DECLARE k CURSOR FOR SELECT * FROM items; r record;"
    " BEGIN OPEN k; FETCH k INTO r; ASSERT r.c = 1; CLOSE k; END",
    "testing": "BEGIN IF NOT EXISTS (SELECT * FROM items WHERE c > 0) THEN RETURN; END IF;"
    " EXCEPTION WHEN unique_violation OR SQLSTATE '22012' THEN NULL; END",
    "updating": "DECLARE x int; BEGIN UPDATE items i SET a = o.n FROM other o WHERE o.id = i.id"
    " RETURNING b INTO x; GET DIAGNOSTICS x = ROW_COUNT; END",
    "upserting": "BEGIN INSERT INTO items (id, a) VALUES (1, 2)"
    " ON CONFLICT (id) DO UPDATE SET c = excluded.a; END",
    "deleting": "BEGIN WITH gone AS (DELETE FROM items USING other WHERE b = -n RETURNING c)"
    " INSERT INTO log (what) SELECT c FROM gone; END",
    "merging": "BEGIN MERGE INTO items i USING other o ON i.id = o.id"
    " WHEN MATCHED THEN UPDATE SET b = n"
    " WHEN NOT MATCHED THEN INSERT (id, c) VALUES (o.id, n); END",
    "staging": "BEGIN CREATE TEMP TABLE t AS SELECT * FROM items; PERFORM a FROM t;"
    " DROP TABLE t; END",
    "calling": "BEGIN PERFORM public.into_scalar(); END",
}
SHOP = """
CREATE TABLE orders (id int PRIMARY KEY, region int NOT NULL, amount int, changed int, flag bool,
    tenant int, code int, spare int, UNIQUE (region, spare));
CREATE TABLE lines (id int PRIMARY KEY, of int REFERENCES orders ON DELETE CASCADE);
CREATE TABLE notes (line int REFERENCES lines ON DELETE SET NULL, body text);
CREATE TABLE audit (id int);
CREATE TABLE events (day int, v int) PARTITION BY RANGE (day);
CREATE TABLE events_1 PARTITION OF events DEFAULT;
INSERT INTO orders (id, region) VALUES (1, 1);
CREATE VIEW revenue AS SELECT sum(amount) FROM orders;
CREATE VIEW note_lines AS SELECT line FROM notes;
CREATE VIEW note_bodies AS SELECT body FROM notes;
CREATE VIEW audited AS SELECT id FROM audit;
CREATE VIEW on_parent AS SELECT v FROM events;
CREATE VIEW on_partition AS SELECT v FROM events_1;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN NEW.changed := 1; INSERT INTO audit VALUES (NEW.id); RETURN NEW; END $$;
CREATE TRIGGER touch BEFORE UPDATE OF code ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE POLICY mine ON orders USING (tenant = 1);
CREATE PUBLICATION feed FOR TABLE orders;
GRANT SELECT ON orders TO pg_monitor;
CREATE FUNCTION flagged() RETURNS SETOF int LANGUAGE sql AS 'SELECT id FROM orders WHERE flag';
CREATE VIEW flagged_ids AS SELECT * FROM flagged();
CREATE FUNCTION total(name text) RETURNS int LANGUAGE plpgsql AS $$
    DECLARE n int; BEGIN EXECUTE format('SELECT sum(id) FROM %I', name) INTO n; RETURN n; END $$;
CREATE VIEW totals AS SELECT total('audit');
CREATE FUNCTION sweep() RETURNS void LANGUAGE plpgsql AS $$
    BEGIN EXECUTE 'DELETE FROM audit WHERE ' || 'id < 0'; END $$;
"""
RELAY = """
CREATE TABLE drafts (id int);
CREATE VIEW logged AS SELECT what FROM log;
CREATE FUNCTION forget() RETURNS void LANGUAGE sql AS 'TRUNCATE drafts, log';
CREATE FUNCTION relay() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN PERFORM forget(); RETURN NULL; END $$;
CREATE TRIGGER tidy AFTER DELETE ON other EXECUTE FUNCTION relay();
"""
SWAP = """
CREATE TABLE orders_new (LIKE orders INCLUDING ALL);
INSERT INTO orders_new SELECT * FROM orders;
ALTER TABLE orders RENAME TO orders_old;
ALTER TABLE orders_new RENAME TO orders;
"""
CARRYING = {
    "view public.revenue": "CREATE OR REPLACE VIEW revenue AS SELECT sum(amount) FROM orders;",
    "trigger touch": "CREATE TRIGGER touch BEFORE UPDATE ON orders EXECUTE FUNCTION stamp();",
    "policy mine": "DROP POLICY mine ON orders_old;",
    "publication feed": "ALTER PUBLICATION feed ADD TABLE orders;",
    "foreign key lines_of_fkey": "ALTER TABLE lines ADD FOREIGN KEY (of) REFERENCES orders;",
    "SELECT to pg_monitor": "GRANT SELECT ON orders TO pg_monitor;",
}


class Warehouse:
    def __init__(self, target, folder):
        self.target, self.catalog = target, target.snapshot()
        (folder / "snapshot.json").write_bytes(msgspec.json.encode(self.catalog))
        self.graph = load_graph(Sources(database=str(folder / "snapshot.json")), "postgres")

    def effects(self, sql):
        radius = blast_radius(self.graph, find_changes(migration_of(sql)))
        return {one.id.removeprefix("public."): one.effect.value for one in radius.consumers}

    def forecast(self, sql):
        migration = migration_of(sql)
        return with_forecast(migration, find_changes(migration), self.catalog, Policy())

    def error(self, *statements):
        """PostgreSQL's answer, with nothing kept."""
        self.target.execute("BEGIN")
        try:
            for sql in statements:
                self.target.query(sql)
        except SqlError as error:
            return str(error)
        finally:
            self.target.execute("ROLLBACK")


def migration_of(sql):
    return parse_script(sql, name="change", engine="postgres")


@pytest.fixture(scope="module")
def warehouse(postgres_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("warehouse")
    with new_postgres(postgres_server, folder).open() as target:
        target.query(SHOP + CODE + RELAY)
        for name, body in BODIES.items():
            target.query(f"CREATE FUNCTION {name}() RETURNS void LANGUAGE plpgsql AS $${body}$$")
        yield Warehouse(target, folder)


@pytest.mark.parametrize("column", ["a", "b", "c", "spare"])
def test_the_functions_that_break_are_those_that_fail(warehouse, column):
    drop = f"ALTER TABLE items DROP COLUMN {column}"
    failing = set()
    for name, body in BODIES.items():
        # A session keeps a function as it first compiled it.
        anew = f"CREATE OR REPLACE FUNCTION {name}() RETURNS void LANGUAGE plpgsql AS $${body}$$"
        assert not warehouse.error(anew, f"SELECT {name}()")
        if warehouse.error(drop, anew, f"SELECT {name}()"):
            failing.add(f"{name}()")
    effects = warehouse.effects(drop)
    assert {name: how for name, how in effects.items() if how != "changes"} == dict.fromkeys(
        failing, "breaks"
    )
    assert failing or column == "spare"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("ALTER TABLE orders RENAME changed TO changed_at", {"orders.touch": "breaks"}),
        ("ALTER TABLE orders RENAME tenant TO org", {}),
        ("ALTER TABLE orders DROP tenant CASCADE", {"orders.mine": "breaks"}),
        ("ALTER TABLE orders DROP flag", {"flagged()": "breaks", "flagged_ids": "breaks"}),
        ("ALTER TABLE orders ADD extra int", {}),
        ("ALTER TABLE events RENAME v TO w", {"on_parent": "changes", "on_partition": "changes"}),
        ("DROP TABLE events_1 CASCADE", {"on_parent": "changes", "on_partition": "breaks"}),
        ("ALTER TABLE events_1 RENAME TO events_2", {"on_partition": "changes"}),
        (
            "ALTER TABLE audit RENAME TO trail",
            {
                "audited": "changes",
                "orders.touch": "breaks",
                "sweep()": "breaks",
                "totals": "breaks",
            },
        ),
        (
            "ALTER TABLE audit RENAME id TO n",
            {
                "audited": "changes",
                "orders.touch": "changes",
                "sweep()": "unknown",
                "totals": "unknown",
            },
        ),
    ],
)
def test_who_a_change_reaches(warehouse, sql, expected):
    published = {"publication.feed": "changes"} if "orders" in sql else {}
    assert warehouse.effects(sql) == expected | published


def test_cascades_are_followed_to_their_end(warehouse):
    deleted = warehouse.effects("DELETE FROM orders")
    assert "note_lines" in deleted
    assert not {"note_bodies", "audited"} & set(deleted)
    assert "note_bodies" in warehouse.effects("TRUNCATE orders CASCADE")
    assert "audited" in warehouse.effects("UPDATE orders SET code = 1")


def test_a_trigger_writes_through_the_functions_that_it_calls(warehouse):
    assert "logged" in warehouse.effects("DELETE FROM other")


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE orders ALTER amount TYPE bigint",
        "ALTER TABLE orders ALTER tenant TYPE bigint",
        "ALTER TABLE orders ALTER code TYPE bigint",
        "ALTER TABLE orders ALTER changed TYPE bigint",
        "ALTER TABLE orders ALTER id TYPE bigint",
        "ALTER TABLE orders RENAME amount TO sum; ALTER TABLE orders ALTER sum TYPE bigint",
        "ALTER TABLE orders RENAME TO sales; ALTER TABLE sales ALTER amount TYPE bigint",
        "DROP VIEW revenue; ALTER TABLE orders ALTER amount TYPE bigint",
        "DROP POLICY mine ON orders; ALTER TABLE orders ALTER tenant TYPE bigint",
        "DROP VIEW on_parent; ALTER TABLE events ALTER v TYPE bigint",
        "ALTER TABLE orders DROP amount",
        "ALTER TABLE orders DROP amount CASCADE",
        "ALTER TABLE orders DROP code",
        "ALTER TABLE orders DROP flag",
        "DROP TABLE lines",
        "DROP VIEW note_lines, note_bodies; DROP TABLE lines, notes",
        "DROP TABLE notes CASCADE; DROP TABLE lines",
        "DROP VIEW revenue; DROP TABLE orders",
    ],
)
def test_the_plan_foresees_what_postgres_refuses(warehouse, sql):
    warnings = warehouse.forecast(sql).warnings
    foreseen = any(one.has(Code.DROP_REFUSED, Code.RETYPE_REFUSED) for one in warnings)
    assert foreseen == bool(warehouse.error(sql))


@pytest.mark.parametrize(
    "then",
    [
        "",
        "ALTER TABLE orders ADD PRIMARY KEY (region, id)",
        "ALTER TABLE orders REPLICA IDENTITY FULL",
        "CREATE UNIQUE INDEX k ON orders (id); ALTER TABLE orders REPLICA IDENTITY USING INDEX k",
        "CREATE UNIQUE INDEX k ON orders (id)",
        "ALTER PUBLICATION feed DROP TABLE orders",
        "ALTER TABLE orders ADD PRIMARY KEY (id), REPLICA IDENTITY NOTHING",
    ],
)
def test_a_published_table_must_keep_an_identity(warehouse, then):
    sql = f"ALTER TABLE orders DROP CONSTRAINT orders_pkey CASCADE; {then}"
    assert not warehouse.error(sql)
    fails = bool(warehouse.error(sql, "UPDATE orders SET amount = 1"))
    assert [one.has(Code.REPLICA_IDENTITY_LOST) for one in warehouse.forecast(sql).blockers] == (
        [True] if fails else []
    )


def test_a_swap_names_each_thing_that_it_leaves_behind(warehouse):
    carried = SWAP + "".join(CARRYING.values())
    assert not warehouse.error(carried)
    assert warehouse.forecast(carried).blockers == ()
    for left, statement in CARRYING.items():
        [blocker] = warehouse.forecast(carried.replace(statement, "")).blockers
        assert [name for name in CARRYING if name in blocker.message] == [left]
    stand_in = "ALTER TABLE orders RENAME TO sales; CREATE VIEW orders AS SELECT * FROM sales"
    assert warehouse.forecast(stand_in).blockers == ()


def test_what_goes_unasked_is_named(warehouse):
    said = {one.code for one in warehouse.forecast("ALTER TABLE orders DROP spare").warnings}
    assert said == {
        "schema_impact.unique_index_lost:orders_region_spare_key",
        "schema_impact.computed_table_names",
    }
    remade = warehouse.forecast("DROP TABLE orders CASCADE; CREATE TABLE orders (id int)")
    [lost] = [one.message for one in remade.warnings if one.has(Code.REMAKE_LOSES)]
    assert "pg_monitor" in lost
    assert "trigger touch" in lost


def test_an_old_snapshot_says_that_it_is():
    migration = migration_of("ALTER TABLE orders DROP spare")
    old = Snapshot(engine="postgres")
    [warning] = with_forecast(migration, find_changes(migration), old, Policy()).warnings
    assert warning.has(Code.SNAPSHOT_TOO_OLD)


def test_through_the_gate(postgres_db, tmp_path):
    with postgres_db.open() as target:
        target.query(SHOP)
    shop = Shop(tmp_path / "shop", postgres_db)
    # With no snapshot, the plan knows nothing, and apply asks the catalog itself.
    swap = shop.migration("V1__swap", SWAP)
    shop.approve("V1__swap")
    assert "cutover.leaves_behind:public.orders" in shop.apply("V1__swap")["blockers"]
    assert postgres_db.columns("public.orders_new") is None
    swap.unlink()

    shop.migration("V2__rename", "ALTER TABLE orders RENAME changed TO changed_at;")
    rehearsed = shop.cli("rehearse", "V2__rename")
    assert rehearsed.code == 2
    assert "UPDATE on public.orders fails" in rehearsed.text
    assert "INSERT on" not in rehearsed.text

    def owner_of_the_view():
        consumers = shop.json("plan", "V3__drop")["impacted_consumers"]
        return next(one["owner"] for one in consumers if one["id"] == "public.revenue")

    shop.migration("V3__drop", "ALTER TABLE orders DROP amount;")
    shop.policy(sources={"database": True}, owners={"default": "platform"})
    shop.cli("snapshot")
    assert owner_of_the_view() == "platform"
    shop.policy(owners={"dba": {"members": [postgres_db.settings["user"]]}})
    assert owner_of_the_view() == "dba"
    postgres_db.run("ALTER TABLE orders RENAME amount TO total")
    [report] = shop.gate().drift.check()
    owners = {one.id: one.owner for drift in report.drift for one in drift.consumers}
    assert owners["public.revenue"] == "dba"
