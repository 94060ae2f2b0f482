"""The SQL of a graph's nodes."""

from collections.abc import Callable

from dpone_impact_dagster.lineage.names import Name, Namer
from dpone_impact_dagster.lineage.nodes import Node


class Queries:
    def __init__(
        self,
        namer: Namer,
        listed_columns: Callable[[Name], tuple[str, ...]],
        writers_of: Callable[[Name], list[Node]],
    ) -> None:
        self.listed_columns = listed_columns

    def problem(self, node: Node) -> str:
        return "is followed by whole tables"

    def tables(self, node: Node) -> tuple[Name, ...]:
        return ()
