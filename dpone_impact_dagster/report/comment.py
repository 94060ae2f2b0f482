"""The pull-request comment: on one screen what a reviewer decides on, and the rest folded."""

from collections.abc import Sequence

from dpone_impact_dagster.impact.plan import SEVERITIES, Plan, Subject
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import clause, counted, listed
from dpone_impact_dagster.report.briefing import NO_BRIEFING, Briefing, Choices, rehearsal_lines
from dpone_impact_dagster.report.mermaid import graph_block
from dpone_impact_dagster.report.page import Block, Item, Items, Listing, Notes, Page, Verbatim
from dpone_impact_dagster.report.reach import noun
from dpone_impact_dagster.report.review import NEXT, harm
from dpone_impact_dagster.report.stakes import Stake, breaking, stakes

_SHOWN = 5


def comment_page(page: Page, plan: Plan, briefing: Briefing = NO_BRIEFING) -> Page:
    """From the page of a plan or a verdict. Of its blocks, only notes that warn stay in view."""
    found = stakes(plan)
    blocks = [block for block in page.blocks if block.title != NEXT]
    urgent = [b for b in blocks if isinstance(b, Notes) and b.tone in ("bad", "warning")]
    headline = page.headline
    if briefing.stage.finished:
        headline, urgent = f"{plan.migration}: {briefing.progress()}. {harm(plan)}", []
    in_view: list[Block] = [
        stake_items("What breaks", breaking(found)),
        stake_items("Dashboards at stake", [stake for stake in found if stake.is_dashboard]),
        Notes("In rehearsal", rehearsal_lines(briefing.rehearsal)),
        *urgent,
        *_how_to_decide(briefing.choices),
    ]
    folded: list[Block] = [
        graph_block(plan),
        *(block for block in blocks if block not in urgent),
        Listing("The plan", ("Fact", "Value"), page.facts),
    ]
    return Page(headline, page.tone, blocks=in_view, lead=_lead(plan, briefing), folded=folded)


def stake_items(title: str, found: Sequence[Stake], shown: int = _SHOWN) -> Items:
    items = [
        Item(s.name, f"({noun(s.entry)}, {s.entry.owner or 'no owner'}) {s.outlook}", s.url)
        for s in found[:shown]
    ]
    return Items(title, items + [Item(f"and {len(found) - shown:,} more")] * (len(found) > shown))


def gravest_first(plan: Plan) -> list[Subject]:
    return sorted(plan.subjects, key=lambda subject: -SEVERITIES.index(subject.severity))


def gravest_changes(plan: Plan, shown: int) -> str:
    ranked = gravest_first(plan)
    rest = [f"And {counted(len(ranked) - shown, 'more change')}."] * (len(ranked) > shown)
    return " ".join([f"{clause(subject.summary)}." for subject in ranked[:shown]] + rest)


def _lead(plan: Plan, briefing: Briefing) -> list[str]:
    standing = [briefing.progress(), f"environment {plan.environment}"]
    if plan.required_owners and not briefing.stage.finished:
        standing.append(f"owners to approve: {listed(plan.required_owners)}")
    if briefing.now:
        standing.append(f"as of {spoken(briefing.now)}")
    paragraphs = [gravest_changes(plan, 3), briefing.authorship.sentence(), " · ".join(standing)]
    return list(filter(None, paragraphs))


def _how_to_decide(choices: Choices) -> list[Block]:
    links = {
        "Review": choices.review_link,
        "Approve": choices.approve_link,
        "Reject": choices.reject_link,
    }
    commands = "\n".join(filter(None, (choices.save, choices.approve)))
    return [
        Items("In Dagster", [Item(name, url=url) for name, url in links.items() if url]),
        Verbatim("To approve, with your name for NAME", commands, "sh"),
        Verbatim("To object, with your name and your reason", choices.reject, "sh"),
    ]
