"""Where every change stands, by the plans that the store has. Nothing is planned here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from msgspec.structs import replace

from dpone_impact_dagster.evidence.drift import open_drift
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import DECISIONS, RecordKind
from dpone_impact_dagster.evidence.status import MigrationStatus, State
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.releases import Releases
from dpone_impact_dagster.gate.statuses import Statuses
from dpone_impact_dagster.gate.verdicts import Judge
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.errors import ImpactError
from dpone_impact_dagster.model.execution import Stage
from dpone_impact_dagster.model.findings import Code, Finding, sentences
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.project.project import DBT_MODELS, FileKind, Project
from dpone_impact_dagster.report.board import STANDINGS, BoardRow, Kind, Standing, waits_for
from dpone_impact_dagster.report.briefing import Briefing
from dpone_impact_dagster.report.drift import drift_rows
from dpone_impact_dagster.report.situation import situation

_ENDINGS = (RecordKind.APPLIED, RecordKind.MARKED, RecordKind.ABANDONED)
_ORDINARY = (State.PENDING, State.WAITING, State.PARTIAL, State.ROLLED_BACK, State.STARTED)
_KINDS: dict[FileKind, Kind] = {
    "migration": "migration",
    "contract": "contract",
    "dbt": "dbt change",
}
# Only so many finished migrations and dbt changes have their records opened.
_RECENT = 5
# Nothing tells the store that a pull request was merged or closed.
_DBT_LIFE = timedelta(days=7)


@dataclass
class Board:
    project: Project
    history: History
    proposals: Proposals
    statuses: Statuses
    judge: Judge
    releases: Releases

    def rows(self, unrecorded: Mapping[str, Plan] | None = None) -> list[BoardRow]:
        """What calls for a person first. `unrecorded` has plans that the store was not given."""
        files = self.project.migrations()
        over = {name for name, file in files.items() if self.proposals.is_finished(file)}
        gone = [n for n in sorted(self.history.migrations) if n not in files and self._was_here(n)]
        rows = [
            self._unfinished(name, (unrecorded or {}).get(name))
            for name in (*files, *gone)
            if name not in over
        ]
        latest = sorted(
            over, key=lambda n: (self.history.entries(n, _ENDINGS)[-1:], n), reverse=True
        )
        rows += map(self.finished, latest[:_RECENT])
        rows += [
            BoardRow(name=n, standing="finished", state=self._ending(n)) for n in latest[_RECENT:]
        ]
        rows = [replace(r, kind=_KINDS[files[r.name].kind]) if r.name in files else r for r in rows]
        rows += drift_rows(open_drift(self.project.store, self.project.targets))
        rows += self._dbt_changes()
        return sorted(rows, key=lambda row: STANDINGS.index(row.standing))

    def finished(self, name: str) -> BoardRow:
        """With who approved it, and the plan that they approved."""
        record = self.history.latest(name, _ENDINGS)
        if not (record and (outcome := record.outcome)):
            return BoardRow(name=name, standing="finished", state=self._ending(name))
        how = Briefing(stage=outcome.stage, since=outcome.finished_at, decided_by=outcome.approvers)
        plan = self.history.store.plan(record.impact_plan_id or "")
        return BoardRow(name=name, standing="finished", state=how.progress(), plan=plan)

    def _ending(self, name: str) -> str:
        last = self.history.entries(name, _ENDINGS)[-1:]
        return Briefing(stage=Stage(last[0].kind) if last else Stage.APPLIED).progress()

    def _was_here(self, name: str) -> bool:
        """Whether Dagster planned a file that has since gone, unfinished and under no new name."""
        if self.history.entries(name, _ENDINGS):
            return False
        planned = [r for r in self.history.records(name, [RecordKind.PLANNED]) if r.run_id]
        same = self.history.about(planned[-1].pack_id, [RecordKind.PLANNED]) if planned else []
        return bool(planned) and not any(r.migration in self.project.migrations() for r in same)

    def _unfinished(self, name: str, plan: Plan | None) -> BoardRow:
        try:
            status = self.statuses.named(name)
            if status.state in (State.UNREADABLE, State.DELETED):
                return _troubled(status)
            proposal = self.proposals.read(self.project.migrations()[name])
            plan = plan or self.history.latest_plan(name, by_dagster=True)
            if not plan or plan.pack_id != proposal.pack_id:
                return BoardRow(name=name, standing="waiting", state="Not planned yet")
            return self._judged(proposal, plan, status)
        except ImpactError as error:
            return BoardRow(name=name, standing="blocked", state="Unknown", waits_for=str(error))

    def _judged(self, proposal: Proposal, plan: Plan, status: MigrationStatus) -> BoardRow:
        verdict = self.judge.verdict(proposal, plan)
        found = situation(plan, verdict)
        release = self.releases.decide(proposal, plan, verdict)
        state, why = found.label, waits_for(found)
        standing: Standing = "waiting" if verdict.blockers else "allowed"
        if any(blocker.has(Code.REJECTED) for blocker in verdict.blockers):
            standing = "rejected"
            why = sentences(blocker for blocker in verdict.blockers if blocker.has(Code.REJECTED))
        elif status.state not in _ORDINARY:
            standing, state, why = "blocked", _in_words(status), sentences(status.notes)
        elif verdict.obstacles:
            standing = "blocked"
        elif isinstance(release, Finding) and not verdict.blockers:
            standing, why = "waiting", release.message
        if status.stage != Stage.PENDING:
            state = f"{Briefing(stage=status.stage).progress()}. {state}"
        return BoardRow(
            name=proposal.name,
            standing=standing,
            state=state,
            waits_for=why,
            plan=plan,
            can_approve=plan.is_enforced and not plan.damage and standing != "allowed",
            can_reject=plan.is_enforced,
            can_acknowledge=bool(verdict.deprecations),
        )

    def _dbt_changes(self) -> Iterator[BoardRow]:
        """Each version of a pull request that CI has judged lately, as its last record left it."""
        history, kinds = self.history, (RecordKind.PLANNED, RecordKind.OBSERVED, *DECISIONS)
        names = [name for name in history.migrations if name.rpartition("+")[2] == DBT_MODELS]
        last = {
            e.pack: e for e in sorted(e for name in names for e in history.entries(name, kinds))
        }
        for entry in sorted(last.values(), reverse=True)[:_RECENT]:
            pack_id = history.store.record(entry).pack_id
            # Once it is deployed, Dagster plans it, and it has a migration's row.
            is_deployed = any(r.run_id for r in history.about(pack_id, [RecordKind.PLANNED]))
            if entry.at > history.now() - _DBT_LIFE and not is_deployed:
                yield self._dbt_change(entry.migration, pack_id)

    def _dbt_change(self, name: str, pack_id: str) -> BoardRow:
        history = self.history
        planned = history.latest(name, [RecordKind.PLANNED], pack_id)
        plan = history.store.plan(planned.impact_plan_id or "") if planned else None
        last = history.latest(name, (RecordKind.OBSERVED, *DECISIONS), pack_id)
        standing: Standing = "waiting"
        state, why = "Planned", "It is decided in its pull request."
        if last and last.observation:
            blockers = last.observation.blockers
            rejections = [blocker for blocker in blockers if blocker.has(Code.REJECTED)]
            if not blockers or (plan and not plan.is_enforced):
                standing, state = "allowed", "Would be blocked" if blockers else "Allowed"
            else:
                standing, state = ("rejected", "Rejected") if rejections else ("waiting", "Blocked")
            why = f"{sentences((rejections or blockers)[:1])} {why}".strip()
        elif last and last.approval:
            state = f"Approved by {last.approval.approved_by}, and not judged since"
        elif last and last.response:
            state = f"{last.kind.capitalize()} by {last.response.by}"
            standing = "rejected" if last.kind == RecordKind.REJECTED else standing
            why = last.response.reason
        return BoardRow(
            name=f"{name} {short(pack_id)}",
            kind="dbt change",
            is_partition=False,
            standing=standing,
            state=state,
            waits_for=why,
            plan=plan,
        )


def _troubled(status: MigrationStatus) -> BoardRow:
    why = sentences(status.notes)
    return BoardRow(
        name=status.migration, standing="blocked", state=_in_words(status), waits_for=why
    )


def _in_words(status: MigrationStatus) -> str:
    return status.state.replace("_", " ").capitalize()
