"""The rule behind `approval.require_mended`."""

from dpone_impact_dagster.gate.kinds import Case
from dpone_impact_dagster.impact.verdict import Circumstances
from dpone_impact_dagster.model.blast_radius import Consumer, Effect
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.wording import listed


def mended_first(case: Case) -> Circumstances:
    """A phase that breaks no model, such as an expand, may still run."""
    plan = case.plan
    broken = [c for c in plan.impacted_consumers if c.effect == Effect.BREAKS and _is_dbt_model(c)]
    if not (case.proposal.policy.approval.require_mended and broken) or case.status.stage.finished:
        return Circumstances()
    models = listed(f"{model.id} ({model.place})" if model.place else model.id for model in broken)
    finding = Code.NOT_MENDED.finding(models=models, migration=plan.migration)
    harmful = {plan.subjects[cause].phase for model in broken for cause in model.grave_causes}
    first = next((phase for phase in plan.phases if phase in harmful), None)
    if first is None or None in harmful or first == plan.phases[0]:
        return Circumstances(blockers=(finding,))
    return Circumstances(phase_blockers=((first, finding),))


def _is_dbt_model(consumer: Consumer) -> bool:
    kind = consumer.node_type
    return kind in ("model", "snapshot") and consumer.id.startswith(f"{kind}.")
