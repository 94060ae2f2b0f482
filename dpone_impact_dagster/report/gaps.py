"""Evidence that a plan was made without. A headline must not pass its absence off as no harm."""

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.wording import listed


def missing_evidence(plan: Plan) -> str:
    """As a clause, or empty when every source was read."""
    if plan.unread_sources:
        return f"evidence is missing from {listed(plan.unread_sources)}"
    codes = (*plan.dependency_graph.blockers, *plan.dependency_graph.warnings)
    if Code.DEPENDENCY_GRAPH_EMPTY.id in codes and any(s.risk_tags for s in plan.subjects):
        return "evidence of who reads what is missing"
    return ""
