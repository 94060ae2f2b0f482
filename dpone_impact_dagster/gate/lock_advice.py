"""Adding lock advice to a plan. It follows the sizes of tables, so it is no part of the id."""

from msgspec.structs import replace

from dpone_impact_dagster.changes.locks import hazards, lock_advice, sure_to_fail
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.impact.plan import Findings, Plan, codes
from dpone_impact_dagster.model.findings import BLOCKING_LOCKS
from dpone_impact_dagster.model.snapshots import Snapshot


def with_lock_advice(plan: Plan, proposal: Proposal, snapshot: Snapshot | None) -> Plan:
    policy, steps = proposal.policy, migration_steps(proposal.migration)
    advice = lock_advice(steps, snapshot)
    found = (*sure_to_fail(steps, snapshot), *hazards(advice))
    blocking = tuple(
        f for f in found if policy.blocking_locks == "block" and f.has(*BLOCKING_LOCKS)
    )
    findings = Findings(
        plan.findings.blockers + blocking,
        plan.findings.warnings + tuple(finding for finding in found if finding not in blocking),
    )
    return replace(
        plan,
        locks=tuple(advice),
        status="blocked" if blocking and policy.enforced else plan.status,
        blockers=codes(findings.blockers),
        warnings=codes(findings.warnings),
        findings=findings,
    )
