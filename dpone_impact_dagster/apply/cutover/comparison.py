"""Comparing a table with its replacement, row for row, NULLs included."""

import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dpone_impact_dagster.apply.ledger.events import Digest
from dpone_impact_dagster.changes.parsing.copies import Carried, Copy
from dpone_impact_dagster.changes.steps import words_in
from dpone_impact_dagster.dialects.printed import split_outside
from dpone_impact_dagster.model.tables import TableName, TableShape
from dpone_impact_dagster.targets import Target

_COLLAPSING = re.compile(r"(Replacing|Collapsing|Summing|Aggregating|Coalescing|Graphite)MergeTree")
# A row that expires this soon may go from one table while the other is being read.
_TTL_MARGIN_SECONDS = 3600


def collapses(shape: TableShape) -> bool:
    """Whether the engine folds rows with one key into one, at a time of its choosing."""
    return bool(_COLLAPSING.search(shape.engine or ""))


def digest_of(target: Target, table: TableName, shape: TableShape) -> Digest:
    columns = [target.dialect.quote(column.name) for column in shape.columns]
    return _digest(target, columns, _settled(target, table, shape))


def _digest(target: Target, columns: Sequence[str], rows: str) -> Digest:
    hashed = target.row_hash(columns or ["1"])
    [(count, checksum)] = target.query(f"SELECT count(*), sum({hashed}) FROM {rows}")
    return Digest(int(count), str(checksum or 0))


def _settled(target: Target, table: TableName, shape: TableShape) -> str:
    return target.dialect.quote_table(target.locate(table)) + (" FINAL" if collapses(shape) else "")


@dataclass(frozen=True)
class Comparison:
    target: Target
    copy: Copy
    source: TableName
    old: TableShape
    replacement: TableName
    new: TableShape
    # Old columns whose values may differ, because an approval says so.
    excused: Collection[str] = ()

    def converts(self, carried: Carried) -> bool:
        was = next(column for column in self.old.columns if column.name == carried.source)
        becomes = self._type_of(carried) or was.type
        plain = not re.search(r"\(|::", carried.expression)
        return not (plain and self.target.dialect.same_values(was.type, becomes))

    def source_rows(self, *, final: bool = False) -> str:
        """The old rows that the backfill reads, ending in a WHERE clause."""
        name = self.target.dialect.quote_table(self.target.locate(self.source))
        reading = " FINAL" if final else ""
        return f"{name} AS {self.copy.alias}{reading} WHERE ({self.copy.where or 'true'})"

    def projected(self, columns: Sequence[Carried] | None = None, *, final: bool) -> str:
        """The old rows as the backfill would write them now."""
        columns = self.copy.columns if columns is None else columns
        quote = self.target.dialect.quote
        # In two steps: ClickHouse would let one column's new name stand in another's expression.
        inner = [f"{self._value(c)} AS carried_{n}" for n, c in enumerate(columns)]
        outer = [f"carried_{n} AS {quote(c.column)}" for n, c in enumerate(columns)]
        rows = self.source_rows(final=final)
        return (
            f"(SELECT {', '.join(outer) or 1} FROM"
            f" (SELECT {', '.join(inner) or 1} FROM {rows}) carried) projected"
        )

    def difference(self, *, computed: bool) -> str | None:
        """How the two differ, if they do. `computed` takes in columns such as now()."""
        columns = self._compared(computed)
        names = [self.target.dialect.quote(carried.column) for carried in columns]
        lasting = self._lasting(columns)

        def digest(rows: str) -> Digest:
            if self._folds_by_consent:
                key = ", ".join(f"{k} AS key_{n}" for n, k in enumerate(self.new.order_by))
                rows = f"(SELECT DISTINCT {key} FROM {rows} WHERE {lasting})"
                return _digest(self.target, ["*"], rows)
            return _digest(self.target, names, f"{rows} WHERE {lasting}")

        found = digest(_settled(self.target, self.replacement, self.new))
        # Copied to an engine that folds nothing, rows that await a merge stay apart.
        readings = {collapses(self.old), collapses(self.old) and collapses(self.new)}
        for final in sorted(readings):
            if (expected := digest(self.projected(columns, final=final))) == found:
                return None
        if expected.rows == found.rows:
            return f"both have {found.rows:,} rows, but some values differ"
        return f"{expected.rows:,} rows were expected, and there are {found.rows:,}"

    def missing_rows(self) -> int:
        """How many rows of the source have no equal in the replacement."""
        columns = self._compared(computed=False)
        hashed = self.target.row_hash([self.target.dialect.quote(c.column) for c in columns] or "1")
        old = self.projected(columns, final=collapses(self.old))
        new = _settled(self.target, self.replacement, self.new)
        [(missing,)] = self.target.query(
            "SELECT sum(surplus) FROM (SELECT sum(side) AS surplus FROM ("
            f"SELECT {hashed} AS row_hash, 1 AS side FROM {old} WHERE {self._lasting(columns)}"
            f" UNION ALL SELECT {hashed}, -1 FROM {new}) sides GROUP BY row_hash) sums"
            " WHERE surplus > 0"
        )
        return int(missing or 0)

    @property
    def _folds_by_consent(self) -> bool:
        key = words_in(" ".join(self.new.order_by), self.target.dialect)
        return collapses(self.new) and any(name.casefold() in key for name in self.excused)

    def _compared(self, computed: bool) -> list[Carried]:
        return [
            carried
            for carried in self.copy.columns
            if self._type_of(carried)
            and (computed or carried.source)
            and (self._folds_by_consent or carried.source not in self.excused)
        ]

    def _type_of(self, carried: Carried) -> str | None:
        fold = self.target.dialect.fold_column
        name = fold(carried.column, quoted=True)
        return next((c.type for c in self.new.columns if fold(c.name, quoted=True) == name), None)

    def _value(self, carried: Carried) -> str:
        type_ = self._type_of(carried)
        return f"CAST({carried.expression} AS {type_})" if type_ else carried.expression

    def _lasting(self, columns: Sequence[Carried]) -> str:
        """A condition that leaves out the rows which either table's TTL may have removed."""
        horizon = f"toDateTime({int(time.time()) + _TTL_MARGIN_SECONDS})"
        known = {column.name.casefold() for column in (*self.old.columns, *self.new.columns)}
        absent = known - {carried.column.casefold() for carried in columns}
        conditions = []
        for rule in split_outside(", ".join(filter(None, (self.old.ttl, self.new.ttl))), ","):
            words = words_in(rule, self.target.dialect)
            if words & {"recompress", "volume", "disk"} or words & absent or " = " in _head(rule):
                continue
            where = split_outside(rule, " WHERE ")[1:] or ["true"]
            conditions.append(f"NOT ifNull({_head(rule)} <= {horizon} AND ({where[0]}), false)")
        return " AND ".join(conditions) or "true"


def _head(rule: str) -> str:
    for ending in (" DELETE", " WHERE ", " GROUP BY "):
        rule = split_outside(rule, ending)[0]
    return rule
