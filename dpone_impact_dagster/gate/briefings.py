"""Gathering what a reviewer needs beside the plan."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.authorship import authorship
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import ROLLBACK_SUFFIX, Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.rules import last_rehearsal
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.project.project import DEFAULT_ENVIRONMENT, Project
from dpone_impact_dagster.report.briefing import Briefing, Choices


@dataclass
class Briefings:
    project: Project
    history: History
    orchestrator: Orchestrator
    proposals: Proposals

    def of(self, proposal: Proposal, plan: Plan, choices: Choices | None = None) -> Briefing:
        stage = Stage.APPLIED if proposal.is_past else self.proposals.status(proposal).stage
        result = self.history.latest(proposal.name, [stage], proposal.pack_id)
        outcome = result.outcome if result and stage != Stage.PENDING else None
        return Briefing(
            now=self.history.now(),
            stage=stage,
            since=outcome.finished_at if outcome else None,
            decided_by=outcome.approvers if outcome else (),
            authorship=authorship(proposal.file.path),
            rehearsal=last_rehearsal(self.history, proposal),
            choices=choices or self.choices(proposal, plan),
        )

    def choices(self, proposal: Proposal, plan: Plan, saved: Path | None = None) -> Choices:
        """`saved` is the file that holds this plan, which an approval needs outside a project."""
        project = self.project
        is_asked = proposal.policy.enforced and (plan.required_approvals or plan.required_owners)
        choices = self._links(plan)
        is_the_file = not ((proposal.dbt and proposal.dbt.base_path) or proposal.is_rollback)
        if project.declared and is_the_file and self.proposals.is_finished(proposal.file):
            return Choices(review_link=choices.review_link, finished=bool(is_asked))
        if not proposal.policy.enforced:
            return Choices(review_link=choices.review_link)
        which = self._arguments(proposal)
        if is_asked or plan.impacted_consumers:
            reject = _command("reject", *which, "--by", "NAME", "--reason")
            choices = replace(choices, reject=f'{reject} "WHY"')
        if not is_asked or plan.status == "blocked":
            return replace(choices, approve_link="")
        terms = ["--plan-id", short(plan.impact_plan_id), "--by", "NAME"]
        if proposal.policy.approval.allowed_signers:
            terms += ["--sign", "KEY"]
            choices = replace(choices, approve_link="")
        if proposal.is_rollback and not project.declared:
            terms += ["--output", "approval.yaml"]
        elif not project.declared:
            terms += ["--impact", str(saved or "impact.json"), "--output", "approval.yaml"]
            save = _command("plan", *which, "--format", "json", "--output", "impact.json")
            choices = replace(choices, save="" if saved else save)
        return replace(choices, approve=_command("approve", *which, *terms))

    def _arguments(self, proposal: Proposal) -> list[str]:
        """What names this proposal to a command."""
        project, file = self.project, proposal.file
        known = project.migrations().get(file.name) if project.declared else None
        # A name works from any folder of the project, and on any checkout of it.
        is_named = known and known.path.resolve() == file.path.resolve() and file.name[0] != "-"
        which = [file.name] if is_named else ["--pack", os.path.relpath(file.path)]
        if proposal.is_rollback:
            which.append("--rollback")
        if proposal.dbt and proposal.dbt.base_path:
            base, head = map(os.path.relpath, (proposal.dbt.base_path, proposal.dbt.head_path))
            manifests = ["--dbt-base", base, "--dbt-head", head]
            if proposal.alongside:
                return [*self._arguments(proposal.alongside), *manifests]
            which = manifests
        if len(project.config.environments) > 1 or project.environment != DEFAULT_ENVIRONMENT:
            which += ["--environment", project.environment]
        if project.declared:
            return which
        if proposal.manifest:
            return [*which, "--manifest", os.path.relpath(proposal.manifest)]
        return which if proposal.dbt else [*which, "--engine", proposal.migration.engine]

    def _links(self, plan: Plan) -> Choices:
        """Outside Dagster there are none until it has made this very plan."""
        if not (base := self.project.dagster_url) or plan.migration.endswith(ROLLBACK_SUFFIX):
            return Choices()
        pages = self.orchestrator.pages(plan)
        paths = [pages.get(key) for key in ("review_page", "approval_form", "rejection_form")]
        for r in [] if pages else self.history.records(plan.migration, [RecordKind.PLANNED]):
            if r.approval_form and r.impact_plan_id == plan.impact_plan_id:
                paths = [r.review_page, r.approval_form, r.rejection_form]
        review, approve, reject = (base + path if path else "" for path in paths)
        return Choices(review_link=review, approve_link=approve, reject_link=reject)


def _command(*words: str) -> str:
    return shlex.join(["dpone-impact", *words])
