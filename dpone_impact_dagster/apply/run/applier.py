"""Apply: lock, ask the gate, look at the data, and run what is left."""

import getpass
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from msgspec.structs import replace

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import LedgerState
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.ledger.versions import inheritance, undone_by
from dpone_impact_dagster.apply.run.guard import Guard
from dpone_impact_dagster.apply.run.heartbeat import Listener
from dpone_impact_dagster.apply.run.reports import outcome, progress_from, step_reports
from dpone_impact_dagster.apply.run.runner import Runner
from dpone_impact_dagster.apply.run.stops import Stop, blocked
from dpone_impact_dagster.changes.steps import Step, migration_steps, statements_of, words_in
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import (
    Authorization,
    CommitJudge,
    Outcome,
    OutcomeStatus,
    Progress,
    Stage,
)
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.targets import Target


def apply_migration(
    target: Target,
    migration: Migration,
    authorize: Callable[[Progress], Authorization],
    *,
    phase: str | None = None,
    execute: bool = False,
    on_step: Listener | None = None,
    judge: CommitJudge | None = None,
    forerunners: Sequence[Migration] = (),
) -> Outcome:
    """Run what is left of the migration, or only `phase`.

    `authorize` is called under the lock, and whatever it raises passes through, as does the
    `Refusal` for a lock that is held. Without `execute` nothing is locked or written. `judge`
    is asked before each commit. `forerunners` may have backfilled a column that it drops.
    """
    migration.check_phase(phase)
    with locked(target, migration, execute):
        attempt = _Apply(target, migration, phase, on_step, judge, forerunners)
        return attempt.run(authorize, execute)


def preview(migration: Migration, *, phase: str | None = None) -> Outcome:
    """A dry run without a target: the steps, with no ledger and no probes."""
    migration.check_phase(phase)
    steps = [step for step in step_reports(migration, LedgerState()) if phase in (None, step.phase)]
    return outcome(migration, LedgerState(), "dry_run", steps).noting(*without_sql(migration))


def locked(target: Target, migration: Migration, execute: bool) -> AbstractContextManager[None]:
    if migration.engine != target.dialect.engine:
        raise InputError(
            f"{migration.name} is written for {migration.engine}, but the target connection is "
            f"for {target.dialect.engine}. Nothing was run."
        )
    return target.lock(f"{applier()}, for {migration.name}") if execute else nullcontext()


def applier() -> str:
    user = "unknown"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getpass.getuser()
    return f"{user}@{socket.gethostname()}, process {os.getpid()}"


def without_sql(migration: Migration) -> Iterator[Finding]:
    """A warning if the pack lists changes that none of its statements makes."""
    sql = "\n".join(s.sql for _, s, validates in statements_of(migration) if not validates)
    words = words_in(sql, dialect_for(migration.engine))
    missing = [
        change.path
        for change in (migration.pack.listed_changes if migration.pack else ())
        if not sql
        or (
            change.change_type == "column_missing"
            and change.path.removeprefix("columns.").casefold() not in words
        )
    ]
    if missing:
        yield Code.PACK_NO_SQL.finding(missing=listed(missing))


