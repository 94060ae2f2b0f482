"""The shop's Dagster project: its dbt models, with the gate merged in beside them."""

import shutil
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DbtCliResource, dbt_assets

from dpone_impact_dagster import build_definitions

SHOP = Path(__file__).parent
DBT = shutil.which("dbt", path=sysconfig.get_path("scripts")) or "dbt"


@dbt_assets(manifest=SHOP / "dbt/target/manifest.json", required_resource_keys={"dbt", "dbt_hold"})
def shop_models(context: dg.AssetExecutionContext) -> Iterator[Any]:
    # Models whose change is still at the gate are left as they are.
    held = context.resources.dbt_hold.arguments()
    yield from context.resources.dbt.cli(["build", *held], context=context).stream()


dbt = DbtCliResource(SHOP / "dbt", profiles_dir=SHOP / "dbt", dbt_executable=DBT)

build_models = dg.define_asset_job(
    "build_models", [shop_models], executor_def=dg.in_process_executor
)

defs = dg.Definitions.merge(
    dg.Definitions(assets=[shop_models], jobs=[build_models], resources={"dbt": dbt}),
    build_definitions(SHOP, sensor_interval_seconds=5),
)
