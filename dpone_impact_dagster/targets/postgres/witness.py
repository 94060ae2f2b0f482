"""What a PostgreSQL transaction did, from its locks, its row counters and the catalog.

A transaction holds a lock on all that it has changed, so only those tables are compared. That
keeps it cheap, and keeps the work of other sessions out of the result.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.unblocking import unblocked
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.witnessed import WitnessedChange
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.postgres.locked_relations import (
    LOCKED_RELATIONS,
    Locked,
    locked_from,
)
from dpone_impact_dagster.targets.postgres.trigger_bodies import columns_set_by
from dpone_impact_dagster.targets.target import Target
from dpone_impact_dagster.targets.witness import Witness, Writes, differences

_CURSOR = "dpone_impact_witness"
_MAY_REWRITE = (act.AddColumn, act.ChangeType, act.Alteration)
# How many bytes of tables one transaction reads to learn which columns their triggers write.
_TRIGGER_BUDGET = 32 * 2**20
_COUNTERS = (
    "pg_stat_get_xact_tuples_inserted(oid), pg_stat_get_xact_tuples_updated(oid),"
    " pg_stat_get_xact_tuples_deleted(oid)"
)
# A table with its partitions and children. Trigger type 19 is BEFORE UPDATE, FOR EACH ROW.
_FAMILY = f"""
    WITH RECURSIVE family(oid) AS (
        SELECT to_regclass({{name}})::oid
        UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid
    )
    SELECT oid, oid::regclass::text, relfilenode,
           (SELECT json_object_agg(attname, attnum) FROM pg_catalog.pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
           (SELECT json_agg(CASE WHEN lanname = 'plpgsql' THEN prosrc END)
            FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_proc p ON p.oid = tgfoid
            JOIN pg_catalog.pg_language l ON l.oid = prolang
            WHERE tgrelid = c.oid AND tgtype & 19 = 19 AND tgenabled <> 'D'),
           EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
           {_COUNTERS}
    FROM family JOIN pg_catalog.pg_class c USING (oid) WHERE relkind = 'r'
"""
# The older tables that the new ones stand in front of, on the path that a session starts with.
_HIDDEN = """
    WITH path AS (
        SELECT n.oid, nspname, place
        FROM pg_catalog.pg_settings,
             unnest(string_to_array(reset_val, ',')) WITH ORDINALITY p (entry, place)
        JOIN pg_catalog.pg_namespace n
          ON nspname = replace(trim(entry, ' "'), '$user', session_user)
        WHERE name = 'search_path'
    )
    SELECT DISTINCT old.relname, behind.nspname
    FROM pg_catalog.pg_class new JOIN path ahead ON ahead.oid = new.relnamespace
    JOIN path behind ON behind.place > ahead.place
    JOIN pg_catalog.pg_class old ON (old.relname, old.relnamespace) = (new.relname, behind.oid)
    WHERE new.oid = ANY ({new}::oid[]) AND old.oid <> ALL ({new}::oid[])
"""


class _Counts(NamedTuple):
    inserted: int = 0
    updated: int = 0
    deleted: int = 0


class _Member(NamedTuple):
    """A table that holds rows of the one that a step names."""

    sql_name: str
    file: int
    columns: dict[str, int]
    # The columns that its triggers can set in a row being updated, or None if that can be any.
    settable: set[str] | None
    has_triggers: bool
    counts: _Counts


class PostgresWitness(Witness):
    def __init__(self, target: Target) -> None:
        self._target = target
        # A cursor sees the catalog as it is now, and looks at the locks only when it is fetched.
        target.execute(f"DECLARE {_CURSOR} NO SCROLL CURSOR FOR {LOCKED_RELATIONS}")
        # The counters may still hold earlier transactions of this session.
        rows = target.query(
            f"SELECT * FROM (SELECT oid, {_COUNTERS} FROM pg_catalog.pg_class WHERE relkind = 'r')"
            " counts (oid, inserted, updated, deleted) WHERE inserted + updated + deleted > 0"
        )
        self._at_start = {oid: _Counts(*counts) for oid, *counts in rows}
        self._writes: dict[int, Writes] = defaultdict(Writes)
        # Updated rows that the steps' own UPDATEs account for.
        self._explained = Counter[int]()
        # For each table that a step may rewrite: its file then, and whether it held older rows.
        self._before_rewrite: dict[int, tuple[int, bool]] = {}
        self._budget = _TRIGGER_BUDGET

    @contextmanager
    def watching(self, step: Step) -> Iterator[None]:
        actions = list(unblocked(step.actions))
        for table in {action.table for action in actions if isinstance(action, _MAY_REWRITE)}:
            self._note_rows(table)
        updated: dict[TableName, set[str]] = defaultdict(set)
        for update in (action for action in actions if isinstance(action, act.Update)):
            # No column has the empty name, so it stands for any.
            updated[update.table] |= {name.partition(".")[0] for name in update.columns} or {""}
        is_plain = step.sql[:6].upper() == "UPDATE"
        with self._accounting_for(updated, is_plain=is_plain) if updated else nullcontext():
            yield

    def changes(self) -> list[WitnessedChange]:
        target = self._target
        target.execute("SET CONSTRAINTS ALL IMMEDIATE")  # deferred triggers can write too
        before = locked_from(target.query(f"FETCH ALL FROM {_CURSOR}"))
        after = locked_from(target.query(LOCKED_RELATIONS))
        # Without a lock that DDL takes, any difference is another session's doing.
        before = {oid: old for oid, old in before.items() if old.is_altered}
        before |= {oid: new for oid, new in after.items() if not new.is_altered}
        self._count_rows(before, {oid: new for oid, new in after.items() if new.holds_rows})
        found = differences(
            {oid: locked.relation for oid, locked in before.items()},
            {oid: locked.relation for oid, locked in after.items()},
            self._writes,
        )
        return found + self._hidden_by(after.keys() - before.keys())

    def _hidden_by(self, new: Collection[int]) -> list[WitnessedChange]:
        rows = self._target.query(_HIDDEN.format(new=f"ARRAY{sorted(new)}")) if new else ()
        return [WitnessedChange(kind="cutover", table=TableName(*row)) for row in rows]

    def _count_rows(self, before: Mapping[int, Locked], after: Mapping[int, Locked]) -> None:
        rows = self._target.query(
            f"SELECT oid, oid::regclass::text, current_setting('track_counts')::bool, {_COUNTERS}"
            f" FROM unnest(ARRAY{list(after)}::oid[]) AS oid"
        )
        for oid, sql_name, is_counting, *totals in rows:
            counts, writes = self._since_start(oid, *totals), self._writes[oid]
            writes.inserted, writes.deleted = counts.inserted, counts.deleted
            if not is_counting and after[oid].is_written:
                writes.update(None, None)
            elif counts.updated > self._explained[oid]:
                writes.update(None, counts.updated - self._explained[oid])
            if oid in before and before[oid].file != after[oid].file:
                self._explain_new_file(oid, before[oid].file, sql_name, counts)

    def _explain_new_file(self, oid: int, old_file: int, sql_name: str, counts: _Counts) -> None:
        """A rewrite and a TRUNCATE both give a table a new file. Only the rows tell them apart."""
        file_then, had_rows = self._before_rewrite.get(oid, (None, True))
        is_announced = file_then == old_file
        if is_announced and not had_rows:
            return
        if not self._holding_older_rows({oid: (sql_name, counts)}, if_denied=False):
            self._writes[oid].emptied = True
        elif not is_announced:
            self._writes[oid].update(None, None)

    def _note_rows(self, table: TableName) -> None:
        family = {o: m for o, m in self._family(table).items() if o not in self._before_rewrite}
        filled = self._holding_older_rows(
            {oid: (member.sql_name, member.counts) for oid, member in family.items()},
            if_denied=True,
        )
        self._before_rewrite |= {
            oid: (member.file, oid in filled) for oid, member in family.items()
        }

    def _holding_older_rows(
        self, tables: Mapping[int, tuple[str, _Counts]], *, if_denied: bool
    ) -> Collection[int]:
        """Those with more rows than this transaction has added. A TRUNCATE resets its counters."""
        questions = [
            f"SELECT {oid}::oid WHERE (SELECT count(*) FROM"
            f" (SELECT FROM ONLY {name} LIMIT {counts.inserted + 1}) some_rows)"
            f" > {counts.inserted - counts.deleted}"
            for oid, (name, counts) in tables.items()
        ]
        try:
            # `stream` gives its lock back, so the step's own lock is no upgrade.
            rows = self._target.stream(" UNION ALL ".join(questions)) if questions else iter(())
            return {oid for (oid,) in rows}
        except SqlError as error:
            if error.fault is not Fault.DENIED:
                raise
            return tables.keys() if if_denied else ()

    @contextmanager
    def _accounting_for(
        self, updates: Mapping[TableName, set[str]], *, is_plain: bool
    ) -> Iterator[None]:
        """The counters know no columns, so note which rows the step's own UPDATEs wrote."""
        before: dict[int, _Member] = {}
        written: dict[int, set[str]] = defaultdict(set)
        for table, columns in updates.items():
            for oid, member in self._family(table).items():
                before[oid] = member
                written[oid] |= columns
        # Only a plain UPDATE says how many rows it wrote, which gives away any later trigger's.
        suspects = {
            oid: member.settable if is_plain or not member.has_triggers else None
            for oid, member in before.items()
        }
        # A checksum shows other sessions' writes too, so it is asked about as little as can be.
        checked = {
            oid: [n for n in before[oid].columns if names is None or n in names - written[oid]]
            for oid, names in suspects.items()
        }
        sums = {oid: self._checksums(before[oid], names) for oid, names in checked.items() if names}
        yield
        reported = self._target.row_count
        after = {oid: member for table in updates for oid, member in self._family(table).items()}
        updated = {
            oid: rows
            for oid in before.keys() & after.keys()
            if (rows := after[oid].counts.updated - before[oid].counts.updated) > 0
        }
        if is_plain and reported is not None and sum(updated.values()) > reported:
            return  # something that it set off has updated the same table
        for oid, rows in updated.items():
            if oid in sums:
                old = sums[oid]
                if old and (new := self._checksums(after[oid], checked[oid])):
                    written[oid] |= {name for name in new if old[name] != new[name]}
                elif suspects[oid] is None:
                    continue
                else:
                    written[oid].update(checked[oid])
            self._explained[oid] += rows
            numbers = before[oid].columns | after[oid].columns
            for name in sorted(written[oid]):
                self._writes[oid].update(numbers.get(name), rows)

    def _checksums(self, member: _Member, names: list[str]) -> dict[str, object] | None:
        """Of each column, or None for a table that is too large to read for this."""
        target = self._target
        [(size,)] = target.query(
            f"SELECT pg_table_size({target.dialect.literal(member.sql_name)}::regclass)"
        )
        if size > self._budget:
            return None
        self._budget -= size
        names = [name for name in names if name in member.columns]
        sums = (f"sum({target.row_hash([target.dialect.quote(name)])})" for name in names)
        [row] = list(target.stream(f"SELECT {', '.join(sums)} FROM ONLY {member.sql_name}"))
        return dict(zip(names, row, strict=True))

    def _family(self, table: TableName) -> dict[int, _Member]:
        dialect = self._target.dialect
        name = dialect.literal(dialect.quote_table(TableName(table.name, table.schema)))
        family = {}
        for row in self._target.query(_FAMILY.format(name=name)):
            oid, sql_name, file, columns, bodies, has_triggers, *totals = row
            counts = self._since_start(oid, *totals)
            settable = self._set_by(bodies or (), columns or {})
            family[oid] = _Member(sql_name, file, columns or {}, settable, has_triggers, counts)
        return family

    def _set_by(self, bodies: Iterable[str | None], columns: Collection[str]) -> set[str] | None:
        found: set[str] = set()
        for body in bodies:
            names = columns_set_by(body, self._target.dialect) if body else None
            if names is None or not names.issubset(columns):
                return None
            found |= names
        return found

    def _since_start(self, oid: int, *totals: int) -> _Counts:
        start = self._at_start.get(oid, _Counts())
        return _Counts(*(now - then for now, then in zip(totals, start, strict=True)))
