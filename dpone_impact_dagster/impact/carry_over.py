"""When an approval of an earlier plan also stands for this one: the harm has only shrunk."""

from msgspec.structs import replace

from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.blast_radius import Consumer, Effect


def has_only_shrunk(approved: Plan, plan: Plan) -> bool:
    """The same SQL and policy, nobody newly or worse hurt, and no less evidence."""
    before = {consumer.id: consumer for consumer in approved.consumers_in_id}
    return (
        _terms(approved) == _terms(plan)
        and set(plan.witnessed) <= set(approved.witnessed)
        and set(plan.required_approvals) <= set(approved.required_approvals)
        and set(plan.required_owners) <= set(approved.required_owners)
        and all(_no_worse(before.get(now.id), now) for now in plan.impacted_consumers)
        and _bystanders(plan) <= _bystanders(approved) | before.keys()
        # A source that has gone missing takes its consumers with it, and mends nobody.
        and _doubts(plan) <= _doubts(approved)
    )


def carried(approval: Approval, plan: Plan) -> Approval:
    """It keeps its dates, so it expires, and is revoked, together with the one it came from."""
    return replace(
        approval, impact_plan_id=plan.impact_plan_id, carried_from=approval.digest, signature=None
    )


def _terms(plan: Plan) -> tuple[object, ...]:
    sql = plan.pack_id, plan.statements, plan.projection, plan.autocommit
    return sql, plan.environment, plan.options


def _no_worse(was: Consumer | None, now: Consumer) -> bool:
    return (
        was is not None
        and was.owner == now.owner
        and now.effect in (was.effect, Effect.CHANGES)
        and set(now.causes) <= set(was.causes)
    )


def _bystanders(plan: Plan) -> set[str]:
    return {one.id for one in (*plan.stale_consumers, *plan.impacted_writers)}


def _doubts(plan: Plan) -> set[str]:
    return {*plan.dependency_graph.warnings, *plan.dependency_graph.blockers}
