"""A new order of columns hurts only a reader that takes them by position, as a UNION does."""

from dpone_impact_dagster.lineage import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node, Reach
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Harm, Mark, Taint, Unfollowed
from dpone_impact_dagster.model.tables import TableName

_REORDERED = frozenset({Mark(Harm.ORDER, "", "", 0)})


def is_read_by_position(graph: Graph, table: TableName) -> bool:
    """Directly, or behind stars that pass the order on. What cannot be followed may be."""
    pending = [graph.name_of(table)]
    reordered = set(pending)

    def damage(name: Name) -> Taint:
        return _REORDERED if any(graph.same(name, one) for one in reordered) else CLEAN

    while pending:
        for reader in graph.readers_of(pending.pop()):
            if not reader.query:
                if _is_unanalysed(reader):
                    return True
                continue
            try:
                result, trail, _ = graph.queries.follow(reader.query, damage)
            except Unfollowed:
                return True
            if trail.hits or result.rows or any(field.values for field in result.fields):
                return True
            if result.layout:
                pending += set(reader.outputs) - reordered
                reordered.update(reader.outputs)
    return False


def _is_unanalysed(reader: Node) -> bool:
    return reader.type != "test" and any(read.reach is Reach.UNKNOWN for read in reader.reads)
