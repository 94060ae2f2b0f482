"""Which table of the snapshot a name means, as a migration renames and drops them."""

from collections import defaultdict

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName


class Whereabouts:
    """A table is known throughout by its name in the snapshot."""

    def __init__(self, catalog: Snapshot) -> None:
        # By name, and then by schema.
        self._named: dict[str, dict[str, TableName]] = defaultdict(dict)
        for read in catalog.tables:
            self._named[read.table.name][read.table.schema] = read.table

    def find(self, step: Step, name: TableName) -> list[TableName]:
        """One table, none, or all of a schema."""
        schema = step.full(name).schema
        if name.name == EVERY_TABLE:
            return [places[schema] for places in self._named.values() if schema in places]
        places = self._named[name.name]
        if not name.schema and schema not in places:
            schema = next(iter(places)) if len(places) == 1 else "public"
        return [places[schema]] if schema in places else []

    def follow(self, step: Step, action: act.Action) -> None:
        if not isinstance(action, act.DropTable | act.RenameTable):
            return
        moving = self.find(step, action.table)
        names = list(self._named) if action.table.name == EVERY_TABLE else [action.table.name]
        for name in names:
            for schema, table in list(self._named[name].items()):
                if table in moving:
                    del self._named[name][schema]
                    if isinstance(action, act.RenameTable):
                        new = name if action.to.name == EVERY_TABLE else action.to.name
                        self._named[new][action.to.schema or schema] = table


def shown(table: TableName) -> str:
    return f"{table.schema}.{table.name}"


def says(step: Step, *words: str) -> bool:
    return step.words.issuperset(word.casefold() for word in words)
