"""Adding lock advice to a plan. It follows the sizes of tables, so it is no part of the id."""

from collections.abc import Sequence

from msgspec.structs import replace

from dpone_impact_dagster.changes.locks import hazards, lock_advice, sure_to_fail, unknown_locks
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.impact.plan import Findings, Plan, codes
from dpone_impact_dagster.model.findings import BLOCKING_LOCKS, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.snapshots import Snapshot


def with_lock_advice(
    plan: Plan, proposal: Proposal, snapshot: Snapshot | None, forerunners: Sequence[Migration] = ()
) -> Plan:
    """`forerunners` are earlier migrations that may have backfilled a column which it drops."""
    policy, steps = proposal.policy, migration_steps(proposal.migration)
    older = [step for migration in forerunners for step in migration_steps(migration)]
    advice = lock_advice(
        steps, snapshot, older=older, is_probed=proposal.target.apply != "external"
    )
    found = (*sure_to_fail(steps, snapshot), *hazards(advice))
    blocking: tuple[Finding, ...] = ()
    if policy.blocking_locks == "block":
        blocking = (*(f for f in found if f.has(*BLOCKING_LOCKS)), *unknown_locks(advice))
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
