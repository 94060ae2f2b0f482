from datetime import UTC, datetime, timedelta

import pytest

from dpone_impact_dagster.model.findings import Code
from tests import packs
from tests.contracts.documents import column, custom, document
from tests.shop import ADD_CHANNEL, DROP_NOTE, cli, write

ID = column("id", "int", primaryKey=True)
CENTS = column("amount", "bigint", id="amount", **custom(unit="USD cents"))
DOLLARS = column("amount", "bigint", id="amount", **custom(unit="USD"))
REST = column("status", "text"), column("note", "text")
PROCESS = custom(deprecationWindow="30d", singleVersionReason="One feed only.")
NAME = "orders.odcs"


def release(shop, *columns, file="orders", table="shop.orders", **rest):
    content = document(ID, *columns, table={"physicalName": table}, **rest)
    return write(shop.root / f"contracts/{file}.odcs.yaml", content)


@pytest.fixture
def shop(shop):
    shop.configure(contracts=["contracts"])
    release(shop, CENTS, *REST)
    assert shop.json("plan", NAME)["subjects"] == []
    return shop


def verdict(shop, name=NAME, days=0):
    gate = shop.gate(clock=lambda: datetime.now(UTC) + timedelta(days=days))
    return gate.details(gate.proposal(name), None).verdict


def owed(shop, name=NAME, days=0):
    codes = (finding.code for finding in verdict(shop, name, days).blockers)
    return [code.removeprefix("contract.") for code in codes if code.startswith("contract.")]


def waiting(shop):
    return [file.name for file in shop.gate().proposals.unfinished()]


def acknowledge(shop, *people, name=NAME):
    for person in people:
        assert shop.cli("acknowledge", name, "--by", person, "--reason", "Ready.").code == 0


def test_cents_to_dollars_is_held_through_all_four_steps(shop):
    assert waiting(shop) == []
    release(shop, DOLLARS, *REST, version="1.1.0")
    plan = shop.json("plan", NAME)
    assert [(c["id"], c["effect"]) for c in plan["impacted_consumers"]] == [("margin", "changes")]
    assert plan["required_approvals"] == ["compatibility_breaking"]
    assert owed(shop) == ["major_version", "window_missing", "notice_missing", "single_version"]

    release(shop, DOLLARS, *REST, version="2.0.0", **PROCESS)
    assert shop.cli("contract", "notify", NAME).code == 2
    assert shop.cli("contract", "notify", NAME, "--told", "finance").code == 0
    [standing] = verdict(shop, days=10).deprecations
    assert (standing.days_left, standing.unanswered) == (20, ("finance",))
    assert (owed(shop, days=29), owed(shop, days=30.1)) == (["window_open"], [])

    shop.approve(NAME)
    assert shop.cli("acknowledge", NAME, "--by", "support").code == 2
    assert shop.apply(NAME)["blockers"] == ["contract.window_open"]
    shop.policy(owners={"finance": {"members": ["ana"]}})
    acknowledge(shop, "ana")
    shop.approve(NAME)
    assert [shop.apply(NAME)["status"] for _ in range(2)] == ["applied", "already_applied"]
    assert waiting(shop) == []


def test_notice_goes_once_to_impacted_and_listed_consumers(shop, inbox):
    shop.policy(owners={n: {"channel": inbox.url(n)} for n in ("finance", "support", "audit")})
    promises = custom(deprecationWindow="30d", consumers=["audit"])
    release(shop, DOLLARS, *REST, version="2.0.0", **promises)
    assert [shop.cli("contract", "notify", NAME).code for _ in range(2)] == [0, 0]
    assert [who for who, _ in inbox.received] == ["audit", "finance"]
    assert "USD cents to USD" in inbox.received[1][1]["message"]
    assert owed(shop) == ["single_version", "window_open"]


def test_an_acknowledgement_is_of_one_version_and_can_be_withdrawn(shop):
    release(shop, DOLLARS, *REST, version="2.0.0", **PROCESS)
    acknowledge(shop, "finance")
    assert owed(shop) == []
    shop.cli("reject", NAME, "--by", "finance", "--reason", "Not after all.")
    assert "window_open" in owed(shop)
    acknowledge(shop, "finance")
    release(shop, DOLLARS, version="2.0.0", **PROCESS)
    assert verdict(shop).deprecations[0].unanswered == ("finance", "support")


