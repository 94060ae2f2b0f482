"""What an owner is told in a chat, a mail or a page."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.briefing import NO_BRIEFING, Briefing, Choices, rehearsal_lines
from dpone_impact_dagster.report.comment import gravest_changes
from dpone_impact_dagster.report.page import clipped, one_line
from dpone_impact_dagster.report.reach import Reached, noun
from dpone_impact_dagster.report.stakes import Stake, stakes

Event = Literal["planned", "applied", "failed", "emergency"]

# Chats obey `<!channel>` and `<url|text>`, and not every Apprise plugin or release escapes them.
_BRACKETS = str.maketrans("<>", "\uff1c\uff1e")
# Chats find mentions and links in plain text too. A zero-width space keeps them text.
_LIVE = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\bwww)(?=\.)", re.IGNORECASE)
_FIRST, _LISTED = 3, 10


class Message(Struct, frozen=True):
    title: str
    body: str


def is_affected(plan: Plan, owner: str) -> bool:
    reached: tuple[Reached, ...] = (
        *plan.impacted_consumers,
        *plan.stale_consumers,
        *plan.impacted_writers,
    )
    return any(same_person(entry.owner or "", owner) for entry in reached)


def affected(plan: Plan, owner: str) -> list[str]:
    """A line for each thing of this owner's that the migration reaches."""
    return [f"{stake.name} {stake.outlook}" for stake in _stakes_of(plan, owner)]


def _stakes_of(plan: Plan, owner: str) -> list[Stake]:
    theirs = [stake for stake in stakes(plan) if same_person(stake.entry.owner or "", owner)]
    return sorted(theirs, key=lambda stake: not stake.is_dashboard)


def message(
    plan: Plan, owner: str, event: Event, briefing: Briefing | None, detail: str = ""
) -> Message:
    briefing, theirs = briefing or NO_BRIEFING, _stakes_of(plan, owner)
    where = f"{plan.migration} in {plan.environment}"
    asked = _is_asked(plan, owner)
    title = {
        "planned": f"{where} {'needs your approval' if asked else 'is planned'}",
        "applied": f"{where} was applied",
        "failed": f"{where} failed",
        "emergency": f"{where} has an emergency approval",
    }[event]
    about = [gravest_changes(plan, 3), briefing.authorship.sentence()]
    about += [f"In rehearsal: {line}" for line in rehearsal_lines(briefing.rehearsal)]
    reach = f"It reaches {counted(len(theirs), 'consumer') if theirs else 'no known consumer'}"
    rest = [f"• {_described(stake)}" for stake in theirs[_FIRST:_LISTED]]
    rest += [f"• and {len(theirs) - _LISTED:,} more"] * (len(theirs) > _LISTED)
    paragraphs = [
        [_plain(f"Reason: {detail}" if event == "emergency" else detail, 400)] if detail else [],
        [_plain(line, 400) for line in about if line],
        [
            _plain(f"{reach} of {owner}{':' if theirs else '.'}"),
            *(f"• {_described(stake)}" for stake in theirs[:_FIRST]),
        ],
        # Ahead of the rest, because some services cut a long message short.
        [_if_silent(plan, owner)] if event == "planned" else [],
        _how_to_answer(briefing.choices, is_open=event in ("planned", "emergency")),
        [_plain(f"The rest of those of {owner}:"), *rest] if rest else [],
        [f"Plan {short(plan.impact_plan_id)}"],
    ]
    return Message(_plain(title), "\n\n".join("\n".join(lines) for lines in paragraphs if lines))


def _described(stake: Stake) -> str:
    return (
        f"{_plain(f'{stake.name} ({noun(stake.entry)}) {stake.outlook}', 300)} {stake.url}".strip()
    )


def _if_silent(plan: Plan, owner: str) -> str:
    if not plan.is_enforced:
        return "The gate only watches here, so it can be applied at any time. Tell its author."
    if _is_asked(plan, owner):
        return "If you do nothing, it waits for you. Only an emergency approval overrides that."
    when = "as soon as it is approved" if plan.required_approvals or plan.required_owners else "now"
    return f"It does not wait for you: it can be applied {when}, unless you object first."


def _how_to_answer(choices: Choices, *, is_open: bool) -> list[str]:
    ways = {"Review it": choices.review_link}
    if is_open:
        ways["Approve it"] = choices.approve_link or _plain(choices.approve, 400)
        ways["Object to it, which blocks it"] = choices.reject_link or _plain(choices.reject, 400)
    lines = [f"{label}: {way}" for label, way in ways.items() if way]
    if is_open and choices.reject and not choices.reject_link:
        lines.append("Run these in a checkout of the project, with your own name for NAME.")
    return lines


def listing_message(title: str, heading: str, items: Sequence[str], *closing: str) -> Message:
    lines = [*_list(heading, items, _LISTED), *(_plain(line, 400) for line in closing)]
    return Message(_plain(title), "\n".join(lines))


def _is_asked(plan: Plan, owner: str) -> bool:
    return plan.is_enforced and any(same_person(owner, name) for name in plan.required_owners)


def _list(heading: str, items: Sequence[str], limit: int) -> Iterator[str]:
    if items:
        yield _plain(heading)
    yield from (f"• {_plain(item)}" for item in items[:limit])
    if len(items) > limit:
        yield f"• and {len(items) - limit:,} more"


def _plain(text: str, longest: int = 200) -> str:
    return _LIVE.sub("\u200b", clipped(one_line(text), longest).translate(_BRACKETS))
