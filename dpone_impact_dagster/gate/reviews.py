"""Planning and judging a proposal, and keeping both in the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.approvals import Approvals
from dpone_impact_dagster.gate.notices import Notices
from dpone_impact_dagster.gate.plan_files import HandedPlan
from dpone_impact_dagster.gate.plans import Planner
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.verdicts import Judge, Review
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.project.project import Project


@dataclass
class Reviews:
    project: Project
    history: History
    planner: Planner
    judge: Judge
    approvals: Approvals
    notices: Notices

    def review(
        self,
        proposal: Proposal,
        approval_files: Sequence[Path] = (),
        handed: HandedPlan | None = None,
        *,
        publish: bool = False,
        observe: bool = False,
    ) -> Review:
        """A project always keeps the plan. With `observe` it keeps what the gate said too."""
        plan, is_new, unrecorded = self.planner.plan(proposal), False, None
        last = self.history.latest(proposal.name, [RecordKind.PLANNED])
        if publish or self.project.declared:
            unrecorded = unless_read_only(lambda: self.planner.publish(proposal, plan))
            is_new = last != self.history.latest(proposal.name, [RecordKind.PLANNED])
        verdict = self.judge.verdict(proposal, plan, approval_files=approval_files, handed=handed)

        def keep_verdict() -> None:
            self.approvals.keep_carried(proposal.name, verdict.approvals)
            if observe:
                self.judge.observe(plan, verdict)

        if self.project.declared and not unrecorded:
            unrecorded = unless_read_only(keep_verdict)
        return Review(
            proposal=proposal, plan=plan, verdict=verdict, unrecorded=unrecorded, is_new=is_new
        )

    def keep(self, proposal: Proposal, plan: Plan, approvals: Sequence[Approval]) -> None:
        self.planner.publish(proposal, plan)
        for approval in approvals:
            self.approvals.keep(proposal.name, approval)
            self.notices.approved(proposal, plan, approval)


def unless_read_only(write: Callable[[], object]) -> Finding | None:
    """Why the store could not be written, if it could not."""
    try:
        write()
    except ImpactError as error:
        if not error.finding.has(Code.EVIDENCE_UNREACHABLE):
            raise
        return error.finding
    return None
