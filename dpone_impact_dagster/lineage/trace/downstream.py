"""All that lies downstream of some tables, whether or not a change reaches it."""

from collections.abc import Iterable, Iterator

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node
from dpone_impact_dagster.model.waiting import long_work


class Downstream:
    def __init__(self, graph: Graph, roots: Iterable[Name]) -> None:
        self._graph = graph
        self.readers: dict[Name, list[Node]] = {}
        # For each node, the names upstream of it that it reads.
        self.inputs: dict[str, list[Name]] = {}
        # Parents come first, except within a cycle.
        with long_work() as self._tell:
            self.order = self._walk(sorted(roots))[::-1]

    def children(self, node: Node) -> Iterator[Node]:
        return self._readers_of(node.outputs)

    def stages(self) -> dict[str, int]:
        """A number for each node, above those of its parents. No two of one stage are related."""
        positions = {node.id: position for position, node in enumerate(self.order)}
        stages = dict.fromkeys(positions, 0)
        for node in self.order:
            for child in self.children(node):
                if positions[child.id] < positions[node.id]:
                    # What is found in a cycle depends on the order, so each has its own stage.
                    return positions
                if child is not node:
                    stages[child.id] = max(stages[child.id], stages[node.id] + 1)
        return stages

    def _readers_of(self, names: Iterable[Name]) -> Iterator[Node]:
        for name in names:
            if name not in self.readers:
                self.readers[name] = self._graph.readers_of(name, self._tell)
                for reader in self.readers[name]:
                    self.inputs.setdefault(reader.id, []).append(name)
            yield from self.readers[name]

    def _walk(self, roots: list[Name]) -> list[Node]:
        """Depth first and without recursion: a chain can be as long as the project."""
        finished: list[Node] = []
        seen: set[str] = set()
        path: list[tuple[Node | None, Iterator[Node]]] = [(None, self._readers_of(roots))]
        while path:
            node, children = path[-1]
            for child in children:
                if child.id not in seen:
                    seen.add(child.id)
                    path.append((child, self.children(child)))
                    break
            else:
                path.pop()
                if node:
                    finished.append(node)
        return finished
