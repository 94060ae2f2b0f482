"""What an owner is told in a chat, a mail or a page."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.impact.plan import SEVERITIES, Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import one_line
from dpone_impact_dagster.report.reach import (
    FATE_WORDS,
    FATES,
    WRITER_WORDS,
    Reached,
    faces_people,
    fate,
)

Event = Literal["planned", "applied", "failed", "emergency"]

# Chats obey `<!channel>` and `<url|text>`, and not every Apprise plugin or release escapes them.
_BRACKETS = str.maketrans("<>", "\uff1c\uff1e")
# Chats find mentions and links in plain text too. A zero-width space keeps them text.
_LIVE = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=\])(?=\()|(?<=\bwww)(?=\.)", re.IGNORECASE)
_LISTED = 10


class Message(Struct, frozen=True):
    title: str
    body: str


def affected(plan: Plan, owner: str) -> list[str]:
    """A line for each thing of this owner's that the migration reaches, the worst first."""
    reached = sorted(
        plan.impacted_consumers, key=lambda c: (FATES.index(fate(c)), not faces_people(c))
    )
    entries: list[tuple[Reached, str]] = [
        *((entry, FATE_WORDS[fate(entry)]) for entry in reached),
        *((entry, FATE_WORDS["stale"]) for entry in plan.stale_consumers),
        *((entry, WRITER_WORDS) for entry in plan.impacted_writers),
    ]
    return [
        f"{e.id} ({what}): {e.reason}" for e, what in entries if same_person(e.owner or "", owner)
    ]


def message(plan: Plan, owner: str, event: Event, link: str | None, detail: str = "") -> Message:
    theirs = affected(plan, owner)
    where = f"{plan.migration} in {plan.environment}"
    asked = _is_asked(plan, owner)
    title = {
        "planned": f"{where} {'needs your approval' if asked else 'is planned'}",
        "applied": f"{where} was applied",
        "failed": f"{where} failed",
        "emergency": f"{where} has an emergency approval",
    }[event]
    gravest = sorted(plan.subjects, key=lambda s: SEVERITIES.index(s.severity), reverse=True)
    reach = f"It reaches {counted(len(theirs), 'consumer')} of {owner}:"
    paragraphs = [
        [_plain(f"Reason: {detail}" if event == "emergency" else detail, 400)] if detail else [],
        [*_list(reach, theirs, _LISTED)] or [_plain(f"It reaches no known consumer of {owner}.")],
        [*_list("The changes:", [subject.summary for subject in gravest], 3)],
        [f"Plan {short(plan.impact_plan_id)}"],
    ]
    if link:
        # Ahead of the lists, because some services cut a long message short.
        approvable = event == "planned" and (plan.required_approvals or plan.required_owners)
        paragraphs.insert(1, [f"{'Review and approve' if approvable else 'Details'}: {link}"])
    return Message(_plain(title), "\n\n".join("\n".join(lines) for lines in paragraphs if lines))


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
    line = one_line(text)
    line = line if len(line) <= longest else line[: longest - 1] + "…"
    return _LIVE.sub("\u200b", line.translate(_BRACKETS))
