"""The SELECTs downstream of some tables, for a rehearsal to run."""

from collections.abc import Iterable

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import RESULT, Name, family
from dpone_impact_dagster.lineage.nodes import Node
from dpone_impact_dagster.lineage.trace.downstream import Downstream
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.tables import TableName


def derivations(
    graph: Graph, tables: Iterable[TableName], also: Iterable[str] = ()
) -> tuple[Derivation, ...]:
    """The nodes `also`, and what the target's engine builds from these tables."""
    engine = graph.namer.engine
    downstream = Downstream(graph, {graph.namer.stored(table, engine) for table in tables})
    nodes = {key: graph.nodes[key] for key in also if key in graph.nodes}
    nodes |= {node.id: node for node in downstream.order}
    built = [
        node
        for node in nodes.values()
        if node.query and node.writes and family(node.query.engine) == family(engine)
    ]
    products = {node.writes[0] for node in built}
    dashboards = {
        node.id
        for node in downstream.order
        if not (node.query or node.writes or node.type == "test")
        and products.issuperset(downstream.inputs[node.id])
    }
    return tuple(
        Derivation(
            id=node.id,
            table=node.writes[0].as_table(),
            sql=node.query.sql,
            reads=tuple(sorted({name.as_table() for name in _tables_read(graph, node)})),
            shown_in=tuple(sorted(dashboards & {one.id for one in downstream.children(node)})),
            is_bound=node.is_bound_view,
        )
        for node in built
        if node.query
    )


def _tables_read(graph: Graph, node: Node) -> set[Name]:
    """An ephemeral model is part of its child's SQL, so its tables are the child's."""
    seen: set[Name] = set()
    pending = [node]
    while pending:
        reader = pending.pop()
        names = graph.queries.tables(reader) or [read.table for read in reader.reads]
        fresh = set(names) - seen
        seen |= fresh
        pending += [graph.nodes[name.table] for name in fresh if name.engine == RESULT]
    return {name for name in seen if name.engine != RESULT}
