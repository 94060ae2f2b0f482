from tests.shop import Shop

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
