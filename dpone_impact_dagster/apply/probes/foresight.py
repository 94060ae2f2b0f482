"""What can be known now about a table as a later step will find it."""

import re
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.timeline import Relation, Timeline
from dpone_impact_dagster.model.tables import TableName, TableShape
from dpone_impact_dagster.targets import Target

_OF_ONE_COLUMN = (act.DropColumn, act.ChangeType, act.Alteration)
_ADDS_OR_CHECKS = (act.Insert, act.CreateIndex, act.AddConstraint, act.SetNotNull)
_KEEP_VALUES = frozenset(
    {
        "add_constraint",
        "alter_settings",
        "change_trigger",
        "drop_constraint",
        "drop_default",
        "drop_not_null",
        "move_column",
        "set_default",
        "tune_column",
        "tune_table",
    }
)
_TIME = re.compile("date|time", re.IGNORECASE)
_OF_TIME = frozenset({"zone", "timezone", "session_timezone", "datestyle"})


class Origin(Struct, frozen=True):
    """Where the values are now."""

    table: TableName
    # The renames of its columns that are still to come, in order.
    renames: tuple[act.RenameColumn, ...] = ()


def origin_of(
    target: Target, table: TableName, columns: Collection[str] | None, pending: Sequence[Step]
) -> Origin | None:
    """None if a pending step may change the values of the columns, which by default are all."""
    timeline = Timeline.of(pending)
    if timeline.is_free(table) or any(step.does(act.Unknown) for step in pending):
        return None
    relation = timeline.get(table)
    elsewhere = (
        event for other in timeline.relations if other is not relation for event in other.log
    )
    if relation.created or any(
        _reaches(target, step, action, relation) for step, action in elsewhere
    ):
        return None
    watched = None if columns is None else {column.casefold() for column in columns}
    renames: list[act.RenameColumn] = []
    for _, action in reversed(relation.log):
        if isinstance(action, act.RenameColumn) and watched is not None:
            renames.insert(0, action)
            if action.to.casefold() in watched:
                watched = watched - {action.to.casefold()} | {action.column.casefold()}
        elif disturbs(action, watched):
            return None
    return Origin(relation.first_name, tuple(renames))


def _reaches(target: Target, step: Step, action: act.TableAction, relation: Relation) -> bool:
    """Whether a change to the rows of what seems another table may change this one's."""
    rewrites = isinstance(action, act.Alteration) and action.rule == "overwrite_rows"
    if not (rewrites or isinstance(action, act.Update | act.Delete | act.Truncate)):
        return False
    is_alias = any(name and action.table.may_be(name) for _, name in relation.names)
    return is_alias or target.spreads_writes(step.full(action.table))


def disturbs(action: act.Action, columns: Collection[str] | None) -> bool:
    """Whether an action on the same table could repair what a probe of the columns finds."""
    if isinstance(action, _ADDS_OR_CHECKS):
        return False
    if isinstance(action, act.Alteration) and action.rule in _KEEP_VALUES:
        return False
    touched: Collection[str] = ()
    if isinstance(action, act.AddColumn):
        touched = [action.column.name]
    elif isinstance(action, act.Update):
        touched = action.columns
    elif isinstance(action, _OF_ONE_COLUMN) and action.column:
        touched = [action.column]
    if columns is None or not touched:
        return True
    return bool({name.casefold() for name in touched} & {name.casefold() for name in columns})


def redefines_for(step: Step, pending: Sequence[Step]) -> bool:
    """Whether a pending step changes a type, a function or a setting that the step relies on."""
    retypes_times = any(_TIME.search(change.type) for change in step.each(act.ChangeType))
    for other, action in _actions_in(pending):
        if isinstance(action, act.ObjectChange) and _last_name(action.subject) in step.words:
            return True
        if retypes_times and isinstance(action, act.SessionSetting) and other.words & _OF_TIME:
            return True
    return False


def planned_shape(target: Target, table: TableName, ahead: Sequence[Step]) -> TableShape | None:
    """The shape that the table will have once the steps have run, as far as they spell it out."""
    timeline = Timeline.of(ahead)

    def shape_of(relation: Relation | None, before: Step | None) -> TableShape | None:
        if relation is None:
            return None
        if (made := relation.definition) is None:
            shape = target.shape(relation.first_name)
        elif not (
            shape := shape_of(relation.occupant, relation.created) if made.if_not_exists else None
        ):
            shape = _created(target, made, shape_of(relation.model, relation.created))
        for step, action in relation.log:
            if shape is None or (before and ahead.index(step) >= ahead.index(before)):
                break
            shape = None if _moves_columns(step, action) else _altered(target, shape, action)
        return shape

    return None if timeline.is_free(table) else shape_of(timeline.get(table), None)


def _moves_columns(step: Step, action: act.Action) -> bool:
    """FIRST and AFTER move a column, and an INSERT without a column list goes by place."""
    if isinstance(action, act.AddColumn):
        return bool(step.words & {"first", "after"})
    return isinstance(action, act.Alteration) and action.rule == "move_column"


def _created(target: Target, create: act.CreateTable, like: TableShape | None) -> TableShape:
    columns = [target.dialect.column(c.name, c.type, not c.not_null) for c in create.columns]
    layout = like if like and not create.engine else create
    return TableShape(
        columns=(*(like.columns if like else ()), *columns),
        engine=layout.engine,
        order_by=layout.order_by,
        primary_key=tuple(map(target.dialect.quote, create.primary_key)),
    )


def _altered(target: Target, shape: TableShape, action: act.Action) -> TableShape:
    named = target.dialect.columns_of(shape)
    match action:
        case act.AddColumn(column=added):
            named.setdefault(
                added.name, target.dialect.column(added.name, added.type, not added.not_null)
            )
        case act.DropColumn(column=name):
            named.pop(name, None)
        case act.ChangeType(column=name) if name in named:
            named[name] = target.dialect.column(name, action.type, named[name].nullable)
        case act.SetNotNull(column=name) if name in named:
            named[name] = replace(named[name], nullable=False)
        case act.Alteration(rule="drop_not_null", column=str(name)) if name in named:
            named[name] = replace(named[name], nullable=True)
        case act.RenameColumn(column=name) if name in named:
            named[name] = replace(named[name], name=action.to)
    return replace(shape, columns=tuple(named.values()))


def _actions_in(steps: Sequence[Step]) -> Iterator[tuple[Step, act.Action]]:
    return ((step, action) for step in steps for action in step.actions)


def _last_name(subject: str) -> str:
    """`type shop.status` gives `status`."""
    return re.split(r"[ .]", subject.partition("(")[0].strip())[-1].strip('"`').casefold()
