"""All that a branch changes, as one comment."""

from collections.abc import Sequence

from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.markdown import COMMENT_LIMIT, as_markdown
from dpone_impact_dagster.report.page import Notes, Page, Tone

_GRAVEST_FIRST: tuple[Tone, ...] = ("bad", "warning", "plain", "good")
_MOST_IN_FULL = 10
# Room for the mark by which the comment is found again.
_LIMIT = COMMENT_LIMIT - 1024


def overview(pages: Sequence[Page]) -> Page:
    if not pages:
        return Page("This branch changes no migration, contract or dbt model", "good")
    ranked = _ranked(pages)
    headline = f"{counted(len(pages), 'change')} on this branch. The gravest: {ranked[0].headline}"
    return Page(headline, ranked[0].tone, blocks=[Notes("Each", [p.headline for p in ranked])])


def branch_comment(pages: Sequence[Page]) -> str:
    """Every change has its headline, and the gravest have their whole page."""
    shown = pages if len(pages) == 1 else [overview(pages), *_ranked(pages)[:_MOST_IN_FULL]]
    return "\n".join(as_markdown(page, _LIMIT // len(shown) - 1) for page in shown)


def _ranked(pages: Sequence[Page]) -> list[Page]:
    return sorted(pages, key=lambda page: _GRAVEST_FIRST.index(page.tone))
