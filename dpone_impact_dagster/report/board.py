"""The board: where each change stands, what it waits for, and whom it hurts."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.report.comment import gravest_changes
from dpone_impact_dagster.report.markdown import escape, item_line
from dpone_impact_dagster.report.page import Item, Listing
from dpone_impact_dagster.report.review import harm
from dpone_impact_dagster.report.situation import Situation
from dpone_impact_dagster.report.stakes import breaking, stakes

# What calls for a person comes first.
Standing = Literal["rejected", "blocked", "waiting", "allowed", "finished"]
STANDINGS: dict[Standing, str] = {
    "rejected": "⛔",
    "blocked": "❌",
    "waiting": "✋",
    "allowed": "🟢",
    "finished": "✔",
}
_NAMED = 3


class BoardRow(Struct, frozen=True, kw_only=True):
    name: str
    kind: Literal["migration", "dbt change", "drift"] = "migration"
    standing: Standing
    state: str
    waits_for: str = ""
    plan: Plan | None = None
    # The decisions that Dagster can take on it now.
    can_approve: bool = False
    can_reject: bool = False


def waits_for(found: Situation) -> str:
    approval = f"Waits for {listed(found.owners) or 'an approval'}."
    is_asked = found.enforced and (found.risks or found.owners)
    return " ".join(found.obstacles[:1] or ([approval] if is_asked else found.holds[:1]))


def summary_lines(row: BoardRow) -> list[str]:
    """Paragraphs of Markdown."""
    state = f"{STANDINGS[row.standing]} **{escape(row.state)}.** {_brief(row.waits_for, 240)}"
    if row.plan is None:
        return [state]
    found = stakes(row.plan)
    hurt = {
        "Breaks": breaking(found),
        "Dashboards": [stake for stake in found if stake.is_dashboard],
    }
    whom = [
        f"{title}: {', '.join(item_line(Item(s.name[:60], url=s.url)) for s in some[:_NAMED])}"
        + (f" and {len(some) - _NAMED:,} more." if len(some) > _NAMED else ".")
        for title, some in hurt.items()
        if some
    ]
    harmed = " ".join(whom) or f"{escape(harm(row.plan)).capitalize()}."
    return [state, f"{_brief(gravest_changes(row.plan, 1), 160)} {harmed}"]


def tally(rows: Sequence[BoardRow]) -> str:
    standings = [row.standing for row in rows]
    counts = [f"{standings.count(one):,} {one}" for one in STANDINGS if one in standings]
    return ", ".join(counts) or "No change has been proposed."


def board_listing(rows: Sequence[BoardRow]) -> Listing:
    cells = [(r.name, r.kind, r.state, r.waits_for, harm(r.plan) if r.plan else "") for r in rows]
    return Listing("Every change", ("Name", "Kind", "State", "Waits for", "Impact"), cells)


def _brief(text: str, longest: int) -> str:
    return escape(text if len(text) <= longest else text[: longest - 1] + "…")
