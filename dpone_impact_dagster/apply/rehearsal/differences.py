"""Comparing two tables inside the engine. Only counts and sums come back."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from dpone_impact_dagster.dialects.rounding import significant_digits
from dpone_impact_dagster.dialects.types import Kind, unwrapped
from dpone_impact_dagster.model.comparisons import ColumnDifference, Comparison
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.targets import SqlError, Target

_NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)
_KEY_NAME = re.compile(r"(?i)(^|_)(id|key|sk|pk|uuid)$")
_MOST_KEYS_TRIED = 4
_NOISE = 1e-11


class _Shared(NamedTuple):
    """A column of both tables, with the SQL that makes its values comparable on either side."""

    name: str
    values: tuple[str, str]
    is_number: bool
    is_measure: bool


class _Digest(NamedTuple):
    rows: int
    whole: object
    columns: list[object]


class _Matches(NamedTuple):
    gained: int
    lost: int
    differing: int
    by_column: list[int]


class Tables:
    """Rows are paired by a key where one can be found, and else counted as two bags of values."""

    def __init__(
        self, target: Target, before: TableName, after: TableName, leave_out: Collection[str] = ()
    ) -> None:
        self._target, self._dialect = target, target.dialect
        self._names = [target.dialect.quote_table(table) for table in (before, after)]
        old, new = self._columns(before), self._columns(after)
        self._gained = tuple(column.name for key, column in new.items() if key not in old)
        self._lost = tuple(column.name for key, column in old.items() if key not in new)
        self._left_out = tuple(leave_out)
        self._shared = [
            self._share(column, new[key])
            for key, column in old.items()
            if key in new and column.name not in leave_out
        ]

    def compare(self, consumer: str) -> Comparison:
        before, after = self._digest(0), self._digest(1)
        pairs = zip(self._shared, before.columns, after.columns, strict=True)
        changed = [column for column, was, now in pairs if was != now]
        same_rows = (before.rows, before.whole) == (after.rows, after.whole)
        same_shape = not (self._gained or self._lost)
        matches, columns = _Matches(0, 0, 0, []), list[ColumnDifference]()
        if not same_rows:
            # When values only changed places, no column's own digest shows it.
            suspects = changed or self._shared
            keys = self._keys(changed, same_count=before.rows == after.rows)
            keyed = (self._by_key(key, suspects) for key in keys)
            matches = next(filter(None, keyed), None) or self._as_bags(suspects, before, after)
            moves = self._total_changes(suspects)
            columns = [
                ColumnDifference(
                    name=one.name, values_differing=count, total_change=moves.get(one.name)
                )
                for one, count in zip(suspects, matches.by_column, strict=True)
                if count or moves.get(one.name)
            ]
        is_empty = same_shape and not (before.rows or after.rows)
        return Comparison(
            consumer=consumer,
            identical=same_rows and same_shape and not is_empty,
            rows_before=before.rows,
            rows_after=after.rows,
            rows_gained=matches.gained,
            rows_lost=matches.lost,
            rows_differing=matches.differing,
            columns=tuple(columns),
            columns_gained=self._gained,
            columns_lost=self._lost,
            unstable_columns=self._left_out,
            not_compared="the sample gives it no rows" if is_empty else None,
        )

    def _columns(self, table: TableName) -> dict[str, Column]:
        if not (shape := self._target.shape(table)):
            raise SqlError(f"{table} is not there")
        return self._dialect.columns_of(shape)

    def _share(self, old: Column, new: Column) -> _Shared:
        dialect = self._dialect
        kinds = {dialect.parse_type(unwrapped(column.type)).kind for column in (old, new)}
        is_number, same_type = kinds <= set(_NUMBERS), old.type == new.type

        def comparable(column: Column) -> str:
            name = dialect.quote(column.name)
            # PostgreSQL's unsized decimal spells one number in many ways: 4.5 and 4.50.
            is_exact = same_type and not (Kind.DECIMAL in kinds and dialect.unlimited_decimals)
            if is_number and (Kind.FLOAT in kinds or not (is_exact or kinds == {Kind.INTEGER})):
                return significant_digits(name, dialect)
            return name if same_type else dialect.as_text(name)

        values = comparable(old), comparable(new)
        return _Shared(old.name, values, is_number, is_number and kinds != {Kind.INTEGER})

    def _hash(self, columns: Sequence[_Shared], side: int) -> str:
        return self._target.row_hash([column.values[side] for column in columns] or ["1"])

    def _digest(self, side: int) -> _Digest:
        groups = [self._shared, *([column] for column in self._shared)]
        sums = ", ".join(f"sum({self._hash(group, side)})" for group in groups)
        [(rows, whole, *columns)] = self._target.query(
            f"SELECT count(*), {sums} FROM {self._names[side]}"
        )
        return _Digest(int(rows), whole, columns)

    def _keys(self, changed: Sequence[_Shared], *, same_count: bool) -> Iterator[list[_Shared]]:
        """With as many rows as before, a column whose values changed is taken for no key."""
        usable = [c for c in self._shared if not (c.is_measure or (same_count and c in changed))]
        named = [column for column in usable if _KEY_NAME.search(column.name)]
        keys = [named[:1], usable[:1], named, usable[:2], usable]
        distinct = [key for at, key in enumerate(keys) if key and key not in keys[:at]]
        return iter(distinct[:_MOST_KEYS_TRIED])

    def _both(self, groups: Sequence[Sequence[_Shared]]) -> str:
        """The rows of both tables, as their side and a hash of each group of columns."""
        sides = (
            f"SELECT {side} AS dpone_side, "
            + ", ".join(
                f"{self._hash(group, side)} AS dpone_{at}" for at, group in enumerate(groups)
            )
            + f" FROM {name}"
            for side, name in enumerate(self._names)
        )
        return f"({' UNION ALL '.join(sides)}) sides"

    def _by_key(self, key: list[_Shared], suspects: Sequence[_Shared]) -> _Matches | None:
        """None if it is no key. Grouping, unlike a join, costs the same when keys repeat."""
        count_if, numbers = self._dialect.count_if, range(1, len(suspects) + 1)
        flags = ", ".join(f"min(dpone_{n}) <> max(dpone_{n}) AS differs_{n}" for n in numbers)
        counts = [
            count_if("afterwards > 1 OR copies - afterwards > 1"),
            count_if("copies = afterwards"),
            count_if("afterwards = 0"),
            count_if(" OR ".join(f"differs_{n}" for n in numbers)),
            *(count_if(f"differs_{n}") for n in numbers),
        ]
        [row] = self._target.query(
            f"SELECT {', '.join(counts)} FROM"
            f" (SELECT count(*) AS copies, sum(dpone_side) AS afterwards, {flags}"
            f" FROM {self._both([key, *([column] for column in suspects)])} "
            "GROUP BY dpone_0) paired"
        )
        repeated, gained, lost, differing, *by_column = map(int, row)
        return None if repeated else _Matches(gained, lost, differing, by_column)

    def _as_bags(self, suspects: Sequence[_Shared], before: _Digest, after: _Digest) -> _Matches:
        gained, lost = max(after.rows - before.rows, 0), max(before.rows - after.rows, 0)

        def unmatched(columns: Sequence[_Shared]) -> int:
            [(surplus,)] = self._target.query(
                "SELECT sum(surplus) FROM (SELECT sum(dpone_side * 2 - 1) AS surplus"
                f" FROM {self._both([columns])} GROUP BY dpone_0) counted WHERE surplus > 0"
            )
            return int(surplus or 0) - gained

        return _Matches(gained, lost, unmatched(self._shared), [unmatched([c]) for c in suspects])

    def _total_changes(self, columns: Sequence[_Shared]) -> dict[str, float]:
        dialect = self._dialect
        names = [c.name for c in columns if c.is_number and not _KEY_NAME.search(c.name)]
        if not names:
            return {}
        sums = ", ".join(f"sum({dialect.as_double(dialect.quote(name))})" for name in names)
        before, after = (self._target.query(f"SELECT {sums} FROM {t}")[0] for t in self._names)
        changes = {
            name: (float(now or 0) - float(was)) / abs(float(was))
            for name, was, now in zip(names, before, after, strict=True)
            if was and float(was)
        }
        return {
            name: float(f"{change:.6g}")
            for name, change in changes.items()
            if math.isfinite(change) and abs(change) > _NOISE
        }
