"""Drift as a page, and as a message to an owner."""

from collections.abc import Sequence

from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.drift import Drift, DriftReport, drift_id
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted, listed
from dpone_impact_dagster.report.board import BoardRow
from dpone_impact_dagster.report.messages import Message, listing_message
from dpone_impact_dagster.report.page import Block, Listing, Notes, Page, Tone
from dpone_impact_dagster.report.review import notes

WAY_ON = "Undo it, or mend its readers and run `dpone-impact drift --accept --by NAME`."


def drift_page(reports: Sequence[DriftReport], *, accepted: bool = False) -> Page:
    found = [drift for report in reports for drift in report.drift]
    advice = [d.change.recommendation for d in found if d.consumers and not d.change.fails_writers]
    steps = [*dict.fromkeys(filter(None, advice)), WAY_ON] if found and not accepted else []
    blocks: list[Block] = [
        changes_listing(found),
        hurt_listing(found),
        notes("Missing evidence", [gap for report in reports for gap in report.gaps], "warning"),
        notes("Warnings", [one for report in reports for one in report.warnings], "warning"),
        Notes("Next", steps),
    ]
    tone: Tone = "warning" if found or not all(r.checked_at for r in reports) else "good"
    if accepted:
        done = listed(report.target for report in reports if report.checked_at) or "no target"
        return Page(f"Accepted {counted(len(found), 'change')} in {done}", "plain", blocks=blocks)
    is_harmful = any(report.is_harmful for report in reports)
    return Page(drift_headline(reports), "bad" if is_harmful else tone, blocks=blocks)


def drift_headline(reports: Sequence[DriftReport]) -> str:
    found = [drift for report in reports for drift in report.drift]
    hurt = {consumer.id for drift in found for consumer in drift.consumers}
    said = []
    if found:
        lacking = any(report.gaps for report in reports)
        whom = counted(len(hurt), "consumer") if hurt else "no known consumer"
        harm = "" if lacking and not hurt else f", hurting {whom}"
        said.append(f"{counted(len(found), 'change')} had no migration{harm}")
        said += ["evidence of who reads them is missing"] * lacking
    elif checked := [report.target for report in reports if report.checked_at]:
        said.append(f"No drift in {listed(checked)}")
    if unread := [report.target for report in reports if not report.checked_at]:
        said.append(f"{listed(unread)} could not be checked")
    return "; ".join(said)


def changes_listing(found: Sequence[Drift]) -> Listing:
    rows = [
        (
            d.target,
            d.change.summary,
            counted(len(d.consumers), "consumer"),
            f"since {spoken(d.first_seen)}",
        )
        for d in sorted(found, key=lambda drift: not drift.consumers)
    ]
    return Listing("Drift", ("Target", "Change", "Hurts", "First seen"), rows)


def hurt_listing(found: Sequence[Drift]) -> Listing:
    rows = {
        (c.owner or "no owner", c.effect.value, c.id, f"{c.reason} (via {c.via})")
        for drift in found
        for c in drift.consumers
    }
    return Listing("Whom it hurts, by owner", ("Owner", "Effect", "Consumer", "Why"), sorted(rows))


def drift_rows(found: Sequence[Drift]) -> list[BoardRow]:
    """A row of the board for each table whose drift hurts somebody."""
    by_table: dict[str, list[Drift]] = {}
    for drift in found:
        if drift.consumers:
            by_table.setdefault(f"{drift.change.table} in {drift.target}", []).append(drift)
    targets = {drift.target for drift in found}
    ids = {target: drift_id(d for d in found if d.target == target) for target in targets}
    return [_row(name, own, ids[own[0].target]) for name, own in by_table.items()]


def _row(name: str, found: Sequence[Drift], seen: str) -> BoardRow:
    what = listed((drift.change.summary for drift in found), limit=2, separator="; ")
    whom = listed(sorted({one.id for drift in found for one in drift.consumers}), limit=3)
    return BoardRow(
        name=name,
        kind="drift",
        is_partition=False,
        standing="blocked",
        state=f"Drifted since {spoken(min(drift.first_seen for drift in found))}",
        waits_for=f"{what}. It hurts {whom}. Undo it, or mend its readers and accept it.",
        accepts=(found[0].target, seen),
    )


def drift_message(news: Sequence[Drift], owner: str, environment: str) -> Message:
    lines = []
    for drift in news:
        theirs = (c for c in drift.consumers if same_person(c.owner or "", owner))
        lines.append(f"{drift.change.summary}: {listed(f'{c.id} {c.effect}' for c in theirs)}")
    title = f"{news[0].target} in {environment} has changed with no migration"
    return listing_message(title, f"It hurts consumers of {owner}:", lines, WAY_ON)
