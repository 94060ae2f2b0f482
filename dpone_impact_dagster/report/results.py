"""The pages of an apply, a rollback and a rehearsal."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

import msgspec

from dpone_impact_dagster.changes.witnessed import told
from dpone_impact_dagster.impact.plan import Findings, codes
from dpone_impact_dagster.model.comparisons import described
from dpone_impact_dagster.model.execution import Outcome, Rehearsal, StepReport
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.report.page import Block, Listing, Notes, Page, Tone
from dpone_impact_dagster.report.review import notes

_HEADLINES: dict[str, tuple[str, Tone]] = {
    "applied": ("applied", "good"),
    "phase_applied": ("applied in part; later phases are left", "good"),
    "already_applied": ("already applied, so no SQL was sent", "good"),
    "nothing_to_apply": ("it has no SQL to run", "warning"),
    "dry_run": ("dry run, nothing was changed. Add --execute to run it", "plain"),
    "rolled_back": ("rolled back", "good"),
    "marked_applied": ("marked as applied; it will never be run", "good"),
    "abandoned": ("abandoned", "warning"),
    "awaiting_external": ("apply it with your own tool, then run mark-applied", "warning"),
    "blocked": ("refused", "bad"),
    "failed": ("failed", "bad"),
    "outcome_unknown": ("outcome unknown", "bad"),
}


def outcome_page(outcome: Outcome, more: Sequence[Block] = ()) -> Page:
    headline, tone = _HEADLINES[outcome.status]
    if any(note.has(Code.SETTLED) for note in outcome.warnings):
        headline = "the step is settled"
    reasons = [note for note in outcome.warnings if note.has(Code.REASON)]
    facts = [
        ("Stage", outcome.stage.value),
        ("Phases done", ", ".join(outcome.phases_done)),
        ("Basis", outcome.basis or ""),
        ("By", ", ".join(outcome.approvers)),
        ("Reason", " ".join(reason.message for reason in reasons)),
        ("pack_id", outcome.pack_id),
        ("impact_plan_id", outcome.impact_plan_id or ""),
    ]
    blocks: list[Block] = [
        notes("Why", outcome.blockers, "bad"),
        steps_listing(outcome.operations),
        witnessed_notes(outcome.witnessed),
        notes("Notes", [note for note in outcome.warnings if note not in reasons], "warning"),
        *more,
    ]
    return Page(f"{outcome.migration}: {headline}", tone, [f for f in facts if f[1]], blocks)


def outcome_document(outcome: Outcome, command: str) -> dict[str, Any]:
    return {
        "schema_version": "dpone.schema_migration_result.v1",
        "command": command,
        **msgspec.to_builtins(outcome),
        **_coded(outcome),
    }


def rehearsal_page(name: str, rehearsal: Rehearsal) -> Page:
    failed = list(rehearsal.consumers_failed.items())
    blocks: list[Block] = [
        notes("Blockers", rehearsal.blockers, "bad"),
        Listing("Consumers that fail afterwards", ("Consumer", "Error"), failed),
        Notes(f"Before and after, on {rehearsal.sample}", described(rehearsal.comparisons)),
        steps_listing(rehearsal.operations),
        witnessed_notes(rehearsal.witnessed),
        Notes("Probes of the live data that passed", rehearsal.probes_passed),
        notes("Warnings", rehearsal.warnings, "warning"),
    ]
    facts = [
        ("Consumers", f"{len(rehearsal.consumers_built):,} built, {len(failed):,} fail afterwards"),
        ("pack_id", rehearsal.pack_id),
    ]
    if rehearsal.blockers:
        return Page(f"{name}: the rehearsal failed", "bad", facts, blocks)
    is_notable = failed or any(comparison.differs for comparison in rehearsal.comparisons)
    return Page(f"{name}: it runs in rehearsal", "warning" if is_notable else "good", facts, blocks)


def rehearsal_document(name: str, rehearsal: Rehearsal) -> dict[str, Any]:
    return {
        "command": "rehearse",
        "status": "blocked" if rehearsal.blockers else "passed",
        "migration": name,
        **msgspec.to_builtins(rehearsal),
        **_coded(rehearsal),
    }


def steps_listing(steps: Sequence[StepReport]) -> Listing:
    rows = [
        (str(s.number), s.phase, s.status, shorten(s.sql, 160, placeholder=" …")) for s in steps
    ]
    return Listing("Steps", ("Step", "Phase", "Status", "SQL"), rows)


def witnessed_notes(changes: Sequence[WitnessedChange]) -> Notes:
    return Notes("What the engine did", list(dict.fromkeys(map(told, changes))))


def _coded(result: Outcome | Rehearsal) -> dict[str, Any]:
    """As in dpone, `blockers` and `warnings` hold codes. `findings` has their sentences."""
    return {
        "blockers": codes(result.blockers),
        "warnings": codes(result.warnings),
        "findings": msgspec.to_builtins(Findings(result.blockers, result.warnings)),
    }
