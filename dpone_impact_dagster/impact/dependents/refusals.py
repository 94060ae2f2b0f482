"""PostgreSQL refuses to retype a column that something uses, or to drop it without CASCADE."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.impact.dependents.whereabouts import Whereabouts, says, shown
from dpone_impact_dagster.lineage.carried import Inheritance
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import listed

VIEWS = ("view", "materialized view")
_KEY = "foreign key"


class Hold(NamedTuple):
    """An object that is tied to a table itself, whatever the table is called."""

    kind: str
    name: str
    home: TableName | None
    table: TableName
    columns: frozenset[str] = frozenset()

    @property
    def holder(self) -> tuple[str, str, TableName | None]:
        """The object itself, which has a hold on each table that it uses."""
        return self.kind, self.name, self.home

    def __str__(self) -> str:
        if self.home and self.kind in (*VIEWS, "function"):
            return f"{self.kind} {shown(self.home)}"
        return f"{self.kind} {self.name}" + (f" on {shown(self.home)}" if self.home else "")

    def is_handled_by(self, step: Step) -> bool:
        """Whether the step drops or redefines the object."""
        if step.does(act.Unknown) and re.search(rf"(?i)\b{re.escape(self.name)}\b", step.sql):
            return True
        if self.kind in VIEWS:
            named = [action.table for action in step.each(act.CreateTable) if action.replace]
            named += [action.table for action in step.each(act.DropTable)]
            return self.home is not None and any(map(self.home.may_be, named))
        return says(step, "constraint" if self.kind == _KEY else self.kind, self.name)


def holds_in(catalog: Snapshot) -> list[Hold]:
    bound = (
        Hold(one.kind.replace("_", " "), one.name, one.home, one.table, frozenset(one.columns))
        for one in catalog.bindings
    )
    keys = (
        Hold(_KEY, key.name, key.table, key.references.table, frozenset(key.references.columns))
        for key in catalog.foreign_keys
    )
    return [*bound, *keys]


def refusals(steps: Sequence[Step], catalog: Snapshot) -> Iterator[Finding]:
    run = _Run(catalog)
    for step in steps:
        yield from run.step(step)


class _Run:
    def __init__(self, catalog: Snapshot) -> None:
        self._catalog, self._holds = catalog, holds_in(catalog)
        self._places, self._family = Whereabouts(catalog), Inheritance(catalog)
        self._indexes = [one for one in catalog.indexes if one.unique and one.columns[1:]]

    def step(self, step: Step) -> Iterator[Finding]:
        if step.only(act.Insert, act.Update, act.Delete, act.Query):
            return
        self._holds = [hold for hold in self._holds if not hold.is_handled_by(step)]
        self._indexes = [index for index in self._indexes if not says(step, "drop", index.name)]
        dropped = step.each(act.DropTable)
        going = {table for action in dropped for table in self._with_children(step, action.table)}
        self._holds = [hold for hold in self._holds if hold.home not in going]
        for action in step.each(act.TableAction):
            tables = self._with_children(step, action.table)
            holds = [hold for hold in self._holds if hold.table in tables]
            match action:
                case act.DropTable():
                    holds = [hold for hold in holds if hold.kind != "publication"]
                    yield from self._drop(step, str(action.table), holds, action.cascade)
                case act.DropColumn(column=column):
                    holds = [hold for hold in holds if column in hold.columns]
                    yield from self._drop(step, f"{action.table}.{column}", holds, action.cascade)
                    yield from self._indexes_lost(tables[:1], column)
                case act.ChangeType(column=column):
                    holds = [one for one in holds if column in one.columns and one.kind != _KEY]
                    if holds:
                        yield Code.RETYPE_REFUSED.finding(
                            f"{action.table}.{column}", step=step.number, holders=listed(holds)
                        )
                case act.RenameColumn():
                    self._holds = [_renamed(h, action) if h in holds else h for h in self._holds]
            self._places.follow(step, action)

    def _with_children(self, step: Step, name: TableName) -> list[TableName]:
        tables = self._places.find(step, name)
        return [*tables, *(child for table in tables for child in self._family.below(table))]

    def _drop(self, step: Step, what: str, holds: list[Hold], cascade: bool) -> Iterator[Finding]:
        if holds and not cascade:
            yield Code.DROP_REFUSED.finding(what, step=step.number, holders=listed(holds))
            return
        taken = list(holds)
        for hold in taken:
            if hold.kind in VIEWS:
                taken += [one for one in self._holds if one.table == hold.home and one not in taken]
        gone = {hold.holder for hold in taken}
        self._holds = [hold for hold in self._holds if hold.holder not in gone]
        if taken:
            yield Code.CASCADE_TAKES.finding(what, holders=listed(taken, limit=20))

    def _indexes_lost(self, tables: Sequence[TableName], column: str) -> Iterator[Finding]:
        """An index goes with any one of its columns, and PostgreSQL does not say so."""
        for index in self._indexes:
            if index.table in tables and column in index.columns:
                yield Code.UNIQUE_INDEX_LOST.finding(
                    index.name, table=shown(index.table), column=column, key=listed(index.columns)
                )


def _renamed(hold: Hold, action: act.RenameColumn) -> Hold:
    columns = (action.to if one == action.column else one for one in hold.columns)
    return hold._replace(columns=frozenset(columns))
