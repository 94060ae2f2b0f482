"""Changes that the engine carries on to other tables: partitions, foreign keys and triggers."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.lineage.routines import Routines
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.snapshots import ForeignKey, Snapshot, Write
from dpone_impact_dagster.model.tables import TableName

_WRITES: dict[str, Write] = {
    "insert_rows": "insert",
    "overwrite_column": "update",
    "overwrite_rows": "update",
    "delete_rows": "delete",
    "truncate_table": "truncate",
}
_KINDS: dict[Write, str] = {write: kind for kind, write in _WRITES.items()}
# These concern one table's name, definition or place, and none of its kin's rows.
_ITS_OWN = ("rename_table", "retire_name", "restrict_access", "alter_settings", "attach_partition")
_ON_COLUMNS = (Hazard.COLUMN_ADDED, Hazard.COLUMN_GONE, Hazard.COLUMN_VALUES)
_PART = r'(?:"[^"]+"|\w+)'
_NAME = re.compile(rf"{_PART}(?:\.{_PART})?")
# TRUNCATE takes a list.
_WRITTEN = re.compile(
    r"\b(insert|update|delete|truncate|merge)\s+(?:(?:into|from|table|only)\s+)*"
    rf"({_NAME.pattern}(?:\s*,\s*{_NAME.pattern})*)",
    re.IGNORECASE,
)


class Inheritance:
    def __init__(self, catalog: Snapshot) -> None:
        self.parents = {one.table: one.parents for one in catalog.relations if one.parents}
        self.children: dict[TableName, list[TableName]] = defaultdict(list)
        self._partitioned = {one.table for one in catalog.relations if one.kind == "partitioned"}
        for child, parents in self.parents.items():
            for parent in parents:
                self.children[parent].append(child)

    def whole_of(self, table: TableName) -> TableName:
        """The outermost table of which it is a partition, or else itself."""
        while (parents := self.parents.get(table)) and parents[0] in self._partitioned:
            table = parents[0]
        return table

    def below(self, table: TableName) -> Iterator[TableName]:
        for child in self.children.get(table, ()):
            yield child
            yield from self.below(child)

    def above(self, table: TableName) -> Iterator[TableName]:
        for parent in self.parents.get(table, ()):
            yield parent
            yield from self.above(parent)


class Carrier:
    def __init__(self, catalog: Snapshot) -> None:
        self._catalog, self._family = catalog, Inheritance(catalog)
        self._routines = Routines(catalog.routines)
        self._tables: dict[str, list[TableName]] = defaultdict(list)
        self._keys: dict[TableName, list[ForeignKey]] = defaultdict(list)
        for read in catalog.tables:
            self._tables[read.table.name.casefold()].append(read.table)
        for key in catalog.foreign_keys:
            self._keys[key.references.table].append(key)

    def carried(self, change: Change) -> list[Change]:
        """What the change is to each other table that it reaches, followed to the end."""
        if not change.table or change.hazard is Hazard.NONE or change.kind in _ITS_OWN:
            return []
        own = [replace(change, table=table) for table in self._meant_by(change.table)]
        found, pending = dict.fromkeys(own), list(own)
        while pending:
            for further in self._next(pending.pop()):
                if further not in found:
                    found[further] = None
                    pending.append(further)
        upwards = dict.fromkeys(above for one in found for above in self._upwards(one))
        return [
            replace(one, table=replace(one.table, database=change.table.database))
            for one in found | upwards
            if one.table and one not in own
        ]

    def _meant_by(self, name: TableName) -> list[TableName]:
        return [table for table in self._tables.get(name.name.casefold(), ()) if table.may_be(name)]

    def _next(self, change: Change) -> Iterator[Change]:
        assert change.table
        table, write = change.table, _WRITES.get(change.kind)
        for child in self._family.children.get(table, ()):
            yield replace(change, table=child)
        if not write:
            return
        for holder in (table, *self._family.above(table)):
            for key in self._keys.get(holder, ()):
                yield from _through_key(change, write, key)
        for code in self._set_off(table, write):
            for verb, names in _WRITTEN.findall(code):
                verbs = [one for one in _KINDS if verb.lower() in (one, "merge")]
                for name in _NAME.findall(names):
                    for written in self._meant_by(table_of(split_name(name))):
                        yield from (_written(change, written, one) for one in verbs)

    def _set_off(self, table: TableName, write: Write) -> list[str]:
        """The code that such a write runs."""
        catalog, code = self._catalog, list[str]()
        for trigger in catalog.triggers:
            if trigger.table == table and write in trigger.events and trigger.enabled:
                code += (one.body for one in catalog.routines if one.name == trigger.function)
        for rule in catalog.rules:
            if (rule.table, rule.event) == (table, write):
                code.append(rule.definition)
        return self._routines.with_all_called(code, catalog.engine)

    def _upwards(self, change: Change) -> Iterator[Change]:
        """A parent shows its children's rows, under its own columns."""
        assert change.table
        for parent in self._family.above(change.table):
            if change.hazard not in _ON_COLUMNS:
                hazard = Hazard.UNKNOWN if change.hazard is Hazard.UNKNOWN else Hazard.ROWS
                yield replace(change, table=parent, hazard=hazard)
            elif change.kind in _WRITES:
                yield replace(change, table=parent)


def _through_key(change: Change, write: Write, key: ForeignKey) -> Iterator[Change]:
    if write == "truncate":
        if change.cascade:
            yield replace(change, table=key.table)
        return
    moves_key = write == "update" and change.column in (None, *key.references.columns)
    action = key.on_delete if write == "delete" else key.on_update if moves_key else "refuse"
    if write == "delete" and action == "cascade":
        yield replace(change, table=key.table)
    elif action != "refuse":
        for column in key.columns:
            yield replace(
                change,
                kind="overwrite_column",
                table=key.table,
                hazard=Hazard.COLUMN_VALUES,
                column=column,
            )


def _written(change: Change, table: TableName, write: Write) -> Change:
    return replace(change, kind=_KINDS[write], table=table, hazard=Hazard.ROWS, column=None)
