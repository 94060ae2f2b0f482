"""Before a backfilled column is dropped: does its copy still hold what the backfill would give?"""

from collections.abc import Iterator, Sequence

from dpone_impact_dagster.apply.probes.prober import Prober, label
from dpone_impact_dagster.changes.copied_columns import ALIAS, CopiedColumn, copies_of, drops_in
from dpone_impact_dagster.changes.parsing.copies import only_converts
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.targets import SqlError, Target
from dpone_impact_dagster.targets.casts import Cast


def probe_drops(
    target: Target, prober: Prober, step: Step, steps: Sequence[Step], older: Sequence[Step]
) -> Iterator[Finding]:
    """In the step's transaction this takes the drop's lock first, so that no write slips by."""
    for drop in drops_in(step):
        table = step.full(drop.table)
        earlier = [other for other in steps if other.number < step.number]
        if not (copies := copies_of(drop.column, table, earlier, older)):
            continue
        target.hold_writers(table)
        columns = target.dialect.columns_of(target.shape(table))
        for copy in copies:
            if {drop.column, copy.name} <= columns.keys():
                yield from prober.hidden(table)
                pair = _Pair(target, prober, table, columns[drop.column], columns[copy.name], copy)
                yield from pair.compare(emptied=drop.column in copy.overwritten)


class _Pair:
    """An old column and its copy."""

    def __init__(
        self,
        target: Target,
        prober: Prober,
        table: TableName,
        old: Column,
        new: Column,
        copy: CopiedColumn,
    ) -> None:
        self._target, self._prober, self._table = target, prober, table
        self._old, self._new, self._copy = old, new, copy
        self._before, self._after = (f"{ALIAS}.{target.dialect.quote(c.name)}" for c in (old, new))
        sources = ", ".join(filter(None, [f"{prober.rows_of(table)} AS {ALIAS}", copy.sources]))
        self._rows = f"{sources} WHERE ({copy.join})"

    def compare(self, *, emptied: bool) -> Iterator[Finding]:
        copy = self._copy
        if copy.obstacle:
            self._not_compared(copy.obstacle)
            return
        if refusals := list(self._unfit_values()):
            yield from refusals
            return
        doubt = copy.doubt
        if copy.overwritten:
            doubt = f"the migration overwrote {min(copy.overwritten)} after the backfill"
        if doubt and not emptied:
            self._not_compared(f"only empty values were looked for, since {doubt}")
        yield from self._left_behind(exact=not doubt)

    def _unfit_values(self) -> Iterator[Finding]:
        """What a plain conversion alters. Any other expression is taken as meant."""
        dialect, casts = self._target.dialect, self._target.casts
        old, new, value = self._old, self._new, self._copy.latest
        if dialect.same_values(old.type, new.type) or not only_converts(value, old.name, dialect):
            return
        # 20240131 to a date keeps the meaning, and has no way back to compare with.
        if (casts.family(old.type), casts.family(new.type)) == ("number", "time"):
            return
        result = f"CAST(({value}) AS {new.type})"
        cast = Cast(rows=self._rows, value=self._before, old=old.type, result=result, new=new.type)
        yield from self._prober.cast(self._table, old.name, cast)

    def _left_behind(self, *, exact: bool) -> Iterator[Finding]:
        try:
            count = self._count(exact=exact)
        except SqlError as error:
            self._prober.skip(self._table, self._old.name, error)
            return
        if count == 0:
            self._prober.passed.append(f"{self._new.name} holds every value of {self._old.name}.")
            return
        yield from self._prober.loss(
            Code.PROBE_VALUES_LEFT_BEHIND,
            self._table,
            self._old.name,
            rows=counted(count, "row") if count else "some rows",
            copy=self._new.name,
        )

    def _count(self, *, exact: bool) -> int | None:
        """None if the backfill itself would fail on what has been written since."""
        target, after = self._target, self._after
        unset, differs = target.dialect.is_unset, target.casts.differs
        value = f"({self._copy.expected})"
        # On ClickHouse, a cast to a type without NULL would fail on one.
        filled = f"assumeNotNull{value}" if target.dialect.null_in_type else value
        expected = f"CAST({filled} AS {self._new.type})"
        # A writer that knows only the new column leaves the old one empty, and loses nothing.
        held = f"{self._rows} AND NOT {unset(self._before)} AND {value} IS NOT NULL"
        lacking = f"{unset(after)} AND NOT {unset(expected)}"
        # Some types, such as json, have no equality.
        as_text = differs(f"CAST({after} AS text)", f"CAST({expected} AS text)")
        conditions = [differs(after, expected), as_text] if exact else [lacking]
        for condition in conditions:
            counting = f"SELECT count(*) FROM {held} AND {condition}"
            try:
                target.query(f"{counting} LIMIT 0")
            except SqlError as error:
                if condition == conditions[-1] or not error.is_about_the_query:
                    raise
                continue
            try:
                return int(target.query(counting)[0][0])
            except SqlError as error:
                if not error.is_about_the_query:
                    raise
                break
        return None

    def _not_compared(self, why: str) -> None:
        self._prober.warnings.append(
            Code.PROBE_NOT_COMPARED.finding(
                label(self._table, self._old.name), copy=self._new.name, why=why
            )
        )
