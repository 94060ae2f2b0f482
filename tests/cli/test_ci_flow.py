"""The specification's flow, with files and flags and no project."""

import json
import re
import shlex
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests import packs
from tests.engines import new_clickhouse
from tests.lineage.projects import write_dbt
from tests.shop import cli, consumer, write

MARGIN = consumer(
    "finance.daily_margin", "finance", "customer_id", dataset="clickhouse.shop.orders"
)
PLAN = ("plan", "--pack", "pack.json", "--manifest", "manifests/orders.yaml")
GATE = ("gate", "--pack", "pack.json", "--impact", "impact.json")
APPROVAL = ("--approval", "approval.yaml")


class Flow:
    def __init__(self, root, until_the_end):
        self.root, self.until_the_end = root, until_the_end
        self.db = new_clickhouse(root)
        self.pack(packs.rename_pack())
        self.manifest()

    def pack(self, pack):
        packs.write_pack(self.root / "pack.json", pack)

    def manifest(self, consumers=(MARGIN,), sources=None, **policy):
        policy["sources"] = {"manual": {"consumers": list(consumers)}} | (sources or {})
        sink = {"type": "clickhouse", "table": {"schema": "shop", "name": "orders"}}
        self.sink = sink | {"options": {"schema_impact": {"enabled": True} | policy}}
        write(self.root / "manifests/orders.yaml", {"sink": self.sink})

    def create_table(self):
        rows = "INSERT INTO shop.orders (id, customer_id) VALUES (1, 10), (2, 20), (3, 30)"
        self.until_the_end.enter_context(self.db.kept_running())
        self.db.run(*packs.setup_sql(), rows)

    def run(self, *arguments):
        return cli(*arguments, "--format", "json", cwd=self.root)

    def plan(self, *more):
        return self.run(*PLAN, "--output", "impact.json", *more).json

    def approve(self, *more):
        self.plan()
        result = self.run("approve", *GATE[1:], "--by", "ana", "--output", "approval.yaml", *more)
        assert result.code == 0, result.text

    def apply(self, *more, execute=True):
        flags = ["--target-connection", self.db.file, *["--execute"] * execute]
        return self.run("apply", "--plan", "pack.json", *flags, *more)

    def edit(self, name, change):
        document = yaml.safe_load((self.root / name).read_text())
        change(document)
        (self.root / name).write_text(json.dumps(document, default=str))

    def is_untouched(self):
        return self.db.columns("shop.orders") == list(packs.ORDERS)


@pytest.fixture
def flow(tmp_path):
    with ExitStack() as stack:
        yield Flow(tmp_path, stack)


def impacted(plan):
    return {entry["id"]: entry["via"] for entry in plan["impacted_consumers"]}


def test_a_shadow_pack_is_held_until_all_its_risks_are_approved_and_then_runs_once(flow):
    flow.create_table()
    flow.pack(packs.shadow_pack())
    risks = {"compatibility_breaking", "data_destructive", "shadow_cutover"}
    assert set(flow.plan()["required_approvals"]) == risks
    assert (flow.run(*GATE).code, flow.apply().code) == (2, 2)
    flow.approve("--risk", "shadow_cutover")
    assert set(flow.run(*GATE, *APPROVAL).json["missing_risks"]) == risks - {"shadow_cutover"}
    assert flow.apply(*APPROVAL).code == 2
    assert flow.db.rows("SHOW TABLES FROM shop") == [("orders",)]

    flow.approve()
    assert flow.run(*GATE, *APPROVAL).json["status"] == "allowed"
    assert flow.apply(*APPROVAL).json["status"] == "applied"
    for phase in ([], ["--phase", "backfill"], ["--phase", "cutover"]):
        assert flow.apply(*APPROVAL, *phase).json["status"] == "already_applied"
    table = "SELECT sorting_key, total_rows FROM system.tables WHERE database = 'shop'"
    assert flow.db.rows(table) == [("customer_id, id", 3)]


def test_every_hop_is_listed_with_its_parent_across_sources(flow):
    models = {
        "stg": "select customer_id from shop.orders",
        "fct": "select customer_id from marts.stg",
    }
    exposure = {"resource_type": "exposure", "owner": {"name": "growth"}}
    exposures = {"direct": exposure | {"depends_on": {"nodes": ["source.orders"]}}}
    write_dbt(flow.root / "manifests", models, engine="clickhouse", exposures=exposures)
    place = "clickhouse://warehouse.example.com:8123"
    job = {"namespace": "jobs", "name": "export"}
    event = {
        "job": job,
        "run": {"runId": "1"},
        "inputs": [{"namespace": place, "name": "marts.fct"}],
    }
    write(flow.root / "manifests/events.json", json.dumps([event]))
    flow.manifest([], {"dbt_manifest": "manifest.json", "openlineage": "events.json"})
    plan = flow.plan()
    expected = {"stg": "shop.orders", "fct": "stg", "jobs/export": "fct", "direct": "shop.orders"}
    assert impacted(plan) == expected
    assert {c["id"]: c["owner"] for c in plan["impacted_consumers"]}["direct"] == "growth"


