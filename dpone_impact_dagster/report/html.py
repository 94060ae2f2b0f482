"""The review page: one HTML file that needs no network."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec import Struct

from dpone_impact_dagster.impact.plan import SEVERITIES, Plan, PlannedStatement, Subject
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.execution import Rehearsal
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import printable
from dpone_impact_dagster.report.picture import as_svg
from dpone_impact_dagster.report.reach import (
    FATE_WORDS,
    FATES,
    WRITER_WORDS,
    Reach,
    Reached,
    faces_people,
    fate,
    noun,
    short_name,
)
from dpone_impact_dagster.report.situation import RISK_WORDS, situation


class _Row(Struct, frozen=True):
    entry: Reached
    effect: str
    path: list[str]


class _Owner(Struct, frozen=True):
    name: str | None
    rows: list[_Row]
    tally: Counter[str]


_EFFECTS: dict[str, str] = {**{f: FATE_WORDS[f] for f in FATES}, "writes": WRITER_WORDS}
_MEANINGS = {
    "breaks": "fails once this is applied",
    "unknown": "could not be analysed",
    "changes": "runs, but results can differ",
    "stale": "waits for a broken parent",
    "writes": "loads the changed table",
}


def as_html(
    plan: Plan,
    verdict: Verdict | None = None,
    rehearsal: Rehearsal | None = None,
    approve_hint: str = "",
) -> str:
    """`approve_hint` is a web address or a command."""
    # What happened to other SQL says nothing about this.
    rehearsal = rehearsal if rehearsal and rehearsal.pack_id == plan.pack_id else None
    rows = _rows(plan)
    style, script = _asset("review.css"), _asset("review.js")
    return (
        _environment()
        .get_template("review.html")
        .render(
            plan=plan,
            verdict=verdict,
            rehearsal=rehearsal,
            situation=situation(plan, verdict, rehearsal),
            hint=approve_hint,
            hint_is_link=bool(re.fullmatch(r"https?://\S+", approve_hint)),
            changes=sorted(plan.subjects, key=lambda s: -SEVERITIES.index(s.severity)),
            picture=Markup(as_svg(plan)),
            owners=_owners(rows),
            tally=Counter(row.effect for row in rows),
            dashboards=[row for row in rows if faces_people(row.entry)],
            statements=_marked(plan),
            effects=_EFFECTS,
            meanings=_MEANINGS,
            risks=RISK_WORDS,
            style=style,
            script=script,
            allowed=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
        )
    )


def _rows(plan: Plan) -> list[_Row]:
    """The worst news first, and of that, what people open."""
    reach = Reach(plan)
    rows = [_Row(entry, fate(entry), reach.path(entry)) for entry in reach.nearest_first]
    rows += [_Row(writer, "writes", []) for writer in plan.impacted_writers]
    order = list(_EFFECTS)
    return sorted(rows, key=lambda row: (order.index(row.effect), not faces_people(row.entry)))


def _owners(rows: list[_Row]) -> list[_Owner]:
    """Owners by name, with what has none last."""
    by_owner: dict[str | None, list[_Row]] = defaultdict(list)
    for row in rows:
        by_owner[row.entry.owner or None].append(row)
    return [
        _Owner(name, by_owner[name], Counter(row.effect for row in by_owner[name]))
        for name in sorted(by_owner, key=lambda name: (not name, _alphabetical(name or "")))
    ]


def _alphabetical(name: str) -> str:
    """A sort key under which team-2 comes before team-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def _marked(plan: Plan) -> list[tuple[PlannedStatement, list[Subject]]]:
    """Each statement with its changes that carry a risk or reach a consumer."""
    marks = defaultdict(list)
    for subject in plan.subjects:
        if subject.severity != "low":
            marks[subject.statement].append(subject)
    return [(s, [] if s.role == "rollback" else marks[s.number]) for s in plan.statements]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        by_name=lambda names: sorted(names, key=_alphabetical),
        counted=counted,
        spoken=spoken,
        short_name=short_name,
        noun=noun,
        number="{:,}".format,
    )
    return environment


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value.replace("\r\n", "\n"))
    return value


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
