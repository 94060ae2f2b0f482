import pytest

from dpone_impact_dagster.impact.decisions import Response
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.report.situation import situation
from tests.report.plans import (
    CHANGES,
    NOW,
    POLICY,
    SQL,
    approval_of,
    consumer,
    plan_of,
    shop,
    verdict_of,
)

BOTH = ("finance", "data-platform")


@pytest.mark.parametrize(
    ("approvers", "holds", "label", "tone", "awaited"),
    [
        (BOTH[:1], (), "Blocked until it is approved", "warning", BOTH[1:]),
        (BOTH, (), "Allowed", "good", ()),
        (BOTH, (Finding("window", "It opens at 2."),), "Allowed, but not yet", "warning", ()),
    ],
)
def test_the_label_follows_the_verdict(approvers, holds, label, tone, awaited):
    plan = shop()
    verdict = verdict_of(plan, *(approval_of(plan, by) for by in approvers), holds=holds)
    found = situation(plan, verdict)
    assert (found.label, found.tone, found.owners, found.obstacles) == (label, tone, awaited, [])


def test_a_rejection_is_an_obstacle():
    plan = shop()
    no = Response(kind="rejected", pack_id=plan.pack_id, by="finance", at=NOW, reason="Month end")
    found = situation(plan, verdict_of(plan, responses=[no]))
    assert (found.label, found.tone) == ("Rejected", "bad")
    assert "Month end" in found.obstacles[0]


def test_a_stale_approval_says_what_changed():
    before, plan = plan_of([consumer("a")]), plan_of([consumer("a"), consumer("newcomer")])
    verdict = verdict_of(plan, approval_of(before, "finance"), earlier=before)
    assert "newcomer" in situation(plan, verdict).obstacles[0]


def test_a_gate_that_only_watches_says_so():
    policy = POLICY.but(mode="observe")
    plan = shop(policy)
    found = situation(plan, verdict_of(plan, policy=policy))
    assert (found.label, found.enforced) == ("Observed: the gate would have blocked it", False)


def test_a_harmless_change_needs_nothing():
    found = situation(plan_of(changes=CHANGES[:1], sql=SQL[:1]), None)
    assert (found.label, found.tone) == ("Needs no approval", "good")
