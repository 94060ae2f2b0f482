import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dpone_impact_dagster.report.briefing import Briefing, Choices
from dpone_impact_dagster.report.comment import comment_page
from dpone_impact_dagster.report.flow import flow_of
from dpone_impact_dagster.report.markdown import as_markdown, escape
from dpone_impact_dagster.report.mermaid import graph_block
from dpone_impact_dagster.report.page import Listing, Notes, Page, Verbatim, one_line, printable
from dpone_impact_dagster.report.review import plan_page
from tests.report.plans import SYNTAX, consumer, made_of, plan_of, shop, warehouse

GITHUB_LIMIT = 65_536
PIECES = [*"\\`*_[]()<>|~#!$&@:;.-+=/ \n\ta1", "http://a.invalid", "www.", "&amp;"]
texts = st.sampled_from(SYNTAX) | st.lists(st.sampled_from(PIECES), min_size=1).map("".join)


def comment(plan):
    briefing = Briefing(choices=Choices(approve_link="http://localhost/approve"))
    return as_markdown(comment_page(plan_page(plan), plan, briefing))


def parsed(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)


def words(token):
    assert {child.type for child in token.children} <= {"text", "code_inline"}
    return "".join(child.content for child in token.children).replace("\u200b", "")


def fences(markdown):
    return [token.content for token in parsed(markdown) if token.type == "fence"]


@settings(max_examples=400)
@given(texts.filter(str.strip))
def test_text_comes_back_from_a_markdown_parser_as_it_went_in(text):
    def tokens(text):
        blocks = [Notes(text, [text]), Listing(text, [text], [[text]]), Verbatim(text, text)]
        return parsed(as_markdown(Page(text, blocks=blocks)))

    found = tokens(text)
    assert [token.type for token in found] == [token.type for token in tokens("plain")]
    assert {words(t).replace("`", "") for t in found if t.type == "inline"} == {
        one_line(text).strip().replace("`", "")
    }
    assert found[-1].content == printable(text) + "\n"


@pytest.mark.parametrize("live", ["@everyone", "#12", ":smile:", "www.a.invalid", "://a.invalid"])
def test_what_github_links_after_parsing_is_split(live):
    (inline,) = MarkdownIt().parseInline(escape(f"see {live} now"))
    assert live not in "".join(child.content for child in inline.children)
    assert words(inline) == f"see {live} now"


@pytest.mark.parametrize("text", ["model.shop.stg_orders", "amount::numeric::text", "at 02:30:00"])
def test_ordinary_names_can_be_searched_for(text):
    assert escape(text) == text


def test_an_address_can_be_copied_whole():
    assert (
        escape("Go to http://localhost/a?b=1&c=%202.") == "Go to `http://localhost/a?b=1&c=%202`."
    )


def test_backticks_become_code():
    assert escape("Run `dbt build --select a_*` now") == "Run `dbt build --select a_*` now"


def test_a_small_plan_is_complete():
    text = comment(shop())
    assert all(c.id in text for c in shop().impacted_consumers)
    assert "left out" not in text


def test_a_cut_comment_keeps_every_owner_the_graph_and_the_next_step():
    plan = warehouse()
    text = comment(plan)
    assert len(text) < GITHUB_LIMIT
    rows = re.findall(r"^\| (team-\d+) \| (\w+) ", text, re.MULTILINE)
    assert set(rows) == {(owner, "breaks") for owner in plan.required_owners}
    assert f"_{5000 - len(rows):,} more left out." in text
    assert fences(text) == [graph_block(plan).text + "\n"]
    assert text.index("[Approve]") < text.index("```mermaid") < text.index("| team-0 |")


@pytest.mark.parametrize("character", ["<", "é", "😀", "`", "@a"])
def test_the_limit_holds_for_long_names_that_grow_when_escaped(character):
    name = character * 1200
    plan = plan_of([consumer(f"{n}{name}", owner=f"{n}{name}") for n in range(20)], name=name)
    text = comment(plan)
    assert len(text.encode()) < GITHUB_LIMIT
    assert fences(text) == [graph_block(plan).text + "\n"]


def test_the_limit_holds_when_there_are_no_rows_left_to_cut():
    page = Page("Title", facts=[("key", "é" * 900)] * 100)
    assert len(as_markdown(page).encode()) < GITHUB_LIMIT


@given(texts)
def test_no_name_adds_to_the_mermaid_graph(text):
    plan = made_of(text)
    boxes = [box for column in flow_of(plan).columns for box in column]
    graph = graph_block(plan).text
    labels = re.findall(r'^  n\d_\d\["((?:[\w ,·…]|#\d+;|<br>)*)"\]:::\w+$', graph, re.MULTILINE)
    assert len(labels) == len(boxes)
    assert graph.count("\n") == graph_block(made_of("plain")).text.count("\n")
    for label, box in zip(labels, boxes, strict=True):
        shown = re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label)
        assert not re.search(r"\$\$|:fa-|\\n", shown)
        assert shown.replace("\u200b", "").startswith(box.title[:20])


def test_there_is_no_graph_of_nothing():
    assert fences(comment(plan_of())) == []
