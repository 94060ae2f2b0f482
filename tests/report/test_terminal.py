import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from dpone_impact_dagster.report.page import Listing, Notes, Page, Verbatim, one_line
from dpone_impact_dagster.report.review import plan_page
from dpone_impact_dagster.report.terminal import as_text
from tests.report.plans import SYNTAX, made_of, warehouse

PAGE = Page(
    "0007 needs approval",
    "warning",
    [("Target", "raw.orders"), ("Id", "abc")],
    [
        Listing("Consumers", ("Effect", "Name"), [("breaks", "注文"), ("changes", "margin")]),
        Notes("Nothing here", []),
        Notes("Next", ["Approve it."]),
        Verbatim("SQL", "DROP\n  TABLE t"),
    ],
)


@pytest.fixture(autouse=True)
def colour_terminal(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def uncoloured(text):
    return re.sub(r"\x1b\[[\d;]+m", "", text)


def test_text():
    assert as_text(PAGE).splitlines() == [
        "0007 needs approval",
        "  Target  raw.orders",
        "  Id      abc",
        "",
        "Consumers",
        "  breaks   注文",
        "  changes  margin",
        "",
        "Next",
        "  - Approve it.",
        "",
        "SQL",
        "  DROP",
        "    TABLE t",
    ]


def test_table():
    assert as_text(PAGE, ruled=True).splitlines()[5:11] == [
        "┌─────────┬────────┐",
        "│ Effect  │ Name   │",
        "├─────────┼────────┤",
        "│ breaks  │ 注文   │",
        "│ changes │ margin │",
        "└─────────┴────────┘",
    ]


@pytest.mark.parametrize(("variable", "value"), [("NO_COLOR", "1"), ("TERM", "dumb")])
def test_a_terminal_gets_colour_unless_it_declines(monkeypatch, variable, value):
    assert "\x1b[1;31mbreaks\x1b[0m" in as_text(PAGE, columns=80)
    monkeypatch.setenv(variable, value)
    assert as_text(PAGE, columns=80) == as_text(PAGE)


@given(st.lists(st.text("ab注._ ", max_size=150), min_size=1, max_size=4), st.integers(50, 120))
def test_a_table_fits_the_terminal_and_loses_nothing(row, columns):
    page = Page("", blocks=[Listing("", ["h"] * len(row), [row])])
    lines = uncoloured(as_text(page, ruled=True, columns=columns)).strip().splitlines()
    (width,) = set(map(cell_len, lines))
    assert width <= columns
    cells = zip(*(line.split("│")[1:-1] for line in lines[3:-1]), strict=True)
    assert ["".join(c).replace(" ", "") for c in cells] == [c.replace(" ", "") for c in row]


def test_commands_and_ids_stay_whole_on_a_narrow_terminal():
    plan, command = made_of("x"), "dpone-impact approve --pack migrations/0007_orders.sql --by NAME"
    text = as_text(plan_page(plan, [command]), columns=40)
    assert command in text
    assert plan.impact_plan_id in text


def test_a_pipe_gets_one_line_for_each_of_five_thousand_consumers():
    assert len(re.findall(r"^  team-.*\)$", as_text(plan_page(warehouse())), re.MULTILINE)) == 5000


@pytest.mark.parametrize("ruled", [False, True])
@pytest.mark.parametrize("text", SYNTAX)
def test_control_syntax_is_shown_and_not_obeyed(text, ruled):
    page = plan_page(made_of(text))
    page = Page(page.headline, facts=[(text, text)], blocks=[*page.blocks, Verbatim(text, text)])
    piped = as_text(page, ruled=ruled)
    assert one_line(text) in piped
    for shown in (piped, uncoloured(as_text(page, ruled=ruled, columns=80))):
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", shown)
