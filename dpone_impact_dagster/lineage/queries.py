"""The SQL of a graph's nodes. A query is parsed only when something asks about it."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from dpone_impact_dagster.lineage.names import Name, Namer
from dpone_impact_dagster.lineage.nodes import Node, Query
from dpone_impact_dagster.lineage.routines import Routines
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, Relation, stored_table
from dpone_impact_dagster.lineage.sql.trail import Trail
from dpone_impact_dagster.lineage.trace.damage import Taint, Unfollowed
from dpone_impact_dagster.model.tables import TableName

if TYPE_CHECKING:
    from dpone_impact_dagster.lineage.sql.parsing import Lease, Parsed

# A tree is a hundred times the size of its text, and is seldom wanted again after the next.
_TREES_KEPT = 2


class Outcome(NamedTuple):
    result: Relation
    trail: Trail
    tables: tuple[Name, ...]


class _Outline(NamedTuple):
    """What a query tells by itself, with nothing known of its tables."""

    problem: str = ""
    tables: tuple[Name, ...] = ()
    columns: tuple[str, ...] = ()


class Queries:
    def __init__(
        self,
        namer: Namer,
        listed_columns: Callable[[Name], tuple[str, ...]],
        builder_of: Callable[[Name], Node | None],
        routines: Routines,
    ) -> None:
        self._namer, self._builder_of, self._routines = namer, builder_of, routines
        self.listed_columns = lru_cache(maxsize=4096)(listed_columns)
        self._lease = lru_cache(maxsize=_TREES_KEPT)(_lease)
        # The readers of a table come one soon after another, and meet the same damage.
        self._stored: Callable[[Name, Taint], Relation] = lru_cache(maxsize=256)(
            lambda name, marks: stored_table(self.columns(name), marks)
        )
        self._outlines: dict[str, _Outline] = {}
        self._inferred: dict[str, tuple[str, ...]] = {}
        # Their stars lead round a circle. To expand those would depend on who asked first.
        self._circular: set[str] = set()

    def problem(self, node: Node) -> str:
        return self._outline(node).problem

    def tables(self, node: Node) -> tuple[Name, ...]:
        return self._outline(node).tables

    def may_name_a_table_in_text(self, node: Node) -> bool:
        """Whether it hands a string to a function that builds SQL."""
        query = node.query
        return bool(query and self._routines.called_by(query.text, query.engine)[1])

    def follow(self, query: Query, damage: Callable[[Name], Taint]) -> Outcome:
        """Carry the damage to a query's tables through it. Raises `Unfollowed`."""
        return self._run(query, lambda name: self._stored(name, damage(name)))

    def columns(self, table: Name) -> tuple[str, ...]:
        """From a catalog, or else from the SQL that builds the table. Empty when unknown."""
        if builder := self._only_source_of_columns(table):
            return self._infer(builder)
        return self.listed_columns(table)

    def unlisted_columns(self, node: Node) -> tuple[str, ...] | None:
        """The columns that the node's SQL gives its table, if nothing else knows them."""
        if self._only_source_of_columns(node.outputs[0]) is not node:
            return None
        columns = self._infer(node)
        return None if node.id in self._circular else columns

    def remember(self, columns: Mapping[str, tuple[str, ...]]) -> None:
        """By node, what `unlisted_columns` gave in a copy of this process."""
        self._inferred.update(columns)

    def _only_source_of_columns(self, table: Name) -> Node | None:
        return None if self.listed_columns(table) else self._builder_of(table)

    def _infer(self, wanted: Node) -> tuple[str, ...]:
        """Parents first, and without recursion: a chain of stars can be as long as the project."""
        pending, started = [wanted], set()
        while pending:
            node = pending[-1]
            if node.id in self._inferred:
                pending.pop()
                continue
            outline = self._outline(node)
            if not (node.query and UNLISTED in outline.columns):
                self._inferred[node.id] = outline.columns
                continue
            builders = map(self._only_source_of_columns, outline.tables)
            parents = [parent for parent in builders if parent and parent is not node]
            if node.id not in started:
                started.add(node.id)
                pending += (parent for parent in parents if parent.id not in started)
            elif all(one.id in self._inferred and one.id not in self._circular for one in parents):
                self._inferred[node.id] = self._expanded(node.query)
            else:
                self._circular.add(node.id)
                self._inferred[node.id] = outline.columns
        return self._inferred[wanted.id]

    def _expanded(self, query: Query) -> tuple[str, ...]:
        def known(name: Name) -> Relation:
            builder = self._only_source_of_columns(name)
            inferred = self._inferred.get(builder.id, ()) if builder else ()
            return stored_table(inferred or self.listed_columns(name), ())

        try:
            return _columns_of(self._run(query, known), query)
        except Unfollowed:
            return ()

    def _outline(self, node: Node) -> _Outline:
        if node.query and node.id not in self._outlines:
            try:
                outcome = self._run(node.query, lambda _: stored_table((), ()))
                outline = _Outline("", outcome.tables, _columns_of(outcome, node.query))
            except Unfollowed as error:
                outline = _Outline(str(error))
            self._outlines[node.id] = outline
        return self._outlines.get(node.id, _Outline())

    def _run(self, query: Query, relation_of: Callable[[Name], Relation]) -> Outcome:
        from dpone_impact_dagster.lineage.sql.flow import Flow
        from dpone_impact_dagster.lineage.sql.programs import follow

        tables: dict[Name, Relation] = {}

        def read(table: TableName | Name) -> Relation:
            name = table if isinstance(table, Name) else self._namer.stored(table, query.engine)
            if name not in tables:
                tables[name] = relation_of(name)
            return tables[name]

        in_use: list[Lease] = []

        def parse(sql: str, engine: str) -> "Parsed":
            in_use.append(lease := self._lease(sql, engine))
            return lease.parsed

        flow = Flow(query, read, self._routines)
        result = follow(flow, query, parse)
        called = flow.calls(query)
        return Outcome(result, flow.trail, (*tables, *called))


def _lease(sql: str, engine: str) -> "Lease":
    from dpone_impact_dagster.lineage.sql.parsing import lease

    return lease(sql, engine)


def _columns_of(outcome: Outcome, query: Query) -> tuple[str, ...]:
    return (*(field.name for field in outcome.result.fields), *query.bookkeeping)