@pytest.mark.parametrize("way", ["new id", "new file", "beside it", "both"])
def test_the_version_in_force_is_not_escaped(shop, way):
    name = "orders" if way == "new id" else "renamed"
    if way in ("new file", "both"):
        (shop.root / "contracts/orders.odcs.yaml").unlink()
    identity = {"id": "another"} if way in ("new id", "both") else {}
    release(shop, DOLLARS, *REST, file=name, version="1.0.1", **identity)
    assert any("window_missing" in owed(shop, pending) for pending in waiting(shop))


def test_going_back_to_an_earlier_version_is_a_change_too(shop):
    for extra in ([column("channel", "text")], [], [column("channel", "text")]):
        release(shop, CENTS, *REST, *extra, version=f"{1 if extra else 2}.1.0", **PROCESS)
        assert waiting(shop) == [NAME]
        assert bool(shop.json("plan", NAME)["required_approvals"]) == (not extra)
        shop.approve(NAME)
        assert shop.apply(NAME)["status"] == "applied"


def test_a_deleted_contract_needs_a_finished_window(shop):
    release(shop, CENTS, *REST, version="1.0.1", **PROCESS)
    assert shop.apply(NAME)["status"] == "applied"
    (shop.root / "contracts/orders.odcs.yaml").unlink()
    assert (waiting(shop), owed(shop)) == ([NAME], ["notice_missing", "window_open"])
    acknowledge(shop, "finance", "support")
    shop.approve(NAME)
    assert (shop.apply(NAME)["status"], waiting(shop)) == ("applied", [])


def test_versions_side_by_side_take_their_turns(shop):
    extra = [column("a", "text"), column("b", "text")]
    release(shop, CENTS, *REST, *extra, file="a_later", version="1.2.0")
    release(shop, CENTS, *REST, extra[0], file="sooner", version="1.1.0")
    assert [s["column"] for s in shop.json("plan", "a_later.odcs")["subjects"]] == ["b"]
    assert shop.apply("a_later.odcs")["blockers"] == ["migration.waits_for:sooner.odcs"]
    assert [shop.apply(f"{n}.odcs")["status"] for n in ("sooner", "a_later")] == ["applied"] * 2
    assert waiting(shop) == []


@pytest.mark.parametrize(
    ("sql", "columns", "breaks"),
    [
        (DROP_NOTE, (CENTS, REST[0]), True),
        (ADD_CHANNEL, (CENTS, *REST, column("channel", "text")), False),
        (
            "ALTER TABLE shop.orders RENAME amount TO total;",
            ({**CENTS, "name": "total"}, *REST),
            True,
        ),
        (
            "ALTER TABLE shop.orders ALTER amount TYPE DECIMAL(20,2);",
            ({**CENTS, "physicalType": "numeric(20, 2)"}, *REST),
            True,
        ),
        (
            "ALTER TABLE shop.orders ALTER amount SET NOT NULL;",
            ({**CENTS, "required": True}, *REST),
            True,
        ),
    ],
)
def test_sql_that_departs_needs_a_matching_version_and_its_process(shop, sql, columns, breaks):
    shop.migration("1_change", sql)
    shop.approve("1_change")
    assert shop.apply("1_change")["blockers"] == ["contract.departure"]
    release(shop, CENTS, *REST, column("other", "text"), version="2.0.0", **PROCESS)
    assert owed(shop, "1_change") == ["departure"]
    release(shop, *columns, version="2.0.0", **custom(consumers=["finance"]))
    assert ("window_missing" in owed(shop, "1_change")) == breaks
    release(shop, *columns, version="2.0.0", **PROCESS)
    for notice in verdict(shop).deprecations:
        acknowledge(shop, *notice.registered)
    assert shop.apply("1_change")["status"] == "applied"


