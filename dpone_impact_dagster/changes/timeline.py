"""A migration's one timeline: each table, through the names that the steps give it.

`effects` judges the steps as it moves along it. Apply asks it what a later step will find.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.effects.columns import ColumnHistory
from dpone_impact_dagster.changes.steps import WRITES, Step
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName


@dataclass(eq=False)
class Relation:
    """A table, a view or a schema, through all its renames."""

    # The name that consumers know it by. None while it is the script's own.
    known_as: TableName | None
    # Each name with the step that gave it. The first has no step if it was there already.
    names: list[tuple[Step | None, TableName | None]] = field(default_factory=list)
    # What was done to it, other than to its name.
    log: list[tuple[Step, act.TableAction]] = field(default_factory=list)
    # Of one that a step creates: how, and from which table.
    definition: act.CreateTable | None = None
    model: "Relation | None" = None
    # What may have had its name before, which IF NOT EXISTS would keep.
    occupant: "Relation | None" = None
    # For `effects`: its columns, the journal's entry for its creation or its rename, and the name
    # that it lost in a cutover.
    columns: ColumnHistory = field(default_factory=ColumnHistory)
    entry: int | None = None
    retired_from: TableName | None = None
    # Made by a name with no schema, along a path that does not say where: that path's meaning.
    made_under: object = None
    # Made with IF NOT EXISTS: it is new if nothing had any of these names before the script.
    new_unless: list[TableName] = field(default_factory=list)

    @property
    def first_name(self) -> TableName:
        return self.names[0][1] or TableName("")

    @property
    def created(self) -> Step | None:
        return self.names[0][0]

    @property
    def moves(self) -> list[Step]:
        """The steps that rename, exchange or drop it."""
        return list(dict.fromkeys(step for step, _ in self.names[1:] if step))

    @property
    def dropped(self) -> Step | None:
        step, name = self.names[-1]
        return None if name else step

    @property
    def writes(self) -> list[Step]:
        """The steps that put rows into it, or change its rows."""
        made = self.definition
        filled = (
            [self.created] if self.created and made and made.query and made.kind == "table" else []
        )
        return list(dict.fromkeys(filled + [step for step, a in self.log if isinstance(a, WRITES)]))

    def name_at(self, step: Step) -> TableName | None:
        """Its name just before the step."""
        given = (name for by, name in reversed(self.names) if not by or by.number < step.number)
        return next(given, None)

    def fills_from(self, source: "Relation") -> tuple[Step, ...]:
        return tuple(
            step
            for step in self.writes
            if step.does(act.Insert, act.CreateTable)
            and (name := source.name_at(step))
            and step.mentions(name)
        )


class Timeline:
    """A name that the script has not yet settled stands for a table that consumers may know."""

    def __init__(self) -> None:
        # The step that is being followed.
        self.step: Step | None = None
        self.relations: list[Relation] = []
        # None marks a name that is known to be free.
        self._relations: dict[TableName, Relation | None] = {}
        self._temporary: dict[TableName, Relation] = {}

    @classmethod
    def of(cls, steps: Iterable[Step]) -> "Timeline":
        """As the steps are written, where every one of them runs."""
        timeline = cls()
        for step in steps:
            timeline.step = step
            for action in step.each(act.TableAction):
                timeline._follow(step, action)
        return timeline

    def get(self, name: TableName) -> Relation:
        """Where a name seemed free, the engine knows better than we do."""
        if (relation := self._relations.get(name)) is None:
            relation = self._relations[name] = Relation(name, names=[(None, name)])
            self.relations.append(relation)
        return relation

    def find(self, name: TableName) -> Relation | None:
        return self._relations.get(name)

    def _follow(self, step: Step, action: act.TableAction) -> None:
        name = step.full(action.table)
        match action:
            case act.CreateTable():
                model = self.get(step.full(action.like)) if action.like else None
                occupant = None if self.is_free(name) else self.get(name)
                if action.replace and action.query:
                    self.put(name, None)
                self.put(name, Relation(None, definition=action, model=model, occupant=occupant))
            case act.DropTable() | act.RenameTable():
                relation = self.get(name)
                self.put(name, None)
                if isinstance(action, act.RenameTable):
                    self.put(step.full(action.to), relation)
            case act.ExchangeTables():
                first, second = self.get(name), self.get(step.full(action.other))
                self.put(name, second)
                self.put(step.full(action.other), first)
            case _:
                self.get(name).log.append((step, action))

    def put(self, name: TableName, relation: Relation | None) -> None:
        """Give a relation the name, or with None take the name away."""
        if relation and not relation.names:
            self.relations.append(relation)
        if named := relation or self._relations.get(name):
            named.names.append((self.step, name if relation else None))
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
        return self._temporary.get(name)

    def put_temporary(self, name: TableName, relation: Relation | None) -> None:
        self._temporary.pop(name, None)
        if relation:
            self._temporary[name] = relation

    def end_transaction(self) -> None:
        for name, relation in list(self._temporary.items()):
            if relation.definition and relation.definition.until_commit:
                del self._temporary[name]

    def end_session(self) -> None:
        self._temporary.clear()


def _containers(name: TableName) -> list[TableName]:
    return [
        replace(name, name=EVERY_TABLE),
        *([TableName(EVERY_TABLE, database=name.database)] if name.database else []),
    ]
