"""The README, docs/adopting.md and other pages' examples, followed as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

from dpone_impact_dagster.demo import write_shop
from tests.engines import Database
from tests.orchestration.locations import jobs, located
from tests.shop import cli, write

ROOT = Path(__file__).parents[2]


def shown(page, *programs):
    """The lines of a page's shell blocks that start one of the programs."""
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / page).read_text("utf-8"))
    return [line for block in blocks for line in block.splitlines() if line.startswith(programs)]


def run_ours(line, folder):
    result = cli(*shlex.split(line, comments=True)[1:], cwd=folder)
    assert result.code == 0, f"{line}\n{result.text}"
    return result.text


@pytest.fixture(scope="module")
def built_shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("manual") / "shop", print)


@pytest.fixture
def shop(built_shop, tmp_path):
    return shutil.copytree(built_shop, tmp_path / "shop", symlinks=True)


def test_the_readme_on_the_demo(shop):
    said = [run_ours(line, shop) for line in shown("README.md", "dpone-impact")]
    assert "003_sort_orders_by_customer: applied" in said[-1]


@pytest.mark.parametrize("page", ["approvals", "command", "review"])
def test_the_example_that_a_page_starts_with(shop, page):
    block = re.search(r"(?ms)^```sh\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text("utf-8"))
    said = [run_ours(line, shop) for line in block[1].splitlines()]
    expected = {"approvals": ": allowed", "command": ": applied", "review": "Who is affected"}
    assert expected[page] in said[-1]


def test_the_result_in_the_readme_is_what_the_command_prints(shop):
    readme = (ROOT / "README.md").read_text("utf-8")
    command, *lines = re.search(r"(?ms)^```console\n\$ (.*?)^```", readme)[1].splitlines()
    printed = run_ours(command, shop)
    quoted = [" ".join(line.split()) for line in lines if line.strip() != "…"]
    assert [line for line in quoted if line not in printed] == []


def test_adopting_it_with_only_a_dbt_project(shop):
    (shop / "impact.yaml").unlink()
    team = shop / "dbt"
    tools = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run_theirs(line):
        done = subprocess.run(
            line, shell=True, cwd=team, env=os.environ | tools, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"

    commit = "git add models && git -c user.name=a -c user.email=a@example.com commit -qm models"
    run_theirs(f"git init -qb main && {commit} && git switch -qc my-branch")
    orders = team / "models/marts/orders.sql"
    orders.write_text(orders.read_text().replace("sum(i.revenue)", "sum(i.revenue) / 2"))
    run_theirs(commit)
    write(team / "db/migration/V200__payments.sql", "CREATE TABLE raw.payments (amount INT);")
    retype = "ALTER TABLE raw.payments ALTER COLUMN amount TYPE DECIMAL(18, 2);"
    write(team / "db/migration/V201__amount_as_decimal.sql", retype)

    said = {}
    for line in shown("docs/adopting.md", "git", "dpone-impact"):
        if line.startswith("git"):
            run_theirs(line)
        elif "--dpone-ledger" not in line:  # the other way to do the line before it
            said[line.split()[1]] = run_ours(line, team)
    assert "revenue" in said["plan"]
    assert "stg_payments" in said["consumers"]
    assert "V201__amount_as_decimal" in said["summary"]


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
    assets = [models, takings, methods, forecast]
    theirs = dg.Definitions(assets, resources={"dbt": dbt}, executor=dg.in_process_executor)
    ours = build_definitions(HERE, key_prefix="impact", rebuild="kind:dbt")
    defs = dg.Definitions.merge(theirs, ours)
"""


class Team:
    def __init__(self, example, tmp_path):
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


def test_migration_201_is_gated_and_applied_and_none_of_the_200_runs(built_shop, tmp_path):
    team, name = Team(built_shop, tmp_path), "V201__amount_as_decimal"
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