class _Apply:
    def __init__(
        self,
        target: Target,
        migration: Migration,
        phase: str | None,
        listener: Listener | None,
        judge: CommitJudge | None,
        forerunners: Sequence[Migration],
    ) -> None:
        self._target, self._migration, self._phase = target, migration, phase
        self._listener, self._judge, self._forerunners = listener, judge, forerunners
        self._ledger = Ledger(target, migration)
        self._authorization: Authorization | None = self._ledger.state.authorization
        self._guard: Guard | None = None
        self._runner: Runner | None = None
        self._warnings: list[Finding] = []

    def run(self, authorize: Callable[[Progress], Authorization], execute: bool) -> Outcome:
        migration, ledger = self._migration, self._ledger
        steps = migration_steps(migration, self._target.home())
        if later := undone_by(ledger, migration, steps):
            # What the ledger knows is about the earlier file, so this one has no stage yet.
            stop = blocked(Code.REPEATED.finding(earlier=ledger.recorded_as, later=later))
            return outcome(migration, LedgerState(), "blocked", stop=stop)
        try:
            return self._outcome(self._attempt(steps, authorize, execute))
        except Stop as stop:
            return self._outcome(stop.status, stop)

    def _attempt(
        self, steps: Sequence[Step], authorize: Callable[[Progress], Authorization], execute: bool
    ) -> OutcomeStatus:
        target, migration, ledger = self._target, self._migration, self._ledger
        self._refuse_if_closed()
        recorded = ledger.state
        if recorded.stage.finished or self._phase in recorded.phases_done:
            if not ledger.knows_name:
                self._warnings.append(Code.SAME_CONTENT.finding(earlier=ledger.recorded_as))
            return "already_applied"
        corrected, carried = inheritance(ledger, migration, steps)
        ledger.assume(carried if recorded.stage != Stage.PARTIAL else ())
        unwritten = list(without_sql(migration))
        with target.keeping_catalog():
            self._authorization = authorization = authorize(progress_from(migration, recorded))
            self._warnings += unwritten
            if unwritten and all(s.validates or s.number in recorded.done for s in steps):
                return "nothing_to_apply"
            phases, accepted = self._phases(authorization, steps), authorization.accept_loss
            self._guard = Guard(target, ledger, migration, steps, accepted, self._forerunners)
            self._guard.preflight([step for step in steps if step.phase in phases])
        if not execute:
            return "dry_run"
        ledger.append(events.Authorized(authorization, applier()))
        if corrected:
            why = f"continued as {short(migration.pack_id)}"
            ledger.append(events.Abandoned(applier(), why), pack_id=corrected)
        self._runner = Runner(target, ledger, self._guard, self._listener, self._judge)
        self._runner.run(phases)
        if unwritten or not set(migration.phase_names) <= set(ledger.state.phases_done):
            return "phase_applied"
        ledger.append(events.Applied())
        return "applied" if steps else "nothing_to_apply"

    def _way_on(self) -> Finding:
        kept = "No step took effect."
        if self._ledger.state.done:
            kept = "The steps that are done stay in effect, and will not run again."
        return Code.APPLY_FAILED.finding(kept=kept)

    def _refuse_if_closed(self) -> None:
        migration, recorded = self._migration, self._ledger.state
        if migration.blockers:
            raise Stop("blocked", *migration.blockers)
        if recorded.stage == Stage.ABANDONED:
            raise blocked(Code.ABANDONED.finding(migration=migration.name))
        if any(recorded.has_started(statement.number) for statement in migration.rollback):
            raise blocked(Code.ROLLING_BACK.finding(migration=migration.name))

    def _phases(self, authorization: Authorization, steps: Sequence[Step]) -> Sequence[str]:
        """The phases to finish, from the first: a refill can reopen one that was done."""
        names, recorded = self._migration.phase_names, self._ledger.state
        self._migration.check_phase(authorization.through_phase)
        allowed = (
            names[: names.index(authorization.through_phase or names[-1]) + 1] if names else ()
        )
        left = [name for name in names if name not in recorded.phases_done]
        if left and (first := self._phase or left[0]) not in allowed:
            raise blocked(
                Code.PHASE_NOT_APPROVED.finding(first, through_phase=authorization.through_phase)
            )
        if self._phase is None:
            return allowed
        undone = {step.phase for step in steps if step.number not in recorded.done}
        skipped = [name for name in left[: left.index(self._phase)] if name in undone]
        if skipped:
            raise blocked(Code.PHASE_ORDER.finding(self._phase, skipped=listed(skipped)))
        return names[: names.index(self._phase) + 1]

    def _outcome(self, status: OutcomeStatus, stop: Stop | None = None) -> Outcome:
        runner, recorded = self._runner, self._ledger.state
        steps = step_reports(self._migration, recorded, runner.executed if runner else ())
        shown = (s for s in steps if self._phase in (None, s.phase) or s.status == "failed")
        result = outcome(self._migration, recorded, status, shown, stop)
        result = replace(result, witnessed=runner.changes if runner else ())
        warnings = [*self._warnings, *(self._guard.warnings if self._guard else ())]
        if stop and stop.status == "failed" and not (stop.transient or recorded.in_doubt):
            warnings.append(self._way_on())
        return result.under(self._authorization).noting(*warnings)
