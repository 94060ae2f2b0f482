"""What a snapshot of the catalog holds, as an inventory."""

from collections.abc import Iterator

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import hooks
from dpone_impact_dagster.changes.background.inventory import (
    RELATION,
    Inventory,
    KnownIndex,
    KnownRoutine,
    KnownTable,
)
from dpone_impact_dagster.changes.parsing import parse_statement, tables_read
from dpone_impact_dagster.changes.parsing.functions import call_of
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import TableName


def inventory_of(snapshot: Snapshot, dialect: Dialect) -> Inventory:
    lists_routines = snapshot.is_complete and dialect.engine == "postgres"
    inventory = Inventory(dialect, (RELATION, "function") if lists_routines else (RELATION,))
    for table in _tables(snapshot, dialect):
        inventory.add(table)
    for index in snapshot.indexes:
        name = replace(index.table, name=dialect.fold(index.name, quoted=True))
        inventory.add(KnownIndex(name=name, table=_local(index.table), unique=index.unique))
    for routine in snapshot.routines:
        known = KnownRoutine(
            name=routine.name,
            dialect=dialect,
            arguments=routine.arguments,
            language=routine.language,
            body=routine.body,
            only_reads=routine.volatility != "volatile",
        )
        inventory.add(known)
    inventory.hook(hook.renamed(_local) for hook in _hooks(snapshot, dialect))
    inventory.event_triggers = snapshot.event_triggers
    return inventory


def _local(table: TableName) -> TableName:
    """As a script names it, so that a plan does not list one table under two names."""
    return replace(table, database="")


def _tables(snapshot: Snapshot, dialect: Dialect) -> Iterator[KnownTable]:
    relations = {relation.table: relation for relation in snapshot.relations}
    storing_nothing = {
        dependent.table
        for dependent in snapshot.dependents
        if dependent.node_type in ("view", "dictionary")
        or (dependent.writes and not dependent.writes.name.startswith(".inner"))
    }
    for entry in snapshot.tables:
        relation = relations.get(entry.table)
        types = {column.name: column.type for column in relation.columns} if relation else {}
        yield KnownTable(
            entry.table,
            holds_rows=entry.table not in storing_nothing,
            engine=relation.kind if relation else "",
            has_ttl=bool(relation and relation.has_ttl),
            columns={dialect.fold_column(c, quoted=True): types.get(c, "") for c in entry.columns},
            lists_columns=True,
        )


def _hooks(snapshot: Snapshot, dialect: Dialect) -> Iterator[hooks.Hook]:
    for key in snapshot.foreign_keys:
        parent = key.references
        to = act.Reference(parent.table, parent.columns, key.on_delete, key.on_update)
        yield from hooks.of_foreign_key(key.table, key.columns, to)
    for trigger in snapshot.triggers:
        if trigger.enabled:
            table, label = trigger.table, f"trigger {trigger.name}"
            yield hooks.Hook(table, trigger.events, label, table, (call_of(trigger.function),))
    for rule in snapshot.rules:
        for action in parse_statement(rule.definition, dialect):
            runs = action.runs if isinstance(action, act.CreateTrigger) else (action,)
            yield hooks.Hook(rule.table, (rule.event,), f"rule {rule.name}", rule.table, runs)
    for relation in snapshot.relations:
        if relation.calls:
            table, runs = relation.table, tuple(map(call_of, relation.calls))
            yield hooks.Hook(table, ("insert",), f"a default or check of {table}", table, runs)
    for view in snapshot.dependents:
        if not (view.table and view.sql):
            continue
        if view.writes:
            yield from hooks.of_feed(view.table, tables_read(view.sql, dialect), view.writes)
        elif view.node_type == "view":
            yield from hooks.of_view(view.table, view.sql, dialect, _local)
        else:
            yield from hooks.of_refresh(view.table, view.sql, dialect, _local)
