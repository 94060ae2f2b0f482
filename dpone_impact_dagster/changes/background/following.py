"""Keeping an inventory up to date with what statements do.

What may not have run adds to it, and takes nothing away.
"""

import dataclasses
import re
from collections.abc import Iterable

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import hooks
from dpone_impact_dagster.changes.background.inventory import (
    RELATION,
    Inventory,
    Known,
    KnownIndex,
    KnownRoutine,
    KnownTable,
)
from dpone_impact_dagster.changes.parsing import tables_read
from dpone_impact_dagster.changes.search_path import SearchPath
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName

# A migration tool makes these for itself, so that no file does.
_VERSION_TABLES = (
    *("schema_migrations", "flyway_schema_history", "goose_db_version", "_prisma_migrations"),
    *("__diesel_schema_migrations", "alembic_version", "django_migrations"),
)


def follow_migration(inventory: Inventory, migration: Migration) -> None:
    path = SearchPath()
    follower = Follower(inventory, path)

    def follow(actions: Iterable[act.Action], sql: str, *, certain: bool) -> None:
        for action in actions:
            path.follow(action)
            if isinstance(action, act.Block):
                follow(action.actions, sql, certain=certain and action.straight)
            elif isinstance(action, act.Unknown):
                inventory.rumours |= _words(sql)
                called = action.routine if isinstance(action, act.Call) else TableName("")
                for routine in inventory.like("function", called):
                    inventory.rumours |= _words(getattr(routine, "body", ""))
            else:
                follower.follow(action, certain=certain)

    for step in migration_steps(migration):
        follow(step.actions, step.sql, certain=not step.does(act.Condition))


def _words(sql: str) -> set[str]:
    return set(re.findall(r"[\w$]+", sql.casefold()))


