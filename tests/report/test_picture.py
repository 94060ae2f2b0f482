import base64
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from dpone_impact_dagster.report.flow import DEPTH, ROWS, flow_of
from dpone_impact_dagster.report.picture import as_svg
from tests.report.plans import (
    SYNTAX,
    bystander,
    consumer,
    made_of,
    plan_of,
    shop,
    two_columns,
    warehouse,
)

OVERFLOWING = """() => [...document.querySelectorAll("g[transform] text")]
  .filter((text) => {
    const inner = text.getBBox(), outer = text.parentNode.querySelector("rect").getBBox();
    return inner.x + inner.width > outer.width || inner.y + inner.height > outer.height;
  })
  .map((text) => text.textContent)"""


def titles(plan):
    return [[box.title for box in column] for column in flow_of(plan).columns]


def test_a_small_plan_names_everything_from_the_column_to_the_dashboard():
    assert titles(shop()) == [
        ["raw.orders.discount", "raw.orders.amount", "raw.orders.channel"],
        ["stg_orders", "airflow/churn_features", "revenue_export"],
        ["fct_margin", "dim_customers"],
        ["weekly_margin"],
    ]


def test_a_dashboard_is_linked_to_each_of_its_parents():
    flow = flow_of(two_columns())
    named = [[flow.columns[c][r].title for c, r in link] for link in flow.links]
    assert {start for start, end in named if end == "Weekly takings"} == {"stg_amounts", "m4"}


def test_a_crowd_is_piled_by_effect_with_dashboards_apart():
    last = flow_of(warehouse()).columns[-1]
    assert [box.kind for box in last] == ["breaks"] * 2 + ["unknown"] * 2 + ["changes"] * 2
    assert sum(box.title.endswith(" dashboards") for box in last) == 3


def test_the_hub_and_the_only_dashboard_of_a_crowd_keep_their_names():
    crowd = [consumer(f"m{n}") for n in range(100)]
    plan = plan_of([*crowd, consumer("board", kind="dashboard"), consumer("leaf", "m7")])
    assert titles(plan)[1] == ["m7", "board", "99 dbt models"]


def test_a_long_chain_shows_its_end_and_does_not_overstate_its_middle():
    chain = [consumer("m0"), *(consumer(f"m{n}", f"m{n - 1}") for n in range(1, 5))]
    stale = [bystander(f"m{n}", f"m{n - 1}", "waits") for n in range(5, 2000)]
    *_, (middle,), (end,) = flow_of(plan_of(chain, stale=tuple(stale))).columns
    assert (middle.title, middle.outcome) == ("m2 and 1,996 after it", "3 of them will break")
    assert end.title == "m1999"


@given(
    st.lists(
        st.tuples(
            st.integers(-20, 40),
            st.sampled_from(["breaks", "changes", "unknown"]),
            st.sampled_from(["dashboard", "view"]),
        ),
        max_size=60,
    )
)
def test_every_consumer_of_any_graph_is_in_one_box_that_a_link_reaches(nodes):
    plan = plan_of(
        consumer(f"m{n}", f"m{parent}" if parent >= 0 else "raw.orders", effect, kind=kind)
        for n, (parent, effect, kind) in enumerate(nodes)
    )
    flow = flow_of(plan)
    members = [id_ for column in flow.columns for box in column for id_ in box.members]
    assert sorted(members) == sorted(c.id for c in plan.impacted_consumers)
    assert len(flow.columns) <= DEPTH + 1
    assert max(map(len, flow.columns)) <= ROWS
    places = {(c, r) for c, column in enumerate(flow.columns) for r in range(len(column)) if c}
    assert {end for _, end in flow.links} == places
    assert all(start[0] + 1 == end[0] for start, end in flow.links)


def test_a_plan_with_no_consumer_does_not_look_safe():
    assert "No known consumer" in as_svg(plan_of())


@given(st.sampled_from(SYNTAX) | st.text(min_size=1))
def test_any_name_stays_text(text):
    tags = {e.tag.partition("}")[2] for e in ElementTree.fromstring(as_svg(made_of(text))).iter()}
    assert tags == {"svg", "g", "rect", "path", "title", "text"}


def test_it_renders_as_a_data_uri_and_its_words_stay_in_their_boxes(page):
    long_names = ("W" * 90, "orders_by_region_and_day_" * 5)
    for plan in (shop(), two_columns(), warehouse(), *map(made_of, (*long_names, *SYNTAX[:3]))):
        svg = as_svg(plan)
        uri = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        page.set_content(f'<img src="{uri}">{svg}')
        assert 0 < page.locator("img").evaluate("image => image.naturalWidth") <= 1040
        assert page.evaluate(OVERFLOWING) == []
