"""The `migration_board` asset, which every step that makes a verdict renews."""

from collections.abc import Iterator, Mapping, Sequence

import dagster as dg
from msgspec.structs import replace

from dpone_impact_dagster.gate import Gate
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.orchestration import metadata
from dpone_impact_dagster.orchestration.deployment import BOARD, Deployment, StepContext
from dpone_impact_dagster.orchestration.instance import step_gate
from dpone_impact_dagster.report.board import (
    BoardRow,
    Standing,
    board_listing,
    summary_lines,
    tally,
)
from dpone_impact_dagster.report.links import Launchpad
from dpone_impact_dagster.report.markdown import as_markdown, escape
from dpone_impact_dagster.report.page import Page, one_line
from dpone_impact_dagster.report.review import plan_page

_MOST_ROWS = 40
# Each check, with the standings that fail it.
_CHECKS: dict[str, tuple[tuple[Standing, ...], dg.AssetCheckSeverity]] = {
    "nothing_is_rejected": (("rejected",), dg.AssetCheckSeverity.ERROR),
    "nothing_is_blocked": (("blocked", "waiting"), dg.AssetCheckSeverity.WARN),
}


def board_asset(deployment: Deployment) -> dg.AssetsDefinition:
    key = deployment.key(BOARD)

    @dg.asset(
        key=key,
        group_name=deployment.group,
        required_resource_keys=deployment.resource_keys,
        check_specs=[dg.AssetCheckSpec(name, asset=key) for name in _CHECKS],
    )
    def migration_board(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        """Every change to the warehouse: where it stands, whom it hurts, and how to decide."""
        with step_gate(deployment, context, on_branches=True) as gate:
            rows = gate.board.rows()
            facts = _shown(rows, deployment.launchpad(context, gate.project.dagster_url))
        checks = [
            dg.AssetCheckResult(
                check_name=name, passed=not held, severity=severity, description=held or None
            )
            for name, severity, held in _checked(rows)
        ]
        yield dg.MaterializeResult(metadata=facts, check_results=checks)

    return migration_board


def renew_board(
    step: StepContext,
    deployment: Deployment,
    gate: Gate,
    unrecorded: Mapping[str, Plan] | None = None,
    more: metadata.Metadata | None = None,
) -> None:
    """From the step that is running, because a run of its own would wait in the queue."""
    try:
        rows = _current_rows(gate, unrecorded)
    except ImpactError as error:
        step.log.warning(f"The board was not renewed. {error}")
        return
    key, launchpad = deployment.key(BOARD), deployment.launchpad(step, gate.project.dagster_url)
    step.log_event(dg.AssetMaterialization(key, metadata=_shown(rows, launchpad) | (more or {})))
    for name, severity, held in _checked(rows):
        step.log_event(
            dg.AssetCheckEvaluation(  # type: ignore[arg-type]
                asset_key=key,
                check_name=name,
                passed=not held,
                severity=severity,
                description=held or None,
            )
        )


def _current_rows(gate: Gate, unrecorded: Mapping[str, Plan] | None) -> list[BoardRow]:
    """Runs overlap. Reading again keeps a slow one from putting back an older board."""
    history, rows, seen = gate.history, list[BoardRow](), None
    for _ in range(3):
        history.reload()
        if seen == (seen := sum(len(history.entries(name)) for name in history.migrations)):
            break
        rows = gate.board.rows(unrecorded)
    return rows


def _checked(rows: Sequence[BoardRow]) -> Iterator[tuple[str, dg.AssetCheckSeverity, str]]:
    for name, (standings, severity) in _CHECKS.items():
        yield name, severity, listed((r.name for r in rows if r.standing in standings), limit=20)


def _shown(rows: Sequence[BoardRow], launchpad: Launchpad) -> metadata.Metadata:
    rows = [replace(row, waits_for=metadata.in_dagster(row.waits_for)) for row in rows]
    facts: metadata.Metadata = {"Changes": tally(rows)}
    for row in [row for row in rows if row.plan or row.standing != "finished"][:_MOST_ROWS]:
        # With spaces it wraps, and leaves the row its room.
        label = one_line(row.name).replace("_", " ")
        label = one_line(row.name) if label in facts else label
        paragraphs, links = summary_lines(row), _links(row, launchpad)
        entries = metadata.packed([*paragraphs, *links])
        facts |= {f"{label}{', more' * n}": dg.MetadataValue.md(e) for n, e in enumerate(entries)}
        if row.plan and not row.is_partition:
            facts[f"{label}, review"] = metadata.review_of(row.plan, plan_page(row.plan))
    everything = Page("The board", blocks=[board_listing(rows)])
    return facts | {"Every change": dg.MetadataValue.md(as_markdown(everything))}


def _links(row: BoardRow, launchpad: Launchpad) -> list[str]:
    """As paragraphs."""
    if row.accepts:
        label = f"Accept all the drift in {escape(row.accepts[0])}"
        return [metadata.buttons({label: launchpad.accept_drift(*row.accepts)})]
    if not row.is_partition:
        return []
    links, notices = {"Review": launchpad.review(row.name)}, {}
    if row.plan and row.can_approve:
        links["Approve"] = launchpad.approve(row.plan)
    if row.plan and row.can_reject:
        links["Reject"] = launchpad.respond(row.plan, "reject")
    if row.plan and row.can_acknowledge:
        notices["Acknowledge"] = launchpad.respond(row.plan, "acknowledge")
    return [metadata.buttons(some) for some in (links, notices) if some]