class Follower:
    def __init__(self, inventory: Inventory, path: SearchPath) -> None:
        self._inventory, self._dialect, self._qualify = inventory, inventory.dialect, path.qualify
        self._certain = True

    def follow(self, action: act.Action, *, certain: bool) -> None:
        self._certain = certain
        if isinstance(action, act.ObjectChange) and action.name:
            self._on_object(action, self._qualify(action.name))
        elif isinstance(action, act.TableAction) and action.table.name != EVERY_TABLE:
            self._on_table(action, self._qualify(action.table))
        elif isinstance(action, act.RenameTable | act.ExchangeTables):
            # All that a schema holds now has other names.
            self._inventory.has_gaps = True

    def _on_object(self, action: act.ObjectChange, name: TableName) -> None:
        inventory = self._inventory
        known = inventory.named(action.kind, name)
        if isinstance(action, act.CreateRoutine):
            routine = KnownRoutine(
                name=name,
                dialect=self._dialect,
                arguments=action.arguments,
                language=action.language,
                body=action.body,
                has_own_path=action.has_own_path,
            )
            self._remove(r for r in known if getattr(r, "signature", None) == routine.signature)
            inventory.add(routine)
        elif action.verb in ("create", "replace"):
            inventory.add(Known(name, action.kind))
        elif action.renamed_to:
            to = self._qualify(action.renamed_to)
            inventory.rumours.add(to.name.casefold())
            self._move(known, to)
        elif action.verb != "alter" and len(known) == 1 and self._certain:
            # Of several overloads, the name does not say which one goes.
            self._remove(known)
            if action.kind == "function":
                inventory.unhook(hook for hook in inventory.hooks if self._calls(hook, name))

    def _calls(self, hook: hooks.Hook, routine: TableName) -> bool:
        called = (action.routine for action in hook.runs if isinstance(action, act.Call))
        return any(self._inventory.same(name, routine) for name in called)

    def _on_table(self, action: act.TableAction, name: TableName) -> None:
        inventory = self._inventory
        match action:
            case act.CreateTable():
                self._create(action, name)
            case act.DropTable():
                self._drop(name)
            case act.RenameTable():
                to = self._qualify(action.to)
                self._move(self._tables(name), to)
                self._rename_in_hooks({name: to})
            case act.ExchangeTables():
                other = self._qualify(action.other)
                first, second = self._tables(name), self._tables(other)
                self._move(first, other)
                self._move(second, name)
                self._rename_in_hooks({name: other, other: name})
            case act.CreateTrigger() | act.DropTrigger():
                if self._certain:
                    inventory.unhook(h for h in self._hooks_of(name) if h.label == action.detail)
                if isinstance(action, act.CreateTrigger):
                    inventory.hook([hooks.of_trigger(action, name)])
            case _:
                for table in self._tables(name):
                    self._alter(action, table)

    def _tables(self, name: TableName) -> list[KnownTable]:
        """A table that is changed exists, even if nothing here has made it."""
        inventory = self._inventory
        if not inventory.named(RELATION, name):
            if not (inventory.may_hold(RELATION, name) or name.name in _VERSION_TABLES):
                inventory.has_gaps = True
            inventory.add(KnownTable(name))
        return [t for t in inventory.named(RELATION, name) if isinstance(t, KnownTable)]

    def _create(self, action: act.CreateTable, name: TableName) -> None:
        inventory = self._inventory
        if not action.if_not_exists:
            self._drop(name)
        derived = action.like or action.query or action.parents
        table = KnownTable(
            name,
            holds_rows=action.kind not in ("view", "dictionary") and not action.feeds,
            engine=action.engine or "",
            has_ttl=bool(action.ttl),
            columns={column.name: column.type for column in action.columns},
            lists_columns=bool(action.columns and not derived),
            keys={column.name for column in action.columns if column.unique},
        )
        if action.like and not action.engine:
            models = inventory.like(RELATION, self._qualify(action.like))
            table.engine = next((m.engine for m in models if isinstance(m, KnownTable)), "")
        inventory.add(table)
        for constraint in action.constraints:
            self._alter(constraint, table)
        for column in action.columns:
            self._link(table, (column.name,), column.references)
        checks = (constraint.check for constraint in action.constraints if constraint.check)
        inventory.hook(hooks.of_expressions(name, action.columns, checks, self._dialect))
        if action.query and action.kind == "view":
            inventory.hook(hooks.of_view(name, action.query, self._dialect, self._qualify))
        elif action.query and action.feeds:
            sources = map(self._qualify, tables_read(action.query, self._dialect))
            inventory.hook(hooks.of_feed(name, sources, self._qualify(action.feeds)))
        elif action.query and action.kind == "materialized view":
            inventory.hook(hooks.of_refresh(name, action.query, self._dialect, self._qualify))

    def _alter(self, action: act.TableAction, table: KnownTable) -> None:
        match action:
            case act.AddColumn(column=column):
                if column.name not in table.columns:
                    table.added.add(column.name)
                table.columns.setdefault(column.name, column.type)
                self._link(table, (column.name,), column.references)
            case act.ChangeType():
                table.columns[action.column] = action.type if self._certain else ""
            case act.RenameColumn():
                type_ = table.columns.get(action.column, "")
                table.columns[action.to] = type_ if self._certain else ""
                for names in (table.added, table.keys):
                    names |= {action.to} if action.column in names else set()
                self._forget_column(table, action.column)
            case act.Alteration(rule="expire_rows" | "expire_column"):
                table.has_ttl = True
            case act.DropColumn():
                self._forget_column(table, action.column)
            case act.AddConstraint(kind="foreign key"):
                self._link(table, action.columns, action.references)
            case act.AddConstraint(kind="primary key" | "unique"):
                table.keys.update(action.columns)
                if name := action.name or next(iter(action.columns), None):
                    self._index(table, name, unique=True, replaces=False)
            case act.CreateIndex():
                # PostgreSQL names an index by the first word of each key.
                words = (re.findall(r"\w+", key)[:1] for key in action.keys)
                default = "_".join([table.name.name, *(w for some in words for w in some), "idx"])
                replaces = bool(action.name) and not action.if_not_exists
                self._index(table, action.name or default, unique=action.unique, replaces=replaces)

    def _forget_column(self, table: KnownTable, column: str) -> None:
        if self._certain:
            table.columns.pop(column, None)

    def _index(self, table: KnownTable, name: str, *, unique: bool, replaces: bool) -> None:
        place = replace(table.name, name=name)
        if replaces:
            earlier = self._inventory.named("index", place)
            self._remove(i for i in earlier if getattr(i, "table", None) == table.name)
        is_new = replaces and self._certain
        self._inventory.add(KnownIndex(name=place, table=table.name, unique=unique, is_new=is_new))

    def _link(self, child: KnownTable, columns: tuple[str, ...], to: act.Reference | None) -> None:
        if to:
            parent = self._qualify(to.table)
            known = self._inventory.named(RELATION, parent)
            keys = sorted(key for t in known if isinstance(t, KnownTable) for key in t.keys)
            to = replace(to, table=parent, columns=to.columns or tuple(keys))
            self._inventory.hook(hooks.of_foreign_key(child.name, columns, to))

    def _drop(self, name: TableName) -> None:
        inventory = self._inventory
        if self._certain and (known := inventory.named(RELATION, name)):
            self._remove(known)
            inventory.unhook(
                hook
                for hook in inventory.hooks
                if inventory.same(hook.owner, name) or inventory.same(hook.table, name)
            )

    def _hooks_of(self, table: TableName) -> list[hooks.Hook]:
        inventory = self._inventory
        return [hook for hook in inventory.hooks_on(table) if inventory.same(hook.table, table)]

    def _remove(self, entries: Iterable[Known]) -> None:
        for entry in list(entries) if self._certain else ():
            self._inventory.remove(entry)

    def _move(self, entries: Iterable[Known], to: TableName) -> None:
        for entry in entries:
            self._remove([entry])
            moved = dataclasses.replace(entry, name=to)
            if isinstance(moved, KnownIndex):
                moved.is_new &= self._certain
            self._inventory.add(moved)

    def _rename_in_hooks(self, names: dict[TableName, TableName]) -> None:
        """A trigger, a key and a view follow their table."""
        inventory = self._inventory

        def rename(table: TableName) -> TableName:
            return next((new for old, new in names.items() if inventory.same(old, table)), table)

        moved = {hook: new for hook in inventory.hooks if (new := hook.renamed(rename)) != hook}
        inventory.unhook(moved if self._certain else ())
        inventory.hook(moved.values())
