"""Each conformed table as an asset that loads the raw rows which have arrived since."""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from dpone_impact_dagster.conform import Layout
from dpone_impact_dagster.conform.column_types import column_type
from dpone_impact_dagster.conform.layout import Column
from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.conform.spec import VERSION_COLUMN
from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.orchestration.deployment import Deployment
from dpone_impact_dagster.orchestration.instance import step_gate
from dpone_impact_dagster.orchestration.table_assets import TableAssets


def conformed_definitions(deployment: Deployment, assets: TableAssets, cron: str) -> dg.Definitions:
    """An asset for each spec under `conformed`, a job for them all, and its schedule."""
    project = deployment.project()
    specs = [project.path(entry.path) for entry in project.folders("conformed")]
    tables = [_asset(deployment, assets, spec) for spec in specs]
    if not tables:
        return dg.Definitions()
    about = "Load new raw rows into the conformed tables."
    job, schedule = deployment.scheduled("conform", dg.AssetSelection.assets(*tables), cron, about)
    return dg.Definitions(assets=tables, jobs=[job], schedules=[schedule])


def _asset(deployment: Deployment, assets: TableAssets, path: Path) -> dg.AssetsDefinition:
    layout = Gate(deployment.project()).contracts.remedies.layout(path)
    spec = layout.spec
    raw = {
        position: assets.key_of(version.source)
        for position, version in enumerate(spec.versions)
        if not version.source.may_be(spec.target)
    }
    key = dg.AssetKey(list(spec.target.parts[-2:]))
    if any(version.source.may_be(spec.target) for version in spec.versions):
        # The table was there before, and its name is the key of the team's asset or dbt source.
        key = dg.AssetKey([*key.path[:-1], f"{key.path[-1]}_conformed"])

    @dg.multi_asset(
        name=deployment.op_name("conform_" + key.to_python_identifier()),
        specs=[
            dg.AssetSpec(
                key,
                deps=list(dict.fromkeys(raw.values())),
                description=spec.served,
                group_name="conformed",
                kinds={spec.dialect.engine},
                metadata=_catalog(layout, raw),
                skippable=True,
            )
        ],
        required_resource_keys=deployment.resource_keys,
    )
    def conformed_table(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        with step_gate(deployment, context) as gate:
            try:
                added = gate.contracts.remedies.load(path)
            except Refusal as refusal:
                if not refusal.finding.has(Code.CONFORM_NOT_APPLIED):
                    raise
                context.log.warning(str(refusal))
                return
        yield dg.MaterializeResult(
            metadata={
                "dagster/row_count": added.total_rows,
                "rows_added": added.rows,
                "skipped_times": added.skipped_times,
                "repeated_times": added.repeated_times,
            }
        )

    return conformed_table


def _catalog(layout: Layout, raw: dict[int, dg.AssetKey]) -> dict[str, object]:
    spec = layout.spec
    columns = [
        dg.TableColumn(
            c.name, column_type(c.field, spec.dialect, nullable=False), layout.comment(c)
        )
        for c in layout.columns
    ]
    facts: dict[str, object] = {
        "dagster/table_name": str(spec.target),
        "strategy": str(spec.strategy),
    }
    if layout.is_versioned:
        columns.append(dg.TableColumn(VERSION_COLUMN, Loading(layout).version_type))
        facts["valid_in_versions"] = {c.name: layout.valid_in(c) for c in layout.columns}
    # An expression may read any column, so with one the whole table counts as read.
    if not any(version.expressions or version.version_column for version in spec.versions):
        facts["dagster/column_lineage"] = dg.TableColumnLineage(
            {column.name: _sources(column, raw) for column in layout.columns}
        )
    return facts | {"dagster/column_schema": dg.TableSchema(columns)}


def _sources(column: Column, raw: dict[int, dg.AssetKey]) -> list[dg.TableColumnDep]:
    read = [(raw[i], old.name) for i, old in column.line.items() if i in raw and i in column.fills]
    return [dg.TableColumnDep(*source) for source in dict.fromkeys(read)]
