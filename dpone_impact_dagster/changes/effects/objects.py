"""The net effect of a migration on what is no table: types, functions, sequences, indexes."""

import dataclasses
from collections.abc import Iterator

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import Background, Inventory
from dpone_impact_dagster.changes.background.inventory import RELATION, KnownIndex
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.parsing.functions import call_of, is_built_in
from dpone_impact_dagster.changes.search_path import SearchPath
from dpone_impact_dagster.model.tables import TableName


class ObjectHistory:
    """An object that the migration makes is its own. `own` holds all that it has made."""

    def __init__(
        self, background: Background, own: Inventory, path: SearchPath, journal: Journal
    ) -> None:
        self._background, self._own, self._path, self._journal = background, own, path, journal
        self._made: set[str] = set()
        # The journal's entry for each DROP IF EXISTS that is known to find nothing.
        self._idle_drops: dict[str, int] = {}
        self._dropped_keys: list[tuple[str, TableName]] = []

    def forget(self) -> None:
        self._made.clear()
        self._idle_drops.clear()

    def judge(self, action: act.ObjectChange) -> list[act.Action]:
        """Record it, and return what it amounts to besides."""
        journal, subject = self._journal, action.subject
        if action.kind == "index" and action.name:
            return list(self._on_index(action, action.name))
        if action.verb in ("create", "replace"):
            journal.cancel(self._idle_drops.pop(subject, None))
        # Only a catalog's list of functions lets apply check that the name was free.
        is_new = action.verb == "replace" and action.kind == "function" and self._is_absent(action)
        if is_new:
            journal.add("create_object", None, detail=subject)
        elif self._takes_calls(action):
            journal.add("alter_object", None, detail=subject)
        elif action.cascade or subject not in self._made:
            entry = journal.add(action.rule, None, detail=subject)
            is_idle = (action.verb, action.rule) == ("drop if exists", "drop_object")
            if is_idle and self._is_absent(action):
                self._idle_drops[subject] = entry
        if is_new or (action.proves_new and journal.is_certain):
            self._made.add(subject)
        elif action.rule in ("drop_object", "destroy_object", "rename_object"):
            self._made.discard(subject)
        return list(self._overloads(action))

    def note_dropped(self, key: act.DropConstraint) -> None:
        self._dropped_keys.append((key.name, self._path.qualify(key.table)))

    def _older_unique(self, name: TableName) -> Iterator[KnownIndex]:
        """A key's own index goes with it, so a later DROP INDEX IF EXISTS of it adds nothing."""
        for index in self._background.unique_indexes(name):
            tables = (table for key, table in self._dropped_keys if key == index.name.name)
            if not any(self._own.same(table, index.table) for table in tables):
                yield index

    def _is_absent(self, action: act.ObjectChange) -> bool:
        if not action.name or self._own.dialect.engine != "postgres":
            return False
        return all(
            not self._own.may_hold(action.kind, name) and self._background.lacks(action.kind, name)
            for name in self._path.candidates(action.name)
        )

    def _takes_calls(self, action: act.ObjectChange) -> bool:
        """A new overload can take the calls of an older function, or make them ambiguous."""
        if not (isinstance(action, act.CreateRoutine) and action.name and action.verb == "create"):
            return False
        return self._background.has(action.kind, self._path.qualify(action.name))

    def _overloads(self, action: act.ObjectChange) -> Iterator[act.Action]:
        """One with a built-in's name runs where no call of it is seen, so it counts as run."""
        name = action.name if isinstance(action, act.CreateRoutine) else action.renamed_to
        is_postgres = self._own.dialect.engine == "postgres"
        if name and action.kind == "function" and is_postgres and is_built_in(name, "postgres"):
            yield call_of(name)

    def _on_index(self, action: act.ObjectChange, name: TableName) -> Iterator[act.Action]:
        places = self._path.candidates(name)
        indexes = [i for place in places for i in self._own.like("index", place)]
        unique = [index for index in indexes if isinstance(index, KnownIndex) and index.unique]
        if len(places) == 1 and any(self._is_new(index, places[0]) for index in unique):
            unique = []
        elif action.verb != "alter" or action.renamed_to:
            unique += (i for place in places for i in self._older_unique(place))
        if action.renamed_to:
            # PostgreSQL lets ALTER INDEX rename a table too.
            if not (indexes or unique) and any(map(self._is_table, places)):
                yield act.RenameTable(name, action.renamed_to)
                return
            to = self._path.qualify(action.renamed_to)
            for index in unique:
                self._own.add(dataclasses.replace(index, name=to, is_new=False))
        elif action.verb != "alter" and unique:
            tables: list[TableName] = []
            for index in unique:
                if not any(map(index.table.may_be, tables)):
                    tables.append(index.table)
                    yield act.Alteration(index.table, "drop_unique_index", detail=action.subject)
            if action.rule == "tune_object":
                return
        self._journal.add(action.rule, None, detail=action.subject)

    def _is_new(self, index: KnownIndex, name: TableName) -> bool:
        """The script's CREATE would have failed if the name had been taken."""
        return index.is_new and index.name == name and self._own.dialect.engine == "postgres"

    def _is_table(self, name: TableName) -> bool:
        return bool(self._own.like(RELATION, name) or self._background.tables(name))
