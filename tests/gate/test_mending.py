"""A migration and its fix are one change: absorbed renames, carried approvals, today's plan."""

import pytest

from tests.lineage.projects import consumers, dbt_graph, drop, parents, retype, write_dbt
from tests.shop import write

RENAME = "ALTER TABLE shop.orders RENAME COLUMN amount TO cents;"
BROKEN = "-- amount is in cents\nselect id,\n  amount\nfrom shop.orders"
MENDED = "select id, cents as amount from shop.orders"
RENAMED = drop("amount", after="cents")
STAGING, MART = "model.shop.stg", "model.shop.mart"


@pytest.mark.parametrize(
    ("sql", "listed", "absorbed"),
    [
        (MENDED, None, True),
        (MENDED, ["id", "amount"], True),
        ("select id from shop.orders where cents > 0", None, True),
        ("select * rename (cents as amount) from shop.orders", None, True),
        ("select id, cents from shop.orders", ["id", "cents"], True),
        ("select id, cents from shop.orders", ["id", "amount"], False),
        ("select id, cents from shop.orders", None, False),
        ("select *, cents as amount from shop.orders", None, False),
        ("select id, cents as amount, to_json(o) as whole from shop.orders o", None, False),
        (
            "select id from (select 1 as id, 2 as cents) c"
            " where exists (select 1 from shop.orders where cents > 1)",
            None,
            False,
        ),
    ],
)
def test_a_model_absorbs_a_rename_only_if_it_gives_what_it_gave(tmp_path, sql, listed, absorbed):
    models = {"stg": sql, "mart": "select * from marts.stg"}
    graph = dbt_graph(tmp_path, models, catalog={"stg": listed} if listed else True)
    assert (not consumers(graph, RENAMED)) is absorbed


def test_a_rename_with_a_retype_is_not_absorbed(tmp_path):
    graph = dbt_graph(tmp_path, {"stg": MENDED, "mart": "select amount from marts.stg"})
    assert set(consumers(graph, RENAMED, retype("amount"))) == {"stg", "mart"}


def project(shop, sql, **more):
    def model(name, code, parent):
        keys = {"compiled_code": code, "raw_code": code, "alias": name, "meta": {"owner": name}}
        return keys | {"original_file_path": f"models/{name}.sql"} | parents(parent)

    models = {STAGING: model("stg", sql, "source.orders")}
    models[MART] = model("mart", "select amount from marts.stg", STAGING)
    models |= {f"model.shop.{n}": model(n, code, "source.orders") for n, code in more.items()}
    (target := shop.root / "dbt" / "target").mkdir(parents=True, exist_ok=True)
    write(target.parent / "models" / "stg.sql", f"\n\n{sql}\n")
    write_dbt(target, models, tables={"orders": ["id", "amount", "status", "note"]})
    manifest = target / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"database": "db"', '"database": ""'))
    shop.settings["schema_impact"]["sources"] = {"dbt_manifest": str(manifest)}
    shop.configure()


@pytest.fixture
def renaming(shop):
    shop.migration("V1", RENAME)
    project(shop, BROKEN)
    return shop


def test_a_broken_model_has_its_file_and_line_and_a_mended_one_shields_the_rest(renaming):
    places = {
        c["id"]: (c["file"], c["line"]) for c in renaming.json("plan", "V1")["impacted_consumers"]
    }
    assert places[STAGING] == ("models/stg.sql", 5)
    project(renaming, MENDED)
    assert renaming.json("plan", "V1")["impacted_consumers"] == []
    said = renaming.cli("gate", "V1").text
    assert f"absorbed by {STAGING}" in said
    assert "needs the migration first" in said


def test_an_approval_carries_over_a_mend_as_a_new_record_until_it_is_revoked(renaming):
    renaming.policy(approval={"carry_over": True})
    renaming.approve("V1")
    project(renaming, MENDED)
    verdict = renaming.json("gate", "V1")
    renaming.cli("gate", "V1")
    first, second = (r.approval for r in renaming.gate().history.records("V1", ["approved"]))
    assert verdict["status"] == "allowed"
    assert (second.impact_plan_id, second.carried_from) == (verdict["impact_plan_id"], first.digest)
    renaming.cli("revoke", "V1", "--by", "finance")
    assert renaming.cli("gate", "V1").code == 2


@pytest.mark.parametrize("since", ["setting off", "new consumer", "worse", "lost evidence"])
def test_what_never_carries(renaming, since):
    renaming.policy(approval={"carry_over": since != "setting off"})
    project(renaming, BROKEN, wide="select * from shop.orders")
    renaming.approve("V1")
    more = {
        "new consumer": {"late": "select amount from shop.orders"},
        "worse": {"wide": "select amount from shop.orders"},
    }
    project(renaming, MENDED, **more.get(since, {}))
    if since == "lost evidence":
        (renaming.root / "dbt" / "target" / "manifest.json").unlink()
    assert renaming.cli("gate", "V1").code == 2


def test_require_mended_holds_an_approved_rename_until_no_model_breaks(renaming):
    renaming.policy(approval={"carry_over": True, "require_mended": True})
    renaming.approve("V1")
    assert "models/stg.sql:5" in str(renaming.apply("V1")["findings"])
    assert "amount" in renaming.columns()
    project(renaming, MENDED)
    assert renaming.apply("V1")["status"] == "applied"


def test_an_expand_asks_no_owner_and_the_rest_is_planned_with_todays_consumers(renaming):
    renaming.policy(approval={"require_owners": True, "require_mended": True})
    renaming.migration(
        "V1",
        "-- dpone-impact: phase expand\nALTER TABLE shop.orders ADD COLUMN cents BIGINT;\n"
        "-- dpone-impact: phase contract\nALTER TABLE shop.orders DROP COLUMN amount;",
    )
    renaming.approve("V1", "--through-phase", "expand", by="author")
    started = renaming.apply("V1")
    assert started["status"] == "phase_applied"
    renaming.approve("V1", by="author")
    assert renaming.json("gate", "V1")["awaited_owners"] == ["mart", "stg"]
    project(renaming, MENDED)
    plan = renaming.json("plan", "V1")
    assert plan["impact_plan_id"] == started["impact_plan_id"]
    assert "breaks" not in [consumer["effect"] for consumer in plan["impacted_consumers"]]
    assert renaming.apply("V1")["status"] == "applied"
