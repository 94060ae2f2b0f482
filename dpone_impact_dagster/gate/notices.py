"""When owners are told. `notify` knows how."""

from collections.abc import Mapping
from contextlib import suppress
from typing import cast

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.gate.briefings import Briefings
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.impact.decisions import Approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.execution import Outcome
from dpone_impact_dagster.model.findings import Code, Finding, sentences
from dpone_impact_dagster.notify.delivery import notify, overdue, undelivered
from dpone_impact_dagster.project.project import MigrationFile
from dpone_impact_dagster.report.messages import Event


class Notices:
    def __init__(self, history: History, proposals: Proposals, briefings: Briefings) -> None:
        self._history, self._proposals, self._briefings = history, proposals, briefings

    def planned(self, proposal: Proposal, plan: Plan) -> list[Finding]:
        """Tell each owner once, and say who has still not been told."""
        self._tell(proposal, plan, "planned")
        self._proposals.kind_of(proposal).announce(proposal, plan)
        missed = undelivered(self._history, plan)
        return [Code.NOTIFICATION_UNDELIVERED.finding(d.owner, error=d.error) for d in missed]

    def approved(self, proposal: Proposal, plan: Plan, approval: Approval) -> None:
        if approval.emergency:
            self._tell(proposal, plan, "emergency", f"{approval.approved_by}: {approval.reason}")

    def ended(self, proposal: Proposal, plan: Plan, outcome: Outcome) -> None:
        if outcome.status in ("applied", "rolled_back"):
            self._tell(proposal, plan, "applied")
        elif outcome.status in ("failed", "outcome_unknown"):
            self._tell(proposal, plan, "failed", sentences(outcome.blockers))

    def send_again(self, files: Mapping[str, MigrationFile]) -> None:
        for file in files.values():
            # A file or a record that cannot be read shows in its own verdict.
            with suppress(ImpactError):
                self._send_again(file)

    def _send_again(self, file: MigrationFile) -> None:
        if not ((failed := overdue(self._history, file.name)) and (sent := failed.delivery)):
            return
        plan = self._history.store.plan(failed.impact_plan_id or "")
        proposal = self._proposals.read(file)
        is_stale = sent.event == "planned" and self._proposals.is_finished(file)
        if plan and plan.pack_id == proposal.pack_id and not is_stale:
            self._tell(proposal, plan, cast(Event, sent.event), sent.detail)

    def _tell(self, proposal: Proposal, plan: Plan, event: Event, detail: str = "") -> None:
        if any(team.channel for team in proposal.policy.teams.values()):
            briefing = self._briefings.of(proposal, plan)
            notify(self._history, plan, proposal.policy, event, briefing, detail)
