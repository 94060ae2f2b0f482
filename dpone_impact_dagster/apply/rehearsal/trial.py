"""Trying a migration on a scratch copy, and probing the live data. The target is only read."""

from collections.abc import Sequence

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.rehearsal.consumers import Consumers
from dpone_impact_dagster.apply.rehearsal.writers import Writers
from dpone_impact_dagster.apply.run.applier import locked, without_sql
from dpone_impact_dagster.apply.run.batches import malformed
from dpone_impact_dagster.apply.run.guard import Guard
from dpone_impact_dagster.apply.run.reports import step_reports
from dpone_impact_dagster.apply.run.runner import Runner
from dpone_impact_dagster.apply.run.stops import Stop
from dpone_impact_dagster.apply.run.validations import Check
from dpone_impact_dagster.changes.steps import Step, migration_steps, statements_of
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.execution import Rehearsal, StepReport
from dpone_impact_dagster.model.findings import PROBE_REFUSALS, Code, Finding, sentences
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets import Fault, Scratch, Target


def rehearse(
    target: Target,
    migration: Migration,
    *,
    predecessors: Sequence[Migration] = (),
    derivations: Sequence[Derivation] = (),
    sample_rows: int = 0,
) -> Rehearsal:
    """Replay `predecessors`, run the migration, and build `derivations` before and after it."""
    with locked(target, migration, execute=False):
        ledger = Ledger(target, migration)
    if ledger.state.stage.finished:
        return Rehearsal(
            pack_id=migration.pack_id,
            warnings=(
                Code.REHEARSAL_DONE.finding(migration=migration.name, stage=ledger.state.stage),
            ),
        )
    steps = migration_steps(migration, target.home())
    if problems := migration.blockers or tuple(malformed(target, steps)):
        return Rehearsal(pack_id=migration.pack_id, blockers=problems)
    live = Guard(target, ledger, migration, steps)
    earlier = [step for other in predecessors for step in _left(target, other)]
    refusals = live.look_ahead(_left(target, migration), earlier)

    sql = [s.sql for m in (*predecessors, migration) for _, s, _ in statements_of(m)]
    sql += [f"{one.table}\n{one.sql}\n{one.sql_before or ''}" for one in derivations]
    with target.scratch(sql, sample_rows) as scratch:
        trial = _Trial(target, scratch)
        migrated = {table for step in steps for table in step.tables}
        consumers = Consumers(scratch.target, derivations, migrated, compare=sample_rows > 0)
        if all(trial.run(other, predecessor=True) for other in predecessors):
            consumers.build_before()
            writers = Writers(scratch.target, steps)
            if trial.run(migration):
                trial.blockers += writers.newly_failing()
                consumers.build_after()
    gaps = [Code.REHEARSAL_GAP.finding(gap=gap) for gap in scratch.gaps]
    if not scratch.complete:
        for step in live.deferred:
            gaps.append(Code.REHEARSAL_PROBE_DEFERRED.finding(step=step))
    # The live data's counts come first, and stand for the sample's.
    known = {finding.code for finding in refusals}
    warnings = (
        *without_sql(migration),
        *live.warnings,
        *gaps,
        *trial.warnings,
        *consumers.warnings,
    )
    return Rehearsal(
        pack_id=migration.pack_id,
        blockers=(*refusals, *(f for f in trial.blockers if f.code not in known)),
        warnings=tuple(dict.fromkeys(warnings)),
        operations=trial.operations,
        witnessed=trial.witnessed,
        probes_passed=tuple(live.passed),
        consumers_built=tuple(consumers.built),
        consumers_failed=consumers.failed,
        comparisons=tuple(consumers.comparisons),
        sample_rows=sample_rows,
        sample_is_complete=scratch.complete,
    )


def _left(target: Target, migration: Migration) -> list[Step]:
    done = Ledger(target, migration).state.done
    return [step for step in migration_steps(migration, target.home()) if step.number not in done]


class _ScratchGuard(Guard):
    """Notes what would be refused and goes on, to learn whether the SQL itself runs."""

    def __init__(
        self, target: Target, ledger: Ledger, migration: Migration, *, complete: bool
    ) -> None:
        super().__init__(target, ledger, migration, migration_steps(migration, target.home()))
        self.complete = complete
        self.refusals = self.look_ahead(
            [s for s in self.steps if s.number not in ledger.state.done]
        )

    def before(self, step: Step, batch: Sequence[Step]) -> None:
        try:
            super().before(step, batch)
        except Stop as stop:
            # A sample's copy differs from its table anyway.
            meant = (*PROBE_REFUSALS, Code.CUTOVER_DIFFERS) if self.complete else PROBE_REFUSALS
            self.refusals += [finding for finding in stop.findings if finding.has(*meant)]

    def after_failed(self, check: Check, problem: str) -> None:
        if self.complete:
            super().after_failed(check, problem)
        else:
            self.warnings.append(
                Code.REHEARSAL_SAMPLE_FAILED.finding(check[0].name, problem=problem)
            )


class _Trial:
    def __init__(self, live: Target, scratch: Scratch) -> None:
        self._live, self._scratch = live, scratch
        self.blockers: list[Finding] = []
        self.warnings: list[Finding] = []
        self.operations: tuple[StepReport, ...] = ()
        self.witnessed: tuple[WitnessedChange, ...] = ()

    def run(self, migration: Migration, *, predecessor: bool = False) -> bool:
        """Whether all that is left of the migration ran."""
        target = self._scratch.target
        ledger = Ledger(target, migration)
        done = Ledger(self._live, migration).state.done.values()
        ledger.assume([events.Done(step.step, step.sql) for step in done])
        guard = _ScratchGuard(
            target, ledger, migration, complete=self._scratch.complete and not done
        )
        runner = Runner(target, ledger, guard)
        failures: Sequence[Finding] = ()
        try:
            runner.run(migration.phase_names)
        except Stop as stop:
            failures = stop.findings
        errors = sentences(failures)
        if runner.fault is Fault.DENIED or (runner.fault is Fault.DANGLING and not guard.complete):
            self.warnings.append(
                Code.REHEARSAL_INCOMPLETE.finding(migration=migration.name, errors=errors)
            )
        elif predecessor and failures:
            self.blockers.append(
                Code.REHEARSAL_PREDECESSOR_FAILED.finding(migration=migration.name, errors=errors)
            )
        else:
            self.blockers += failures
        if not predecessor:
            self.blockers += guard.refusals
            self.warnings += guard.warnings
            self.operations = step_reports(migration, ledger.state, runner.executed)
            self.witnessed = runner.changes
        return not failures