def test_sql_that_rewrites_values_waits_for_the_version_that_says_so(shop):
    shop.migration("1_divide", "UPDATE shop.orders SET amount = amount / 100;")
    shop.migration("2_other", "ALTER TABLE shop.customers DROP COLUMN email;")
    release(shop, DOLLARS, *REST, version="2.0.0", **PROCESS)
    assert (owed(shop, "1_divide"), owed(shop, "2_other")) == (
        ["notice_missing", "window_open"],
        [],
    )


def test_a_damaged_contract_or_store_fails_closed(shop):
    shop.migration("1_drop", DROP_NOTE)
    write(shop.root / "contracts/orders.odcs.yaml", "schema: [orders")
    assert owed(shop, "1_drop") == ["unreadable", "departure"]
    assert NAME in waiting(shop)
    [copy] = (shop.root / ".dpone-impact/evidence/contracts/versions").iterdir()
    copy.write_text(copy.read_text().replace("note", "mote"))
    assert "missing or damaged" in shop.cli("apply", "1_drop").text


def advice(shop):
    [text] = [r for r in shop.json("plan", NAME)["recommendations"] if "--output" in r]
    return text.split("`")[1].split()[1:-1]


def test_the_recommended_conformed_table_makes_both_versions_available(shop):
    shop.db.run("CREATE TABLE shop.orders_v2 (id INT, amount DECIMAL(18,2))")
    dollars = {**DOLLARS, "physicalType": "decimal(18,2)"}
    window = custom(deprecationWindow="30d")
    release(shop, dollars, table="shop.orders_v2", version="2.0.0", **window)
    assert shop.cli(*advice(shop), "migrations/1_conform.sql").code == 0
    assert "single_version" in owed(shop)
    assert shop.apply("1_conform")["status"] == "applied"
    assert "single_version" not in owed(shop)
    assert shop.db.rows("SELECT amount::TEXT FROM conformed.orders_v2 WHERE id = 2") == [("0.07",)]


def test_the_expand_runs_now_and_the_contract_after_the_window(shop):
    renamed = {**CENTS, "name": "total"}
    release(shop, renamed, *REST, version="2.0.0", **custom(deprecationWindow="30d"))
    assert shop.cli(*advice(shop), "migrations/1_pair.sql").code == 0
    shop.approve("1_pair", "--through-phase", "expand")
    assert shop.apply("1_pair")["status"] == "phase_applied"
    shop.approve("1_pair")
    assert shop.apply("1_pair")["blockers"] == ["contract.notice_missing", "contract.window_open"]
    acknowledge(shop, "finance", name="1_pair")
    assert shop.apply("1_pair")["status"] == "applied"
    assert shop.columns() == ["id", "status", "note", "total"]


def test_outside_a_project_the_file_beside_it_is_the_earlier_version(tmp_path):
    for number, amount in enumerate((CENTS, DOLLARS), 1):
        write(tmp_path / f"v{number}.odcs.yaml", document(amount, version=f"{number}.0.0"))
    plan = cli("plan", "v2.odcs.yaml", "--engine", "duckdb", "--format", "json", cwd=tmp_path).json
    assert [subject["change_type"] for subject in plan["subjects"]] == ["change_unit"]


def test_lint_and_diff_say_it_with_their_exit_codes(tmp_path):
    write(tmp_path / "a.yaml", document(CENTS))
    write(tmp_path / "b.yaml", document(DOLLARS))

    def run(*arguments):
        return cli("contract", *arguments, cwd=tmp_path)

    same, other = (run("diff", "a.yaml", new, "--format", "json") for new in ("a.yaml", "b.yaml"))
    assert (same.code, same.json["breaking"], same.json["changes"]) == (0, False, [])
    assert (other.code, other.json["changes"][0]["rule"]) == (2, "change_unit")
    assert "USD cents to USD" in run("diff", "a.yaml", "b.yaml").text
    linted = run("lint", "a.yaml")
    assert (linted.code, "null_meaning" in linted.text) == (2, True)
    assert run("lint", "absent.yaml").code == run("diff", "a.yaml", "absent.yaml").code == 1


