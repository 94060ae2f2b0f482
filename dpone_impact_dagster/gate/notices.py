"""When owners are told. `notify` knows how."""

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.execution import Outcome
from dpone_impact_dagster.model.findings import Code, Finding, sentences
from dpone_impact_dagster.notify.delivery import notify, undelivered
from dpone_impact_dagster.project.project import Project


class Notices:
    def __init__(
        self, project: Project, history: History, orchestrator: Orchestrator, proposals: Proposals
    ) -> None:
        self._project, self._history = project, history
        self._orchestrator, self._proposals = orchestrator, proposals

    def planned(self, proposal: Proposal, plan: Plan) -> list[Finding]:
        """Tell each owner once, and say who has still not been told."""
        base, form = self._project.dagster_url, self._orchestrator.approval_form(plan)
        notify(
            self._history, plan, proposal.policy, "planned", base + form if base and form else None
        )
        self._proposals.kind_of(proposal).announce(proposal, plan)
        missed = undelivered(self._history, plan)
        return [Code.NOTIFICATION_UNDELIVERED.finding(d.owner, error=d.error) for d in missed]

    def approved(self, proposal: Proposal, plan: Plan, approval: Approval) -> None:
        if approval.emergency:
            detail = f"{approval.approved_by}: {approval.reason}"
            notify(self._history, plan, proposal.policy, "emergency", None, detail)

    def ended(self, proposal: Proposal, plan: Plan, outcome: Outcome) -> None:
        if outcome.status == "applied":
            notify(self._history, plan, proposal.policy, "applied", None)
        elif outcome.status in ("failed", "outcome_unknown"):
            notify(
                self._history, plan, proposal.policy, "failed", None, sentences(outcome.blockers)
            )
