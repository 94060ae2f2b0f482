"""The tables, indexes, functions and hooks that one source knows of."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background.hooks import Hook
from dpone_impact_dagster.changes.parsing import parse_routine
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.tables import TableName

RELATION = "relation"


@dataclass(eq=False)
class Known:
    name: TableName
    # `relation`, `index`, `function`, `type` and so on.
    kind: str


@dataclass(eq=False)
class KnownTable(Known):
    kind: str = RELATION
    # False only of a view that is known to store nothing itself.
    holds_rows: bool = True
    engine: str = ""
    has_ttl: bool = False
    # Each column's type, or an empty string. With `lists_columns`, it has no others.
    columns: dict[str, str] = field(default_factory=dict)
    lists_columns: bool = False
    # The columns that it did not have at first, and those that a foreign key can point to.
    added: set[str] = field(default_factory=set)
    keys: set[str] = field(default_factory=set)


@dataclass(eq=False, kw_only=True)
class KnownIndex(Known):
    kind: str = "index"
    table: TableName
    unique: bool
    # Made without IF NOT EXISTS, by a statement that is sure to run.
    is_new: bool = False


@dataclass(eq=False, kw_only=True)
class KnownRoutine(Known):
    kind: str = "function"
    dialect: Dialect
    arguments: str = ""
    language: str = ""
    body: str = ""
    has_own_path: bool = False
    # The catalog says that it is not volatile, so the engine does not let it write.
    only_reads: bool = False

    @property
    def signature(self) -> str:
        return " ".join(self.arguments.lower().split())

    @cached_property
    def code(self) -> act.Unknown:
        return parse_routine(self.body, self.language, self.dialect)


class Inventory:
    """`lists` holds the kinds of which it has every one, as only a catalog does."""

    def __init__(self, dialect: Dialect, lists: Iterable[str] = ()) -> None:
        self.dialect, self.lists = dialect, frozenset(lists)
        # Words of statements that could not be read, any of which may name what they made.
        self.rumours: set[str] = set()
        # The database holds things that did not come from this source.
        self.has_gaps = False
        # The functions that PostgreSQL runs around a statement with CONCURRENTLY.
        self.event_triggers: tuple[TableName, ...] = ()
        self._entries: dict[str, list[Known]] = defaultdict(list)
        self._hooks: dict[str, dict[Hook, None]] = defaultdict(dict)
        self._places: set[TableName] = set()

    def add(self, entry: Known) -> None:
        self._entries[entry.name.name.casefold()].append(entry)
        if entry.kind == RELATION:
            self._places.add(TableName("*", entry.name.schema, entry.name.database))

    def remove(self, entry: Known) -> None:
        self._entries[entry.name.name.casefold()].remove(entry)

    def like(self, kind: str, name: TableName) -> list[Known]:
        """All that the name may mean."""
        entries = self._entries.get(name.name.casefold(), ())
        return [entry for entry in entries if entry.kind == kind and entry.name.may_be(name)]

    def named(self, kind: str, name: TableName) -> list[Known]:
        """What the name surely means. In a catalog, that is one of all that it may mean."""
        entries = self.like(kind, name)
        return entries if kind in self.lists else [e for e in entries if self.same(e.name, name)]

    def same(self, one: TableName, other: TableName) -> bool:
        default = self.dialect.default_schema
        schemas = {one.schema or default, other.schema or default}
        return one.name == other.name and len(schemas) == 1 and one.may_be(other)

    def may_hold(self, kind: str, name: TableName) -> bool:
        return bool(self.like(kind, name)) or name.name.casefold() in self.rumours

    def reaches(self, name: TableName) -> bool:
        """Whether it knows the place where such a name would be."""
        if self.lists:
            return not name.database or name.database in {p.database for p in self._places}
        return any(
            self.same(place, TableName("*", name.schema, name.database)) for place in self._places
        )

    def hook(self, hooks: Iterable[Hook]) -> None:
        for hook in hooks:
            self._hooks[hook.table.name.casefold()][hook] = None

    def unhook(self, hooks: Iterable[Hook]) -> None:
        for hook in list(hooks):
            del self._hooks[hook.table.name.casefold()][hook]

    def hooks_on(self, table: TableName) -> list[Hook]:
        return [h for h in self._hooks.get(table.name.casefold(), ()) if h.table.may_be(table)]

    @property
    def hooks(self) -> list[Hook]:
        return [hook for hooks in self._hooks.values() for hook in hooks]
