"""Changes in, blast radius out."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name, from_text
from dpone_impact_dagster.lineage.nodes import Node, Storage
from dpone_impact_dagster.lineage.trace.absorption import plain_renames
from dpone_impact_dagster.lineage.trace.bare_names import meanings
from dpone_impact_dagster.lineage.trace.damage import Hit, Mark, marks_of
from dpone_impact_dagster.lineage.trace.doubts import ambiguities, misspelt_columns, strangers
from dpone_impact_dagster.lineage.trace.downstream import Downstream
from dpone_impact_dagster.lineage.trace.places import line_of
from dpone_impact_dagster.lineage.trace.spread import Spread
from dpone_impact_dagster.model import blast_radius as radius_types
from dpone_impact_dagster.model.blast_radius import (
    BlastRadius,
    Bystander,
    Consumer,
    Coverage,
    Edge,
    Effect,
)
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName
from dpone_impact_dagster.model.wording import listed, suggestion

# An unknown consumer may be a broken one, so it outranks one that only changes.
_GRAVITY = {Effect.BREAKS: 0, Effect.UNKNOWN: 1, Effect.CHANGES: 2}
_REASONS_SHOWN = 3
_IN_DOUBT = "the effect on it, or on something that it reads, could not be worked out"


def blast_radius(graph: Graph, changes: Sequence[Change], default_schema: str = "") -> BlastRadius:
    """Follow each change to every consumer that it reaches."""
    subjects, carried, assumed = [], [], set()
    for cause, change in enumerate(changes):
        if table := change.table or _any_table(change):
            names, doubt = meanings(graph, table, default_schema)
            subjects += [_Subject(cause, change, name, str(table)) for name in names]
            if doubt and change.hazard is not Hazard.NONE:
                assumed.add(doubt)
        for other, further in graph.carried(change):
            carried.append(_Subject(cause, further, graph.name_of(other), str(other)))
    radius = _Trace(graph, subjects, carried).result()
    return replace(radius, notices=(*sorted(assumed), *radius.notices))


def readers(graph: Graph, name: str) -> BlastRadius:
    """Who reads `TABLE` or `TABLE.COLUMN`: each effect is what dropping it would do."""
    text, column = _table_and_column(graph, name)
    hazard = Hazard.COLUMN_GONE if column else Hazard.TABLE_GONE
    shown = from_text(text, graph.namer.engine).as_table()
    change = Change(kind="read", table=shown, summary=name, hazard=hazard, column=column)
    table = graph.namer.written(text)
    radius = _Trace(graph, [_Subject(0, change, table, str(shown))]).result()
    known = [name.lower() for name in graph.queries.listed_columns(table)]
    if column and known and column.lower() not in known:
        unknown = Code.COLUMN_UNKNOWN.finding(
            column=column, table=shown, hint=suggestion(column, known)
        )
        return replace(radius, notices=(unknown, *radius.notices))
    return radius


def _table_and_column(graph: Graph, name: str) -> tuple[str, str | None]:
    parts = split_name(name)
    if not parts:
        raise InputError(f"{name!r} is not a name; expected TABLE or TABLE.COLUMN")
    whole = graph.namer.written(name)
    if len(parts) == 1 or graph.known_as(whole):
        return name, None
    shorter = re.sub(r'\.("[^"]*"|`[^`]*`|[^.]*)$', "", name.strip())
    table, column = graph.namer.written(shorter), parts[-1]
    # Asked first, because a search of the SQL for a table named like a column parses all of it.
    columns = {one.lower() for one in graph.queries.columns(table)}
    known = graph.known_as(table)
    if column.lower() in columns or (known and len(parts) > 2):
        return shorter, column
    if (known or graph.readers_of(table)) and not graph.readers_of(whole):
        return shorter, column
    return name, None


def _only_renames_its_table(change: Change) -> bool:
    return change.kind == "rename_table" and change.hazard is Hazard.TABLE_GONE


def _any_table(change: Change) -> TableName | None:
    return None if change.hazard is Hazard.NONE else TableName(EVERY_TABLE)


class _Subject(NamedTuple):
    cause: int
    change: Change
    name: Name
    # The table as the migration spells it, which is what `via` shows.
    label: str


class _Trace:
    def __init__(
        self, graph: Graph, named: Sequence[_Subject], carried: Sequence[_Subject] = ()
    ) -> None:
        """`carried` are the tables that the engine carries a change on to."""
        subjects = [*named, *carried]
        self._graph, self._named, self._subjects = graph, named, subjects
        self._downstream = Downstream(graph, {subject.name for subject in subjects})
        damage: dict[Name, set[Mark]] = {}
        for cause, change, name, label in subjects:
            if marks := marks_of(change, label, cause):
                damage.setdefault(name, set()).update(marks)
        cascading = {subject.cause for subject in subjects if subject.change.cascade}
        renames = plain_renames((subject.cause, subject.change) for subject in subjects)
        # A dbt model or a contract that renames a column has no statement that does so.
        altered = {
            (cause, label)
            for cause, change, _, label in subjects
            if change.statement and (cause in renames or _only_renames_its_table(change))
        }
        spread = Spread(graph, self._downstream, damage, cascading, renames, altered)
        self._damage, self._hits = spread.damage, spread.hits
        self._absorbed, self._problems = spread.absorbed, spread.problems

    def result(self) -> BlastRadius:
        graph = self._graph
        consumers = sorted(self._consumers(), key=lambda consumer: consumer.id)
        harmed = {s.name: s.label for s in self._named if s.change.hazard is not Hazard.NONE}
        gaps = {gap for source in graph.evidence for gap in source.gaps}
        nodes = {
            s.label: radius_types.Node(id=s.label, node_type="dataset") for s in self._subjects
        }
        for node in self._downstream.order:
            nodes[node.id] = radius_types.Node(
                id=node.id, node_type=node.type, owner=node.owner, label=node.label, url=node.url
            )
        moved = list(self._moved_with_a_table())
        unknown = {
            name: label for name, label in harmed.items() if label not in {m.via for m in moved}
        }
        return BlastRadius(
            consumers=tuple(consumers),
            absorbers=_in_order(chain(self._absorbers(), moved)),
            stale=_in_order(self._stale(consumers)),
            writers=_in_order(self._writers()),
            query_log_readers=_in_order(self._logged_readers()),
            nodes=tuple(nodes[key] for key in sorted(nodes)),
            edges=self._edges(),
            coverage=self._coverage(consumers),
            gaps=tuple(sorted(gaps.union(ambiguities(graph, harmed, self._damage)))),
            notices=tuple(
                sorted(
                    chain(
                        strangers(graph, unknown, self._downstream.readers),
                        misspelt_columns(graph, harmed, self._damage),
                    )
                )
            ),
            graph_is_empty=graph.is_empty,
        )

    def _consumers(self) -> Iterator[Consumer]:
        # A parent must have been reached before its child, or `via` could go round in a circle.
        reached = dict.fromkeys((subject.label for subject in self._subjects), 0)
        for node_id, hits in self._hits.items():
            node = self._graph.nodes[node_id]
            onward = [hit for hit in hits if hit.mark.via in reached] or list(hits)
            first = min(
                onward,
                key=lambda hit: (_GRAVITY[hit.effect], reached.get(hit.mark.via), hit.mark.via),
            )
            via = first.mark.via
            reached.setdefault(node_id, reached.get(via, 0) + 1)
            through = [hit for hit in onward if hit.mark.via == via]
            grave = [hit for hit in hits if hit.effect is not Effect.CHANGES]
            line = self._line(node, [hit for hit in grave if hit.effect is Effect.BREAKS])
            routes = {(hit.mark.cause, hit.mark.via) for hit in hits}
            yield Consumer(
                id=node_id,
                node_type=node.type,
                effect=min((hit.effect for hit in hits), key=_GRAVITY.__getitem__),
                owner=node.owner,
                columns=tuple(sorted({hit.mark.column for hit in through} - {""})),
                via=via,
                reason=_summary([hit for hit in through if hit.effect is first.effect])
                + self._as_a_view(node),
                causes=tuple(sorted({hit.mark.cause for hit in hits})),
                grave_causes=tuple(sorted({hit.mark.cause for hit in grave})),
                file=node.file if line else None,
                line=line,
                routes=tuple(sorted(routes)) if any(parent != via for _, parent in routes) else (),
            )

    def _line(self, node: Node, breaks: Sequence[Hit]) -> int | None:
        """A generic test has a YAML file, in which its template does not stand."""
        if not (breaks and node.file.endswith((".sql", ".py"))):
            return None
        columns = sorted({hit.mark.column for hit in breaks} - {""})
        tables = sorted({hit.mark.via.rpartition(".")[2] for hit in breaks})
        return line_of(node, [*columns, *tables])

    def _absorbers(self) -> Iterator[Bystander]:
        for node_id, marks in self._absorbed.items():
            if marks and (node := self._graph.nodes[node_id]).type != "test":
                names = listed(sorted({mark.column for mark in marks}))
                yield _bystander(node, min(marks).via, f"already reads {names}")

    def _moved_with_a_table(self) -> Iterator[Bystander]:
        """Those that already read a renamed table by its new name."""
        graph = self._graph
        for _, change, _, label in self._subjects:
            if change.kind == "rename_table" and change.table and change.after:
                new = table_of([*change.table.parts[:-1], *split_name(change.after)[-1:]])
                named = graph.namer.stored(new, graph.namer.engine)
                for node in graph.readers_of(named):
                    # In a swap the new name had readers all along, and the change reaches them.
                    if node.query and node.type != "test" and node.id not in self._hits:
                        yield _bystander(node, label, f"already reads {new}")

    def _stale(self, consumers: Sequence[Consumer]) -> Iterator[Bystander]:
        broken = [consumer.id for consumer in consumers if consumer.effect is Effect.BREAKS]
        blocked_by = dict(zip(broken, broken, strict=True))
        queue = deque(broken)
        while queue:
            parent = queue.popleft()
            for child in self._downstream.children(self._graph.nodes[parent]):
                if child.id not in blocked_by:
                    blocked_by[child.id] = blocked_by[parent]
                    queue.append(child.id)
                    if child.id not in self._hits and child.type != "test":
                        reason = f"stops refreshing while {blocked_by[parent]} is broken"
                        yield _bystander(child, parent, reason + self._as_a_view(child))

    def _as_a_view(self, node: Node) -> str:
        return "; it is a view, so its queries can fail too" if node.id in self._on_broken else ""

    @cached_property
    def _on_broken(self) -> set[str]:
        """Views whose own SQL is sound, with only views between them and a broken one."""
        hit = ((self._graph.nodes[key], hits) for key, hits in self._hits.items())
        broken = [node for node, hits in hit if any(h.effect is Effect.BREAKS for h in hits)]
        views = [node for node in broken if node.storage is Storage.VIEW]
        found: set[str] = set()
        while views:
            for child in self._downstream.children(views.pop()):
                if child.storage is Storage.VIEW and child.id not in found:
                    found.add(child.id)
                    views.append(child)
        return found - {node.id for node in broken}

    def _writers(self) -> Iterator[Bystander]:
        for _, change, name, label in self._subjects:
            if change.fails_writers:
                for node in self._graph.writers_of(name):
                    if node.storage is Storage.TABLE:
                        yield _bystander(node, label, f"writes {label}: {change.summary}")

    def _logged_readers(self) -> Iterator[Bystander]:
        for table, reader in (entry for s in self._graph.evidence for entry in s.query_log):
            columns = {column.lower() for column in reader.read.columns}
            for _, change, name, label in self._subjects:
                harmless = change.hazard in (Hazard.NONE, Hazard.COLUMN_ADDED)
                elsewhere = change.column and columns and change.column.lower() not in columns
                if not harmless and not elsewhere and self._graph.same(table, name):
                    reason = f"read {change.column or label} in {reader.queries} logged queries"
                    yield Bystander(
                        id=reader.user, node_type="query_log", owner=None, via=label, reason=reason
                    )

    def _edges(self) -> tuple[Edge, ...]:
        sources = [(subject.label, subject.name) for subject in self._subjects]
        sources += [(node.id, name) for node in self._downstream.order for name in node.outputs]
        columns: dict[tuple[str, str], set[str]] = {}
        for source, name in sources:
            for reader in self._downstream.readers[name]:
                if reader.id != source:
                    named = columns.setdefault((source, reader.id), set())
                    for read in reader.reads:
                        if read.uses and self._graph.same(read.table, name):
                            named.update(use.column.lower() for use in read.uses)
        return tuple(
            Edge(source_id=source, target_id=target, columns=tuple(sorted(named)))
            for (source, target), named in sorted(columns.items())
        )

    def _coverage(self, consumers: Sequence[Consumer]) -> Coverage:
        unread = Counter(f"its SQL {problem}" for problem in self._problems.values() if problem)
        followed = (self._graph.nodes[key] for key, why in self._problems.items() if not why)
        coarse = Counter(node.caveat for node in followed if node.caveat)
        unknown = (self._graph.nodes[c.id] for c in consumers if c.effect is Effect.UNKNOWN)
        unread.update(_IN_DOUBT for n in unknown if not (n.caveat or self._problems[n.id]))
        return Coverage(
            by_column=len(self._problems) - unread.total() - coarse.total(),
            by_table=coarse.total(),
            untraced=unread.total(),
            reasons=dict(sorted((unread + coarse).items())),
        )


def _summary(hits: Sequence[Hit]) -> str:
    """What is said of a column tells more than what is said of the table, so it comes first."""
    ranked = sorted({(not hit.mark.column, hit.reason) for hit in hits})
    reasons = list(dict.fromkeys(reason for _, reason in ranked))
    if len(reasons) > _REASONS_SHOWN:
        reasons[_REASONS_SHOWN:] = [f"and {len(reasons) - _REASONS_SHOWN} more"]
    return "; ".join(reasons)


def _bystander(node: Node, via: str, reason: str) -> Bystander:
    return Bystander(id=node.id, node_type=node.type, owner=node.owner, via=via, reason=reason)


def _in_order(bystanders: Iterator[Bystander]) -> tuple[Bystander, ...]:
    """Each once, with the first of its reasons."""
    first: dict[str, Bystander] = {}
    for bystander in sorted(bystanders, key=lambda one: (one.id, one.via, one.reason)):
        first.setdefault(bystander.id, bystander)
    return tuple(first.values())
