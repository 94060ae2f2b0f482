"""A dbt change has the same approvals as a migration, in a pull request and once deployed."""

import json
import re
import shlex
import shutil
from pathlib import Path

import dagster as dg
import pytest

from dpone_impact_dagster import build_definitions
from tests.dbt.projects import MODELS, effects, flags, kinds, manifest, plan, save
from tests.shop import cli, consumer, write

DOLLARS = MODELS | {"stg": MODELS["stg"].replace("amount", "amount / 100 as amount")}
DROP = "ALTER TABLE raw.orders DROP COLUMN status;"


@pytest.fixture
def shop(shop):
    shop.policy(sources={"dbt_manifest": "target/manifest.json"})
    deploy(shop, MODELS)
    return shop


def deploy(shop, models, **how):
    save(shop.root / "target", manifest(models, **how))


def test_with_no_project_the_commands_that_a_plan_prints_approve_that_change_only(tmp_path):
    given = flags(tmp_path, MODELS, DOLLARS)
    assert cli("gate", *given, cwd=tmp_path).code == 2
    printed = cli("plan", *given, cwd=tmp_path).out
    for command in re.findall(r"dpone-impact ((?:plan|approve) .*)", printed):
        assert cli(*shlex.split(command.replace("NAME", "ana")), cwd=tmp_path).code == 0
    gate = ("gate", *given, "--approval", "approval.yaml")
    flags(tmp_path, MODELS, manifest(DOLLARS | {"stg": DOLLARS["stg"] + " -- in dollars"}, "ci"))
    assert cli(*gate, cwd=tmp_path).code == 0
    flags(tmp_path, MODELS, DOLLARS | {"stg": DOLLARS["stg"].replace("100", "1000")})
    assert cli(*gate, cwd=tmp_path).code == 2


def test_the_head_is_the_projects_and_other_sources_know_productions_names(shop):
    shop.add_consumer("report", "finance", "revenue", dataset="prod.revenue")
    base = save(shop.root / "base", manifest(MODELS))
    deploy(shop, DOLLARS, schema="ci")
    found = shop.json("plan", "--dbt-base", base)
    assert effects(found) == {"revenue": "changes", "report": "changes"}


def test_a_migration_and_the_models_that_follow_it_are_one_change(tmp_path):
    write(tmp_path / "m.sql", "ALTER TABLE raw.orders RENAME COLUMN amount TO cents;")
    mended = MODELS | {"stg": MODELS["stg"].replace("amount", "cents as amount")}
    given = ("m.sql", "--engine", "duckdb")
    unmended, found = (plan(tmp_path, MODELS, head, *given) for head in (MODELS, mended))
    assert effects(unmended)["stg"] == "breaks"
    assert kinds(found) == [("rename_column", "amount")]
    assert "breaks" not in effects(found).values()


def test_a_contract_holds_for_a_model_as_for_a_table(shop):
    table = {"name": "stg", "physicalName": "prod.stg", "properties": [{"name": "status"}]}
    contract = {"apiVersion": "v3.0.2", "kind": "DataContract", "id": "stg", "version": "1.0.0"}
    write(shop.root / "contracts/stg.odcs.yaml", contract | {"status": "active", "schema": [table]})
    shop.configure(contracts=["contracts"])
    found = plan(shop.root, MODELS, MODELS | {"stg": MODELS["stg"].replace(", status", "")})
    assert found["status"] == "blocked"
    assert "the contract stg 1.0.0" in json.dumps(found["findings"]["blockers"])


def test_a_mesh_is_traced_into_the_other_project(shop):
    other = manifest({"kpi": "select revenue from db.prod.revenue"}, "bi", project="bi")
    stub = manifest(MODELS)["nodes"]["model.shop.revenue"]
    stub = {key: stub[key] for key in ("resource_type", "name", "database", "schema")}
    other["nodes"]["model.shop.revenue"] = stub
    other["nodes"]["model.bi.kpi"]["depends_on"]["nodes"] = ["model.shop.revenue"]
    save(shop.root / "bi", other)
    shop.policy(sources={"dbt_manifest": ["bi/manifest.json", "target/manifest.json"]})
    shop.migration("drop", "ALTER TABLE raw.orders ALTER COLUMN amount TYPE text;")
    assert effects(shop.json("plan", "drop")).keys() == {"stg", "revenue", "kpi"}
    base = save(shop.root / "base", manifest(MODELS))
    deploy(shop, DOLLARS, schema="ci")
    assert effects(shop.json("plan", "--dbt-base", base)).keys() == {"revenue", "kpi"}


