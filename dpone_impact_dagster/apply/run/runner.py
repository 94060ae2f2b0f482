"""Running steps so that the ledger always shows what took effect, whenever the process dies."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from dpone_impact_dagster.apply.cutover.cutover import Stale
from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.run.batches import next_batch, wants_commit
from dpone_impact_dagster.apply.run.guard import Guard
from dpone_impact_dagster.apply.run.heartbeat import Listener, announced
from dpone_impact_dagster.apply.run.lock_tries import LockTries
from dpone_impact_dagster.apply.run.sessions import is_temporary, steps_to_replay
from dpone_impact_dagster.apply.run.stops import Stop, outcome_unknown
from dpone_impact_dagster.apply.run.validations import checks_in, complaint
from dpone_impact_dagster.apply.run.witnessing import Witnessing
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.transactions import Batch
from dpone_impact_dagster.model.execution import CommitJudge
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.model.wording import clause
from dpone_impact_dagster.targets import Fault, SqlError, Target
from dpone_impact_dagster.targets.recovery import StepEffect, examine


class _StepError(Exception):
    def __init__(self, step: Step, error: SqlError) -> None:
        self.step, self.error = step, error


class Runner:
    """Use it only while holding the target's lock."""

    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        guard: Guard,
        listener: Listener | None = None,
        judge: CommitJudge | None = None,
        earlier: Sequence[Step] = (),
    ) -> None:
        """`earlier` is for a rollback: the steps that it undoes."""
        self._target, self._ledger, self._guard, self._listener = target, ledger, guard, listener
        self._steps, self._earlier, self._judge = guard.steps, earlier, judge
        self.executed: set[int] = set()
        # Why the engine refused the step that ended the run.
        self.fault: Fault | None = None

    @property
    def _recorded(self) -> LedgerState:
        return self._ledger.state

    @property
    def changes(self) -> tuple[WitnessedChange, ...]:
        """What the engine says that the steps of this run did."""
        ours = (done for number, done in self._recorded.done.items() if number in self.executed)
        return tuple(change for done in ours for change in done.changes or ())

    def run(self, phases: Sequence[str], *, record_phases: bool = True) -> None:
        """Finish the phases, in order, or raise `Stop`."""
        try:
            self._target.shorten_lock_waits()
            self._resume()
            while True:
                try:
                    self._run_phases(phases, record_phases)
                    return
                except Stale as stale:
                    # If the fill shared the transaction that was just undone, nothing is left.
                    if reopening := self._guard.reopen(stale.relation, stale.reason):
                        self._ledger.append(reopening)
        except _StepError as failure:
            raise self._failed(failure.step, failure.error) from None
        except SqlError as error:  # between steps: in recovery, or writing to the ledger
            raise _interrupted(error, "between two steps") from None
        except Stop as stop:
            if stop.step:
                self._ledger.append(events.Failed(stop.step.number, str(stop)))
            raise
        finally:
            with suppress(SqlError):
                self._target.reset_session()

    def _run_phases(self, phases: Sequence[str], record: bool) -> None:
        self._clear()
        for phase in phases:
            steps = [step for step in self._steps if step.phase == phase]
            tries = LockTries(self._target)
            while pending := [s for s in steps if s.number not in self._recorded.done]:
                self._target.check_lock()
                try:
                    self._run(next_batch(self._target, pending))
                    tries = LockTries(self._target)
                except _StepError as failure:
                    if not (tries.pause_after(failure.error.fault) and self._undone(failure)):
                        raise
            if record and phase not in self._recorded.phases_done:
                self._ledger.append(events.PhaseDone(phase))

    def _undone(self, failure: _StepError) -> bool:
        """Whether a step that gave up on a lock is known to have left nothing behind."""
        if not self._recorded.in_doubt:
            return True
        step, error = failure.step, failure.error
        self._ledger.append(events.Failed(step.number, str(error), error.fault))
        return self._decide(step)

    def _resume(self) -> None:
        for step in steps_to_replay(self._steps, self._recorded):
            with self._running(step):
                self._target.execute(step.sql)
        if intent := self._recorded.in_doubt:
            [step] = (step for step in self._steps if step.number == intent.step)
            if is_temporary(step, self._steps):
                self._ledger.append(events.NotRun(step.number))
            elif not self._decide(step):
                raise outcome_unknown(step, "the catalog cannot show whether it ran")

    def _decide(self, step: Step) -> bool:
        """Close the open intent if the catalog allows."""
        intent = self._recorded.in_doubt
        assert intent
        failure = self._recorded.failures.get(step.number)
        before = {seen.table: seen.state for seen in intent.before}
        effect = examine(self._target, step, before, failure.fault if failure else None)
        if effect is StepEffect.RAN:
            created = self._created(step, intent.before)
            self._ledger.append(events.Done(step.number, step.sql, "catalog", created=created))
        elif effect is StepEffect.NOT_RUN:
            self._ledger.append(events.NotRun(step.number))
        elif reopening := self._guard.redo(step):
            self._ledger.append(reopening)
            self._clear()
        return self._recorded.in_doubt is None

    def _clear(self) -> None:
        for sql in dict.fromkeys(self._recorded.to_clear.values()):
            self._target.await_background_work(())
            self._target.execute(sql)
            self._ledger.append(events.Cleared(sql))

    def _run(self, batch: Batch) -> None:
        if batch.begin is None:
            if batch.steps[0].validates:
                self._ledger.append(*self._validate(batch.steps))
            else:
                self._run_alone(batch.steps[0])
        else:
            try:
                self._run_together(batch, batch.begin)
            except _StepError as failure:
                if not wants_commit(batch, failure.step, failure.error.fault):
                    raise
                self._run_apart(batch.steps)
        self.executed |= {step.number for step in batch.steps}

    def _run_apart(self, steps: Sequence[Step]) -> None:
        """The engine wants a commit somewhere in between, so commit after every step."""
        if len(steps) == 1:
            self._run_alone(steps[0])
            return
        for step in steps:
            if not step.validates:
                self._run(Batch((step,)))

    def _run_together(self, batch: Batch, begin: str) -> None:
        operations = [step for step in batch.steps if not step.validates]
        steps = (*self._earlier, *self._steps)
        witnessing = Witnessing(self._target, self._ledger, steps, self._judge)
        try:
            with self._ledger.transaction(begin):
                for step in operations:
                    created: tuple[events.Observed, ...] = ()
                    if step.verb not in ("begin", "commit"):
                        with self._running(step):
                            self._guard.before(step, batch.steps)
                            before = self._observe(step) if step.does(act.CreateTable) else ()
                            with witnessing.watching(step):
                                self._target.execute(step.sql)
                            created = self._created(step, before)
                    is_last = step is operations[-1]
                    changes = witnessing.judged_changes(step) if is_last else witnessing.so_far()
                    done = events.Done(step.number, step.sql, created=created, changes=changes)
                    self._ledger.assume([done])
                self._ledger.append(*self._validate(batch.steps[len(operations) :]))
        except SqlError as error:  # at the commit, such as a deferred constraint
            raise _StepError(operations[-1], error) from None

    def _run_alone(self, step: Step) -> None:
        before: tuple[events.Observed, ...] = ()
        with self._running(step):
            if not step.only(act.DropTable):
                self._target.await_background_work(step.written_tables)
            self._guard.before(step, (step,))
            if not step.changes_nothing:
                before = self._observe(step)
                self._ledger.append(events.Intent(step.number, step.sql, before))
            self._target.execute(step.sql)
            self._target.await_background_work(step.written_tables)
        self._ledger.append(events.Done(step.number, step.sql, created=self._created(step, before)))
        if self._target.transactional and step.does(act.Unknown):
            self._guard.warnings.append(Code.UNWITNESSED.finding(step=step))

    def _validate(self, validations: Sequence[Step]) -> list[events.Event]:
        for check in checks_in(validations):
            with self._running(check[0]):
                if problem := complaint(self._target, check):
                    self._guard.after_failed(check, problem)
        return [events.Done(step.number, step.sql) for step in validations]

    @contextmanager
    def _running(self, step: Step) -> Iterator[None]:
        try:
            with announced(self._target, step, self._listener):
                yield
        except SqlError as error:
            raise _StepError(step, error) from None

    def _observe(self, step: Step) -> tuple[events.Observed, ...]:
        return tuple(events.Observed(t, self._target.observe(t)) for t in step.written_tables)

    def _created(
        self, step: Step, before: Collection[events.Observed]
    ) -> tuple[events.Observed, ...]:
        if not step.only(act.CreateTable):
            return ()
        replaces = any(create.replace for create in step.each(act.CreateTable))
        new = [seen.table for seen in before if seen.state is None or replaces]
        return tuple(events.Observed(step.full(t), self._target.observe(t)) for t in new)

    def _failed(self, step: Step, error: SqlError) -> Stop:
        self.fault = error.fault
        if error.fault is Fault.LOST:
            return _interrupted(error, f"during {step}")
        advice = " Apply again when the table is free." if error.fault is Fault.BUSY else ""
        try:
            self._ledger.append(events.Failed(step.number, str(error), error.fault))
            if self._recorded.in_doubt and not self._decide(step):
                if error.fault is Fault.UNCONFIRMED:
                    return outcome_unknown(step, f"it may still run ({clause(error)})")
                advice += " Part of it may have taken effect; apply again to learn how to go on."
            elif step.number in self._recorded.done:
                advice += " The engine finished it in the background; apply again to go on."
        except SqlError as further:
            advice += f" After that, {further}."
        finding = Code.STEP_FAILED.finding(step.name, step=step, error=clause(error), advice=advice)
        return Stop("failed", finding, transient=error.transient)


def _interrupted(error: SqlError, when: str) -> Stop:
    code = Code.CONNECTION_LOST if error.fault is Fault.LOST else Code.RUN_STOPPED
    return Stop("failed", code.finding(when=when, error=error), transient=error.transient)
