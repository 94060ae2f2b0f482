"""Reading from the engine what an open transaction has done. Each engine supplies the facts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial

from msgspec import Struct

from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.model.witnessed import WitnessedChange


class Witness(ABC):
    """Of one transaction. Make it inside that, before the first statement that can write."""

    @abstractmethod
    def watching(self, step: Step) -> AbstractContextManager[None]:
        """Wrap the step's `Target.execute`, and nothing else."""

    @abstractmethod
    def changes(self) -> list[WitnessedChange]:
        """Ask once, after the last statement."""


class Constraint(Struct, frozen=True, order=True):
    """It has no name, so that renaming or rebuilding one changes nothing."""

    kind: str
    columns: tuple[int, ...]
    definition: str


class Relation(Struct, frozen=True, kw_only=True):
    """A table or a view. A column's number stays with it through a rename."""

    name: TableName
    is_view: bool = False
    # Of a view.
    definition: str = ""
    columns: Mapping[int, Column] = {}
    constraints: frozenset[Constraint] = frozenset()
    parents: tuple[TableName, ...] = ()


@dataclass
class Writes:
    """What happened to one table's rows. A count of None is one that the engine did not keep."""

    inserted: int = 0
    deleted: int = 0
    emptied: bool = False
    # By the number of the column, or by None where it is not known which were written.
    updated: dict[int | None, int | None] = field(default_factory=dict)

    def update(self, column: int | None, rows: int | None) -> None:
        known = self.updated.get(column, 0)
        self.updated[column] = None if rows is None or known is None else known + rows


def differences(
    before: Mapping[int, Relation], after: Mapping[int, Relation], writes: Mapping[int, Writes]
) -> list[WitnessedChange]:
    """The three are keyed by an identity that stays with a relation through a rename."""
    found: list[WitnessedChange] = []
    names = {relation.name for relation in after.values()}
    for identity, old in sorted(before.items(), key=lambda item: item[1].name):
        if (new := after.get(identity)) is None:
            found.append(_removal(old, names))
        elif new != old or identity in writes:
            found += _row_changes(old, writes.get(identity, Writes()))
            found += _column_changes(old, new)
            found += _table_changes(old, new, names)
    for identity in sorted(after.keys() - before.keys()):
        new, rows = after[identity], writes.get(identity, Writes()).inserted
        kind = "view" if new.is_view else "table"
        found.append(
            WitnessedChange(kind="create_table", table=new.name, detail=kind, rows=rows or None)
        )
    return found


def _about(old: Relation) -> partial[WitnessedChange]:
    return partial(WitnessedChange, table=old.name, parents=old.parents)


def _removal(old: Relation, names: set[TableName]) -> WitnessedChange:
    change = _about(old)
    if old.is_view:
        return change(kind="replace_view" if old.name in names else "drop_view", detail="view")
    if old.parents and old.parents[0] in names:
        return change(kind="drop_partition")
    return change(kind="replace_table" if old.name in names else "drop_table")


def _row_changes(old: Relation, writes: Writes) -> Iterator[WitnessedChange]:
    change = _about(old)
    if writes.emptied:
        yield change(kind="truncate_table")
    elif writes.deleted:
        yield change(kind="delete_rows", rows=writes.deleted)
    for number, rows in writes.updated.items():
        if number is None:
            yield change(kind="overwrite_rows", rows=rows)
        elif number in old.columns:
            yield change(kind="overwrite_column", column=old.columns[number].name, rows=rows)
    if writes.inserted:
        yield change(kind="insert_rows", rows=writes.inserted)


def _column_changes(old: Relation, new: Relation) -> Iterator[WitnessedChange]:
    for number, was in old.columns.items():
        change = partial(_about(old), column=was.name)
        if (now := new.columns.get(number)) is None:
            yield change(kind="drop_column")
            continue
        if now.type != was.type:
            yield change(kind="change_type", detail=now.type)
        if now.nullable != was.nullable:
            yield change(kind="drop_not_null" if now.nullable else "set_not_null")
        if now.name != was.name:
            yield change(kind="rename_column", detail=now.name)
    for number in sorted(new.columns.keys() - old.columns.keys()):
        added = new.columns[number]
        yield _about(old)(kind="add_column", column=added.name, detail=added.type)


def _table_changes(
    old: Relation, new: Relation, names: set[TableName]
) -> Iterator[WitnessedChange]:
    change = _about(old)
    if new.definition != old.definition:
        yield change(kind="replace_view")
    if old.parents and not new.parents:
        yield change(kind="detach_partition")
    # A table that becomes a partition is given its parent's constraints.
    if len(old.parents) == len(new.parents):
        for kind, constraints in (
            ("drop_constraint", old.constraints - new.constraints),
            ("add_constraint", new.constraints - old.constraints),
        ):
            for constraint in sorted(constraints):
                # One that needs a new column binds no writer who does not know that column.
                if all(n in old.columns and n in new.columns for n in constraint.columns):
                    newest = old.columns.get(max(constraint.columns, default=0))
                    yield change(kind=kind, column=newest and newest.name, detail=constraint.kind)
    if new.name != old.name:
        yield change(kind="cutover" if old.name in names else "rename_table", renamed_to=new.name)
