"""What a read or a write of one table sets off: triggers, rules, keys, views and defaults."""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing import tables_read
from dpone_impact_dagster.changes.parsing.writes import effects_of
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.tables import TableName

Qualify = Callable[[TableName], TableName]


class Hook(Struct, frozen=True):
    table: TableName
    events: tuple[act.Event, ...]
    # As a plan names it, such as `trigger audit`.
    label: str
    # The table or view whose drop takes it away.
    owner: TableName
    runs: tuple[act.Action, ...] = ()
    reads: tuple[TableName, ...] = ()
    # An update sets it off through these columns, or through any if none is named.
    columns: tuple[str, ...] = ()

    def renamed(self, rename: Qualify) -> "Hook":
        runs = (
            replace(a, table=rename(a.table)) if isinstance(a, act.TableAction) else a
            for a in self.runs
        )
        return replace(
            self,
            table=rename(self.table),
            owner=rename(self.owner),
            runs=tuple(runs),
            reads=tuple(map(rename, self.reads)),
        )


def of_trigger(trigger: act.CreateTrigger, table: TableName) -> Hook:
    label = trigger.detail or "a trigger"
    return Hook(table, trigger.events, label, table, trigger.runs, columns=trigger.columns)


def of_foreign_key(child: TableName, columns: tuple[str, ...], to: act.Reference) -> Iterator[Hook]:
    label, follows = "its foreign key", act.Update(child, columns)
    yield Hook(to.table, ("cascade",), label, child, (act.Truncate(child, cascade=True),))
    if to.on_delete != "refuse":
        runs = act.Delete(child) if to.on_delete == "cascade" else follows
        yield Hook(to.table, ("delete",), label, child, (runs,))
    if to.on_update != "refuse":
        yield Hook(to.table, ("update",), label, child, (follows,), columns=to.columns)


def of_view(view: TableName, query: str, dialect: Dialect, qualify: Qualify) -> Iterator[Hook]:
    """Reading it runs its query, and a write to it lands in the tables beneath."""
    label, sources = f"view {view}", tuple(sorted(map(qualify, tables_read(query, dialect))))
    yield Hook(view, ("read",), label, view, tuple(effects_of(query, dialect)), sources)
    yield Hook(view, ("insert",), label, view, tuple(map(act.Insert, sources)))
    overwrites = tuple(act.Alteration(source, "overwrite_rows") for source in sources)
    yield Hook(view, ("update", "delete"), label, view, overwrites)


def of_refresh(view: TableName, query: str, dialect: Dialect, qualify: Qualify) -> Iterator[Hook]:
    """A materialized view runs its query when it is refreshed, and not when it is read."""
    yield replace(next(of_view(view, query, dialect, qualify)), events=("refresh",))


def of_feed(view: TableName, sources: Iterable[TableName], target: TableName) -> Iterator[Hook]:
    """A ClickHouse materialized view inserts into its target what is inserted into its source."""
    for source in (view, *sources):
        yield Hook(source, ("insert",), f"view {view}", view, (act.Insert(target),))


def of_expressions(
    table: TableName,
    columns: Iterable[act.ColumnDefinition],
    checks: Iterable[str],
    dialect: Dialect,
) -> Iterator[Hook]:
    written = [*checks, *(text for c in columns for text in (c.default, *c.checks))]
    if runs := tuple(action for text in written for action in effects_of(text, dialect)):
        yield Hook(table, ("insert", "update"), f"a default or check of {table}", table, runs)
