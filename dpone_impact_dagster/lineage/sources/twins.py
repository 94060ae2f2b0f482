"""A dbt model also shows up as a view, a Dagster asset and an OpenLineage job."""

from collections.abc import Iterable

from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node


class Twins:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._builders: dict[str, list[tuple[Name, Node]]] = {}
        for node in nodes:
            if node.type in ("model", "snapshot", "seed"):
                for name in node.writes:
                    self._builders.setdefault(name.key, []).append((name, node))

    def builder_of(self, table: Name) -> Node | None:
        """The one dbt node that builds this table."""
        found = [node for name, node in self._builders.get(table.key, ()) if name.may_be(table)]
        return found[0] if len(found) == 1 else None
