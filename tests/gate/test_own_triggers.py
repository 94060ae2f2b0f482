from tests.shop import Shop, write

PHASES = """
-- dpone-impact: phase expand
ALTER TABLE orders ADD COLUMN client text;
CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.client := NEW.customer; RETURN NEW; END';
CREATE TRIGGER fill BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION fill();
-- dpone-impact: phase contract
DROP TRIGGER fill ON orders;
ALTER TABLE orders DROP COLUMN customer;
"""


def test_a_started_migrations_own_trigger_is_no_new_consumer(postgres_db, tmp_path):
    postgres_db.run("CREATE TABLE orders (id int, customer text)")
    shop = Shop(tmp_path / "shop", postgres_db)
    shop.policy(sources={"database": True})
    shop.migration("move", PHASES)
    shop.cli("snapshot")
    shop.approve("move", "--through-phase", "expand")
    first = shop.json("plan", "move")["impact_plan_id"]
    shop.apply("move")
    assert "client" in shop.columns("public.orders")
    shop.cli("snapshot")
    assert shop.json("plan", "move")["impact_plan_id"] == first

    postgres_db.run(
        "CREATE TRIGGER other BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION fill()"
    )
    shop.cli("snapshot")
    assert shop.json("plan", "move")["impact_plan_id"] != first


def test_an_overwrite_is_put_down_to_the_trigger_that_makes_it(postgres_db, tmp_path):
    postgres_db.run(
        "CREATE TABLE orders (id int, note text, changed int)",
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN NEW.changed := 1; RETURN NEW; END'",
        "CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp()",
    )
    shop = Shop(tmp_path / "shop", postgres_db)
    shop.cli("snapshot")
    rename = write(shop.root / "rename.sql", "ALTER TABLE orders RENAME note TO remark;")
    assert "own triggers fire" in shop.cli("conform", rename, "--output", "migrations/m.sql").text
    [summary] = [
        s["summary"] for s in shop.json("plan", "m")["subjects"] if s["column"] == "changed"
    ]
    assert summary.endswith("through trigger touch")
