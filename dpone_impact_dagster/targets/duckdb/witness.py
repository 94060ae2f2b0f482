"""What a DuckDB transaction did, from its catalog and, where a write is indirect, from the rows.

DuckDB keeps no row counters and does not number columns for good, so it is asked step by step.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import WRITES, Step, words_in
from dpone_impact_dagster.dialects import tokenize
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets.duckdb.relations import Relations
from dpone_impact_dagster.targets.target import Target
from dpone_impact_dagster.targets.witness import Witness, Writes, differences

# No other write can be nested in a statement that starts so.
_PLAIN_WRITES = {"INSERT", "UPDATE", "DELETE", "TRUNCATE"}
_WRITING_WORDS = {*_PLAIN_WRITES, "MERGE", "EXECUTE"}
_NEVER_WRITES = {"ALTER", "DROP", "COMMENT", "PREPARE"}


class _Rows(NamedTuple):
    """`older` and `checksums` are of the rows up to the id `last`, which new ones come after."""

    total: int
    last: int | None
    older: int
    checksums: Sequence[int | None]


class DuckDBWitness(Witness):
    def __init__(self, target: Target) -> None:
        self._target, self._relations = target, Relations(target)
        self._writes: dict[int, Writes] = defaultdict(Writes)

    @contextmanager
    def watching(self, step: Step) -> Iterator[None]:
        keys = [token.key for token in tokenize(step.sql, step.dialect) if token.kind != "comment"]
        if (table := self._plainly_written(step, keys[0])) is not None:
            yield
            self._count(step, table)
            return
        with self._comparing(self._within_reach(step, keys)), self._relations.following(step, keys):
            yield

    def changes(self) -> list[WitnessedChange]:
        return differences(*self._relations.before_and_after(self._writes), self._writes)

    def _plainly_written(self, step: Step, verb: str) -> int | None:
        """The one table that the step can write, where the engine's own count tells all."""
        if verb not in (*_PLAIN_WRITES, "COPY") or not step.only(*WRITES):
            return None
        if "returning" in step.words:  # its answer is no count
            return None
        if len(step.written_tables) != 1 or self._relations.triggers_on(step.words):
            return None
        return self._relations.identity_of(step.written_tables[0])

    def _count(self, step: Step, table: int) -> None:
        rows, writes = self._target.row_count, self._writes[table]
        if not rows:
            return
        if step.does(act.Delete, act.Truncate) and not step.does(act.Insert):
            writes.deleted += rows
        elif step.only(act.Insert):
            writes.inserted += rows
        else:
            numbers = {c.name.casefold(): n for n, c in self._relations.columns(table).items()}
            named = [name for update in step.each(act.Update) for name in update.columns]
            for number in {numbers.get(name.casefold()) for name in named} or {None}:
                writes.update(number, rows)

    def _within_reach(self, step: Step, keys: Sequence[str]) -> list[int]:
        """Each table that the step names, or a prepared statement or trigger that it may run."""
        # Not ON DELETE or ON UPDATE, which a foreign key says.
        verbs = {key for before, key in zip(["", *keys], keys, strict=False) if before != "ON"}
        if keys[0] in _NEVER_WRITES or not (verbs & _WRITING_WORDS or step.does(*WRITES)):
            return []
        words, dialect = step.words, step.dialect
        if "EXECUTE" in verbs:
            for (sql,) in self._target.query("SELECT statement FROM duckdb_prepared_statements()"):
                words |= words_in(sql, dialect)
        while more := {w for sql in self._relations.triggers_on(words) for w in sql} - words:
            words |= more
        return self._relations.tables_named(words)

    @contextmanager
    def _comparing(self, tables: Sequence[int]) -> Iterator[None]:
        before = {table: self._rows(table) for table in tables}
        yield
        for table, old in before.items():
            if not self._relations.exists(table):
                continue
            new, writes = self._rows(table, up_to=old), self._writes[table]
            writes.deleted += max(old.older - new.older, 0)
            writes.inserted += new.total - min(new.older, old.older)
            if new.older >= old.older:
                sums = zip(
                    self._relations.columns(table), old.checksums, new.checksums, strict=True
                )
                for number in (number for number, was, now in sums if was != now):
                    writes.update(number, None)

    def _rows(self, table: int, up_to: _Rows | None = None) -> _Rows:
        dialect = self._target.dialect
        names = [column.name for column in self._relations.columns(table).values()]
        # A column of that name hides the engine's own, and then new rows count as changes.
        row = "0" if "rowid" in map(str.casefold, names) else "rowid"
        last = None if up_to is None else -1 if up_to.last is None else up_to.last
        older = "" if last is None else f" FILTER ({row} <= {last})"
        sums = ", ".join(f"sum(hash({row}, {dialect.quote(name)})){older}" for name in names)
        [(total, highest, count, *checksums)] = self._target.query(
            f"SELECT count(*), max({row}), count(*){older}, {sums}"
            f" FROM {self._relations.sql_name(table)}"
        )
        return _Rows(total, highest, count, checksums)
