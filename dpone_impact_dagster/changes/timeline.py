"""Which table a name stands for, as a script creates, renames and drops them."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from dpone_impact_dagster.changes.actions import (
    Action,
    CreateTable,
    TableAction,
    Transaction,
    UseSchema,
)
from dpone_impact_dagster.changes.effects.columns import ColumnHistory
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName


@dataclass(eq=False)
class Relation:
    """A table, a view or a schema, through all its renames."""

    # The name that consumers know it by. None while it is the script's own.
    known_as: TableName | None
    columns: ColumnHistory = field(default_factory=ColumnHistory)
    # The journal's entry for its creation or its rename.
    entry: int | None = None
    # The name that it lost in a cutover.
    retired_from: TableName | None = None
    # Of the script's own: how it was made, from which table, and what was done to it since.
    definition: CreateTable | None = None
    model: "Relation | None" = None
    log: list[TableAction] = field(default_factory=list)


class SearchPath:
    """Where unqualified names are looked up."""

    def __init__(self) -> None:
        self._session: tuple[TableName, ...] = ()
        self._local: tuple[TableName, ...] | None = None

    def follow(self, action: Action) -> None:
        if isinstance(action, Transaction) and action.verb in ("commit", "rollback"):
            self._local = None
        elif isinstance(action, UseSchema):
            database = self._session[0].database if self._session else ""
            path = tuple(replace(s, database=s.database or database) for s in action.path)
            self._local = path if action.local else None
            self._session = self._session if action.local else path

    def candidates(self, table: TableName) -> list[TableName]:
        """Each table that the name can mean, the likeliest first."""
        path = (self._session if self._local is None else self._local) or [TableName("")]
        if table.schema or table.name == EVERY_TABLE:
            return [replace(table, database=table.database or path[0].database)]
        return [replace(schema, name=table.name) for schema in path]

    def qualify(self, table: TableName) -> TableName:
        return self.candidates(table)[0]


class Namespace:
    """A name that the script has not yet settled stands for a table that consumers may know."""

    def __init__(self) -> None:
        # None marks a name that is known to be free.
        self._relations: dict[TableName, Relation | None] = {}
        self._temporary: dict[TableName, Relation] = {}

    def get(self, name: TableName) -> Relation:
        """Where a name seemed free, the engine knows better than we do."""
        relation = self._relations.get(name) or Relation(name)
        self._relations[name] = relation
        return relation

    def put(self, name: TableName, relation: Relation | None) -> None:
        self._relations[name] = relation
        if not relation or relation.known_as:
            for inner in self.within(name):
                del self._relations[inner]
        if relation and relation.known_as:
            # Its schema now holds something that is not the script's own.
            for schema in _containers(name):
                if holder := self._relations.get(schema):
                    holder.known_as = holder.known_as or schema

    def within(self, name: TableName) -> dict[TableName, Relation | None]:
        """What the script has settled inside a schema. A table has nothing inside it."""
        if name.name != EVERY_TABLE:
            return {}
        return {
            n: relation for n, relation in self._relations.items() if n != name and name.may_be(n)
        }

    def is_free(self, name: TableName) -> bool:
        if name in self._relations:
            return self._relations[name] is None
        holders = (self._relations.get(schema) for schema in _containers(name))
        return any(holder and not holder.known_as for holder in holders)

    def temporary(self, name: TableName) -> Relation | None:
        return self._temporary.get(_bare(name))

    def put_temporary(self, name: TableName, relation: Relation | None) -> None:
        self._temporary.pop(_bare(name), None)
        if relation:
            self._temporary[_bare(name)] = relation

    def end_transaction(self) -> None:
        for name, relation in list(self._temporary.items()):
            if relation.definition and relation.definition.until_commit:
                del self._temporary[name]

    def end_session(self) -> None:
        self._temporary.clear()


def _bare(name: TableName) -> TableName:
    return TableName(name.name) if name.schema in ("temp", "pg_temp") else name


def _containers(name: TableName) -> list[TableName]:
    return [
        replace(name, name=EVERY_TABLE),
        *([TableName(EVERY_TABLE, database=name.database)] if name.database else []),
    ]
