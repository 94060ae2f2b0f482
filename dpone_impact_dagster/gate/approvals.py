"""Gathering a migration's approvals from files and from the store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.signatures import signature_problem
from dpone_impact_dagster.impact.carry_over import carried, has_only_shrunk
from dpone_impact_dagster.impact.decisions import Approval, parse_approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy, same_person
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.project.project import Project

# The approver that stands for `approval.auto_approve_safe`.
AUTOMATIC = "auto_approve_safe"


class Approvals:
    def __init__(self, project: Project, history: History, orchestrator: Orchestrator) -> None:
        self._project, self._history, self._orchestrator = project, history, orchestrator
        self._folder: tuple[int, dict[Path, Approval | Finding]] = (0, {})

    def gather(
        self, plan: Plan, policy: Policy, files: Sequence[Path] = ()
    ) -> tuple[list[Approval], list[Finding]]:
        """The authentic approvals, and why other files and signatures were not accepted."""
        found = [*map(_read, files), *self._filed_for(plan), *self._stored(plan.migration)]
        # A carried approval proves nothing by itself, so each is derived anew from its original.
        found = [a for a in dict.fromkeys(found) if isinstance(a, Finding) or not a.carried_from]
        given = [item for item in found if isinstance(item, Approval)]
        checked = [
            self._carried(item, given, plan, policy) or _authentic(item, plan, policy)
            for item in found
        ]
        return (
            [item for item in checked if isinstance(item, Approval)],
            [item for item in checked if isinstance(item, Finding)],
        )

    def given_for(self, proposal: Proposal) -> list[Approval]:
        """All that were given for its SQL, whether or not they still count."""
        found = dict.fromkeys([*self._filed().values(), *self._stored(proposal.name)])
        return [a for a in found if isinstance(a, Approval) and a.pack_id == proposal.pack_id]

    def keep(self, migration: str, approval: Approval) -> None:
        """Add an approval to the history, unless a record that counts has it."""
        kept = self._history.records(migration, [RecordKind.APPROVED])
        if any(r.approval == approval and self._orchestrator.backs(r) for r in kept):
            return
        content = {"impact_plan_id": approval.impact_plan_id, "approval": approval}
        self._history.add(RecordKind.APPROVED, migration, approval.pack_id, **content)

    def keep_carried(self, migration: str, approvals: Sequence[Approval]) -> None:
        for approval in approvals:
            if approval.carried_from and not any(
                record.approval == approval
                for record in self._history.records(migration, [RecordKind.APPROVED])
            ):
                self.keep(migration, approval)

    def _carried(
        self, item: Approval | Finding, given: Sequence[Approval], plan: Plan, policy: Policy
    ) -> Approval | None:
        """Only a person's last approval carries, and only one that counted for its own plan."""
        if isinstance(item, Finding) or not policy.approval.carry_over:
            return None
        if item.approved_by == AUTOMATIC or item.impact_plan_id == plan.impact_plan_id:
            return None
        theirs = (a for a in given if same_person(a.approved_by, item.approved_by))
        if item.pack_id != plan.pack_id or any(a.approved_at > item.approved_at for a in theirs):
            return None
        approved = self._project.store.plan(item.impact_plan_id)
        if not (approved and has_only_shrunk(approved, plan)):
            return None
        return carried(item, plan) if _authentic(item, approved, policy) == item else None

    def _filed(self) -> dict[Path, Approval | Finding]:
        if self._folder[0] != self._history.revision:
            files = {path: _read(path) for path in self._project.approval_files()}
            self._folder = self._history.revision, files
        return self._folder[1]

    def _filed_for(self, plan: Plan) -> Iterator[Approval | Finding]:
        """Those for this migration or, to explain that they are stale, for an earlier version."""
        versions = {short(plan.pack_id), *(e.pack for e in self._history.entries(plan.migration))}
        for path, item in self._filed().items():
            named_for_it = path.name.startswith(plan.migration + ".")
            if named_for_it or (isinstance(item, Approval) and short(item.pack_id) in versions):
                yield item

    def _stored(self, migration: str) -> list[Approval]:
        # Outside a project nobody has declared the store, so an approval must be handed in.
        if not self._project.declared:
            return []
        records = self._history.records(migration, [RecordKind.APPROVED])
        return [r.approval for r in records if r.approval and self._orchestrator.backs(r)]


def _read(path: Path) -> Approval | Finding:
    try:
        return parse_approval(read_document(path), path)
    except InputError as error:
        return Code.APPROVAL_UNREADABLE.finding(error=error)


def _authentic(item: Approval | Finding, plan: Plan, policy: Policy) -> Approval | Finding:
    signers = policy.approval.allowed_signers
    if isinstance(item, Finding) or not signers or item.impact_plan_id != plan.impact_plan_id:
        return item
    if item.approved_by == AUTOMATIC and policy.approval.auto_approve_safe and plan.is_safe:
        return item
    if problem := signature_problem(item, Path(signers)):
        return Code.APPROVAL_SIGNATURE_INVALID.finding(by=item.approved_by, problem=problem)
    return item
