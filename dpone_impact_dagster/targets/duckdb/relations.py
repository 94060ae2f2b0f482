"""DuckDB's tables and views through one transaction, each under an identity that a rename keeps.

An oid will not do: before DuckDB 2.0, every ALTER gives a table a new one.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

import duckdb

from dpone_impact_dagster.changes.steps import Step, words_in
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.targets.target import Target
from dpone_impact_dagster.targets.witness import Constraint, Relation

_CATALOG = """
    SELECT 'table', table_name, schema_name, database_name, table_oid, '' FROM duckdb_tables()
    UNION ALL
    SELECT 'view', view_name, schema_name, database_name, view_oid, '' FROM duckdb_views()
    WHERE NOT internal
    UNION ALL
    SELECT 'key', table_name, schema_name, database_name, 0, expressions::VARCHAR
    FROM duckdb_indexes() WHERE is_unique
"""
if int(duckdb.__version__.partition(".")[0]) >= 2:
    _CATALOG += "UNION ALL SELECT 'trigger', table_name, '', '', 0, sql FROM duckdb_triggers()"
# A table's name, schema and database. Thousands of these are cheaper than as many `TableName`s.
_Place = tuple[str, str, str]


class Relations:
    def __init__(self, target: Target) -> None:
        self._target, self._numbers = target, count(1)
        # Not `current_database()`, which a migration's USE moves.
        self._database = target.ledger_table().database
        self._is_stale = False
        self._places: dict[int, _Place] = {}
        self._oids: dict[int, int] = {}
        self._views: set[int] = set()
        self._keys: dict[_Place, set[Constraint]] = {}
        # The words of each trigger, with the name of its table.
        self._triggers: list[tuple[str, frozenset[str]]] = []
        # Only of the tables that were asked about: as they were at first, and as they are.
        self._first_columns: dict[int, dict[int, Column]] = {}
        self._columns: dict[int, dict[int, Column]] = {}
        self._read()
        self._first_places, self._first_keys = self._places, self._keys

    @contextmanager
    def following(self, step: Step, keys: Sequence[str]) -> Iterator[None]:
        """Keep track through a step that may be DDL."""
        alters = "ALTER" in keys
        removes = not alters and ("DROP" in keys or keys[:3] == ["CREATE", "OR", "REPLACE"])
        renames = alters and "RENAME" in keys and "COLUMN" not in keys
        altered = {t: self.columns(t) for t in (self.tables_named(step.words) if alters else ())}
        if removes or renames:
            self._refresh()
        yield
        if removes:
            self._read(replaced={t.name.casefold() for t in step.written_tables} or step.words)
        elif renames:
            self._read(renames=True)
        elif not (alters or step.changes_nothing):
            self._is_stale = True
        for table, old in altered.items():
            if table in self._places:
                self._columns[table] = self._renumbered(old, self._described(table))

    def before_and_after(
        self, written: Collection[int]
    ) -> tuple[dict[int, Relation], dict[int, Relation]]:
        """Of the `written` tables, and of all that may differ."""
        self._refresh()
        tables = {*written, *self._columns}
        tables |= {table for table, _ in self._first_places.items() ^ self._places.items()}
        tables |= {
            table
            for table, place in self._places.items()
            if self._keys.get(place) != self._first_keys.get(place)
        }
        return (
            self._relations(tables, self._first_places, self._first_keys, self._first_columns),
            self._relations(tables, self._places, self._keys, self._columns),
        )

    def exists(self, table: int) -> bool:
        self._refresh()
        return table in self._places

    def tables_named(self, words: Collection[str]) -> list[int]:
        self._refresh()
        named = (table for table, place in self._places.items() if place[0].casefold() in words)
        return [table for table in named if table not in self._views]

    def identity_of(self, name: TableName) -> int | None:
        candidates = self.tables_named({name.name.casefold()})
        if len(candidates) > 1:
            meant = self._target.locate(name)
            candidates = [t for t in candidates if TableName(*self._places[t]).may_be(meant)]
        return candidates[0] if len(candidates) == 1 else None

    def triggers_on(self, words: Collection[str]) -> list[frozenset[str]]:
        self._refresh()
        return [its_words for table, its_words in self._triggers if table in words]

    def sql_name(self, table: int) -> str:
        return self._target.dialect.quote_table(TableName(*self._places[table]))

    def columns(self, table: int) -> dict[int, Column]:
        if table not in self._columns:
            described = {next(self._numbers): column for column in self._described(table)}
            self._first_columns[table] = self._columns[table] = described
        return self._columns[table]

    def _described(self, table: int) -> list[Column]:
        rows = self._target.query(f"DESCRIBE {self.sql_name(table)}")
        return [Column(name, type_, nullable == "YES") for name, type_, nullable, *_ in rows]

    def _renumbered(self, old: dict[int, Column], new: list[Column]) -> dict[int, Column]:
        """One ALTER either keeps every column in its place, or adds or drops some."""
        if len(old) == len(new):
            return dict(zip(old, new, strict=True))
        numbers = {column.name: number for number, column in old.items()}
        return {numbers.get(column.name) or next(self._numbers): column for column in new}

    def _refresh(self) -> None:
        if self._is_stale:
            self._read()

    def _read(self, replaced: Collection[str] = (), *, renames: bool = False) -> None:
        """A name keeps its identity, unless it is among `replaced` and has a new oid."""
        rows, dialect = self._target.query(_CATALOG), self._target.dialect
        found = {row[1:4]: row for row in rows if row[0] in ("table", "view")}
        known = {place: table for table, place in self._places.items()}
        gone, come = known.keys() - found.keys(), found.keys() - known.keys()
        if renames and len(gone) == len(come) == 1:
            known[come.pop()] = known[gone.pop()]
        self._places, self._keys, self._triggers, self._is_stale = {}, {}, [], False
        for place, (kind, name, _, _, oid, _) in found.items():
            table = known.get(place)
            if not table or (oid != self._oids[table] and name.casefold() in replaced):
                table = next(self._numbers)
            self._places[table], self._oids[table] = place, oid
            if kind == "view":
                self._views.add(table)
        for kind, name, schema, database, _, sql in rows:
            if kind == "key":
                key = Constraint("a unique key", (), sql)
                self._keys.setdefault((name, schema, database), set()).add(key)
            elif kind == "trigger":
                self._triggers.append((name.casefold(), words_in(sql, dialect)))

    def _relations(
        self,
        tables: Collection[int],
        places: dict[int, _Place],
        keys: dict[_Place, set[Constraint]],
        columns: dict[int, dict[int, Column]],
    ) -> dict[int, Relation]:
        return {
            table: Relation(
                name=TableName(name, schema, "" if database == self._database else database),
                is_view=table in self._views,
                columns=columns.get(table, {}),
                constraints=frozenset(keys.get((name, schema, database), ())),
            )
            for table, (name, schema, database) in places.items()
            if table in tables and database != "temp"
        }
