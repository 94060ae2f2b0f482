"""Evidence that a plan was made without. A headline must not pass its absence off as no harm."""

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.wording import listed

# How the code of a source that could not be read ends.
_UNREAD = ("missing", "unreadable", "invalid_json", "not_object", "failed")


def missing_evidence(plan: Plan) -> str:
    """As a clause, or empty when every source was read."""
    codes = (*plan.dependency_graph.blockers, *plan.dependency_graph.warnings)
    parts = (code.removeprefix("schema_impact.").rpartition(".") for code in codes)
    if unread := sorted({f"sources.{source}" for source, _, end in parts if end in _UNREAD}):
        return f"evidence is missing from {listed(unread)}"
    if Code.DEPENDENCY_GRAPH_EMPTY.id in codes and any(s.risk_tags for s in plan.subjects):
        return "evidence of who reads what is missing"
    return ""