def test_a_rename_lists_the_readers_of_the_old_name(flow):
    flow.manifest([MARGIN, consumer("other", "x", "amount")])
    assert list(impacted(flow.plan())) == ["finance.daily_margin"]


def test_sql_edited_under_its_old_id_is_refused(flow):
    flow.create_table()
    flow.approve()
    flow.edit("pack.json", lambda p: p.update(ddl=["ALTER TABLE shop.orders DROP COLUMN amount"]))
    assert (flow.run(*GATE, *APPROVAL).code, flow.apply(*APPROVAL).code) == (2, 2)
    assert flow.is_untouched()


def test_a_plan_with_its_risks_removed_unlocks_nothing(flow):
    flow.create_table()
    flow.plan("--embed")
    flow.edit("impact.json", lambda plan: plan.update(required_approvals=[], mode="observe"))
    flow.edit("pack.json", lambda pack: pack["impact_summary"].update(required_approvals=[]))
    assert (flow.run(*GATE).code, flow.apply().code) == (2, 2)
    assert flow.is_untouched()


def test_a_pack_with_no_summary_and_an_approval_that_does_not_exist_is_gated(flow):
    flow.create_table()
    assert flow.apply("--approval", "nowhere.yaml").code == 2
    assert flow.is_untouched()


def test_missing_evidence_blocks_plan_gate_and_approve_when_policy_says_so(flow):
    flow.manifest(sources={"dbt_manifest": "absent.json"}, unknown_dependency="block")
    assert flow.plan()["status"] == "blocked"
    assert flow.run(*GATE).code == 2
    assert flow.run("approve", *GATE[1:], "--by", "ana", "--output", "a.yaml").code == 2


