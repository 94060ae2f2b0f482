"""docs/adopting.md, followed by a team that has Dagster, dbt and a past."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import jsonschema
import pytest
import yaml

from dpone_impact_dagster.demo import write_shop
from dpone_impact_dagster.project.init import project_schema
from tests.engines import Database
from tests.orchestration.locations import jobs, located
from tests.shop import cli, write

REPOSITORY = Path(__file__).parents[2]
HOST = """
    import sys
    from dagster_dbt import DagsterDbtTranslator, DbtCliResource, dbt_assets

    class Renaming(DagsterDbtTranslator):
        def get_asset_key(self, props):
            return dg.AssetKey(["team", props["name"] + "_" + props["resource_type"]])

    @dbt_assets(manifest=HERE / "dbt/target/manifest.json", dagster_dbt_translator=Renaming())
    def models(context, dbt: DbtCliResource):
        yield from dbt.cli(["run"], context=context).stream()

    def reads(column):
        source = dg.TableColumnDep(dg.AssetKey(["team", "payments_source"]), column)
        return {"dagster/column_lineage": dg.TableColumnLineage({"value": [source]})}

    DAILY = dg.DailyPartitionsDefinition("2026-01-01")
    PAYMENTS = [["team", "payments_source"]]

    @dg.asset(deps=PAYMENTS, partitions_def=DAILY, owners=["team:cash"], metadata=reads("amount"))
    def takings(): ...

    @dg.asset(deps=PAYMENTS, partitions_def=DAILY, metadata=reads("method"))
    def methods(): ...

    @dg.asset(deps=[takings], partitions_def=DAILY)
    def forecast(): ...

    program = str(Path(sys.executable).with_name("dbt"))
    dbt = DbtCliResource(HERE / "dbt", profiles_dir=HERE / "dbt", dbt_executable=program)
    theirs = dg.Definitions([models, takings, methods, forecast], resources={"dbt": dbt})
    ours = build_definitions(HERE, key_prefix="impact", rebuild="kind:dbt")
    defs = dg.Definitions.merge(theirs, ours)
"""


class Team:
    def __init__(self, tmp_path):
        example = write_shop(tmp_path / "example")
        self.root = tmp_path / "team"
        for folder in ("dbt", "data"):
            shutil.copytree(example / folder, self.root / folder)
        (self.root / "dbt/target/partial_parse.msgpack").unlink()
        self.db = Database({"type": "duckdb", "path": "data/warehouse.duckdb"}, self.root)
        for number in range(1, 201):
            self.migration(f"V{number}__past", f"CREATE TABLE raw.past_{number} (id INT);")

    def migration(self, name, sql):
        write(self.root / "db/migration" / f"{name}.sql", sql)

    def cli(self, *arguments):
        result = cli(*arguments, cwd=self.root)
        assert result.code == 0, result.text
        return result


def test_migration_201_is_gated_and_applied_and_none_of_the_200_runs(tmp_path):
    team, name = Team(tmp_path), "V201__amount_as_decimal"
    assert "mark-applied --through V200__past" in team.cli("init").text
    team.cli("mark-applied", "--through", "V200")
    team.migration(name, "ALTER TABLE raw.payments ALTER COLUMN amount TYPE DECIMAL(18, 2);")
    assert "would have blocked" in team.cli("gate", name).text
    assert name in team.cli("summary").text

    settings = yaml.safe_load((team.root / "impact.yaml").read_text())
    settings["targets"]["warehouse"]["connection"] = {"path": "data/warehouse.duckdb"}
    settings["schema_impact"]["mode"] = "gate"
    settings["schema_impact"]["sources"]["dagster"] = True
    write(team.root / "impact.yaml", settings)
    with located(team, HOST) as dagster:
        dagster.settle()
        assert dagster.instance.get_dynamic_partitions("impact_schema_migrations") == [name]
        verdict = dagster.shown("impact/gate_verdict", name)
        owners = {
            r.data["Consumer"]: r.data["Owner"] for r in verdict["consumers_by_owner"].records
        }
        assert (verdict["verdict"], owners["takings"]) == ("blocked", "cash")
        assert "forecast" in owners
        assert not {"methods", "model.shop.stg_orders"} & owners.keys()
        cash = dg.AssetKey(["team", "daily_cash_model"])
        assert cash in verdict.values()
        (seen,) = dagster.instance.fetch_observations(cash, limit=5).records
        assert seen.asset_observation.metadata["pending_migration"].value == name
        planned = team.cli("plan", name, "--format", "json").json
        assert planned["impact_plan_id"][:19] == verdict["impact_plan_id"]

        dagster.follow(verdict["approve"], approved_by="cash")
        ran = jobs(dagster.settle())
        assert ("impact_apply_job", True) in ran
        assert ran.count(("impact_rebuild_impacted_job", True)) == 1
        rebuilt = dagster.instance.get_latest_materialization_event
        assert rebuilt(cash)
        assert not rebuilt(dg.AssetKey(["team", "stg_orders_model"]))
    assert team.db.rows("SELECT DISTINCT typeof(amount) FROM raw.payments") == [("DECIMAL(18,2)",)]
    assert team.db.rows("FROM duckdb_tables() WHERE table_name LIKE 'past%'") == []


@pytest.mark.parametrize("has_project_above", [False, True])
def test_the_component_is_scaffolded_and_loads(tmp_path, has_project_above):
    root = tmp_path / "host"
    if has_project_above:
        cli("init", "--engine", "duckdb", cwd=tmp_path)
    write(root / "host/__init__.py", "")
    write(root / "host/defs/__init__.py", "")
    script = """
import pathlib, dagster as dg, host.defs
from dagster.components.component_scaffolding import scaffold_object
root = pathlib.Path.cwd()
kind = "dpone_impact_dagster.SchemaImpactComponent"
scaffold_object(root / "host/defs/gate", kind, None, "yaml", root)
defs = dg.load_defs(host.defs, project_root=root)
print(*(key.to_user_string() for key in defs.resolve_all_asset_keys()))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert "impact/gate_verdict" in done.stdout.split(), done.stderr
    assert (root / "impact.yaml").exists() != has_project_above
    project = tmp_path if has_project_above else root
    assert "mode: observe" in (project / "impact.yaml").read_text()


def test_init_never_overwrites_and_its_schema_catches_a_misspelt_key(tmp_path):
    assert cli("init", "--engine", "snowflake", cwd=tmp_path).code == 0
    assert "exists already" in cli("init", cwd=tmp_path).err
    schema = json.loads(project_schema())
    for file in (tmp_path, REPOSITORY / "dpone_impact_dagster/demo/shop"):
        jsonschema.validate(yaml.safe_load((file / "impact.yaml").read_text()), schema)
    with pytest.raises(jsonschema.ValidationError, match="require_owner"):
        jsonschema.validate({"schema_impact": {"approval": {"require_owner": True}}}, schema)
