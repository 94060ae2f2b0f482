"""`drift_job` with its schedule, and a drift check on the asset of each table that is loaded."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dagster as dg

from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.model.drift import Drift
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import sentences
from dpone_impact_dagster.model.ids import fingerprint, short
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.assets.board import renew_board
from dpone_impact_dagster.orchestration.deciders import decider
from dpone_impact_dagster.orchestration.deployment import Deployment, failure
from dpone_impact_dagster.orchestration.instance import step_gate
from dpone_impact_dagster.orchestration.table_assets import TableAssets
from dpone_impact_dagster.report.drift import changes_listing, drift_headline, hurt_listing
from dpone_impact_dagster.report.page import one_line


@dataclass(frozen=True)
class _Source:
    target: str
    table: TableName
    asset: dg.AssetKey
    blocks: bool

    @property
    def severity(self) -> dg.AssetCheckSeverity:
        return dg.AssetCheckSeverity.ERROR if self.blocks else dg.AssetCheckSeverity.WARN


class AcceptanceConfig(dg.Config):
    target: str
    drift_id: str
    by: str
    reason: str = ""


def drift_definitions(deployment: Deployment, assets: TableAssets, cron: str) -> dg.Definitions:
    sources: list[_Source] = []
    # Evidence that cannot be read must not take the code location down. The job reports it.
    with suppress(ImpactError):
        sources += {s.asset: s for s in _sources(deployment, assets)}.values()

    @dg.op(
        name=deployment.op_name("drift"),
        required_resource_keys=deployment.resource_keys,
        out=dg.Out(dg.Nothing),
    )
    def find_drift(context: dg.OpExecutionContext) -> None:
        with step_gate(deployment, context) as gate:
            reports = gate.drift.check() if gate.drift.targets else []
            renew_board(context, deployment, gate)
        found = [drift for report in reports for drift in report.drift]
        for report in reports:
            for finding in (*report.gaps, *report.warnings):
                context.log.warning(one_line(finding.message))
        checked = {report.target for report in reports if report.checked_at}
        _renew_checks(context, deployment, [s for s in sources if s.target in checked], found)
        if unread := [w for report in reports if not report.checked_at for w in report.warnings]:
            raise failure(sentences(unread), _shown(found))
        summary = drift_headline(reports) or "No target has a connection."
        context.add_output_metadata({"summary": summary, **_shown(found)})

    @dg.job(name=deployment.name("drift_job"), executor_def=dg.in_process_executor)
    def drift_job() -> None:
        """Find what has changed in each target with no migration, and tell whom it hurts."""
        find_drift()

    return dg.Definitions(
        jobs=[drift_job, _acceptance_job(deployment, sources)],
        schedules=[deployment.schedule("drift", drift_job, cron)],
        asset_checks=[_check(deployment, source) for source in sources],
    )


def _acceptance_job(deployment: Deployment, sources: Sequence[_Source]) -> dg.JobDefinition:
    @dg.op(
        name=deployment.op_name("accept_drift"),
        required_resource_keys=deployment.resource_keys,
        out=dg.Out(dg.Nothing),
    )
    def accept_drift(context: dg.OpExecutionContext, config: AcceptanceConfig) -> None:
        with step_gate(deployment, context) as gate:
            by = decider(context, gate.drift.policy, config.by)
            report = gate.drift.accept_as_seen(config.target, config.drift_id, by, config.reason)
            renew_board(context, deployment, gate)
        _renew_checks(context, deployment, [s for s in sources if s.target == config.target], ())
        context.add_output_metadata({"accepted_by": by, **_shown(report.drift)})

    @dg.job(name=deployment.name("accept_drift_job"), executor_def=dg.in_process_executor)
    def accept_drift_job() -> None:
        """Make a target as it is now the baseline. Use the link on migration_board."""
        accept_drift()

    return accept_drift_job


def _renew_checks(
    step: dg.OpExecutionContext,
    deployment: Deployment,
    sources: Sequence[_Source],
    found: Sequence[Drift],
) -> None:
    for source in sources:
        own = [d for d in found if d.target == source.target and _is_of(d, source.table)]
        step.log_event(
            dg.AssetCheckEvaluation(  # type: ignore[arg-type]  # Dagster takes it.
                asset_key=source.asset,
                check_name=deployment.name("drift"),
                passed=not any(drift.consumers for drift in own),
                severity=source.severity,
                metadata=_shown(own),
            )
        )


def _sources(deployment: Deployment, assets: TableAssets) -> Iterator[_Source]:
    """A check blocks only the assets that the team has handed in."""
    project = deployment.project()
    connected = [
        t for t in project.targets.values() if t.connection or t.name in deployment.resourced
    ]
    if not connected:
        return
    watch = Gate(project).drift
    for target in connected:
        for table, is_dbt_source in watch.loaded_tables(target).items():
            key = assets.key_of(table)
            if (is_own := key in assets.keys_in_reach) or is_dbt_source:
                yield _Source(target.name, table, key, blocks=is_own and watch.policy.enforced)


def _check(deployment: Deployment, source: _Source) -> dg.AssetChecksDefinition:
    name = deployment.name("drift")
    about = f"{source.table} has no change that hurts a reader, other than by a migration."

    @dg.multi_asset_check(
        name=deployment.op_name(f"drift_{short(fingerprint(source.asset.path))}"),
        specs=[
            dg.AssetCheckSpec(name, asset=source.asset, description=about, blocking=source.blocks)
        ],
        required_resource_keys=deployment.resource_keys,
    )
    def check(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with step_gate(deployment, context.op_execution_context, on_branches=True) as gate:
            try:
                report = gate.drift.of_table(gate.project.targets[source.target], source.table)
            except ImpactError as error:
                # A target that is busy says nothing of drift, so this warns and does not block.
                why = {"not_checked": one_line(str(error))}
                yield dg.AssetCheckResult(
                    passed=False, severity=dg.AssetCheckSeverity.WARN, metadata=why
                )
                return
        yield dg.AssetCheckResult(
            passed=not report.is_harmful, severity=source.severity, metadata=_shown(report.drift)
        )

    return check


def _is_of(drift: Drift, table: TableName) -> bool:
    return drift.change.table is not None and drift.change.table.may_be(table)


def _shown(found: Sequence[Drift]) -> dict[str, Any]:
    tables = {"drift": changes_listing(found), "hurts": hurt_listing(found)}
    return {name: metadata.table(listing) for name, listing in tables.items() if listing.rows}
