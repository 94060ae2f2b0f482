"""The commands that the README and docs/adopting.md show, run as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dpone_impact_dagster.demo import write_shop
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
