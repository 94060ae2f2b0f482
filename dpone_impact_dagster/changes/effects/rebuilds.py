"""How a table that the script built differs from the one whose place it takes."""

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.effects.columns import ColumnHistory
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.parsing.queries import whole_copy
from dpone_impact_dagster.changes.shapes import (
    column_differences,
    layout_differences,
    moved_column,
    shape_of,
)
from dpone_impact_dagster.changes.timeline import Relation
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.tables import TableName, TableShape

_ON_COLUMNS = (act.AddColumn, act.DropColumn, act.RenameColumn, act.ChangeType, act.SetNotNull)


def judge_rebuild(
    name: TableName,
    old: Relation,
    new: Relation,
    shape: TableShape | None,
    dialect: Dialect,
    journal: Journal,
) -> None:
    """`shape` is that of the old table, where it is known."""
    start, made = len(journal), new.definition or act.CreateTable(name)
    modelled, done = new.model is old, [action for _, action in new.log]
    actions: list[act.TableAction] = []
    built = shape_of(made)
    if shape and made.columns:
        actions += column_differences(name, shape, built, dialect)
        if moved := moved_column(shape, built):
            actions.append(act.Alteration(name, "move_column", moved))
    elif modelled and (copy := whole_copy(made.query or "", dialect)):
        actions += [act.DropColumn(name, column) for column in copy[1]]
    if modelled or (shape and made.columns):
        actions += [action for action in done if isinstance(action, _ON_COLUMNS)]
        columns = ColumnHistory(shape.columns if shape else None)
        for action in actions:
            columns.judge(action, name, journal)
        before, complete = shape or TableShape(columns=()), bool(shape and made.columns)
        for change in layout_differences(name, before, built, dialect, complete=complete):
            journal.append(change)

    told = any(Risk.COMPATIBILITY_BREAKING in change.risks for change in journal.since(start))
    if not (told or (modelled and made.like and _is_faithful(done, name, dialect))):
        journal.add("rebuild_table", name)


def _is_faithful(log: list[act.TableAction], name: TableName, dialect: Dialect) -> bool:
    """Whether a table was filled once, with every row of `name` as it is, and only tuned since."""
    match [action for action in log if not _only_tunes(action)]:
        case [act.Insert(columns=(), query=str(query))]:
            copy = whole_copy(query, dialect)
            return bool(copy and copy[0].may_be(name) and not copy[1] and copy[2])
    return False


def _only_tunes(action: act.TableAction) -> bool:
    if isinstance(action, act.Alteration):
        return action.rule in ("tune_table", "tune_column")
    return isinstance(action, act.CreateIndex) and not action.unique
