"""What stands between a step and the data: drift, probes, and the checks around a cutover."""

import re
from collections.abc import Collection, Iterator, Sequence

from dpone_impact_dagster.apply.cutover.comparison import collapses
from dpone_impact_dagster.apply.cutover.cutover import Cutover
from dpone_impact_dagster.apply.cutover.refills import reopening
from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.probes.backfills import probe_backfill
from dpone_impact_dagster.apply.probes.drift import drift
from dpone_impact_dagster.apply.probes.dropped_columns import probe_drops
from dpone_impact_dagster.apply.probes.foresight import Origin, disturbs, origin_of, redefines_for
from dpone_impact_dagster.apply.probes.prober import Prober, probed_columns
from dpone_impact_dagster.apply.run.batches import malformed
from dpone_impact_dagster.apply.run.stops import Stop
from dpone_impact_dagster.apply.run.validations import Check
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.copied_columns import drops_in
from dpone_impact_dagster.changes.rebuilds import backfills_in, rebuilds_in
from dpone_impact_dagster.changes.steps import Step, migration_steps, words_in
from dpone_impact_dagster.changes.timeline import Relation, Timeline
from dpone_impact_dagster.changes.unblocking import unblocked
from dpone_impact_dagster.impact.dependents import left_behind
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets import Target

_DPONE_PAIR = re.compile(r"SELECT (count\(\)|cityHash64\(.*\)) FROM \S+( ORDER BY .*)?")
_DPONE_KEY = re.compile(r"SELECT (.*), count\(\) FROM \S+ GROUP BY \1 HAVING count\(\) > 1")


