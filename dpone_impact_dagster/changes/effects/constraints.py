"""Whether a new constraint can fail a writer. One on a new, empty column cannot."""

from collections.abc import Iterator, Mapping

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.effects.columns import AddedColumn
from dpone_impact_dagster.changes.effects.journal import Journal
from dpone_impact_dagster.changes.parsing.checks import (
    columns_in,
    is_null_with_nulls,
    lets_nulls_pass,
)
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.tables import TableName

Constraint = act.AddConstraint | act.CreateIndex
NewColumns = Mapping[str, AddedColumn]


def judge_constraint(
    action: Constraint, table: TableName, new: NewColumns, dialect: Dialect, journal: Journal
) -> None:
    if isinstance(action, act.CreateIndex):
        detail = f"a unique index on {', '.join(action.keys)}"
    else:
        keys = f" on {', '.join(action.columns)}" if action.columns else ""
        detail = f"a {action.kind} constraint{keys}"
    if excusing := _excusing(action, new, dialect):
        for column in excusing:
            column.excuses.append(detail)
    else:
        journal.add("add_constraint", table, detail=detail)


def constraints_within(action: act.AddColumn) -> Iterator[act.AddConstraint]:
    """Those that the definition of a column holds."""
    table, column = action.table, action.column
    key, binds_nulls = (column.name,), column.binds_nulls
    if column.unique:
        yield act.AddConstraint(table, "unique", key, binds_nulls=binds_nulls)
    if column.references:
        yield act.AddConstraint(table, "foreign key", key)
    for check in column.checks:
        yield act.AddConstraint(table, "check", check=check)
    if column.expression and column.not_null:
        yield act.AddConstraint(table, "check", check=f"({column.expression}) IS NOT NULL")


def _excusing(action: Constraint, new: NewColumns, dialect: Dialect) -> list[AddedColumn]:
    """The new columns thanks to which every row of today's writers meets it."""
    # On ClickHouse a writer that leaves a column out stores zero, not NULL.
    if dialect.null_in_type:
        return []
    if isinstance(action, act.AddConstraint) and action.kind == "check":
        return _excusing_check(action, new, dialect)
    is_unique = isinstance(action, act.CreateIndex) or action.kind == "unique"
    if isinstance(action, act.CreateIndex):
        names = [_column_of(key, dialect) for key in action.keys]
    else:
        names = list(action.columns) if is_unique or action.kind == "foreign key" else []
    if action.binds_nulls or (is_unique and dialect.engine == "mssql"):
        return []
    added = [column for name in names if (column := new.get(name))]
    empty = [column for column in added if column.stays_null]
    if len(added) == len(names):
        return empty
    # In a row that has been filled, a write to the key's older columns can clash.
    for column in empty:
        column.shares_key = not column.is_filled
    return [column for column in empty if not column.is_filled]


def _excusing_check(
    action: act.AddConstraint, new: NewColumns, dialect: Dialect
) -> list[AddedColumn]:
    names = columns_in(action.check or "", dialect)
    added = [column for name in names if (column := new.get(name))]
    if len(added) < len(names) or any(c.definition.generated or c.has_late_default for c in added):
        return []
    has_defaults = [column.definition.default is not None for column in added]
    if action.not_valid and (any(has_defaults) or any(column.is_filled for column in added)):
        return []
    # The engine tries a default on the rows that are there, as it adds the check.
    is_tried = all(has_defaults) and not any(column.is_filled for column in added)
    return added if is_tried or lets_nulls_pass(action.check or "", dialect) else []


def _column_of(key: str, dialect: Dialect) -> str:
    """The column without which an index key is NULL, if there is just one."""
    names = columns_in(key, dialect)
    is_strict = all(map(is_null_with_nulls, cursors(key, dialect)))
    return next(iter(names)) if len(names) == 1 and is_strict else ""
