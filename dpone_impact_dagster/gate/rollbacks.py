"""A rollback is a proposal like any other: planned, approved, witnessed and announced.

It has its own name and id, so that no decision about the migration is one about its undoing.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.changes import find_changes
from dpone_impact_dagster.changes.background import inventory_of
from dpone_impact_dagster.changes.steps import ROLLBACK_PHASE
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.evidence.history import History
from dpone_impact_dagster.evidence.records import RecordKind
from dpone_impact_dagster.gate.backgrounds import INSPECTED_ENGINES, Backgrounds
from dpone_impact_dagster.gate.notices import Notices
from dpone_impact_dagster.gate.overreach import Overreach, changes_undone
from dpone_impact_dagster.gate.plans import Planner
from dpone_impact_dagster.gate.proposal import ROLLBACK_SUFFIX, Proposal
from dpone_impact_dagster.gate.proposals import Proposals
from dpone_impact_dagster.gate.reviews import Reviews
from dpone_impact_dagster.gate.verdicts import Review
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.verdict import authorization
from dpone_impact_dagster.model.changes import Change, Risk
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import Authorization, Outcome, Stage
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.migration import Migration, Phase
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.project.project import Project
from dpone_impact_dagster.targets import Target

_REMOVALS = ("drop_table", "drop_view", "drop_column", "drop_object", "drop_unique_index")
_MOVES_VALUES = {Risk.DATA_DESTRUCTIVE, Risk.DIRECT_RENAME, Risk.SHADOW_CUTOVER}


@dataclass
class Rollbacks:
    project: Project
    history: History
    proposals: Proposals
    planner: Planner
    notices: Notices
    reviews: Reviews

    def proposal(self, forward: Proposal, live: Target | None = None) -> Proposal:
        """The rollback of a migration, to plan and to approve. `live` adds the catalog as it is."""
        migration = forward.migration
        if not migration.rollback:
            raise Refusal(Code.ROLLBACK_UNSUPPORTED.finding(migration=migration.name))
        undoing = Migration(
            name=migration.name + ROLLBACK_SUFFIX,
            engine=migration.engine,
            pack_id=fingerprint({"rollback_of": migration.pack_id}),
            phases=(Phase(name=ROLLBACK_PHASE, operations=migration.rollback),),
            blockers=migration.blockers,
        )
        changes = self._changes(forward, undoing, live)
        seen = changes_undone(self.history, undoing.pack_id, undoing.phase_names)
        policy = self.planner.policy_for(forward, (*changes, *seen))
        proposal = Proposal(
            file=forward.file,
            migration=undoing,
            changes=changes,
            policy=policy.but(rehearse=False),
            manifest=forward.manifest,
            target=forward.target,
            is_rollback=True,
        )
        if self._removes_only_its_own(forward, proposal) and not self._is_read(proposal):
            changes = tuple(replace(change, risks=(), recommendation="") for change in changes)
        return replace(proposal, changes=changes + seen)

    def run(
        self, forward: Proposal, by: str, *, execute: bool, approval_files: Sequence[Path] = ()
    ) -> tuple[Outcome, Review | None]:
        """The result, and the review if the gate was asked. Dropping a shadow table needs none."""
        executor = self.proposals.kind_of(forward).executor(forward)
        attempt = _Attempt(self, forward, approval_files, execute)
        outcome = executor.roll_back(by, attempt.authorize, attempt.judge, execute=execute)
        review, overreach = attempt.review, attempt.overreach
        if review is None:
            if execute:
                executor.keep(outcome)
            return outcome, None
        plan, verdict = review.plan, review.verdict
        outcome = replace(outcome, impact_plan_id=plan.impact_plan_id)
        outcome = outcome.noting(*verdict.overruled, *verdict.warnings, *attempt.untold)
        if not (execute and overreach):
            return outcome, review
        outcome = replace(outcome, undone=overreach.undone).noting(*overreach.warnings)
        if outcome.undone:
            # Under the rollback's own name, where its next plan looks.
            name, pack_id = plan.migration, plan.pack_id
            self.history.add_result(
                replace(outcome, migration=name, pack_id=pack_id, stage=Stage.PENDING)
            )
        else:
            executor.keep(outcome)
        self.notices.ended(review.proposal, plan, outcome)
        return outcome, review

    def _changes(
        self, forward: Proposal, undoing: Migration, live: Target | None
    ) -> tuple[Change, ...]:
        def judged(catalog: Snapshot | None = None) -> tuple[Change, ...]:
            known = self.proposals.kind_of(forward).background(forward)
            if catalog:
                known.load_catalogs = lambda: [inventory_of(catalog, dialect_for(undoing.engine))]
            return find_changes(undoing, known)

        planned = judged()
        if live is None or forward.target.type not in INSPECTED_ENGINES:
            return planned
        snapshot = live.snapshot()
        if _risks(judged(snapshot)) <= _risks(planned):
            return planned
        # From now on every plan knows it too, so that it can be approved.
        Backgrounds(self.project, self.history).save(snapshot, forward.target)
        self.history.reload()  # what was read of the snapshots lasts until then
        return judged()

    def _removes_only_its_own(self, forward: Proposal, rollback: Proposal) -> bool:
        harms = [change for change in rollback.changes if change.risks]
        named = {None, *(change.table for change in forward.changes)}
        if any(change.kind not in _REMOVALS or change.table not in named for change in harms):
            return False
        # After such a change, what the migration made may hold the only copy of older values.
        if any(_MOVES_VALUES & set(change.risks) for change in forward.changes):
            return False
        removed = {(c.column or c.table.name).casefold() for c in harms if c.table}
        if harms and any(_may_rest_on(plan, removed) for plan in self._applied_after(forward)):
            return False
        # Straight after the phases that ran, it must harm nothing that was there before them.
        status, undoing = self.proposals.status(forward), rollback.migration
        ran = tuple(
            phase
            for phase in forward.migration.phases
            if status.stage == Stage.APPLIED or phase.name in status.phases_done
        )
        both = replace(forward.migration, phases=ran + undoing.phases, pack=None)
        numbers = {statement.number for statement in undoing.statements}
        changes = find_changes(both, self.proposals.kind_of(forward).background(forward))
        return not any(c.risks and c.statement in numbers for c in changes)

    def _applied_after(self, forward: Proposal) -> Iterator[Plan | None]:
        """None stands for one that was only marked as applied, so that no plan says what it did."""
        history, kinds = self.history, [RecordKind.STARTED, RecordKind.MARKED]
        ours = history.entries(forward.name, [RecordKind.STARTED])
        files = self.project.migrations()
        for name in set(history.migrations) - {forward.name}:
            if name in files and files[name].kind != "migration":
                continue
            entries = history.entries(name, kinds[:1]) or history.entries(name, kinds)
            if entries and not (ours and entries[-1].time < ours[-1].time):
                yield history.store.plan(history.store.record(entries[-1]).impact_plan_id or "")

    def _is_read(self, proposal: Proposal) -> bool:
        radius = self.planner.reach(proposal, [c for c in proposal.changes if c.risks])
        return bool(radius.consumers or radius.query_log_readers)


@dataclass
class _Attempt:
    rollbacks: Rollbacks
    forward: Proposal
    approval_files: Sequence[Path]
    execute: bool
    review: Review | None = None
    # Set once the gate has allowed it.
    overreach: Overreach | None = None
    untold: Sequence[Finding] = ()

    def authorize(self, target: Target) -> Authorization:
        """Under the target's lock. A rollback waits for no window and no other migration."""
        rollbacks = self.rollbacks
        rollbacks.history.reload()
        proposal = rollbacks.proposal(self.forward, target)
        self.review = rollbacks.reviews.review(proposal, self.approval_files)
        plan, verdict = self.review.plan, self.review.verdict
        if verdict.blockers:
            if self.execute:
                self.untold = rollbacks.notices.planned(proposal, plan)
            raise Refusal(*verdict.blockers)
        self.overreach = Overreach(
            proposal, plan, None, partial(rollbacks.planner.assess, proposal)
        )
        return authorization(plan, proposal.policy, verdict)

    def judge(self, harm: Sequence[WitnessedChange]) -> Sequence[Finding]:
        assert self.overreach, "nothing runs before the gate has been asked"
        return self.overreach(harm)


def _may_rest_on(later: Plan | None, names: Set[str]) -> bool:
    """Whether it built on these tables and columns, or may have left them as the only copy.

    Values can be copied from any table, so what it destroyed need not be one of them.
    """
    if later is None or any(_MOVES_VALUES & set(one.risk_tags) for one in later.subjects):
        return True
    sql = [step.sql.casefold() for step in later.statements if step.role == "sql"]
    return any(name in text for name in names for text in sql)


def _risks(changes: Sequence[Change]) -> set[tuple[object, ...]]:
    return {(c.statement, c.table and c.table.name, risk) for c in changes for risk in c.risks}
