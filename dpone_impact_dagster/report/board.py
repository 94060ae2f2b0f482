"""The board: where each change stands, what it waits for, and whom it hurts."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.report.comment import gravest_changes
from dpone_impact_dagster.report.markdown import escape, item_line
from dpone_impact_dagster.report.page import Item, Listing, clipped
from dpone_impact_dagster.report.review import harm
from dpone_impact_dagster.report.situation import Situation
from dpone_impact_dagster.report.stakes import Stake, breaking, stakes

# What calls for a person comes first.
Standing = Literal["rejected", "blocked", "waiting", "allowed", "finished"]
STANDINGS: tuple[Standing, ...] = get_args(Standing)
Kind = Literal["migration", "contract", "dbt change", "drift"]
_NAMED = 3
_JOINT = re.compile(r"(?<=[./_])(?=[^\W_])")


class BoardRow(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind = "migration"
    # It is a partition in Dagster, and so has a verdict of its own.
    is_partition: bool = True
    standing: Standing
    state: str
    waits_for: str = ""
    plan: Plan | None = None
    # The decisions that Dagster can take on it now.
    can_approve: bool = False
    can_reject: bool = False
    can_acknowledge: bool = False
    # Of drift: the target, and the id of all that accepting it there would accept.
    accepts: tuple[str, str] | None = None


def waits_for(found: Situation) -> str:
    approval = f"Waits for {listed(found.owners)}." if found.owners else "One approval will do."
    is_asked = found.enforced and (found.risks or found.owners)
    return " ".join(found.obstacles[:1] or ([approval] if is_asked else found.holds[:1]))


def summary_lines(row: BoardRow) -> list[str]:
    """Paragraphs of Markdown."""
    state = f"**{escape(row.state)}.** {_brief(row.waits_for, 300)}"
    if row.plan is None:
        return [state]
    found = stakes(row.plan)
    hurt = {
        "Breaks": breaking(found),
        "Dashboards": [stake for stake in found if stake.is_dashboard],
    }
    whom = [f"{title}: {_named(some)}." for title, some in hurt.items() if some]
    harmed = " ".join(whom) or f"{escape(harm(row.plan)).capitalize()}."
    return [state, f"{_brief(gravest_changes(row.plan, 1), 160)} {harmed}"]


def tally(rows: Sequence[BoardRow]) -> str:
    standings = [row.standing for row in rows]
    counts = [f"{standings.count(one):,} {one}" for one in STANDINGS if one in standings]
    return ", ".join(counts) or "No change has been proposed."


def board_listing(rows: Sequence[BoardRow]) -> Listing:
    cells = [(r.name, r.kind, r.state, r.waits_for, harm(r.plan) if r.plan else "") for r in rows]
    return Listing("Every change", ("Name", "Kind", "State", "Waits for", "Impact"), cells)


def _named(some: Sequence[Stake]) -> str:
    return listed((item_line(Item(wrapping(s.name[:60]), url=s.url)) for s in some), limit=_NAMED)


def _brief(text: str, longest: int) -> str:
    return escape(wrapping(clipped(text, longest)))


def wrapping(text: str) -> str:
    """Dagster widens a table to its longest word, so a long name gets places to break."""

    def broken(word: re.Match[str]) -> str:
        # A command stays as it is, to be pasted.
        return word[0] if word[0][0] == "`" else _JOINT.sub("\u200b", word[0])

    return re.sub(r"`[^`]*`|\S{25,}", broken, text)
