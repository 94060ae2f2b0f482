from datetime import UTC, datetime, timedelta

import pytest

from dpone_impact_dagster.contracts import review_process
from dpone_impact_dagster.model.errors import InputError
from tests.contracts.documents import column, contract, custom

NOTICE = datetime(2025, 3, 1, tzinfo=UTC)
TOLD = {"finance": NOTICE, "growth": NOTICE}


@pytest.fixture
def review(tmp_path):
    def run(day=0, version="2.0.0", notified=TOLD, acknowledged=(), both=True, **properties):
        old = contract(tmp_path, column("amount", id="a"), **custom(consumers=["growth"]))
        new = contract(tmp_path, column("total", id="a"), version=version, **custom(**properties))
        return review_process(
            old,
            new,
            consumers=["finance"],
            notified=notified,
            acknowledged=acknowledged,
            now=NOTICE + timedelta(days=day),
            both_available=both,
        )

    return run


def codes(result):
    return [blocker.code.removeprefix("contract.") for blocker in result.blockers]


def test_a_bare_rename_misses_all_four_steps(review):
    result = review(version="1.0.0", notified={}, both=False)
    assert codes(result) == ["major_version", "window_missing", "notice_missing", "single_version"]
    assert result.to_notify == ("finance", "growth")


def test_it_waits_for_the_window_or_for_everyone(review):
    waiting = review(10, acknowledged=["Growth"], deprecationWindow="30d")
    assert (codes(waiting), waiting.days_left, waiting.unanswered) == (
        ["window_open"],
        20,
        ("finance",),
    )
    assert codes(review(30, deprecationWindow="P30D")) == []
    assert codes(review(1, acknowledged=TOLD, deprecationWindow=30)) == []


def test_a_consumer_told_late_gets_the_whole_window(review):
    late = {**TOLD, "finance": NOTICE + timedelta(days=25)}
    assert review(30, notified=late, deprecationWindow="30d").days_left == 25


def test_a_date_ends_the_window_unless_it_came_before_the_notice(review):
    assert codes(review(9, removeAfter="2025-03-10")) == ["window_open"]
    assert codes(review(10, removeAfter="2025-03-10")) == []
    assert codes(review(10, removeAfter="2025-01-01")) == ["window_passed"]


def test_a_reason_stands_in_for_both_versions(review):
    assert codes(review(30, both=False, deprecationWindow="30d", singleVersionReason="Law")) == []


def test_a_window_that_is_no_period_is_bad_input(review):
    with pytest.raises(InputError, match="deprecationWindow is 'soon'"):
        review(deprecationWindow="soon")


def test_deleting_a_contract_needs_a_finished_window(tmp_path):
    def deletion(**root):
        old = contract(tmp_path, **root)
        return codes(
            review_process(old, None, consumers=(), notified={}, acknowledged=(), now=NOTICE)
        )

    assert deletion() == ["window_missing"]
    assert deletion(slaProperties=[{"property": "endOfLife", "value": "2025-04-01"}]) == [
        "window_open"
    ]
    assert deletion(slaProperties=[{"property": "endOfLife", "value": "2025-02-01"}]) == []


def test_a_safe_change_needs_no_process(tmp_path):
    old, new = contract(tmp_path), contract(tmp_path, column("note"))
    result = review_process(
        old, new, consumers=["finance"], notified={}, acknowledged=(), now=NOTICE
    )
    assert (result.breaking, result.blockers) == (False, ())
