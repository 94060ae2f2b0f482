"""A snapshot's functions, triggers, rules, policies and publications, as readers of tables."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.lineage.carried import Inheritance
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node, Program, Query, Reach, Read, Storage, Use
from dpone_impact_dagster.lineage.routines import routine_id
from dpone_impact_dagster.model.snapshots import Binding, Routine, Snapshot, Trigger
from dpone_impact_dagster.model.tables import TableName

_QUERY = re.compile(r"\s*(select|with|from)\b", re.IGNORECASE)


class DatabaseObjects:
    def __init__(self, snapshot: Snapshot, name: Callable[[TableName], Name]) -> None:
        self._snapshot, self._name = snapshot, name
        self._inheritance = Inheritance(snapshot)
        self._routines: dict[TableName, list[Routine]] = defaultdict(list)
        for routine in snapshot.routines:
            if routine.body:
                self._routines[routine.name].append(routine)

    def nodes(self) -> list[Node]:
        return [*self._functions(), *self._triggers(), *self._guards(), *self._publications()]

    def _functions(self) -> Iterator[Node]:
        # A trigger's function cannot be called, and each trigger stands for it.
        fired = {trigger.function for trigger in self._snapshot.triggers}
        for name, overloads in self._routines.items():
            if name not in fired:
                records = [record for one in overloads for record in self._row_arguments(one)]
                yield Node(
                    id=routine_id(name),
                    type=overloads[0].kind,
                    query=self._query(overloads, records),
                    storage=Storage.LIVE,
                )

    def _row_arguments(self, routine: Routine) -> Iterator[tuple[str, Name]]:
        """The catalog spells a schema only for a user's type, such as a table's row."""
        for parameter, kind in zip(routine.parameters, routine.arguments.split(", "), strict=False):
            if (parts := split_name(kind))[1:]:
                yield parameter, self._name(table_of(parts))

    def _query(
        self,
        overloads: Sequence[Routine],
        records: Sequence[tuple[str, Name]],
        inlined: Sequence[tuple[str, Name]] = (),
    ) -> Query:
        engine = self._snapshot.engine
        foreign = (one.language for one in overloads if one.language not in ("sql", "plpgsql"))
        # A macro's body can be a bare expression.
        bodies = (
            one.body if engine == "postgres" or _QUERY.match(one.body) else f"RETURN {one.body}"
            for one in overloads
        )
        return Query(
            sql="\n;\n".join(bodies),
            engine=engine,
            inlined=tuple(inlined),
            program=Program(
                language=next(foreign, "plpgsql"),
                variables=tuple(name for one in overloads for name in one.parameters),
                records=tuple(records),
            ),
        )

    def _triggers(self) -> Iterator[Node]:
        named = {(trigger.table, trigger.name) for trigger in self._snapshot.triggers}
        for trigger in self._snapshot.triggers:
            # Each partition has a copy of its table's triggers.
            root = self._inheritance.whole_of(trigger.table)
            if root == trigger.table or (root, trigger.name) not in named:
                yield self._trigger(trigger)

    def _trigger(self, trigger: Trigger) -> Node:
        table, query = self._name(trigger.table), None
        if function := self._routines.get(trigger.function):
            transitions = [(name.lower(), table) for name in trigger.transition_tables]
            query = self._query(function, [("new", table), ("old", table)], transitions)
        # A general function, such as `moddatetime`, is told its columns by name.
        verb = f"has {routine_id(trigger.function)} use"
        uses = tuple(Use(argument, verb) for argument in trigger.arguments)
        reach = Reach.AS_ITS_SQL_SAYS if query else Reach.NOTHING
        return Node(
            id=_part_id(trigger.table, trigger.name),
            type="trigger",
            reads=(Read(table, reach, uses, columns_only=True),),
            query=query,
        )

    def _guards(self) -> Iterator[Node]:
        """Rules and policies. PostgreSQL itself records which columns each one needs."""
        needs: dict[tuple[TableName, str, str], list[Binding]] = defaultdict(list)
        for binding in self._snapshot.bindings:
            if binding.kind in ("rule", "policy") and binding.home:
                needs[binding.home, binding.name, binding.kind].append(binding)
        for (home, name, kind), bindings in needs.items():
            reads = (
                Read(
                    self._name(one.table),
                    Reach.NOTHING,
                    tuple(Use(column, "names") for column in one.columns),
                    columns_only=one.table == home,
                    follows_renames=True,
                )
                for one in bindings
            )
            yield Node(id=_part_id(home, name), type=kind, reads=tuple(reads))

    def _publications(self) -> Iterator[Node]:
        """It stands for its subscribers, which find tables and columns by name."""
        columns = {read.table: read.columns for read in self._snapshot.tables}
        for publication in self._snapshot.publications:
            reads = {}
            for sent in publication.tables:
                # Partitions come and go, and must not move a plan's id.
                table = self._name(self._inheritance.whole_of(sent.table))
                if sent.columns and sent.columns != columns.get(sent.table):
                    uses = tuple(Use(column, "sends") for column in sent.columns)
                    reads[table] = Read(table, Reach.NOTHING, uses)
                else:
                    reads[table] = Read(table, Reach.COPIES_ALL)
            yield Node(
                id=f"publication.{publication.name}",
                type="publication",
                reads=tuple(reads.values()),
            )


def _part_id(table: TableName, name: str) -> str:
    return f"{table.schema}.{table.name}.{name}"
