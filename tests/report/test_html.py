import pytest
from playwright.sync_api import expect

from dpone_impact_dagster.model.blast_radius import Node
from dpone_impact_dagster.model.execution import Rehearsal
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.report.briefing import Briefing, Choices
from dpone_impact_dagster.report.html import as_html
from dpone_impact_dagster.report.page import printable
from tests.report.plans import (
    SYNTAX,
    approval_of,
    consumer,
    made_of,
    plan_of,
    shop,
    two_columns,
    verdict_of,
    warehouse,
)


@pytest.fixture
def show(page, tmp_path):
    """Opens the page as a file with the network off. It may fetch nothing and log no error."""
    file, trouble = tmp_path / "review.html", []
    page.context.set_offline(True)
    page.on("request", lambda r: r.url.startswith(file.as_uri()) or trouble.append(r.url))
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def open_(*args, **kwargs):
        file.write_text(as_html(*args, **kwargs), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_
    assert not trouble


def names(view):
    return view.locator(".owner[open] .rows > li:not([hidden]) b").all_inner_texts()


def test_the_first_screen_says_what_happens_to_whom_and_what_is_needed(show):
    plan = shop()
    verdict = verdict_of(plan, approval_of(plan, "data-platform"))
    view = show(
        plan, verdict, Briefing(choices=Choices(approve_link="http://localhost:3000/approve"))
    )
    for words in ("Blocked until it is approved", "Drops raw.orders.discount", "weekly_margin"):
        expect(view.locator("#verdict").get_by_text(words).first).to_be_in_viewport()
    expect(view.locator(".people a")).to_have_text(["finance"])
    expect(view.locator("#verdict")).to_contain_text("data-platform, until")
    expect(view.get_by_role("link", name="3 will break")).to_be_in_viewport()
    expect(view.get_by_role("link", name="Approve in Dagster")).to_be_in_viewport()


def test_each_consumer_has_its_reason_and_path(show):
    row = show(shop()).locator(".rows > li", has_text="exposure.shop.weekly_margin")
    expect(row).to_contain_text("shows margin")
    expect(row).to_contain_text("raw.orders.discount → stg_orders → fct_margin → weekly_margin")


def test_only_risky_statements_are_marked(show):
    view = show(shop())
    expect(view.locator(".statement")).to_have_count(3)
    expect(view.locator(".statement.risky .number")).to_have_text(["2", "3"])
    view.get_by_role("link", name="statement 2").click()
    expect(view.get_by_text("DROP COLUMN discount")).to_be_in_viewport()


def test_filters_by_owner_effect_and_words_add_up(show):
    view = show(shop())
    assert len(names(view)) == 7
    view.select_option("#owner", label="finance")
    assert names(view) == ["weekly_margin", "fct_margin", "revenue_export"]
    view.select_option("#effect", label="will break")
    assert names(view) == ["weekly_margin", "fct_margin"]
    view.fill("#search", "COMPUTES discount")
    assert names(view) == ["fct_margin"]
    expect(view.locator(".counts .tag:visible")).to_have_text(["1 will break"])
    expect(view.locator("#matches")).to_have_text("1 of 7")
    view.fill("#search", "nothing like it")
    expect(view.get_by_text("Nothing matches")).to_be_visible()


def test_an_awaited_owner_or_a_total_leads_to_its_consumers(show):
    view = show(shop())
    view.locator(".people").get_by_text("data-platform").click()
    assert names(view) == ["stg_orders"]
    view.get_by_role("link", name="1 may break").click()
    assert names(view) == ["airflow/churn_features"]


def test_five_thousand_consumers_take_a_few_screens_and_each_can_be_found(show):
    plan = warehouse()
    view = show(plan)
    assert view.evaluate("document.documentElement.scrollHeight") < 5 * 900
    expect(view.locator(".owner > summary > b")).to_have_text([f"team-{n}" for n in range(12)])
    view.select_option("#owner", label="team-3")
    assert len(names(view)) == 25
    assert names(view)[0].startswith("board_")
    view.get_by_role("button", name="Show all").click()
    assert len(names(view)) == len(plan.consumers_by_owner()["team-3"])
    view.select_option("#owner", "")
    view.fill("#search", "board_4999")
    assert names(view) == ["board_4999"]


def test_a_phone_needs_no_sideways_scrolling(show):
    view = show(plan_of([consumer("x" * 300, owner="y" * 80, kind="dashboard")]))
    view.set_viewport_size({"width": 375, "height": 700})
    assert view.evaluate("document.documentElement.scrollWidth") == 375


def test_without_scripts_every_row_shows_and_no_dead_filter(browser):
    with browser.new_context(java_script_enabled=False) as context:
        view = context.new_page()
        view.set_content(as_html(shop()))
        expect(view.locator(".rows > li:visible")).to_have_count(7)
        expect(view.locator(".filters")).to_be_hidden()


def test_a_rehearsal_shows_only_for_the_sql_that_was_rehearsed(show):
    plan = shop()
    found = {
        "blockers": (Finding("probe", "3 values do not fit."),),
        "probes_passed": ("No null in id.",),
        "consumers_failed": {"stg_orders": "no column discount"},
    }
    view = show(plan, None, Briefing(rehearsal=Rehearsal(pack_id=plan.pack_id, **found)))
    expect(view.locator("#verdict h2")).to_have_text("The rehearsal failed")
    expect(view.locator("#rehearsal li")).to_have_text(
        [
            "3 values do not fit.",
            "stg_orders no longer builds: no column discount",
            "No null in id.",
        ]
    )
    view = show(plan, None, Briefing(rehearsal=Rehearsal(pack_id="sha256:other", **found)))
    expect(view.locator("#rehearsal")).to_contain_text("has not been rehearsed")


def test_only_a_web_address_becomes_a_link(show):
    choices = Choices(approve_link="http://localhost/a?b=1&c=2", reject_link="javascript:void(0)")
    board = Node(id="board", node_type="exposure", url="javascript:void(0)")
    view = show(
        plan_of([consumer("board", kind="exposure")], nodes=(board,)),
        None,
        Briefing(choices=choices),
    )
    links = view.locator("a:not([href^='#'])").all()
    assert [link.get_attribute("href") for link in links] == [choices.approve_link]


def test_each_dropped_column_has_its_path_to_the_dashboard_and_a_fold_opens(show):
    row = show(two_columns()).locator(".rows > li", has_text="Weekly takings")
    expect(row.get_by_role("link")).to_have_attribute("href", "https://bi.example.com/boards/41")
    assert row.locator(".path").all_inner_texts() == [
        "raw.orders.discount → stg_orders → 4 more → m4 → takings",
        "raw.orders.amount → stg_amounts → takings",
    ]
    row.get_by_text("4 more").click()
    assert "stg_orders → m0 → m1 → m2 → m3 → m4" in row.locator(".path").first.inner_text()


def test_search_finds_an_owner_a_kind_a_label_and_a_column_and_back_restores_it(show):
    view = show(two_columns())
    for words in ("treasury", "dashboard", "weekly tak"):
        view.fill("#search", words)
        assert names(view) == ["Weekly takings"]
    view.fill("#search", "orders.amount")
    view.get_by_role("link", name="2 will break").click()
    assert names(view) == ["stg_orders", "stg_amounts"]
    view.go_back()
    expect(view.locator("#search")).to_have_value("orders.amount")
    assert names(view) == ["stg_amounts", "Weekly takings"]
    view.reload()
    assert names(view) == ["stg_amounts", "Weekly takings"]


def test_printing_lists_every_consumer_whatever_the_filters(show):
    view = show(warehouse(120, owners=2))
    view.fill("#search", "board_119")
    count = (
        "document.querySelectorAll('.owner[open]:not([hidden]) .rows > li:not([hidden])').length"
    )
    view.evaluate(f"addEventListener('beforeprint', () => window.printed = {count})")
    view.pdf()
    assert view.evaluate("window.printed") == 120
    assert names(view) == ["board_119"]


def test_syntax_in_names_and_sql_stays_text(show):
    def opened(text):
        plan = made_of(text)
        rehearsal = Rehearsal(pack_id=plan.pack_id, consumers_failed={text: text})
        view = show(
            plan, verdict_of(plan, approval_of(plan, f"{text} 3")), Briefing(rehearsal=rehearsal)
        )
        # How many lines a name takes in the picture depends on its length.
        return view, view.locator(":not(text, wbr, code)").evaluate_all(
            "all => all.map(e => e.tagName)"
        )

    _, harmless = opened("plain")
    for text in SYNTAX:
        view, elements = opened(text)
        assert elements == harmless, text
        for place in ("h1", ".statement pre", ".rows b", ".people a"):
            assert view.locator(place).first.text_content() == printable(text)
        view.locator(".people a").dispatch_event("click")
        assert view.locator("#owner").input_value() == "0"
