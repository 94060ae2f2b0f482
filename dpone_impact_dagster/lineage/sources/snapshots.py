"""Saved live sources: a database's catalog, Dagster's assets, or what a plugin returns."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.lineage.names import Name, Namer, result_of
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Query, Reach, Read, Storage, Use
from dpone_impact_dagster.lineage.sources.database_objects import DatabaseObjects
from dpone_impact_dagster.lineage.sources.files import Unreadable, parse_json, read_evidence
from dpone_impact_dagster.lineage.sources.twins import Twins
from dpone_impact_dagster.model.snapshots import Dependent, Snapshot, TableRead
from dpone_impact_dagster.model.tables import TableName

_NO_COLUMNS = "its source names no columns; declare them under sources.manual"
_STORAGE = {
    "view": Storage.LIVE,
    "materialized_view": Storage.VIEW,
    **dict.fromkeys(("distributed_table", "merge_table", "buffer_table"), Storage.LIVE_COLUMNS),
}


def read(setting: bool | str, known: Mapping[str, Node], evidence: Evidence, namer: Namer) -> None:
    taker = "a plan in Dagster" if evidence.source == "dagster" else "`dpone-impact snapshot`"
    remedy = f"Save one with {taker}, or turn sources.{evidence.source} off."
    if isinstance(setting, bool):
        raise Unreadable("missing", f"No {evidence.source} snapshot has been saved. {remedy}")
    data = read_evidence(Path(setting), remedy)
    add(parse_json(data, Snapshot, setting, "a snapshot"), known, evidence, namer)


def add(snapshot: Snapshot, known: Mapping[str, Node], evidence: Evidence, namer: Namer) -> None:
    reader = _Dependents(snapshot, known, namer)
    evidence.snapshot = snapshot
    evidence.nodes = [reader.node(dependent) for dependent in snapshot.dependents]
    if evidence.source == "database" and snapshot.engine == "postgres":
        evidence.roles = {node.id: node.owner for node in evidence.nodes if node.owner}
        evidence.nodes = [replace(node, owner=None) for node in evidence.nodes]
    evidence.nodes += DatabaseObjects(snapshot, reader.name).nodes()
    for node in evidence.nodes:
        evidence.tables.update(dict.fromkeys([*node.writes, *(one.table for one in node.reads)]))
    for table in snapshot.tables:
        evidence.tables[reader.name(table.table)] = partial(tuple, table.columns)
    evidence.query_log = [(reader.name(one.read.table), one) for one in snapshot.query_log]


class _Dependents:
    def __init__(self, snapshot: Snapshot, known: Mapping[str, Node], namer: Namer) -> None:
        self._engine, self._namer = snapshot.engine or namer.engine, namer
        self._twins: dict[str, Node] = {}
        self._outputs = {key: node.outputs for key, node in known.items()}
        twins = Twins(known.values())
        for dependent in snapshot.dependents:
            writes = self._writes(dependent)
            twin = known.get(dependent.id) or (
                twins.builder_of(self.name(dependent.table)) if dependent.table else None
            )
            if twin:
                self._twins[dependent.id] = twin
            self._outputs[dependent.id] = (
                twin.outputs if twin else writes or (result_of(dependent.id),)
            )

    def name(self, table: TableName) -> Name:
        return self._namer.stored(table, self._engine)

    def _writes(self, dependent: Dependent) -> tuple[Name, ...]:
        return tuple(self.name(table) for table in (dependent.writes, dependent.table) if table)

    def node(self, dependent: Dependent) -> Node:
        twin = self._twins.get(dependent.id)
        reads = [self._read(dependent, entry) for entry in dependent.reads]
        for parent in dependent.parents:
            reads += (Read(name, Reach.WHOLE) for name in self._outputs.get(parent, ()))
        for output, entries in dependent.column_lineage.items():
            for entry in entries:
                uses = tuple(Use(column, "selects", output) for column in entry.columns)
                reads.append(
                    Read(self.name(entry.table), Reach.NOTHING if uses else Reach.WHOLE, uses)
                )
        if twin:
            # What the twin already reads is better described there, but for columns named here.
            described = [one.table for one in twin.reads]
            reads = [
                Read(one.table, Reach.AS_ITS_SQL_SAYS, one.uses)
                if any(one.table.may_be(table) for table in described)
                else one
                for one in reads
            ]
        coarse = any(one.reach in (Reach.WHOLE, Reach.NAMES_ALL) for one in reads)
        # A ClickHouse materialized view is a load into a table, which outlives it.
        loads = dependent.writes is not None
        sql = dependent.sql
        return Node(
            id=twin.id if twin else dependent.id,
            type=dependent.node_type,
            owner=dependent.owner,
            reads=tuple(reads),
            writes=self._writes(dependent),
            query=Query(sql=sql, engine=self._engine, appends=loads) if sql else None,
            storage=Storage.TABLE if loads else _STORAGE.get(dependent.node_type, Storage.TABLE),
            caveat=_NO_COLUMNS if coarse else "",
        )

    def _read(self, dependent: Dependent, entry: TableRead) -> Read:
        verb = "refers to" if dependent.node_type == "foreign_key" else "reads"
        uses = tuple(Use(column, verb) for column in entry.columns)
        if dependent.sql:
            reach = Reach.AS_ITS_SQL_SAYS
        elif uses:
            reach = Reach.NOTHING
        else:
            reach = Reach.WHOLE if dependent.node_type == "asset" else Reach.NAMES_ALL
        return Read(self.name(entry.table), reach, uses)
