"""Comparing two tables inside the engine. Only counts and sums come back."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.comparisons import ColumnDifference, Comparison
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.targets import SqlError, Target

_KEY_NAME = re.compile(r"(?i)(^|_)(id|key|sk|pk|uuid)$")
_MOST_KEYS_TRIED = 4
_BUCKETS = 2**16
_NOISE = 1e-11


class _Shared(NamedTuple):
    """A column of both tables, with the SQL that makes its values comparable on either side."""

    name: str
    values: tuple[str, str]
    is_number: bool
    is_measure: bool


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
        self._rows = [int(target.query(f"SELECT count(*) FROM {t}")[0][0]) for t in self._names]
        self._shared = [
            self._share(column, new[key])
            for key, column in old.items()
            if key in new and column.name not in leave_out
        ]

    def compare(self, consumer: str) -> Comparison:
        before, after = self._rows
        changed = self._changed_columns() if before == after else self._shared
        same_rows = changed is None
        same_shape = not (self._gained or self._lost)
        matches, columns = _Matches(0, 0, 0, []), list[ColumnDifference]()
        if changed is not None:
            # When values only changed places, no column's own digest shows it.
            suspects = changed or self._shared
            keys = self._keys(changed, same_count=before == after)
            keyed = (self._by_key(key, suspects) for key in keys)
            matches = next(filter(None, keyed), None) or self._as_bags(suspects)
            moves = self._total_changes(suspects)
            columns = [
                ColumnDifference(
                    name=one.name, values_differing=count, total_change=moves.get(one.name)
                )
                for one, count in zip(suspects, matches.by_column, strict=True)
                if count or moves.get(one.name)
            ]
        is_empty = same_shape and not (before or after)
        return Comparison(
            consumer=consumer,
            identical=same_rows and same_shape and not is_empty,
            rows_before=before,
            rows_after=after,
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
        types = [dialect.parse_type(column.type) for column in (old, new)]
        kinds = {type_.kind for type_ in types}
        is_number, same_type = all(type_.is_number for type_ in types), old.type == new.type

        def comparable(column: Column) -> str:
            name = dialect.quote(column.name)
            # PostgreSQL's unsized decimal spells one number in many ways: 4.5 and 4.50.
            is_exact = same_type and not (Kind.DECIMAL in kinds and dialect.unlimited_decimals)
            if is_number and (Kind.FLOAT in kinds or not (is_exact or kinds == {Kind.INTEGER})):
                return dialect.significant_digits(name)
            return name if same_type else dialect.as_text(name)

        values = comparable(old), comparable(new)
        return _Shared(old.name, values, is_number, is_number and kinds != {Kind.INTEGER})

    def _hash(self, columns: Sequence[_Shared], side: int) -> str:
        return self._target.quick_hash([column.values[side] for column in columns] or ["1"])

    def _changed_columns(self) -> list[_Shared] | None:
        """Those whose values differ, in whatever row. None if the rows are the same."""
        groups = [self._shared, *([column] for column in self._shared)]
        sums = (", ".join(f"sum({self._hash(group, side)})" for group in groups) for side in (0, 1))
        (rows_before, *before), (rows_after, *after) = (
            self._target.query(f"SELECT {its} FROM {name}")[0]
            for its, name in zip(sums, self._names, strict=True)
        )
        pairs = zip(self._shared, before, after, strict=True)
        return None if rows_before == rows_after else [c for c, was, now in pairs if was != now]

    def _keys(self, changed: Sequence[_Shared], *, same_count: bool) -> Iterator[list[_Shared]]:
        """With as many rows as before, a column whose values changed is taken for no key."""
        usable = [c for c in self._shared if not (c.is_measure or (same_count and c in changed))]
        named = [column for column in usable if _KEY_NAME.search(column.name)]
        keys = [named[:1], usable[:1], named, usable[:2], usable]
        distinct = [key for at, key in enumerate(keys) if key and key not in keys[:at]]
        return iter(distinct[:_MOST_KEYS_TRIED])

    def _hashed(self, groups: Sequence[Sequence[_Shared]], side: int) -> str:
        """One table's rows, as -1 before or 1 after, and a hash of each group of columns."""
        hashes = (f"{self._hash(group, side)} AS dpone_{at}" for at, group in enumerate(groups))
        return f"SELECT {2 * side - 1} AS dpone_side, {', '.join(hashes)} FROM {self._names[side]}"

    def _by_key(self, key: list[_Shared], suspects: Sequence[_Shared]) -> _Matches | None:
        """None if it is no key."""
        if self._repeats_often(key):
            return None
        others = [column for column in suspects if column not in key]
        old, new = (self._hashed([key, *([c] for c in others)], side) for side in (0, 1))
        sides = ["a.dpone_side = -1", "b.dpone_side = 1"]
        differs = [f"a.dpone_{n} <> b.dpone_{n}" for n in range(1, len(others) + 1)]
        of_pairs = ["1 = 1", " OR ".join(differs) or "1 = 0", *differs]
        conditions = [*sides, *(" AND ".join((*sides, f"({one})")) for one in of_pairs)]
        [row] = self._target.query(
            f"SELECT {', '.join(map(self._dialect.count_if, conditions))}"
            f" FROM ({old}) a FULL JOIN ({new}) b ON a.dpone_0 = b.dpone_0"
        )
        before, after, paired, differing, *by_column = (int(count or 0) for count in row)
        if [before, after] != self._rows:
            return None  # the join has repeated some rows
        found = dict(zip(others, by_column, strict=True))
        by_column = [found.get(column, 0) for column in suspects]
        return _Matches(after - paired, before - paired, differing, by_column)

    def _repeats_often(self, key: list[_Shared]) -> bool:
        """A join on it could then be huge. Distinct values fill the buckets evenly."""
        [(fullest,)] = self._target.query(
            f"SELECT max(n) FROM (SELECT count(*) AS n FROM {self._names[0]}"
            f" GROUP BY {self._hash(key, 0)} % {_BUCKETS}) buckets"
        )
        usual = self._rows[0] / _BUCKETS
        return int(fullest or 0) > usual + 7 * math.sqrt(usual) + 10

    def _as_bags(self, suspects: Sequence[_Shared]) -> _Matches:
        before, after = self._rows
        gained, lost = max(after - before, 0), max(before - after, 0)

        def unmatched(columns: Sequence[_Shared]) -> int:
            both = " UNION ALL ".join(self._hashed([columns], side) for side in (0, 1))
            [(surplus,)] = self._target.query(
                "SELECT sum(surplus) FROM (SELECT sum(dpone_side) AS surplus"
                f" FROM ({both}) sides GROUP BY dpone_0) counted WHERE surplus > 0"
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
