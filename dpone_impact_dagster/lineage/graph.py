"""All the evidence as one graph, indexed by table name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property
from typing import TypeVar

from dpone_impact_dagster.lineage.carried import Carrier
from dpone_impact_dagster.lineage.names import LOCATION, RESULT, Name, Namer, built_by, words
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Read
from dpone_impact_dagster.lineage.queries import Queries
from dpone_impact_dagster.lineage.routines import Routines
from dpone_impact_dagster.lineage.trace.damage import TO_THE_TABLE, Mark
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.snapshots import Snapshot
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName
from dpone_impact_dagster.model.waiting import Watcher

T = TypeVar("T")


class Graph:
    """Names are never merged, since "may be the same table" is not transitive.

    A reader of one name is instead a reader of every name that may be the same table.
    """

    def __init__(self, namer: Namer, nodes: Iterable[Node], evidence: Sequence[Evidence]) -> None:
        self.namer = namer
        self.nodes = {node.id: node for node in nodes}
        self.evidence = evidence
        self._routines = Routines(self.catalog.routines if self.catalog else ())
        self.queries = Queries(namer, self._listed_columns, self._builder_of, self._routines)
        self._readers: dict[str, list[tuple[Name, Node]]] = defaultdict(list)
        self._writers: dict[str, list[tuple[Name, Node]]] = defaultdict(list)
        self._tables: dict[str, list[tuple[Name, Evidence]]] = defaultdict(list)
        for node in self.nodes.values():
            for read in node.reads:
                self._readers[read.table.key].append((read.table, node))
            for name in node.writes:
                self._writers[name.key].append((name, node))
        for source in evidence:
            for name in source.tables:
                self._tables[name.key].append((name, source))
        self._wildcards = [key for key in self._readers if key.endswith(EVERY_TABLE)]

    @property
    def is_empty(self) -> bool:
        return not any(node.reads or node.query for node in self.nodes.values())

    @property
    def catalog(self) -> Snapshot | None:
        """The target's snapshot, if `sources.database` gives one that can be read."""
        return next((one.snapshot for one in self.evidence if one.source == "database"), None)

    @property
    def roles(self) -> dict[str, str]:
        return {node: role for source in self.evidence for node, role in source.roles.items()}

    def carried(self, change: Change) -> list[tuple[TableName, Change]]:
        """What the engine makes of a change in other tables, as far as those have readers."""
        further = self._carrier.carried(change) if self._carrier else []
        tables = {one.table for one in further if one.table}
        read = {one for one in tables if self.readers_of(self.name_of(one))}
        return [(one.table, one) for one in further if one.table and one.table in read]

    @cached_property
    def _carrier(self) -> Carrier | None:
        return Carrier(self.catalog) if self.catalog else None

    def minded(self, node: Node, inputs: Mapping[Name, Set[Mark]]) -> Mapping[Name, Set[Mark]]:
        """The damage to a node's inputs, without that which cannot matter to it."""
        for read in node.reads:
            if read.columns_only or read.follows_renames:
                inputs = {
                    name: _minded(read, marks) if self.same(read.table, name) else marks
                    for name, marks in inputs.items()
                }
        return inputs

    def same(self, one: Name, other: Name) -> bool:
        """Letter case tells two names apart only where both spellings are known tables."""
        if one == other:
            return True
        if not one.may_be(other):
            return False
        if not (one.exact and other.exact) or _spelt_alike(one, other):
            return True
        return not (self._is_spelt_so(one) and self._is_spelt_so(other))

    def name_of(self, changed: TableName) -> Name:
        node = self.nodes.get(changed.name)
        if node and changed == built_by(node.id):
            return node.outputs[0]
        return self.namer.stored(changed, self.namer.engine)

    def known_as(self, name: Name) -> list[tuple[Name, Evidence]]:
        return self._matching(self._tables, name)

    def namesakes(self, name: Name) -> list[tuple[Name, Evidence]]:
        return self._tables.get(name.key, [])

    def writers_of(self, name: Name) -> list[Node]:
        return _by_id(node for _, node in self._matching(self._writers, name))

    def readers_of(self, name: Name, tell: Watcher = lambda _: None) -> list[Node]:
        """Those that declare it, and those whose SQL turns out to read it."""
        found = {node.id: node for _, node in self._matching(self._readers, name)}
        for key in self._wildcards:
            found.update((n.id, n) for read, n in self._readers[key] if self.same(read, name))
        for node, word in self._suspects(name):
            if node.id not in found:
                tell(f"Looking for {name} in {node.id}")
                if self._sql_reads(node, name, word):
                    found[node.id] = node
        return _by_id(found.values())

    def _matching(self, index: dict[str, list[tuple[Name, T]]], name: Name) -> list[tuple[Name, T]]:
        keys = index if name.table.endswith(EVERY_TABLE) else (name.key,)
        return [entry for key in keys for entry in index.get(key, ()) if self.same(entry[0], name)]

    def _is_spelt_so(self, name: Name) -> bool:
        return any(
            known.exact and known.may_be(name) and _spelt_alike(known, name)
            for known, _ in self.namesakes(name)
        )

    def _listed_columns(self, name: Name) -> tuple[str, ...]:
        """The first complete list of columns, unless the name is ambiguous."""
        known = self.known_as(name)
        if any(not self.same(other, known[0][0]) for other, _ in known[1:]):
            return ()
        listers: Iterable[Callable[[], tuple[str, ...]] | None] = (s.tables[n] for n, s in known)
        return next((columns for lister in listers if lister and (columns := lister())), ())

    def _builder_of(self, name: Name) -> Node | None:
        """The one node whose query decides the table's columns."""
        if name.engine == RESULT:
            return self.nodes.get(name.table)
        builders = [n for n in self.writers_of(name) if n.query and n.type != "materialized_view"]
        return builders[0] if len(builders) == 1 else None

    def _sql_reads(self, node: Node, name: Name, word: str) -> bool:
        if self.queries.problem(node):
            # A model's own name in a comment is no reason to think that it reads itself.
            return bool(word) and name not in node.writes
        return any(self.same(table, name) for table in self.queries.tables(node))

    def _suspects(self, name: Name) -> Iterable[tuple[Node, str]]:
        """Nodes whose SQL holds a word of the name. This spares parsing all the others."""
        if name in self._routines.words:
            word = self._routines.words[name]
            yield from ((node, word) for node in self._mentions.get(word, ()))
        if name.engine in (LOCATION, RESULT):
            return
        spellings = [name, *self.namer.spellings_of(name)]
        for spelling in spellings:
            word = _telling_word(spelling.schema if name.table == EVERY_TABLE else spelling.table)
            mentions = self._mentions.get(word)
            if mentions is None:
                mentions = [node for node in self.nodes.values() if _mentions(node, word)]
            yield from ((node, word or EVERY_TABLE) for node in mentions)
        yield from ((node, "") for node in self._pattern_readers)

    @cached_property
    def _mentions(self) -> dict[str, list[Node]]:
        index: dict[str, list[Node]] = {_telling_word(key): [] for key in self._tables}
        index |= {word: [] for word in self._routines.words.values()}
        index.pop("", None)
        wanted = set(index)
        for node in self.nodes.values():
            if node.query:
                for word in wanted.intersection(words(node.query.text)):
                    index[word].append(node)
        return index

    @cached_property
    def _pattern_readers(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.query and _has_pattern(node.query.sql)]


def _has_pattern(sql: str) -> bool:
    """A way to read a table without spelling it: a BigQuery wildcard, or ClickHouse's merge()."""
    return "*`" in sql or ("merge" in sql and re.search(r"merge\s*\(", sql) is not None)


def _mentions(node: Node, word: str) -> bool:
    if node.query is None:
        return False
    return not word or (word in node.query.text.lower() and word in words(node.query.text))


def _minded(read: Read, marks: Set[Mark]) -> set[Mark]:
    return {
        mark
        for mark in marks
        if not (read.columns_only and mark.harm in TO_THE_TABLE)
        and not (read.follows_renames and mark.in_place)
    }


def _telling_word(table: str) -> str:
    return table.lower() if table.isidentifier() else max(words(table), key=len, default="")


def _spelt_alike(one: Name, other: Name) -> bool:
    pairs = ((one.table, other.table), (one.schema, other.schema))
    return all(a == b or a.lower() != b.lower() for a, b in pairs)


def _by_id(nodes: Iterable[Node]) -> list[Node]:
    return [node for _, node in sorted({node.id: node for node in nodes}.items())]
