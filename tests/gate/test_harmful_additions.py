"""Statements that only add something, and yet take a name or a right from somebody."""

import pytest

from tests.shop import Shop

FEE = "CREATE FUNCTION shop.{} RETURNS int LANGUAGE sql AS 'SELECT 1'"


@pytest.fixture
def shop(postgres_db, tmp_path):
    database = postgres_db.settings["database"]
    postgres_db.run(
        "CREATE SCHEMA shop",
        "CREATE SCHEMA archive",
        "CREATE TABLE shop.orders (id int)",
        "CREATE DOMAIN shop.code AS text NOT NULL",
        FEE.format("fee(amount int)"),
        f'ALTER DATABASE {database} SET search_path = "$user", public, shop',
    )
    return Shop(tmp_path / "shop", postgres_db)


@pytest.mark.parametrize(
    ("sql", "risk"),
    [
        ("CREATE TABLE public.orders (id int)", "shadow_cutover"),
        ("CREATE VIEW orders AS SELECT 1 AS id", "shadow_cutover"),
        (FEE.format("fee(amount int, rate int DEFAULT 2)"), "compatibility_breaking"),
        ("ALTER TABLE shop.orders ADD COLUMN code shop.code", "compatibility_breaking"),
        ("ALTER TABLE shop.orders OWNER TO CURRENT_USER", "compatibility_breaking"),
    ],
)
def test_it_is_held_until_it_is_approved(shop, sql, risk):
    shop.migration("add", sql)
    assert shop.cli("apply", "add", "--execute").code == 2
    assert shop.json("plan", "add")["required_approvals"] == [risk]
    shop.approve("add")
    assert shop.apply("add")["status"] == "applied"


def test_their_harmless_twins_need_no_approval(shop):
    statements = (
        "CREATE TABLE archive.orders (id int)",
        "ALTER TABLE archive.orders OWNER TO CURRENT_USER",
        "ALTER TABLE shop.orders ADD COLUMN code shop.code DEFAULT 'a'",
        FEE.format("tax(amount int)"),
        FEE.format("tax(amount bigint)"),
    )
    shop.migration("add", ";".join(statements))
    assert shop.apply("add")["status"] == "applied"
