"""Where each migration stands, by its file and by the store, and what the gate has been saying."""

import shlex
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, RecordKind
from dpone_impact_dagster.evidence.status import MigrationStatus, State, last_seen_as, status_of
from dpone_impact_dagster.gate.decisions import unreviewed_emergencies
from dpone_impact_dagster.gate.orchestrator import Orchestrator
from dpone_impact_dagster.gate.proposal import ROLLBACK_SUFFIX, Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.rules import Rules
from dpone_impact_dagster.impact.plan import codes
from dpone_impact_dagster.impact.verdict import requests
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Outcome, Stage
from dpone_impact_dagster.model.findings import Code, sentences
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.times import spoken
from dpone_impact_dagster.project.project import Project


class ObservedSummary(Struct, frozen=True, kw_only=True):
    """Over some days: each migration that the gate blocked or would have, with the reasons."""

    since: datetime
    migrations_seen: int
    blocked: dict[str, tuple[str, ...]]
    # Each consumer that has no owner, with the migrations that impact it.
    unowned_consumers: dict[str, tuple[str, ...]]


class Statuses:
    def __init__(
        self,
        project: Project,
        history: History,
        orchestrator: Orchestrator,
        proposals: Proposals,
        rules: Rules,
    ) -> None:
        self._project, self._history, self._orchestrator = project, history, orchestrator
        self._proposals, self._rules = proposals, rules

    def all(self) -> list[MigrationStatus]:
        """The project's migrations in order, then the unfinished ones whose file is gone."""
        present = [self.named(name) for name in self._project.migrations()]
        renamed = {short(status.pack_id) for status in present}
        known = {name for name in self._history.migrations if not name.endswith(ROLLBACK_SUFFIX)}
        gone = map(self.named, sorted(known - set(self._project.migrations())))
        return present + [s for s in gone if not (s.stage.finished or s.pack_id in renamed)]

    def deleted(self, name: str) -> MigrationStatus | None:
        """Its status, if only the store knows of such a migration."""
        is_known = self._project.declared and name in self._history.migrations
        if is_known and name not in self._project.migrations() and not Path(name).is_file():
            return self.named(name)
        return None

    def named(self, name: str) -> MigrationStatus:
        """Never raises for a file that is missing or cannot be read. That is its status."""
        if not (file := self._project.migrations().get(name)):
            last = self._last_seen(name)
            return (
                last if last.stage.finished else last.being(State.DELETED, Code.DELETED.finding())
            )
        try:
            return self.of(self._proposals.read(file))
        except InputError as error:
            last = self._last_seen(name)
            is_finished = self._proposals.is_finished(file)
            if is_finished and last.stage.finished:
                return last
            if is_finished:
                return replace(last, stage=Stage.APPLIED, state=State.EDITED)
            stage = Stage.PENDING if last.stage.finished else last.stage
            return replace(last, stage=stage).being(State.UNREADABLE, error.finding)

    def of(self, proposal: Proposal) -> MigrationStatus:
        name, migration = proposal.name, proposal.migration
        status = self._proposals.status(proposal)
        flags = [
            Code.EMERGENCY_UNREVIEWED.finding(
                by=a.approved_by,
                at=spoken(a.approved_at),
                reason=a.reason,
                migration=shlex.quote(name),
            )
            for a in unreviewed_emergencies(self._history, name)
        ]
        status = replace(status, notes=(*status.notes, *flags))
        if status.stage.finished:
            return status
        if proposal.is_past:
            return replace(status, stage=Stage.APPLIED, state=State.APPLIED)
        if edited := self._rules.edited(proposal):
            return replace(status, stage=Stage.APPLIED).being(State.EDITED, edited)
        if migration.blockers:
            return status.being(State.MALFORMED, *migration.blockers)
        if (
            (start := status.open_start)
            and start.run_id
            and self._orchestrator.has_ended(start.run_id)
        ):
            interrupted = Code.INTERRUPTED.finding(at=spoken(start.at))
            return replace(status, state=State.INTERRUPTED, notes=(interrupted, *flags))
        if waits := [*migration.warnings] if migration.is_empty else self._rules.holds(proposal):
            return status.being(
                State.WAITING if status.state == State.PENDING else status.state, *waits
            )
        return status

    def last_word(self, status: MigrationStatus) -> str:
        """The last verdict's first blocker, unless somebody has decided since."""
        kinds = (RecordKind.OBSERVED, *DECISIONS)
        if status.stage.finished or not (
            record := self._history.latest(status.migration, kinds, status.pack_id)
        ):
            return ""
        if record.approval:
            return f"approved by {record.approval.approved_by}"
        if record.response:
            return f"{record.kind} by {record.response.by}"
        return sentences(record.observation.blockers[:1] if record.observation else ())

    def applied_elsewhere(self, name: str) -> Outcome | None:
        """The result, if the command and not Dagster applied it or marked it as applied."""
        record = self._history.latest(name, (RecordKind.APPLIED, RecordKind.MARKED))
        return record.outcome if record and not record.run_id else None

    def summary(self, days: int) -> ObservedSummary:
        if not self._project.declared:
            raise InputError("This needs a project, and there is no impact.yaml here or above.")
        history = self._history
        since = history.now() - timedelta(days=days)
        blocked: dict[str, tuple[str, ...]] = {}
        unowned: dict[str, tuple[str, ...]] = {}
        seen = 0
        for name in sorted(history.migrations):
            entries = [e for e in history.entries(name, [RecordKind.OBSERVED]) if e.at >= since]
            recent = [r.observation for r in map(history.store.record, entries) if r.observation]
            # An approval that came before any verdict left no observation of the need for it.
            kinds = (RecordKind.PLANNED, RecordKind.APPROVED, RecordKind.STARTED)
            ids = {r.impact_plan_id or "" for r in history.records(name, kinds) if r.at >= since}
            plans = list(filter(None, map(history.store.plan, sorted(ids))))
            if not (recent or plans):
                continue
            seen += 1
            found = [f for observation in recent for f in observation.blockers]
            for plan in plans:
                found += requests(plan, plan.required_approvals, plan.required_owners)
            if found:
                blocked[name] = codes(tuple(found))
            for consumer in recent[-1].unowned_consumers if recent else ():
                unowned[consumer] = (*unowned.get(consumer, ()), name)
        return ObservedSummary(
            since=since,
            migrations_seen=seen,
            blocked=blocked,
            unowned_consumers=dict(sorted(unowned.items())),
        )

    def _last_seen(self, name: str) -> MigrationStatus:
        return status_of(self._history, name, last_seen_as(self._history, name))