@pytest.mark.parametrize("mode", ["gate", "observe"])
def test_a_pack_with_blockers_of_its_own_is_refused_in_either_mode(flow, mode):
    flow.manifest(mode=mode)
    flow.pack(packs.flat_pack(blockers=["physical_design.unsupported"]))
    flow.plan()
    assert (flow.run(*GATE).code, flow.apply().code) == (2, 2)


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("approved_by", None, "approved_by"),
        ("approved_at", None, "approved_at"),
        ("expires_at", None, "expires_at"),
        ("approved_at", "2098-01-01T00:00:00Z", "2098"),
        ("expires_at", "2098-01-01T00:00:00", "expires_at"),
        ("expires_at", "2098-01-01", "expires_at"),
        ("expires_at", "next week", "expires_at"),
        ("expires_at", datetime.now(UTC) - timedelta(seconds=1), "expired"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_incomplete_or_ill_dated_approval_is_refused_by_name(flow, field, value, said):
    flow.approve()
    flow.edit("approval.yaml", lambda approval: approval.update({field: value}))
    result = flow.run(*GATE, *APPROVAL)
    assert result.code == 2
    assert said in json.dumps(result.json["findings"]["blockers"])


def test_observe_mode_reports_a_stale_approval_and_applies(flow):
    flow.create_table()
    flow.approve()
    flow.manifest([MARGIN, consumer("late", "x", "customer_id")], mode="observe")
    flow.plan()
    result = flow.run(*GATE, *APPROVAL)
    assert (result.code, result.json["status"]) == (0, "observed")
    assert any("mismatch" in code for code in result.json["warnings"])
    assert flow.apply(*APPROVAL).json["basis"] == "observed"
    assert "client_id" in flow.db.columns("shop.orders")


def test_the_plan_id_ignores_paths_order_and_unrelated_consumers(flow):
    second = consumer("second", "x", "customer_id")
    flow.manifest([MARGIN, second], {"manifests": True})
    first = flow.plan()["impact_plan_id"]
    elsewhere = consumer("elsewhere", "y", "id", dataset="shop.customers")
    flow.manifest([elsewhere, second, MARGIN], {"manifests": True})
    flags = ("--pack", "../pack.json", "--manifest", "./orders.yaml", "--format", "json")
    assert cli("plan", *flags, cwd=flow.root / "manifests").json["impact_plan_id"] == first


def test_a_stale_approval_says_which_consumer_is_new(flow):
    flow.approve()
    flow.manifest([MARGIN, consumer("newcomer", "x", "customer_id")])
    result = flow.run(*GATE, *APPROVAL)
    assert result.code == 2
    assert "newcomer" in json.dumps(result.json["findings"]["blockers"])


def test_apply_stops_at_the_first_failure_and_records_it(flow):
    flow.create_table()
    alter = "ALTER TABLE shop.orders RENAME COLUMN"
    flow.pack(packs.flat_pack(f"{alter} id TO key", f"{alter} customer_id TO client_id"))
    flow.approve()
    result = flow.apply(*APPROVAL)
    assert (result.code, result.json["status"]) == (1, "failed")
    assert flow.is_untouched()
    status = flow.run("status", "--plan", "pack.json", "--target-connection", flow.db.file)
    assert '"failed"' in status.out


def test_expand_and_contract_needs_approval_for_its_drop(flow):
    flow.pack(packs.rename_pack(direct=False))
    assert set(flow.plan()["required_approvals"]) == {"compatibility_breaking", "data_destructive"}


def test_a_column_left_out_of_a_shadow_pack_breaks_its_readers(flow):
    kept = {name: kind for name, kind in packs.ORDERS.items() if name != "customer_id"}
    flow.pack(packs.shadow_pack(columns=kept, order_by=["id"]))
    assert [c["effect"] for c in flow.plan()["impacted_consumers"]] == ["breaks"]


def test_a_dry_run_never_counts_as_a_phase_done(flow):
    flow.create_table()
    flow.pack(packs.shadow_pack())
    flow.approve()
    phases = flow.plan()["phases"]
    for phase in phases:
        flow.apply(*APPROVAL, "--phase", phase, execute=phase not in ("backfill", "validate"))
    assert flow.db.rows("SELECT count() FROM shop.orders") == [(3,)]
    assert flow.apply(*APPROVAL).json["status"] == "applied"
    assert flow.db.rows("SELECT count() FROM shop.orders") == [(3,)]


def test_a_listed_change_with_no_sql_is_not_called_applied(flow):
    flow.create_table()
    change = packs.listed("column_missing", "columns.channel", None, "String")
    flow.pack(packs.flat_pack(columns=packs.ORDERS | {"channel": "String"}, changes=[change]))
    result = flow.apply("--manifest", "manifests/orders.yaml")
    assert result.json["status"] != "applied"
    assert "no SQL" in result.out


def test_a_companion_column_lists_the_readers_of_the_original(flow):
    name = "__dpone__nc__customer_id"
    add = f"ALTER TABLE shop.orders ADD COLUMN {name} Nullable(String)"
    flow.pack(packs.flat_pack(add, columns=packs.ORDERS | {name: "Nullable(String)"}))
    assert list(impacted(flow.plan())) == ["finance.daily_margin"]


@pytest.mark.parametrize("risks", ["direct_rename", ["direct_renam"]])
def test_a_malformed_risk_list_is_a_configuration_error(flow, risks):
    flow.manifest(approval={"required_for": risks})
    result = flow.run(*PLAN)
    assert result.code == 1
    assert "required_for" in result.err


def test_a_sink_under_defaults_is_read(flow):
    write(flow.root / "manifests/orders.yaml", {"defaults": {"sink": flow.sink}})
    assert list(impacted(flow.plan())) == ["finance.daily_margin"]


def test_a_sibling_manifest_is_a_consumer_and_the_packs_own_is_not(flow):
    flow.manifest([], {"manifests": True}, empty_graph="block")
    assert flow.plan()["status"] == "blocked"
    source = {"type": "clickhouse", "table": {"schema": "shop", "name": "orders"}}
    sink = {"type": "postgres", "table": {"schema": "copy", "name": "orders"}}
    write(flow.root / "manifests/copy.yaml", {"name": "copy", "source": source, "sink": sink})
    plan = flow.plan()
    assert (plan["status"], len(plan["impacted_consumers"])) == ("planned", 1)


def test_the_default_owner_and_the_required_risks_follow_the_policy(flow):
    ownerless = {key: value for key, value in MARGIN.items() if key != "owner"}
    rules = {"required_for": ["data_destructive"]}
    flow.manifest([ownerless], owners={"default": "platform"}, approval=rules)
    plan = flow.plan()
    assert (plan["required_approvals"], plan["impacted_consumers"][0]["owner"]) == ([], "platform")
    assert flow.run(*GATE).json["status"] == "allowed"


def test_a_manifest_with_no_policy_applies_and_says_that_it_is_ungated(flow):
    flow.create_table()
    write(flow.root / "manifests/orders.yaml", {"sink": {"type": "clickhouse"}})
    result = flow.apply("--manifest", "manifests/orders.yaml").json
    assert (result["status"], result["basis"]) == ("applied", "ungated")


@pytest.mark.parametrize("form", ["text", "md", "table", "html"])
def test_each_format_names_the_consumer_and_goes_to_the_output_file(flow, form):
    result = cli(*PLAN, "--format", form, "--output", "out/plan", cwd=flow.root)
    assert "daily_margin" in result.out.replace("\\", "")
    assert (flow.root / "out/plan").read_text() == result.out


@pytest.mark.parametrize("arguments", [["plan"], ["plan", "--nope"], ["plan", "--pack", "no.sql"]])
def test_bad_usage_exits_1_because_2_means_blocked(flow, arguments):
    assert cli(*arguments, cwd=flow.root).code == 1


@pytest.mark.parametrize("where", [[], ["--environment", "staging"]])
def test_the_commands_that_a_plan_suggests_approve_it(tmp_path, where):
    write(tmp_path / "drop it.sql", "ALTER TABLE shop.orders DROP COLUMN note;")
    given = ["drop it.sql", "--engine", "duckdb", *where]
    for command in re.findall(
        r"(?:plan|it): dpone-impact (?!reject)(.*)", cli("plan", *given, cwd=tmp_path).out
    ):
        assert cli(*shlex.split(command.replace("NAME", "ana")), cwd=tmp_path).code == 0
    assert cli("gate", *given, "--approval", "approval.yaml", cwd=tmp_path).code == 0
