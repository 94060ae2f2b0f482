"""A reader that takes a renamed column by its new name, and gives what it always gave."""

from collections.abc import Callable, Iterable, Sequence

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node, Query
from dpone_impact_dagster.lineage.queries import Outcome
from dpone_impact_dagster.lineage.trace import products
from dpone_impact_dagster.lineage.trace.damage import Harm, Hit, Mark, Taint
from dpone_impact_dagster.model.blast_radius import Effect
from dpone_impact_dagster.model.changes import Change, Hazard


def plain_renames(changes: Iterable[tuple[int, Change]]) -> set[int]:
    """The causes that give a column another name, while nothing else happens to either name."""
    on_columns = [(cause, change) for cause, change in changes if change.column]
    return {
        cause
        for cause, change in on_columns
        if _renames_a_column(change)
        and not any(
            at != cause and other.hazard is not Hazard.NONE and _share_a_name(change, other)
            for at, other in on_columns
        )
    }


def absorbs(
    graph: Graph,
    node: Node,
    query: Query,
    outcome: Outcome,
    hits: Sequence[Hit],
    damage: Callable[[Name], Taint],
) -> bool:
    """`hits` are all that the node meets of one plain rename."""
    if not all(h.effect is Effect.CHANGES and h.mark.harm is Harm.ADDED for h in hits):
        return False
    marks = {hit.mark for hit in hits}
    if not (node.type == "test" or _keeps_its_columns(graph, node, query, outcome, marks)):
        return False
    return marks <= outcome.trail.renamed_back or fails_without(graph, query, marks, damage)


def _renames_a_column(change: Change) -> bool:
    return change.hazard is Hazard.COLUMN_GONE and bool(change.after)


def _share_a_name(one: Change, other: Change) -> bool:
    def names(change: Change) -> set[str]:
        new = change.after if _renames_a_column(change) else None
        return {name.lower() for name in (change.column, new) if name}

    same_table = not (one.table and other.table) or one.table.may_be(other.table)
    return same_table and not names(one).isdisjoint(names(other))


def _keeps_its_columns(
    graph: Graph, node: Node, query: Query, outcome: Outcome, marks: set[Mark]
) -> bool:
    result, new_names = outcome.result, {mark.column.lower() for mark in marks}
    fed = {field.name.lower() for field in result.fields if field.taint & marks}
    if any(field.added & marks for field in result.fields):
        return False
    if any(result.named(name) and name not in fed for name in new_names):
        # The name is an alias of its own, which the new column may have captured.
        return False
    listed = graph.queries.listed_columns(node.outputs[0])
    if not listed:
        # Only a catalog can say that its readers already know the column by the new name.
        return fed.isdisjoint(new_names)
    return fed <= set(map(str.lower, listed)) and not products.unexplained(result, listed, query)


def fails_without(
    graph: Graph, query: Query, marks: set[Mark], damage: Callable[[Name], Taint]
) -> bool:
    """Otherwise the name meant something else until now, such as an outer query's column."""

    def taken_away(table: Name) -> Taint:
        return frozenset(mark._replace(harm=Harm.GONE) for mark in damage(table) & marks)

    trail = graph.queries.follow(query, taken_away).trail
    return any(hit.effect is Effect.BREAKS for hit in trail.hits)
