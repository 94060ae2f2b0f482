"""Planning a proposal against the evidence as it is now, and keeping the plan."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.conform_advice import view_advice
from dpone_impact_dagster.gate.lock_advice import with_lock_advice
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import Proposal, guarding
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.impact.dependents import with_forecast
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.planner import build_plan, plan_to_resume
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.impact.roles import with_teams_of_roles
from dpone_impact_dagster.model.blast_radius import BlastRadius
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.execution import Progress, Stage
from dpone_impact_dagster.project.manifests import no_laxer_than
from dpone_impact_dagster.project.project import Project


class Planner:
    def __init__(
        self,
        project: Project,
        history: History,
        orchestrator: Orchestrator,
        proposals: Proposals,
        sources: EvidenceSources,
    ) -> None:
        self._project, self._history, self._orchestrator = project, history, orchestrator
        self._proposals, self._sources = proposals, sources

    def plan(self, proposal: Proposal, progress: Progress | None = None) -> Plan:
        """`progress` comes from the target's ledger. Without it, the store's copy stands in."""
        policy, changes = proposal.policy, proposal.changes
        graph = self._sources.graph_of(proposal)
        radius = lineage.blast_radius(graph, changes, proposal.target.default_schema)
        radius = with_teams_of_roles(radius, graph.roles, policy)
        migration = proposal.migration
        started = _started_in_ledger(progress) or self._started_in_store(proposal)
        # The catalog of a half-done migration is not the one that its first statement meets.
        if graph.catalog and not started:
            migration = with_forecast(migration, changes, graph.catalog, policy)
        fresh = build_plan(migration, changes, radius, policy, self._project.environment)
        advice = proposal.advice + view_advice(
            migration, self._project.relative(proposal.file.path)
        )
        fresh = replace(fresh, recommendations=fresh.recommendations + advice)
        plan = plan_to_resume(started, fresh, migration) if started else fresh
        forerunners = self._proposals.kind_of(proposal).forerunners(proposal)
        return with_lock_advice(plan, proposal, graph.catalog, forerunners)

    def assess(self, proposal: Proposal, change: Change) -> tuple[Policy, BlastRadius]:
        """For a change that the plan lacks: the policy that guards its table, and its reach."""
        guarded = replace(proposal, policy=self.policy_for(proposal, [change]))
        return guarded.policy, self.reach(guarded, [change])

    def policy_for(self, proposal: Proposal, more: Sequence[Change]) -> Policy:
        """The proposal's own, or a stricter one if these changes touch other tables."""
        project, engine = self._project, proposal.migration.engine
        others = {c.table for c in more if c.table} - {c.table for c in proposal.changes}
        manifests = guarding(project, engine, others, more)
        if not (any(manifests) or (manifests and project.defaults is not None)):
            return proposal.policy
        return no_laxer_than(proposal.policy, project.policy(*manifests))

    def reach(self, proposal: Proposal, changes: Sequence[Change]) -> BlastRadius:
        graph = self._sources.graph(proposal.policy.sources, proposal.target, proposal.manifest)
        return lineage.blast_radius(graph, changes)

    def publish(self, proposal: Proposal, plan: Plan) -> None:
        """Save a plan, and note it in the history unless it is the one noted last."""
        project, history = self._project, self._history
        project.store.save_plan(plan)
        manifest = path = None
        if not project.declared and proposal.manifest:
            manifest, path = map(project.relative, (proposal.manifest, proposal.file.path))
        last = history.latest(proposal.name, [RecordKind.PLANNED])
        noted = last and (last.impact_plan_id, last.manifest, last.path, bool(last.run_id))
        if noted != (plan.impact_plan_id, manifest, path, bool(history.run_id)):
            history.add(
                RecordKind.PLANNED,
                proposal.name,
                plan.pack_id,
                impact_plan_id=plan.impact_plan_id,
                manifest=manifest,
                path=path,
                **self._orchestrator.pages(plan),
            )
        for kind in self._proposals.kinds_with_a_say(proposal):
            kind.published(proposal)

    def _started_in_store(self, proposal: Proposal) -> Plan | None:
        start = self._history.latest(proposal.name, [RecordKind.STARTED], proposal.pack_id)
        if start and self._proposals.status(proposal).is_under_way:
            return self._project.store.plan(start.impact_plan_id or "")
        return None


def _started_in_ledger(progress: Progress | None) -> Plan | None:
    if not (progress and progress.authorization and progress.stage == Stage.PARTIAL):
        return None
    plan = msgspec.json.decode(progress.authorization.plan, type=Plan)
    return plan if plan.content_id() == progress.authorization.impact_plan_id else None
