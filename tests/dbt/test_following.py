"""A migration and the models that follow its rename need one approval between them."""

import json

import pytest

from tests.dbt.projects import MODELS, flags, kinds, manifest, plan, save

RENAME = "ALTER TABLE raw.orders RENAME COLUMN amount TO cents;"
MENDED = MODELS | {"stg": MODELS["stg"].replace("amount", "cents as amount")}
REDEFINED = [("redefine_column", "amount")]


@pytest.fixture
def shop(shop):
    shop.policy(sources={"dbt_manifest": "target/manifest.json"})
    save(shop.root / "target", manifest(MODELS))
    shop.migration("V1", RENAME)
    return shop


def run(shop, name):
    assert shop.cli("mark-applied", name).code == 0


@pytest.mark.parametrize("catalog", [True, False])
def test_each_form_of_a_fix_is_no_change(shop, catalog):
    forms = {
        "select amount from {orders} where amount > 0": (
            "select cents as amount from {orders} where cents > 0"
        ),
        "select amount as cents from {orders}": "select cents from {orders}",
        "select * from {orders}": "select * rename (cents as amount) from {orders}",
        "select sum(amount) as n from {orders}": (
            "select sum(amount) as n from (select * rename (cents as amount) from {orders}) as o"
        ),
    }
    base, head = ({f"m{at}": sql for at, sql in enumerate(one)} for one in (forms, forms.values()))
    found = plan(shop.root, base, head, catalog=catalog)
    assert (kinds(found), found["required_approvals"]) == ([], [])


@pytest.mark.parametrize("tail", ["", "order by id"])
@pytest.mark.parametrize(("column", "changes"), [("cents", []), ("id", [("change_rows", None)])])
def test_an_incremental_block_that_ci_does_not_compile_can_follow(shop, tail, column, changes):
    def models(item, column):
        where = f"where {column} > (select max(amount) from {{{{ this }}}})"
        block = f"{{% if is_incremental() %}} {where} {{% endif %}}"
        template = f"select id, {item} from {{{{ source('raw', 'orders') }}}}\n{block}\n{tail}"
        return {"m": {"sql": f"select id, {item} from {{orders}}\n\n{tail}", "raw_code": template}}

    found = plan(shop.root, models("amount", "amount"), models("cents as amount", column))
    assert kinds(found) == changes


def test_a_renamed_table_and_its_renamed_column_are_followed_together(shop):
    shop.migration("V1", f"{RENAME} ALTER TABLE raw.orders RENAME TO sales;")
    head = json.loads(json.dumps(manifest(MENDED)).replace('\\"orders\\"', '\\"sales\\"'))
    head["sources"]["source.shop.raw.orders"]["identifier"] = "sales"
    assert kinds(plan(shop.root, MODELS, head)) == []


def test_what_a_model_does_besides_is_a_change_even_after_an_earlier_rename(shop):
    shop.migration("V2", "ALTER TABLE raw.orders RENAME COLUMN status TO state;")
    head = MENDED | {"stg": MENDED["stg"].replace("status", "state as status, 1 as one")}
    assert kinds(plan(shop.root, MENDED, head, catalog=False)) == [("add_column", "one")]
    head = MODELS | {"stg": MENDED["stg"].replace("cents", "cents / 100")}
    assert kinds(plan(shop.root, MODELS, head)) == REDEFINED


@pytest.mark.parametrize(
    "scripts",
    [
        [RENAME.replace("raw.", "app.")],
        [f"{RENAME} ALTER TABLE raw.orders ALTER COLUMN cents TYPE text;"],
        [RENAME, "ALTER TABLE raw.orders ADD COLUMN amount int;"],
    ],
    ids=["another table", "retyped too", "the old name is used again"],
)
def test_a_rename_that_proves_nothing_excuses_nothing(shop, scripts):
    for number, sql in enumerate(scripts, 1):
        shop.migration(f"V{number}", sql)
    assert kinds(plan(shop.root, MODELS, MENDED)) == REDEFINED


def test_a_rename_to_a_column_that_is_there_already_excuses_nothing(shop):
    shop.migration("V1", RENAME.replace("cents", "id"))
    head = MODELS | {"stg": MODELS["stg"].replace("amount", "id as amount")}
    assert kinds(plan(shop.root, MODELS, head)) == REDEFINED


def test_a_deployed_fix_waits_for_its_migration_and_for_no_approval(shop):
    shop.gate().dbt.put_first_in_force()
    save(shop.root / "target", manifest(MENDED))
    shop.gate().dbt.put_first_in_force()
    assert shop.gate().proposals.unfinished("dbt") == []
    assert shop.gate().dbt.held() == ["fqn:shop.stg+"]

    script = shop.migration("V1", RENAME.replace("cents", "pence"))
    assert kinds(shop.json("plan", "dbt.models")) == REDEFINED
    script.write_text(RENAME)
    run(shop, "V1")
    assert shop.gate().dbt.held() == []

    shop.gate().dbt.put_first_in_force()
    shop.migration("V2", "ALTER TABLE raw.orders ADD COLUMN amount int;")
    assert (shop.gate().proposals.unfinished("dbt"), shop.gate().dbt.held()) == ([], [])


def test_the_rest_of_a_pull_request_is_approved_once_and_applied_after_the_migration(shop):
    shop.gate().dbt.put_first_in_force()
    head = MENDED | {"statuses": "select status from {stg}"}
    given = flags(shop.root, MODELS, manifest(head, "ci"))
    assert kinds(shop.json("plan", *given)) == [("change_rows", None)]
    assert shop.cli("approve", *given, "--by", "ana").code == 0
    save(shop.root / "target", manifest(head))
    assert "V1 is unfinished" in str(shop.apply("dbt.models")["findings"])
    run(shop, "V1")
    assert shop.apply("dbt.models")["status"] == "applied"
