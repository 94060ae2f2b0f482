"""Undoing a migration with its own rollback SQL."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.cutover.refills import is_private
from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.ledger.versions import earlier_versions
from dpone_impact_dagster.apply.run.applier import locked
from dpone_impact_dagster.apply.run.guard import Guard
from dpone_impact_dagster.apply.run.reports import outcome, step_reports
from dpone_impact_dagster.apply.run.runner import Runner
from dpone_impact_dagster.apply.run.stops import Stop, blocked
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.rebuilds import Rebuild
from dpone_impact_dagster.changes.steps import (
    MOVES,
    ROLLBACK_PHASE,
    Step,
    migration_steps,
    rollback_steps,
)
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import (
    Authorization,
    CommitJudge,
    Outcome,
    OutcomeStatus,
    Stage,
    StepReport,
)
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets import Target


def rollback_migration(
    target: Target,
    migration: Migration,
    *,
    by: str,
    authorize: Callable[[], Authorization],
    judge: CommitJudge | None = None,
    execute: bool = False,
) -> Outcome:
    """Run the rollback SQL. Before a cutover there is nothing to swap back, so drop the shadow.

    `authorize` is called under the lock, once the SQL is known to be needed, and may refuse.
    """
    with locked(target, migration, execute):
        rollback = _Rollback(target, migration, by, authorize, judge)
        try:
            rollback.run(execute)
        except Stop as stop:
            return rollback.outcome(stop.status, stop)
        return rollback.outcome("rolled_back" if execute else "dry_run")


class _Rollback:
    def __init__(
        self,
        target: Target,
        migration: Migration,
        by: str,
        authorize: Callable[[], Authorization],
        judge: CommitJudge | None,
    ) -> None:
        self._authorize, self._judge = authorize, judge
        self._authorization: Authorization | None = None
        self._witnessed: tuple[WitnessedChange, ...] = ()
        self._target, self._migration, self._by = target, migration, by
        self._ledger = Ledger(target, migration)
        self._forward = Guard(
            target, self._ledger, migration, migration_steps(migration, target.home())
        )
        self._operations: tuple[StepReport, ...] = ()
        self._warnings: list[Finding] = []

    @property
    def _recorded(self) -> LedgerState:
        return self._ledger.state

    def run(self, execute: bool) -> None:
        undoing = rollback_steps(self._migration, self._target.home())
        started = [s for s in self._forward.steps if self._recorded.has_started(s.number)]
        self._refuse_if_impossible(started, undoing)
        waiting = [c.rebuild for c in self._forward.cutovers if c.rebuild.cutover not in started]
        if waiting:
            self._drop_shadows(waiting, started, execute)
        else:
            self._refuse_if_half_done(started, undoing)
            self._undo(undoing, started, execute)

    def outcome(self, status: OutcomeStatus, stop: Stop | None = None) -> Outcome:
        result = outcome(self._migration, self._recorded, status, self._operations, stop)
        # The ledger's basis is the migration's, and says nothing of its rollback.
        basis = self._authorization.basis if self._authorization else None
        result = replace(result, basis=basis, witnessed=self._witnessed)
        return result.decided_by(self._by).noting(*self._warnings)

    def _refuse_if_impossible(self, started: Sequence[Step], undoing: Sequence[Step]) -> None:
        migration, stage = self._migration, self._recorded.stage
        if migration.blockers:
            raise Stop("blocked", *migration.blockers)
        if not undoing:
            raise blocked(Code.ROLLBACK_UNSUPPORTED.finding(migration=migration.name))
        if stage not in (Stage.PARTIAL, Stage.APPLIED):
            self._refuse_if_edited()
            raise blocked(
                Code.ROLLBACK_NOTHING_APPLIED.finding(migration=migration.name, stage=stage)
            )
        names = migration.phase_names
        closed = names[names.index(until) :] if (until := migration.rollback_until) in names else ()
        if any(step.phase in closed for step in started):
            raise blocked(Code.ROLLBACK_TOO_LATE.finding(migration=migration.name, until=until))

    def _refuse_if_edited(self) -> None:
        for pack_id, other in earlier_versions(self._ledger, self._migration).items():
            if other.stage in (Stage.PARTIAL, Stage.APPLIED):
                raise blocked(
                    Code.ROLLBACK_EDITED.finding(
                        migration=self._migration.name, pack_id=short(pack_id)
                    )
                )

    def _refuse_if_half_done(self, started: Sequence[Step], undoing: Sequence[Step]) -> None:
        """The rollback SQL takes for granted that what it undoes has happened."""
        phases = {step.phase for step in started}
        swaps = any(step.does(*MOVES) for step in undoing)
        for step in self._forward.steps:
            needed = step.phase in phases or (swaps and step.does(*MOVES))
            late = step.phase == self._migration.rollback_until
            if needed and not (late or step.validates or step.number in self._recorded.done):
                raise self._half_done(step)

    def _half_done(self, step: Step) -> Stop:
        return blocked(Code.ROLLBACK_HALF_APPLIED.finding(step=step))

    def _drop_shadows(
        self, waiting: Sequence[Rebuild], started: Sequence[Step], execute: bool
    ) -> None:
        target = self._target
        there = [r for r in waiting if r.new.created in started and target.observe(r.shadow)]
        shadows = {rebuild.shadow for rebuild in waiting}
        beyond = [
            s for s in started if not s.changes_nothing and not (s.tables and s.tables <= shadows)
        ]
        if beyond or not all(is_private(target, r.new, self._recorded) for r in there):
            raise self._half_done(waiting[0].cutover)
        drops = [f"DROP TABLE IF EXISTS {target.dialect.quote_table(r.shadow)}" for r in there]
        self._operations = tuple(
            StepReport(
                number=self._migration.rollback[0].number,
                name="drop_shadow",
                phase=ROLLBACK_PHASE,
                operation_type="sql",
                sql=sql,
                status="executed" if execute else "pending",
            )
            for sql in drops
        )
        if not execute:
            return
        target.await_background_work(())
        # Recorded first: if the process dies here, the next apply does the dropping.
        numbers = [step.number for step in started]
        self._ledger.append(
            events.Reopened(tuple(numbers), "rolled back"),
            *(
                events.Reopened((n,), "rolled back", s)
                for n, s in zip(numbers, drops, strict=False)
            ),
            events.RolledBack(self._by),
        )
        for sql in drops:
            target.execute(sql)
            self._ledger.append(events.Cleared(sql))

    def _undo(self, undoing: Sequence[Step], started: Sequence[Step], execute: bool) -> None:
        target, migration, ledger = self._target, self._migration, self._ledger
        self._operations = step_reports(migration, self._recorded, rollback=True)
        try:
            self._authorization = allowed = self._authorize()
        except Refusal as refusal:
            raise Stop("blocked", *refusal.findings) from None
        accepted = self._recorded.authorization.accept_loss if self._recorded.authorization else ()
        accepted += allowed.accept_loss
        guard = Guard(target, ledger, replace(migration, pack=None), undoing, accepted)
        runner = Runner(target, ledger, guard, judge=self._judge, earlier=self._forward.steps)
        try:
            guard.preflight(undoing)
            if execute:
                runner.run([ROLLBACK_PHASE], record_phases=False)
        finally:
            self._warnings += guard.warnings
            self._witnessed = runner.changes
            self._operations = step_reports(
                migration, self._recorded, runner.executed, rollback=True
            )
        if execute:
            again = (*self._to_run_again(started, undoing), *undoing)
            numbers = tuple(step.number for step in again)
            ending = events.RolledBack(self._by, allowed.impact_plan_id, allowed.approvers)
            ledger.append(events.Reopened(numbers, "rolled back"), ending)

    def _to_run_again(self, started: Sequence[Step], undoing: Sequence[Step]) -> Sequence[Step]:
        """A shadow table that was swapped out again is kept. The next apply may only reuse it,
        and so empty it, if nothing was written to it while it was live."""
        cutovers = self._forward.cutovers
        if len(cutovers) != 1 or not all(step.only(*MOVES, act.Transaction) for step in undoing):
            return started
        rebuild = cutovers[0].rebuild
        if self._target.shape(rebuild.shadow) is None:
            return started
        comparison = cutovers[0].comparison(rebuild.cutover)
        apart = rebuild.fills[-1].phase != rebuild.cutover.phase
        if apart and comparison and not comparison.difference(computed=True):
            self._warnings.append(Code.ROLLBACK_SHADOW_KEPT.finding(shadow=rebuild.shadow))
            first = next(step for step in started if step.phase == rebuild.cutover.phase)
            return [step for step in started if step.number >= first.number]
        self._warnings.append(
            Code.ROLLBACK_ROWS_IN_SHADOW.finding(shadow=rebuild.shadow, table=rebuild.table)
        )
        return started
