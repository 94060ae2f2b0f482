"""The gate's rules that look beyond the plan. To add one, write a method and list it in `all`."""

import shlex
from collections.abc import Callable
from itertools import islice

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.evidence.status import applied_as, stages_of
from dpone_impact_dagster.gate.kinds import Case
from dpone_impact_dagster.gate.mending import mended_first
from dpone_impact_dagster.gate.objections import QueuedObjections
from dpone_impact_dagster.gate.ordering import Queue
from dpone_impact_dagster.gate.other_ids import id_in_environment
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.impact.verdict import Circumstances
from dpone_impact_dagster.model.execution import Rehearsal, Stage
from dpone_impact_dagster.model.findings import PROBE_REFUSALS, Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.model.wording import clause, listed
from dpone_impact_dagster.project.project import Project

_MOST_WAITS_SHOWN = 3
_DBT = "sources.dbt_manifest"
Rule = Callable[[Case], Circumstances]


class Rules:
    def __init__(
        self, project: Project, history: History, queue: Queue, objections: QueuedObjections
    ) -> None:
        self._project, self._history = project, history
        self._queue, self._objections = queue, objections
        self._others: dict[int, History] = {}

    def all(self) -> list[Rule]:
        return [
            self.edited_after_apply,
            self.empty_file,
            self.queued_objection,
            mended_first,
            self.consumers_known,
            self.rehearsal_required,
            self.rehearsal_result,
            self.turn,
        ]

    def edited_after_apply(self, case: Case) -> Circumstances:
        edited = self.edited(case.proposal)
        return Circumstances(damage=(edited,) if edited else ())

    def empty_file(self, case: Case) -> Circumstances:
        """Once it was applied, the SQL that is then written in it could never run."""
        if case.status.stage.finished or not case.proposal.migration.is_empty:
            return Circumstances()
        return Circumstances(pauses=(Code.EMPTY.finding(name=case.proposal.name),))

    def queued_objection(self, case: Case) -> Circumstances:
        """A rejection that waits in Dagster's queue must not be overtaken by the apply."""
        name = case.proposal.name
        if not (case.proposal.policy.enforced and name in self._objections.runs):
            return Circumstances()
        queued = Code.OBJECTION_QUEUED.finding(migration=name, run=self._objections.runs[name])
        return Circumstances(pauses=(queued,))

    def consumers_known(self, case: Case) -> Circumstances:
        """A policy that is about the consumers cannot be met by not knowing them."""
        plan, asked = case.plan, case.proposal.policy.approval
        unread = plan.unread_sources
        if not (unread and plan.required_approvals) or case.status.stage.finished:
            return Circumstances()
        if asked.require_owners:
            found = Code.CONSUMERS_UNKNOWN.finding(key="require_owners", sources=listed(unread))
        elif asked.require_mended and _DBT in unread:
            found = Code.CONSUMERS_UNKNOWN.finding(key="require_mended", sources=_DBT)
        else:
            return Circumstances()
        return Circumstances(lacking=(found,))

    def rehearsal_required(self, case: Case) -> Circumstances:
        proposal = case.proposal
        if not (proposal.migration.phases and needs_rehearsal(self._history, proposal)):
            return Circumstances()
        if last_rehearsal(self._history, proposal):
            return Circumstances()
        return Circumstances(
            lacking=(Code.REHEARSAL_REQUIRED.finding(migration=shlex.quote(proposal.file.name)),)
        )

    def rehearsal_result(self, case: Case) -> Circumstances:
        rehearsal = last_rehearsal(self._history, case.proposal)
        if rehearsal is None or case.status.is_under_way:
            return Circumstances()
        faults = tuple(finding.worded("In rehearsal:") for finding in rehearsal.blockers)
        failed = tuple(
            Code.REHEARSAL_CONSUMER_FAILED.finding(consumer, error=clause(error))
            for consumer, error in rehearsal.consumers_failed.items()
        )
        if not case.proposal.policy.rehearse:
            return Circumstances(warnings=faults + failed)
        return Circumstances(
            blockers=tuple(fault for fault in faults if not fault.has(*PROBE_REFUSALS)),
            losses=tuple(fault for fault in faults if fault.has(*PROBE_REFUSALS)),
            warnings=failed,
        )

    def turn(self, case: Case) -> Circumstances:
        if case.proposal.is_rollback:
            return Circumstances()
        return Circumstances(holds=tuple(self.holds(case.proposal, case.ledger_stage)))

    def edited(self, proposal: Proposal) -> Finding | None:
        applied = applied_as(self._history, proposal.name)
        is_tracked = self._project.declared and proposal.file.is_script
        if not (is_tracked and applied) or short(proposal.pack_id) in applied:
            return None
        return Code.EDITED_AFTER_APPLY.finding(migration=proposal.name, applied=applied[-1])

    def holds(
        self, proposal: Proposal, ledger_stage: Callable[[Migration], Stage] | None = None
    ) -> list[Finding]:
        """What it waits for: earlier migrations, another environment, or its target's window."""
        waits = (
            why
            for earlier, why in self._queue.predecessors(proposal)
            if not (earlier and ledger_stage and ledger_stage(earlier.migration).finished)
        )
        found = list(islice(waits, _MOST_WAITS_SHOWN))
        if other := self._project.settings.after:
            stages = stages_of(self._history_of(other), proposal.name)
            there = id_in_environment(self._project, other, proposal)
            if not (stage := stages.get(short(there), Stage.PENDING)).is_applied:
                found.append(Code.WAITS_FOR_ENVIRONMENT.finding(other, stage=stage))
        target = proposal.target
        if target.window and (opening := target.window.next_opening(self._history.now())):
            found.append(Code.WINDOW_CLOSED.finding(target=target.name, opening=spoken(opening)))
        return found

    def _history_of(self, environment: str) -> History:
        """Listed again only when ours is, and not for each migration."""
        if (revision := self._history.revision) not in self._others:
            self._others = {revision: History(self._project.store_of(environment))}
        return self._others[revision]


def needs_rehearsal(history: History, proposal: Proposal) -> bool:
    """Once it has started, under any name, a copy would hold its own first steps."""
    return proposal.policy.rehearse and not history.about(proposal.pack_id, [RecordKind.STARTED])


def last_rehearsal(history: History, proposal: Proposal) -> Rehearsal | None:
    record = history.latest(proposal.name, [RecordKind.REHEARSED], proposal.pack_id)
    return record.rehearsal if record else None
