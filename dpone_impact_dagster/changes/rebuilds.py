"""Finding where a migration builds a new table to take the name of an old one."""

from collections.abc import Iterator
from dataclasses import dataclass

from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.timeline import Relation, Timeline
from dpone_impact_dagster.model.tables import TableName


@dataclass(frozen=True, eq=False)
class Rebuild:
    old: Relation
    new: Relation
    # The name that readers know.
    table: TableName
    # The steps that copy from the old table into the new one.
    fills: tuple[Step, ...]
    # The first step after those that takes the old table's name away.
    cutover: Step

    @property
    def source(self) -> TableName:
        return self.old.name_at(self.cutover) or self.table

    @property
    def shadow(self) -> TableName:
        return self.new.name_at(self.cutover) or self.table


@dataclass(frozen=True, eq=False)
class Backfill:
    """A step that copies the rows of `table`, or of a copy of it, into its replacement."""

    table: TableName
    source: Relation
    new: Relation
    step: Step


def rebuilds_in(timeline: Timeline) -> Iterator[Rebuild]:
    for table, old, new in _replacements(timeline):
        fills = new.fills_from(old)
        later = [step for step in old.moves if fills and step.number >= fills[-1].number]
        if later:
            yield Rebuild(old, new, table, fills, later[0])


def backfills_in(timeline: Timeline) -> Iterator[Backfill]:
    for table, old, new in _replacements(timeline):
        copies = [
            relation
            for relation in timeline.relations
            if relation not in (old, new) and relation.fills_from(old)
        ]
        for source in (old, *copies):
            yield from (Backfill(table, source, new, step) for step in new.fills_from(source))


def _replacements(timeline: Timeline) -> Iterator[tuple[TableName, Relation, Relation]]:
    """Each name that ends on another table than it began on, with the two tables."""
    for old in timeline.relations:
        table = old.first_name
        if old.moves and not old.created:
            successors = (
                new for new in timeline.relations if new is not old and new.names[-1][1] == table
            )
            yield from ((table, old, new) for new in successors)
