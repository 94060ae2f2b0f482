"""Seeing a rebuild through: no row may stay behind in the table that is retired."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.cutover.comparison import Comparison, digest_of
from dpone_impact_dagster.apply.cutover.refills import reopening
from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.apply.ledger.table import Ledger
from dpone_impact_dagster.apply.probes.backfills import probe_copy
from dpone_impact_dagster.apply.probes.drift import drift
from dpone_impact_dagster.apply.probes.prober import Prober
from dpone_impact_dagster.apply.run.stops import Stop, blocked
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing.copies import read_copy
from dpone_impact_dagster.changes.rebuilds import Rebuild
from dpone_impact_dagster.changes.steps import WRITES, Step, between
from dpone_impact_dagster.changes.timeline import Relation
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import TableName, TableShape
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.targets import Target

MAX_REFILLS = 3
_REWRITES = ("attach_", "detach_", "insert_", "delete_", "overwrite_", "expire_", "move_")


class Stale(Exception):
    """The shadow table must be filled again."""

    def __init__(self, relation: Relation, reason: str) -> None:
        self.relation, self.reason = relation, reason


class Cutover:
    def __init__(
        self,
        target: Target,
        ledger: Ledger,
        steps: Sequence[Step],
        rebuild: Rebuild,
        prober: Prober,
        *,
        of_pack: bool,
    ) -> None:
        self._target, self._ledger, self._steps = target, ledger, steps
        self.rebuild, self._prober, self._of_pack = rebuild, prober, of_pack
        self._fill = rebuild.fills[0]
        self.refills = 0

    def comparison(self, at: Step) -> Comparison | None:
        """Of the two tables as they are before `at`, if the one is a copy of the other."""
        target, rebuild = self._target, self.rebuild
        source, replacement = rebuild.old.name_at(at), rebuild.new.name_at(at)
        if not (source and replacement):
            return None
        old, new = target.shape(source), target.shape(replacement)
        if not (old and new):
            return None
        copy, *others = (
            read_copy(fill, rebuild.old.name_at(fill) or source, old, new, target.dialect)
            for fill in rebuild.fills
        )
        if not copy or any(not other or other.columns != copy.columns for other in others):
            return None
        if self._of_pack or others:  # all rows are meant, whatever one step says
            copy = replace(copy, where=None)
        excused = [c.name for c in old.columns if self._prober.accepts(rebuild.table, c.name)]
        return Comparison(target, copy, source, old, replacement, new, excused)

    def deafened_views(self) -> Iterator[Finding]:
        """ClickHouse's materialized views follow an EXCHANGE, but not a swap by RENAME."""
        table, cutover = self.rebuild.table, self.rebuild.cutover
        if not cutover.does(act.RenameTable):
            return
        later = (step for step in self._steps if step.number > cutover.number)
        if any(step.words & {"attach", "materialized"} for step in later):
            return
        if (state := self._target.observe(table)) and state.feeds_views:
            yield Code.CUTOVER_VIEWS_STOP.finding(table)

    def before(self, step: Step, batch: Sequence[Step]) -> None:
        rebuild = self.rebuild
        if step == self._fill and (seen := self._look(step, hold=rebuild.cutover in batch)):
            self._ledger.assume([seen])
        elif step == rebuild.cutover and (seen := self._look(step, hold=True)):
            self._compare(seen)
            self._ledger.assume([seen])
        elif step == rebuild.old.dropped:
            self._check_retired(step)

    def refill_if_overtaken(self, at: Step) -> None:
        """After a failed check, which writes to the old table would explain."""
        seen = self._look(at, hold=False)
        if seen and self._overtaken(seen):
            self._refill(at)

    def _look(self, step: Step, *, hold: bool) -> events.Witnessed | None:
        target, table = self._target, self.rebuild.old.name_at(step)
        if not table or not (shape := target.shape(table)):
            return None
        if hold:
            target.hold_writers(table)
        first = self._seen_before(self._fill)
        if first and not self._alters_source:
            planned = TableShape(columns=first.columns)
            if moved := list(drift(self.rebuild.table, planned, shape, target.dialect)):
                raise Stop("blocked", *moved, step=step)
        state = target.observe(table)
        return events.Witnessed(
            step.number,
            table,
            shape.columns,
            digest_of(target, table, shape),
            identity=state.identity if state else "",
            blocks=state.blocks if state else {},
        )

    def _seen_before(self, step: Step) -> events.Witnessed | None:
        table = self.rebuild.old.name_at(step) or TableName("")
        return self._ledger.state.witnessed.get((step.number, table))

    def _alters(self, relation: Relation, first: Step, last: Step) -> bool:
        """Whether a step in between changes the table's rows or columns."""
        return any(
            step.full(action.table) == relation.name_at(step) and _changes_rows(action)
            for step in between(self._steps, first, last)
            for action in step.each(act.TableAction)
        )

    @property
    def _alters_source(self) -> bool:
        """The migration itself writes to the old table, so a change there proves nothing."""
        return self._alters(self.rebuild.old, self._fill, self.rebuild.cutover)

    def _overtaken(self, seen: events.Witnessed) -> bool:
        first = self._seen_before(self._fill)
        return first is not None and not (first.digest.matches(seen.digest) or self._alters_source)

    def _compare(self, seen: events.Witnessed) -> None:
        rebuild, step = self.rebuild, self.rebuild.cutover
        comparison = None if self._alters_source else self.comparison(step)
        overtaken = self._overtaken(seen)
        if comparison and (lost := list(probe_copy(self._prober, rebuild.table, comparison))):
            raise Stop("blocked", *lost, step=step)
        if overtaken and rebuild.shadow == rebuild.table:
            # The script caught up after its swap, and the new table has rows of its own by now.
            self._check_nothing_left(step, rebuild.source, comparison)
        elif overtaken:
            if not comparison or comparison.difference(computed=True):
                self._refill(step)
        elif comparison and self._is_plain_copy(comparison):
            if not (difference := comparison.difference(computed=False)):
                return
            self.refill_if_overtaken(step)  # a row may have come while the two were being read
            # No writer explains it. One more copy is tried, in case a row came and went again.
            if self.refills < MAX_REFILLS - 1 and self._can_refill():
                self.refills = MAX_REFILLS - 1
                raise Stale(rebuild.new, difference)
            raise blocked(
                Code.CUTOVER_DIFFERS.finding(
                    shadow=rebuild.shadow, table=rebuild.table, difference=difference
                ),
                step,
            )
        else:
            self._prober.warnings += self._shortfall(seen)

    def _shortfall(self, seen: events.Witnessed) -> Iterator[Finding]:
        """A script may filter or regroup on purpose, so rows that it leaves out only warn."""
        table, shadow = self.rebuild.table, self.rebuild.shadow
        if shape := self._target.shape(shadow):
            rows = digest_of(self._target, shadow, replace(shape, columns=())).rows
            if rows < seen.digest.rows:
                yield Code.CUTOVER_FEWER_ROWS.finding(
                    table, had=counted(seen.digest.rows, "row"), has=rows
                )

    def _is_plain_copy(self, comparison: Comparison) -> bool:
        rebuild = self.rebuild
        unseen = rebuild.shadow != rebuild.table and rebuild.new.created is not None
        changed = self._alters(rebuild.new, self._fill, rebuild.cutover) or any(
            step.does(act.Unknown) for step in between(self._steps, self._fill, rebuild.cutover)
        )
        return unseen and not changed and len(rebuild.new.writes) == 1 and not comparison.copy.where

    def _can_refill(self) -> bool:
        recorded = self._ledger.state
        return bool(reopening(self._target, self.rebuild.new, self._steps, recorded, ""))

    def _refill(self, step: Step) -> None:
        table, shadow = self.rebuild.table, self.rebuild.shadow
        if not self._can_refill():
            raise blocked(
                Code.CUTOVER_ROWS_ARRIVED.finding(
                    table=table, shadow=shadow, next_step=_way_past(step, self.comparison(step))
                ),
                step,
            )
        if self.refills >= MAX_REFILLS:
            raise blocked(
                Code.CUTOVER_WRITERS_ACTIVE.finding(table=table, shadow=shadow, times=MAX_REFILLS),
                step,
            )
        self.refills += 1
        raise Stale(self.rebuild.new, f"{table} changed after it was copied")

    def _check_retired(self, step: Step) -> None:
        rebuild, target = self.rebuild, self._target
        compared, retired = self._seen_before(rebuild.cutover), rebuild.old.name_at(step)
        if not compared or not retired or not (shape := target.shape(retired)):
            return
        target.hold_writers(retired)
        state = target.observe(retired)
        if state and state.identity != compared.identity:
            raise blocked(
                Code.CUTOVER_NOT_RETIRED.finding(retired=retired, table=rebuild.table), step
            )
        if self._alters(rebuild.old, rebuild.cutover, step):
            return
        blocks = state.blocks if state else {}
        only_expired = shape.ttl and all(n <= compared.blocks.get(p, -1) for p, n in blocks.items())
        if only_expired or digest_of(target, retired, shape).matches(compared.digest):
            return
        self._check_nothing_left(step, retired, self.comparison(step))

    def _check_nothing_left(
        self, step: Step, retired: TableName, comparison: Comparison | None
    ) -> None:
        missing = comparison.missing_rows() if comparison else None
        if missing != 0:
            holds = f"holds {counted(missing, 'row')}" if missing else "may hold rows"
            raise blocked(
                Code.CUTOVER_ROWS_LEFT_BEHIND.finding(
                    retired=retired,
                    holds=holds,
                    table=self.rebuild.table,
                    next_step=_way_past(step, comparison),
                ),
                step,
            )


def _way_past(step: Step, comparison: Comparison | None) -> str:
    """Without a comparison, apply cannot see that the new table has been brought up to date."""
    by_hand = (
        "run the step yourself and then `dpone-impact settle` on this migration with "
        f"`--step {step.number} --ran`"
    )
    if step.validates:
        return "Copy the changes over and apply again."
    if comparison is None:
        return f"Copy the changes over, {by_hand}."
    return (
        "Copy the changes over and apply again. A row that was deleted or updated in the new "
        f"table counts too: if only such rows are left, {by_hand}."
    )


def _changes_rows(action: act.Action) -> bool:
    if isinstance(action, act.Alteration):
        return action.rule.startswith(_REWRITES)
    columns = (act.AddColumn, act.DropColumn, act.RenameColumn, act.ChangeType)
    return isinstance(action, WRITES + columns)
