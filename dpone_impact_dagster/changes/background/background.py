"""What the sources together prove. Any one of them is enough to show that a thing may be there."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dpone_impact_dagster.changes.actions import Event
from dpone_impact_dagster.changes.background.hooks import Hook
from dpone_impact_dagster.changes.background.inventory import (
    RELATION,
    Inventory,
    KnownIndex,
    KnownRoutine,
    KnownTable,
)
from dpone_impact_dagster.model.tables import TableName


@dataclass(kw_only=True)
class Background:
    """Each source is loaded when a statement first asks, so that most plans read neither."""

    load_earlier: Callable[[], Sequence[Inventory]] = tuple
    # A quicker look, which finds at least the hooks on a table or the unique indexes of a name.
    glance_at_earlier: Callable[[str], Inventory] | None = None
    load_catalogs: Callable[[], Sequence[Inventory]] = tuple
    # Apply will ask the live catalog before it runs anything. Only then is a name taken as free.
    is_verified: bool = False
    # The file may have run before in another form, which the earlier files do not show.
    runs_again: bool = False
    # Each statement may be committed by itself, unless the script opens a transaction.
    autocommit: bool = False
    # False to leave the triggers and functions of a catalog to the check before each commit.
    reads_stored_code: bool = True

    @cached_property
    def _earlier(self) -> Sequence[Inventory]:
        return self.load_earlier()

    @cached_property
    def _catalogs(self) -> Sequence[Inventory]:
        return self.load_catalogs()

    @property
    def _sources(self) -> list[Inventory]:
        return [*self._earlier, *self._catalogs]

    @property
    def _with_code(self) -> Sequence[Inventory]:
        return self._sources if self.reads_stored_code else self._earlier

    @property
    def event_triggers(self) -> list[TableName]:
        return [function for catalog in self._catalogs for function in catalog.event_triggers]

    def lacks(self, kind: str, name: TableName, *, with_rows: bool = False) -> bool:
        """Whether nothing has the name. Where rows could be lost, it takes a catalog to say so."""
        if not self.is_verified or any(source.may_hold(kind, name) for source in self._sources):
            return False
        if any(kind in catalog.lists and catalog.reaches(name) for catalog in self._catalogs):
            return True
        if with_rows or self.runs_again:
            return False
        return any(files.reaches(name) and not files.has_gaps for files in self._earlier)

    def knows(self, tables: Iterable[TableName]) -> bool:
        return all(any(s.may_hold(RELATION, table) for s in self._sources) for table in tables)

    def has(self, kind: str, name: TableName) -> bool:
        return any(source.named(kind, name) for source in self._sources)

    def lacks_column(self, name: TableName, column: str) -> bool:
        if not self.is_verified or self.runs_again:
            return False
        tables = self.tables(name)
        return (
            any(table.lists_columns for table in self.tables(name, surely=True))
            and not any(column in table.columns for table in tables)
            and not any(column.casefold() in source.rumours for source in self._sources)
        )

    def holds_no_rows(self, name: TableName) -> bool:
        is_known = bool(self.tables(name, surely=True))
        return is_known and not any(table.holds_rows for table in self.tables(name))

    def tables(self, name: TableName, *, surely: bool = False) -> list[KnownTable]:
        found = (
            s.named(RELATION, name) if surely else s.like(RELATION, name) for s in self._sources
        )
        return [table for tables in found for table in tables if isinstance(table, KnownTable)]

    def unique_indexes(self, name: TableName) -> list[KnownIndex]:
        glance = self.glance_at_earlier
        earlier = self._earlier if not glance or _unique(glance(name.name), name) else ()
        return [index for source in (*earlier, *self._catalogs) for index in _unique(source, name)]

    def routines(self, name: TableName) -> list[KnownRoutine]:
        found = (routine for s in self._with_code for routine in s.named("function", name))
        return [routine for routine in found if isinstance(routine, KnownRoutine)]

    def hooks_on(self, table: TableName, event: Event) -> list[Hook]:
        def within(source: Inventory) -> list[Hook]:
            return [hook for hook in source.hooks_on(table) if event in hook.events]

        glance = self.glance_at_earlier
        earlier = self._earlier if not glance or within(glance(table.name)) else ()
        catalogs = self._catalogs if self.reads_stored_code else ()
        return [hook for source in (*earlier, *catalogs) for hook in within(source)]


def _unique(source: Inventory, name: TableName) -> list[KnownIndex]:
    return [i for i in source.like("index", name) if isinstance(i, KnownIndex) and i.unique]
