"""The review page: one HTML file that needs no network."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.impact.plan import Plan, PlannedStatement, Subject
from dpone_impact_dagster.impact.verdict import Verdict
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.briefing import NO_BRIEFING, Briefing, rehearsal_lines
from dpone_impact_dagster.report.comment import gravest_first
from dpone_impact_dagster.report.locks import lock_sentence
from dpone_impact_dagster.report.page import printable, web_address
from dpone_impact_dagster.report.paths import Paths, Step
from dpone_impact_dagster.report.picture import as_svg
from dpone_impact_dagster.report.reach import noun
from dpone_impact_dagster.report.situation import RISK_WORDS, situation
from dpone_impact_dagster.report.stakes import EFFECT_WORDS, Stake, breaking, stakes


class _Owner(Struct, frozen=True):
    name: str | None
    rows: list[Stake]
    tally: Counter[str]


_MEANINGS = {
    "breaks": "fails once this is applied",
    "unknown": "could not be analysed",
    "changes": "runs, but results can differ",
    "stale": "waits for a broken parent",
    "writes": "loads the changed table",
}


def as_html(plan: Plan, verdict: Verdict | None = None, briefing: Briefing = NO_BRIEFING) -> str:
    if briefing.rehearsal and briefing.rehearsal.pack_id != plan.pack_id:
        # What happened to other SQL says nothing about this.
        briefing = replace(briefing, rehearsal=None)
    paths = Paths(plan)
    rows = stakes(plan, paths)
    style, script = _asset("review.css"), _asset("review.js")
    return (
        _environment()
        .get_template("review.html")
        .render(
            plan=plan,
            verdict=verdict,
            briefing=briefing,
            choices=briefing.choices,
            rehearsal=briefing.rehearsal,
            rehearsed=rehearsal_lines(briefing.rehearsal),
            situation=situation(plan, verdict, briefing),
            paths_to=paths.to,
            changes=gravest_first(plan),
            locks=[(entry, lock_sentence(entry)) for entry in plan.locks],
            picture=Markup(as_svg(plan)),
            owners=_owners(rows),
            tally=Counter(row.effect for row in rows),
            dashboards=[row for row in rows if row.is_dashboard],
            broken=breaking(rows),
            statements=_marked(plan),
            effects=EFFECT_WORDS,
            meanings=_MEANINGS,
            risks=RISK_WORDS,
            style=style,
            script=script,
            allowed=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
        )
    )


def _owners(rows: list[Stake]) -> list[_Owner]:
    """Owners by name, with what has none last."""
    by_owner: dict[str | None, list[Stake]] = defaultdict(list)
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
        name=_name,
        prose=_prose,
        address=web_address,
        noun=noun,
        number="{:,}".format,
    )
    environment.tests["step"] = lambda part: isinstance(part, Step)
    return environment


def _name(name: str) -> Markup:
    """A long name may break after a dot or an underscore, and so need not in mid-word."""
    parts = re.split(r"(?<=[._/])", name) if len(name) > 24 else [name]
    return Markup("<wbr>").join(map(printable, parts))


def _prose(sentence: str) -> Markup:
    text = str(escape(printable(sentence)))
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", text))


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value.replace("\r\n", "\n"))
    return value


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