def test_a_parsed_manifest_uses_the_compiled_sql_of_each_node_that_is_as_it_was(shop):
    shop.migration("drop", DROP)
    shop.approve("drop")
    deploy(shop, MODELS, compiled=False)
    assert shop.cli("gate", "drop").code == 0
    deploy(shop, DOLLARS, compiled=False)
    assert effects(shop.json("plan", "drop"))["stg"] == "unknown"


def test_a_deployed_change_is_held_until_it_is_applied_and_again_when_it_is_redone(shop):
    shop.gate().dbt.put_first_in_force()
    deploy(shop, MODELS | {"stg": f"with o as ({MODELS['stg']}) from o"})
    assert shop.gate().dbt.held() == []
    for models in (DOLLARS, MODELS, DOLLARS):
        deploy(shop, models)
        assert shop.apply("dbt.models")["status"] == "blocked"
        assert shop.gate().dbt.held() == ["fqn:shop.stg+"]
        shop.approve("dbt.models")
        assert shop.apply("dbt.models")["status"] == "applied"
        assert shop.gate().dbt.held() == []
    assert shop.apply("dbt.models")["status"] == "already_applied"
    assert [subject["column"] for subject in shop.json("plan", "dbt.models")["subjects"]] == [
        "amount"
    ]


def test_the_approval_of_a_pull_request_counts_once_it_is_deployed_uncompiled(shop):
    shop.gate().dbt.put_first_in_force()
    given = flags(shop.root, MODELS, manifest(DOLLARS, "ci"))
    shop.cli("plan", *given)
    assert shop.cli("approve", *given, "--by", "ana").code == 0
    deploy(shop, DOLLARS, compiled=False)
    assert shop.apply("dbt.models")["status"] == "applied"


def test_in_dagster_a_changed_manifest_is_a_partition_and_the_asset_is_told_what_to_hold(shop):
    defs = build_definitions(shop.root)
    sensor, instance = defs.resolve_sensor_def("migration_sensor"), dg.DagsterInstance.ephemeral()

    @dg.asset(required_resource_keys={"dbt_hold"})
    def models(context):
        return context.resources.dbt_hold.arguments()

    def tick():
        requests = sensor(dg.build_sensor_context(instance=instance)).run_requests
        built = dg.materialize([models], resources=defs.resources).output_for_node("models")
        return [request.partition_key for request in requests], built

    assert tick() == ([], [])
    deploy(shop, DOLLARS)
    assert tick() == (["dbt.models"], ["--exclude", "fqn:shop.stg+"])
    shop.policy(mode="observe")
    assert tick() == (["dbt.models"], [])


def test_a_store_of_the_first_version_still_knows_its_manifest_and_its_compiled_sql(shop):
    shutil.copytree(Path(__file__).with_name("stored"), shop.root / ".dpone-impact/evidence/dbt")
    deploy(shop, DOLLARS, compiled=False)
    assert kinds(shop.json("plan", "dbt.models")) == [("redefine_column", "amount")]


@pytest.mark.parametrize(
    ("head", "said"),
    [
        (None, "does not exist"),
        ("{", "not valid JSON"),
        ('{"nodes": []}', "not a dbt manifest"),
        (json.dumps(manifest(MODELS, project="other")), "of one project"),
    ],
    ids=["missing", "cut", "other shape", "other project"],
)
def test_a_head_that_cannot_be_compared_is_an_error_and_never_no_change(tmp_path, head, said):
    given = flags(tmp_path, MODELS, MODELS)
    given[3].write_text(head) if head else given[3].unlink()
    result = cli("plan", *given, cwd=tmp_path)
    assert (result.code, said in result.err) == (1, True)
    assert "one file" in cli("plan", *given[:3], given[1], cwd=tmp_path).err
    assert "--dbt-base" in cli("plan", *given[2:], cwd=tmp_path).err


def test_a_deleted_model_breaks_those_that_read_it_from_outside_dbt(tmp_path):
    sources = {"manual": {"consumers": [consumer("report", "finance", dataset="prod.statuses")]}}
    write(tmp_path / "impact.yaml", {"schema_impact": {"sources": sources}})
    found = plan(tmp_path, MODELS, {name: MODELS[name] for name in ("stg", "revenue")})
    assert (kinds(found), effects(found)) == ([("drop_table", None)], {"report": "breaks"})


def test_a_baseline_of_migrations_puts_no_dbt_change_in_force(shop):
    shop.gate().dbt.put_first_in_force()
    deploy(shop, DOLLARS)
    shop.migration("V1", DROP)
    assert shop.cli("mark-applied", "--through", "V1").code == 0
    assert shop.gate().dbt.held() == ["fqn:shop.stg+"]
