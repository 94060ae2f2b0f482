"""Copying the shop out of the package, and building its databases."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from dpone_impact_dagster.changes import read_migration
from dpone_impact_dagster.gate import Gate, Hints
from dpone_impact_dagster.model.errors import ImpactError, InputError, MissingExtraError
from dpone_impact_dagster.project.connections import connect
from dpone_impact_dagster.project.project import ENVIRONMENT_VARIABLE, PROJECT_VARIABLE, Project

DAGSTER_HOME = ".dagster"
_TEMPLATE = Path(__file__).parent / "shop"
# Holds "building" until the shop is whole, so that an interrupted start can begin again.
_MARKER = ".dpone-impact-demo"
_NO_TELEMETRY = {"DAGSTER_DISABLE_TELEMETRY": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
_RUN_DBT = """
import sys
from dbt.cli.main import dbtRunner
for line in sys.argv[1:]:
    if not (result := dbtRunner().invoke(line.split())).success:
        sys.exit(f"dbt {line}: {result.exception or 'a model failed'}")
"""


def isolate() -> None:
    """Keep the demo away from the user's own projects, and from the network."""
    for name in list(os.environ):
        if name.startswith("DBT_") or name in (PROJECT_VARIABLE, ENVIRONMENT_VARIABLE):
            del os.environ[name]
    os.environ.update(_NO_TELEMETRY)


def write_shop(folder: Path, say: Callable[[str], None] = lambda _: None) -> Path:
    """A shop that is there already is kept, with its approvals."""
    shop = folder.resolve()
    marker = shop / _MARKER
    if marker.is_file() and marker.read_text() == "ready":
        return shop
    for module in ("chdb", "dagster_dbt", "dbt"):
        if not find_spec(module):
            raise MissingExtraError("The demo", "demo")
    if not marker.is_file() and shop.exists() and (shop.is_file() or any(shop.iterdir())):
        raise InputError(f"{folder} is not empty. Give the demo a new folder.")
    say(f"Writing the example shop to {folder}, and building its dbt models.")
    try:
        shutil.rmtree(shop / "data", ignore_errors=True)
        (shop / "data").mkdir(parents=True)
        marker.write_text("building")
        _copy_template(shop)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    _write_conform_migrations(Project.at(shop))
    _fill_targets(Project.at(shop))
    run_dbt(shop / "dbt", ["run"], ["docs", "generate"])
    marker.write_text("ready")
    return shop


def _copy_template(shop: Path) -> None:
    # File by file, so that a read-only install does not make a read-only shop.
    for source in _TEMPLATE.rglob("*"):
        if source.is_file() and "__pycache__" not in source.parts:
            copy = shop / source.relative_to(_TEMPLATE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    (shop / DAGSTER_HOME).mkdir(exist_ok=True)
    (shop / "setup/dagster.yaml").replace(shop / DAGSTER_HOME / "dagster.yaml")


def _write_conform_migrations(project: Project) -> None:
    for number, entry in enumerate(project.folders("conformed"), 4):
        spec = project.path(entry.path)
        file = project.root / f"migrations/warehouse/{number:03}_conform_{spec.stem}.sql"
        file.write_text(Gate(project).contracts.remedies.write(spec, Hints()).sql, encoding="utf-8")


def _fill_targets(project: Project) -> None:
    import duckdb

    # A target is never created by opening it: a mistyped path must not make an empty database.
    duckdb.connect(project.root / "data/warehouse.duckdb").close()
    (project.root / "data/clickhouse").mkdir()
    for name, config in project.targets.items():
        setup = read_migration(project.root / f"setup/{name}.sql", config.type)
        with connect(project, config) as target:
            for statement in setup.phases[0].operations:
                target.execute(statement.sql)


def edit_model(shop: Path, model: str, old: str, new: str) -> None:
    """As a merged pull request would, with the manifest that its deployment compiles."""
    file = shop / "dbt/models/marts" / f"{model}.sql"
    file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    run_dbt(shop / "dbt", ["compile", "--no-populate-cache"])


def run_dbt(project: Path, *commands: list[str]) -> None:
    """All in one process, since dbt takes longer to start than to build the shop."""
    lines = [" ".join([*command, "--quiet", "--profiles-dir", "."]) for command in commands]
    done = subprocess.run(
        [sys.executable, "-c", _RUN_DBT, *lines],
        cwd=project,
        env=os.environ | _NO_TELEMETRY,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise ImpactError(f"dbt failed: {done.stdout}{done.stderr}")
