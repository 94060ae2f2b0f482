"""Apply: lock, ask the gate, look at the data, and run what is left."""

import getpass
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.state import History
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.ledger.versions import inheritance, repetition
from dpone_impact_dagster.apply.run.batches import malformed
from dpone_impact_dagster.apply.run.guard import Guard
from dpone_impact_dagster.apply.run.heartbeat import Listener
from dpone_impact_dagster.apply.run.reports import outcome, progress_from, step_reports
from dpone_impact_dagster.apply.run.runner import Runner
from dpone_impact_dagster.apply.run.stops import Stop, blocked
from dpone_impact_dagster.changes.steps import Step, statements_of, steps_of, words_in
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Authorization, Outcome, Progress, Stage
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.settings import suggestion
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
) -> Outcome:
    """Run what is left of the migration, or only `phase`.

    `authorize` is called under the lock, and whatever it raises passes through, as does the
    `Refusal` for a lock that is held. Without `execute` nothing is locked or written.
    """
    check_phase(migration, phase)
    with locked(target, migration, execute):
        return _Apply(target, migration, phase, on_step).run(authorize, execute)


def preview(migration: Migration, *, phase: str | None = None) -> Outcome:
    """A dry run without a target: the steps, with no ledger and no probes."""
    check_phase(migration, phase)
    steps = step_reports(migration, History())
    return outcome(
        migration,
        History(),
        status="dry_run",
        operations=tuple(step for step in steps if phase in (None, step.phase)),
        warnings=tuple(without_sql(migration)),
    )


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
        yield Finding(
            "pack.no_sql",
            f"The pack lists a change to {listed(missing)} but has no SQL for it, so it is not "
            "applied. Make the change another way and run `dpone-impact mark-applied`, or plan "
            "it with `--strategy shadow`.",
        )


def check_phase(migration: Migration, phase: str | None) -> None:
    if phase not in (None, *migration.phase_names):
        hint = suggestion(str(phase), migration.phase_names)
        raise InputError(f"{migration.name} has no phase {phase!r}. {hint}")


class _Apply:
    def __init__(
        self, target: Target, migration: Migration, phase: str | None, listener: Listener | None
    ) -> None:
        self._target, self._migration, self._phase = target, migration, phase
        self._listener = listener
        self._ledger = Ledger(target, migration)
        self._leave: Authorization | None = self._ledger.history.authorization
        self._executed: set[int] = set()
        self._warnings: list[Finding] = []

    def run(self, authorize: Callable[[Progress], Authorization], execute: bool) -> Outcome:
        try:
            return self._outcome(self._attempt(authorize, execute))
        except Stop as stop:
            if stop.status == "failed" and not (stop.transient or self._ledger.history.in_doubt):
                self._warnings.append(self._way_on())
            return self._outcome(stop.status, blockers=stop.findings, transient=stop.transient)

    def _attempt(self, authorize: Callable[[Progress], Authorization], execute: bool) -> str:
        target, migration, ledger = self._target, self._migration, self._ledger
        self._refuse_if_closed()
        history = ledger.history
        steps = steps_of(target, migration)
        if history.stage.finished or self._phase in history.phases_done:
            if not ledger.knows_name:
                self._warnings.append(repetition(ledger, migration, steps))
            return "already_applied"
        corrected, carried = inheritance(ledger, migration, steps)
        ledger.assume(carried if history.stage != Stage.PARTIAL else ())
        self._leave = leave = authorize(progress_from(migration, history))
        unwritten = list(without_sql(migration))
        self._warnings += unwritten
        if unwritten and all(step.validates or step.number in history.done for step in steps):
            return "nothing_to_apply"
        phases = self._phases(leave, steps)
        guard = Guard(target, ledger, migration, steps, leave.accept_loss)
        runner = Runner(target, ledger, guard, self._listener)
        try:
            coming = [s for s in steps if s.phase in phases and s.number not in history.done]
            self._preflight(guard, steps, coming)
            if not execute:
                return "dry_run"
            ledger.append(events.Authorized(leave, applier()))
            if corrected:
                why = f"continued as {short(migration.pack_id)}"
                ledger.append(events.Abandoned(applier(), why), pack_id=corrected)
            runner.run(phases)
        finally:
            self._executed = runner.executed
            self._warnings += guard.warnings
        if unwritten or not set(migration.phase_names) <= set(ledger.history.phases_done):
            return "phase_applied"
        ledger.append(events.Applied())
        return "applied" if steps else "nothing_to_apply"

    def _way_on(self) -> Finding:
        kept = "No step took effect."
        if self._ledger.history.done:
            kept = "The steps that are done stay in effect, and will not run again."
        return Finding(
            "migration.failed",
            f"{kept} Correct the data or the steps that are left and apply again, or retire the "
            "migration with `dpone-impact abandon`.",
        )

    def _refuse_if_closed(self) -> None:
        migration, history = self._migration, self._ledger.history
        if migration.blockers:
            raise Stop("blocked", *migration.blockers)
        if history.stage == Stage.ABANDONED:
            message = f"{migration.name} was abandoned. To try again, write a new migration."
            raise blocked("migration.abandoned", message)
        if any(history.has_started(statement.number) for statement in migration.rollback):
            message = f"{migration.name} is half rolled back. Finish with `dpone-impact rollback`."
            raise blocked("migration.rolling_back", message)

    def _phases(self, leave: Authorization, steps: Sequence[Step]) -> Sequence[str]:
        """The phases to finish, from the first: a refill can reopen one that was done."""
        names, history = self._migration.phase_names, self._ledger.history
        check_phase(self._migration, leave.through_phase)
        allowed = names[: names.index(leave.through_phase or names[-1]) + 1] if names else ()
        left = [name for name in names if name not in history.phases_done]
        if left and (first := self._phase or left[0]) not in allowed:
            raise blocked(
                f"approval.through_phase:{first}",
                f"The approval ends with the phase {leave.through_phase}, so {first} needs "
                "another one.",
            )
        if self._phase is None:
            return allowed
        undone = {step.phase for step in steps if step.number not in history.done}
        skipped = [name for name in left[: left.index(self._phase)] if name in undone]
        if skipped:
            message = f"The phase {self._phase} must wait for {listed(skipped)}. Nothing was run."
            raise blocked(f"migration.phase_order:{self._phase}", message)
        return names[: names.index(self._phase) + 1]

    def _preflight(self, guard: Guard, steps: Sequence[Step], coming: Sequence[Step]) -> None:
        if problems := list(malformed(self._target, steps)):
            raise Stop("blocked", *problems)
        tables = {table for step in coming for table in step.tables}
        self._target.check_reach(tables, [step.sql for step in coming])
        if problems := guard.look_ahead(coming):
            raise Stop("blocked", *problems)

    def _outcome(self, status: str, **fields: Any) -> Outcome:
        history = self._ledger.history
        steps = step_reports(self._migration, history, self._executed)
        shown = (s for s in steps if self._phase in (None, s.phase) or s.status == "failed")
        return outcome(
            self._migration,
            history,
            leave=self._leave,
            status=status,
            operations=tuple(shown),
            warnings=tuple(dict.fromkeys(self._warnings)),
            **fields,
        )
