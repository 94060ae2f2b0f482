"""The verdict on a plan, with everything that the project and the store know."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RESPONSES, Observation, RecordKind
from dpone_impact_dagster.gate.approvals import Approvals
from dpone_impact_dagster.gate.kinds import Case
from dpone_impact_dagster.gate.plan_files import HandedPlan
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.rules import Rules
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.impact.validity import DecisionsInForce, decisions_in_force
from dpone_impact_dagster.impact.verdict import Circumstances, Verdict, judge
from dpone_impact_dagster.model.execution import Progress, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.project.project import Project


class Review(Struct, frozen=True, kw_only=True):
    proposal: Proposal
    plan: Plan
    verdict: Verdict
    # Why the store has no record of this. Reviewing needs no write access.
    unrecorded: Finding | None = None
    # Nobody had made this plan, in this front end, just before.
    is_new: bool = False


class Judge:
    def __init__(
        self,
        project: Project,
        history: History,
        proposals: Proposals,
        approvals: Approvals,
        rules: Rules,
    ) -> None:
        self._project, self._history = project, history
        self._proposals, self._approvals, self._rules = proposals, approvals, rules

    def verdict(
        self,
        proposal: Proposal,
        plan: Plan,
        *,
        approval_files: Sequence[Path] = (),
        handed: HandedPlan | None = None,
        progress: Progress | None = None,
        ledger_stage: Callable[[Migration], Stage] | None = None,
    ) -> Verdict:
        """`progress` and `ledger_stage` come from the target. Without them the store stands in."""
        status = self._proposals.status(proposal)
        if progress:
            status = replace(status, phases_done=progress.phases_done)
        elif not self._project.declared:
            # Nobody has declared the store, so it cannot spare a phase its approval.
            status = replace(status, phases_done=())
        case = Case(proposal=proposal, plan=plan, status=status, ledger_stage=ledger_stage)
        found = Circumstances(blockers=handed.mismatch(plan) if handed else ())
        for rule in self._rules.all():
            found += rule(case)
        for kind in self._proposals.kinds_with_a_say(proposal):
            found += kind.circumstances(case)
        decided = self._decisions(plan, proposal.policy, approval_files, handed)
        return judge(plan, proposal.policy, decided, found, status.phases_done)

    def observe(self, plan: Plan, verdict: Verdict) -> None:
        """Note what the gate says or would say, once a day or when that changes."""
        seen = Observation(
            verdict.blockers + verdict.would_block,
            tuple(consumer.id for consumer in plan.impacted_consumers if not consumer.owner),
        )
        last = self._history.latest(plan.migration, [RecordKind.OBSERVED])
        now = (plan.impact_plan_id, seen, self._history.now().date())
        if not last or (last.impact_plan_id, last.observation, last.at.date()) != now:
            content = {"impact_plan_id": plan.impact_plan_id, "observation": seen}
            self._history.add(RecordKind.OBSERVED, plan.migration, plan.pack_id, **content)

    def _decisions(
        self, plan: Plan, policy: Policy, files: Sequence[Path], handed: HandedPlan | None
    ) -> DecisionsInForce:
        def earlier_plan(plan_id: str) -> Plan | None:
            if handed and handed.plan and handed.impact_plan_id == plan_id:
                return handed.plan
            return self._project.store.plan(plan_id)

        approvals, refused = self._approvals.gather(plan, policy, files)
        responses = [r.response for r in self._history.about(plan.pack_id, RESPONSES) if r.response]
        now = self._history.now()
        decided = decisions_in_force(plan, policy, approvals, responses, now, earlier_plan)
        return replace(decided, void=(*decided.void, *refused))
