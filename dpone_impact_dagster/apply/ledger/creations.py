"""The tables and columns that a migration has made so far, under the names that they now have."""

from collections.abc import Iterable, Mapping, Sequence

from dpone_impact_dagster.apply.ledger import events
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.witnessed import WitnessedChange

_LEAVES_ITS_NAME = ("drop_table", "drop_view", "drop_partition", "rename_table", "cutover")
_REPLACES = ("replace_table", "replace_view")


class Creations:
    """What a later transaction does to these is no harm to what existed before the migration."""

    def __init__(self, steps_done: Mapping[int, events.Done], steps: Iterable[Step]) -> None:
        # A table has the column None.
        self._made: set[tuple[TableName, str | None]] = set()
        # Names that older tables have left. One of ours that takes it takes over their readers.
        self._public: set[TableName] = set()
        by_number = {step.number: step for step in steps}
        for number, done in sorted(steps_done.items()):
            if done.changes is not None:
                self._follow(done.changes)
            elif number in by_number:
                self._follow(list(_as_written(by_number[number], done)))

    def owns(self, change: WitnessedChange) -> bool:
        return not self._made.isdisjoint({(change.table, None), (change.table, change.column)})

    def _follow(self, changes: Sequence[WitnessedChange]) -> None:
        """The changes of one transaction all name things as they were at its start."""
        leaving = [c for c in changes if c.kind in (*_LEAVES_ITS_NAME, *_REPLACES)]
        self._public |= {c.table for c in leaving if (c.table, None) not in self._made}
        moved = {change.table: change.renamed_to for change in leaving}
        ours = [c for c in changes if (c.table, c.column) in self._made and c.column]
        made = self._made - {
            (c.table, c.column) for c in ours if c.kind in ("drop_column", "rename_column")
        }
        made |= {(c.table, c.detail) for c in ours if c.kind == "rename_column"}
        made |= {(c.table, c.column) for c in changes if c.kind == "add_column"}
        made = {(now, column) for table, column in made if (now := moved.get(table, table))}
        made |= {(c.table, None) for c in changes if c.kind == "create_table"}
        self._made = made - {(table, None) for table in self._public}


def _as_written(step: Step, done: events.Done) -> Iterable[WitnessedChange]:
    """For a step that ran outside a transaction, or under a release that had no witness."""
    for created in done.created:
        yield WitnessedChange(kind="create_table", table=created.table)
    for action in step.each(act.TableAction):
        table = step.full(action.table)
        match action:
            case act.AddColumn(if_not_exists=False):
                yield WitnessedChange(kind="add_column", table=table, column=action.column.name)
            case act.RenameColumn(column=column, to=name):
                yield WitnessedChange(kind="rename_column", table=table, column=column, detail=name)
            case act.RenameTable(to=to):
                yield WitnessedChange(kind="rename_table", table=table, renamed_to=step.full(to))