def test_init_drafts_a_contract_that_the_table_passes(shop, tmp_path):
    folder, connection = tmp_path / "new", ("--target-connection", shop.db.file)
    folder.mkdir()
    made = cli("init", "--engine", "duckdb", "--contract", "shop.orders", *connection, cwd=folder)
    assert made.code == 0, made.text
    file = "contracts/shop.orders.odcs.yaml"
    assert shop.cli("contract", "draft", "shop.orders").out == (folder / file).read_text()
    assert cli("contract", "check", file, "--strict", *connection, cwd=folder).code == 0
    assert "shop.orders.odcs" in cli("status", cwd=folder).text
    assert "has no table" in shop.cli("contract", "draft", "shop.absent").text


def test_a_pack_is_checked_against_the_contract_too(shop):
    shop.configure(targets={"events": {"type": "clickhouse"}})
    shop.settings["contracts"] = [{"path": "contracts", "target": "events"}]
    shop.configure()
    listed = [column(name, kind) for name, kind in packs.ORDERS.items() if name != "id"]
    layout = {"physicalName": packs.TABLE, **custom(sortKey=["id"])}
    content = document(column("id", packs.ORDERS["id"]), *listed, table=layout, id="events")
    write(shop.root / "contracts/events.odcs.yaml", content)
    for name, pack in (("1_rename", packs.rename_pack()), ("2_sort", packs.shadow_pack())):
        packs.write_pack(shop.root / f"migrations/{name}.json", pack)
        assert owed(shop, name) == ["departure"]
    layout |= custom(sortKey=["customer_id", "id"])
    content = document(
        column("id", packs.ORDERS["id"]),
        *listed,
        table=layout,
        id="events",
        version="2.0.0",
        **PROCESS,
    )
    write(shop.root / "contracts/events.v2.odcs.yaml", content)
    assert owed(shop, "1_rename") == ["departure"]
    assert owed(shop, "2_sort") == ["notice_missing", "window_open"]


def test_plan_exits_2_on_a_departure_that_no_approval_can_lift(shop):
    shop.migration("1_drop", "ALTER TABLE shop.orders DROP COLUMN note")
    shop.migration("0_other", "ALTER TABLE shop.customers DROP COLUMN email")
    result = shop.cli("plan", "1_drop", "--format", "json")
    assert (result.code, result.json["blockers"]) == (2, ["contract.departure"])
    assert "Approve it" not in shop.cli("plan", "1_drop").out
    assert shop.cli("plan", "0_other").code == 0


def test_a_void_approval_of_a_contract_names_the_field(shop):
    release(shop, DOLLARS, *REST, version="2.0.0", **PROCESS)
    shop.approve(NAME)
    release(shop, DOLLARS, REST[0], version="2.0.0", **PROCESS)
    [void] = [f for f in verdict(shop).blockers if f.has(Code.APPROVAL_FOR_OTHER_SQL)]
    assert "note: is removed" in void.message


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 'Serves orders 1.0.0. Serves orders 2.0.0.'",
        "COMMENT ON TABLE shop.customers IS 'Serves orders 1.0.0. Serves orders 2.0.0.'",
    ],
)
def test_saying_that_both_versions_are_served_is_not_serving_them(shop, sql):
    release(shop, DOLLARS, *REST, version="2.0.0", **custom(deprecationWindow="30d"))
    shop.migration("1_claim", sql)
    assert shop.apply("1_claim")["status"] == "applied"
    assert "single_version" in owed(shop)


def test_only_the_version_in_force_may_move_rows(shop):
    narrow = column("status", "text", enum=[{"value": "paid"}])
    promise = custom(breachAction={"validity": "quarantine_rows"})
    file = release(shop, CENTS, narrow, REST[1], file="next", version="2.0.0", **promise)
    assert shop.cli("contract", "check", file).code == 2
    refused = shop.cli("contract", "check", file, "--execute")
    assert (refused.code, "that is in force" in refused.text) == (1, True)
    assert shop.db.rows("SELECT count(*) FROM shop.orders") == [(2,)]
    (shop.root / "contracts/orders.odcs.yaml").rename(shop.root / "old.yaml")
    assert shop.cli("contract", "check", file, "--execute").code == 1
    assert shop.cli("contract", "check", "old.yaml", "--execute").code != 1