class Guard:
    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        migration: Migration,
        steps: Sequence[Step],
        accept_loss: Collection[str] = (),
        forerunners: Sequence[Migration] = (),
    ) -> None:
        """`forerunners` are earlier migrations that may have backfilled what this one drops."""
        self._target, self._ledger, self._pack, self.steps = target, ledger, migration.pack, steps
        self._prober = Prober(target, accept_loss, steps)
        self._older = [s for other in forerunners for s in migration_steps(other, target.home())]
        self._timeline = Timeline.of(steps)
        self.cutovers = [
            Cutover(target, ledger, steps, rebuild, self._prober, of_pack=bool(self._pack))
            for rebuild in rebuilds_in(self._timeline)
        ]
        self._backfills = list(backfills_in(self._timeline))
        # Constraints that were probed ahead of time, by step and place in it. The engine enforces
        # them too. A cast alters values without a word, so it is probed again just before it runs.
        self._answered: set[tuple[int, int]] = set()
        # Steps whose probes had to wait for an earlier step.
        self.deferred: list[Step] = []
        self.warnings, self.passed = self._prober.warnings, self._prober.passed

    def preflight(self, steps: Sequence[Step]) -> None:
        """Raise unless those of the steps that are not done may start."""
        if problems := list(malformed(self._target, self.steps)):
            raise Stop("blocked", *problems)
        coming = [step for step in steps if step.number not in self._ledger.state.done]
        tables = {table for step in coming for table in step.tables}
        self._target.check_reach(tables, [step.sql for step in coming])
        if problems := self.look_ahead(coming):
            raise Stop("blocked", *problems)

    def look_ahead(self, coming: Sequence[Step], earlier: Sequence[Step] = ()) -> list[Finding]:
        """All that can be refused now. A probe of data that a step will change waits for its turn.

        `earlier` are steps of other migrations that are to run first.
        """
        if moved := list(self._drift(earlier)):
            return moved
        found: list[Finding] = []
        recorded = self._ledger.state
        for at, step in enumerate(coming):
            if not recorded.has_started(step.number):
                found += self._probe_ahead(step, [*earlier, *coming[:at]])
        for cutover in self.cutovers:
            if cutover.rebuild.cutover in coming:
                self.warnings += cutover.deafened_views()
        if not earlier:
            found += self._stranded(coming)
        return list(dict.fromkeys(found))

    def before(self, step: Step, batch: Sequence[Step]) -> None:
        # First, so that a row which arrives after the probes is one that the cutover notices.
        for cutover in self.cutovers:
            cutover.before(step, batch)
        if found := [*self._probe_now(step), *self._left_behind(step)]:
            raise Stop("blocked", *dict.fromkeys(found), step=step)

    def after_failed(self, check: Check, problem: str) -> None:
        """Return if the failed validation is known to be mistaken, and otherwise raise."""
        step = check[0]
        for cutover in self.cutovers:
            rebuild = cutover.rebuild
            waiting = rebuild.fills[-1].number < step.number < rebuild.cutover.number
            if not waiting or not any(part.mentions(rebuild.shadow) for part in check):
                continue
            if excuse := self._pack and self._excuse(cutover, check):
                self.warnings.append(
                    Code.VALIDATION_OVERRULED.finding(step.name, problem=problem, excuse=excuse)
                )
                return
            cutover.refill_if_overtaken(step)
        finding = Code.VALIDATION_FAILED.finding(step.name, problem=problem)
        raise Stop("failed", finding, step=step)

    def redo(self, step: Step) -> events.Reopened | None:
        """How to run a step again that may have written half of its rows."""
        relation = next(
            (relation for relation in self._timeline.relations if step in relation.writes), None
        )
        return self.reopen(relation, f"{step} was cut short") if relation else None

    def reopen(self, relation: Relation, reason: str) -> events.Reopened | None:
        return reopening(self._target, relation, self.steps, self._ledger.state, reason)

    def _drift(self, earlier: Sequence[Step]) -> Iterator[Finding]:
        if not (self._pack and self._pack.actual):
            return
        table, recorded = self._pack.table, self._ledger.state
        started = [step for step in self.steps if recorded.has_started(step.number)]
        if not any(table.may_be(other) for step in (*earlier, *started) for other in step.tables):
            live = self._target.shape(table)
            yield from drift(table, self._pack.actual, live, self._target.dialect)

    def _stranded(self, coming: Sequence[Step]) -> Iterator[Finding]:
        """What a swap by RENAME would leave with the old table, whatever the plan knew."""
        renames = [step for step in self.steps if step.does(act.RenameTable)]
        if self._target.dialect.engine != "postgres" or not any(s in coming for s in renames):
            return
        # Once a name has moved, the catalog no longer shows which table had it.
        if not any(self._ledger.state.has_started(step.number) for step in renames):
            yield from left_behind(self.steps, self._target.snapshot())

    def _probe_ahead(self, step: Step, pending: Sequence[Step]) -> Iterator[Finding]:
        # A backfill's expression may depend on a setting, which this session does not have yet.
        sets = drops_in(step) and any(s.does(act.SessionSetting) for s in self.steps)
        if not sets and all(other.changes_nothing for other in pending):
            yield from self._left_behind(step)
        for at, action, columns in self._probed(step):
            table, warned = step.full(action.table), len(self.warnings)
            origin = origin_of(self._target, table, columns, pending)
            if origin is None or redefines_for(step, pending):
                self.deferred.append(step)
                continue
            yield from self._probe(step, action, table, origin)
            if self._withdraw_skips_since(warned) or isinstance(action, act.ChangeType):
                continue
            if not any(table in other.tables for other in pending) and self._target.shape(table):
                self._answered.add((step.number, at))
        for backfill in self._backfills:
            if backfill.step == step:
                warned = len(self.warnings)
                found = probe_backfill(self._target, self._prober, backfill, pending)
                self._withdraw_skips_since(warned)
                if found is None:
                    self.deferred.append(step)
                yield from found or ()

    def _probe_now(self, step: Step) -> Iterator[Finding]:
        for at, action, _ in self._probed(step):
            if (step.number, at) not in self._answered:
                table = self._target.locate(action.table)
                yield from self._probe(step, action, table, Origin(table))
        for backfill in self._backfills:
            if backfill.step == step:
                yield from probe_backfill(self._target, self._prober, backfill, ()) or ()

    def _probe(
        self, step: Step, action: act.TableAction, table: TableName, origin: Origin
    ) -> Iterator[Finding]:
        for finding in self._prober.action(action, table, origin):
            # A block may not reach its cast. If it does, the engine rejects those values itself.
            if not (step.does(act.Block) and finding.has(Code.PROBE_VALUES_REJECTED)):
                yield finding

    def _probed(self, step: Step) -> Iterator[tuple[int, act.TableAction, Collection[str]]]:
        """The actions that have a probe, each with its place and the columns that decide it."""
        actions = [a for a in unblocked(step.actions) if isinstance(a, act.TableAction)]
        for at, action in enumerate(actions):
            if (columns := probed_columns(action, self._target)) is None:
                continue
            first, is_cast = actions[:at], isinstance(action, act.ChangeType)
            if step.does(act.Block):  # only a cast can do harm without an error
                moot = not is_cast or any(disturbs(other, columns) for other in first)
            elif is_cast:
                moot = any(isinstance(a, act.DropColumn) and disturbs(a, columns) for a in first)
            else:  # the same statement may repair the rows, and the engine will judge them
                moot = any(disturbs(other, columns) for other in first)
            if not moot:
                yield at, action, columns

    def _withdraw_skips_since(self, count: int) -> bool:
        """A probe that cannot run yet, for want of a type that a step creates, is tried again."""
        skipped = [w for w in self.warnings[count:] if w.has(Code.PROBE_SKIPPED)]
        self.warnings[count:] = [w for w in self.warnings[count:] if w not in skipped]
        return bool(skipped)

    def _left_behind(self, step: Step) -> Iterator[Finding]:
        return probe_drops(self._target, self._prober, step, self.steps, self._older)

    def _excuse(self, cutover: Cutover, check: Check) -> str | None:
        """dpone's stock validations also fail on some copies that are faithful."""
        comparison = cutover.comparison(check[0])
        if comparison is None:
            return None
        old, new, dialect = comparison.old, comparison.new, self._target.dialect
        if len(check) == 1:
            key = _DPONE_KEY.fullmatch(check[0].sql)
            sorts = key and words_in(key[1], dialect) == words_in(" ".join(new.order_by), dialect)
            return "A sorting key need not be unique, so the apply went on." if sorts else None
        retyped = not {(c.name, c.type) for c in new.columns} <= {
            (c.name, c.type) for c in old.columns
        }
        explicable = retyped or old.ttl or new.ttl or collapses(old) or collapses(new)
        stock = all(_DPONE_PAIR.fullmatch(step.sql) for step in check)
        if not (stock and explicable) or comparison.difference(computed=True):
            return None
        return "Allowing for the new types, TTL and merges, the two tables do agree."
