"""Giving a contract's registered consumers notice of a breaking change. It starts their window."""

from collections.abc import Collection

from dpone_impact_dagster.evidence.records import Delivery
from dpone_impact_dagster.gate.contracts.obligations import NOTICE, process_of
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import same_person
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import suggestion
from dpone_impact_dagster.notify.delivery import send
from dpone_impact_dagster.report.messages import affected, listing_message


def give_notice(
    bench: Workbench,
    proposal: Proposal,
    plan: Plan,
    told: Collection[str] = (),
    *,
    insist: bool = False,
) -> list[Delivery]:
    """Tell each consumer once. `told` have heard of it by other means, which is only recorded."""
    review, step = process_of(bench, proposal, plan), proposal.contract
    if step is None or review.window_ends is None:
        if insist:
            lacks = "names no deprecationWindow" if review.breaking else "breaks no contract"
            raise InputError(f"{proposal.name} {lacks}, so there is no notice to give.")
        return []
    for name in told:
        if not any(same_person(name, owner) for owner in review.registered):
            hint = suggestion(name, review.registered)
            raise InputError(f"{name} is not a registered consumer of this change. {hint}")
    fate = f"{step.new.version} is a breaking change" if step.new else "is to be deleted"
    closing = (
        f"The deprecation window ends on {review.window_ends:%Y-%m-%d}. When you are ready, run "
        f"`dpone-impact acknowledge {proposal.name}`, or acknowledge_job in Dagster."
    )
    deliveries = []
    for owner in review.to_notify:
        place, channel = f"owners.{owner}.channel", proposal.policy.team(owner).channel
        if any(same_person(name, owner) for name in told):
            error = None
        elif not channel:
            # Nothing was attempted, so there is nothing to record.
            deliveries.append(Delivery(owner=owner, event=NOTICE, error=f"{place} is not set."))
            continue
        else:
            items = [s.summary for s in plan.subjects if s.risk_tags] + affected(plan, owner)
            title = f"The contract {step.contract.name or step.contract.id} {fate}"
            text = listing_message(title, "What changes, and what it reaches:", items, closing)
            error = send(place, channel, text, "warning")
        deliveries.append(Delivery(owner=owner, event=NOTICE, error=error))
        bench.record(
            "notified",
            proposal.name,
            plan.pack_id,
            impact_plan_id=plan.impact_plan_id,
            delivery=deliveries[-1],
        )
    return deliveries
