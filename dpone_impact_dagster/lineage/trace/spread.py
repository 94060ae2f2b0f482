"""Carrying the damage from the changed tables to each reader in turn."""

import heapq
from collections.abc import Mapping, Set
from contextlib import closing
from typing import NamedTuple

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node
from dpone_impact_dagster.lineage.trace.assessment import Assessment
from dpone_impact_dagster.lineage.trace.cores import Cores
from dpone_impact_dagster.lineage.trace.damage import Hit, Mark
from dpone_impact_dagster.lineage.trace.downstream import Downstream
from dpone_impact_dagster.model.waiting import long_work


class _Task(NamedTuple):
    """All that has been found out about a node's inputs, for whichever process assesses it."""

    node_id: str
    damage: dict[Name, set[Mark]]
    # By the node that builds an input, the columns that only its SQL tells.
    columns: dict[str, tuple[str, ...]]


class _Found(NamedTuple):
    """What is kept of an assessment, which another process may have made."""

    hits: set[Hit]
    absorbed: set[Mark]
    problem: str
    outputs: dict[Name, set[Mark]]
    columns: tuple[str, ...] | None


class Spread:
    def __init__(
        self,
        graph: Graph,
        downstream: Downstream,
        damage: Mapping[Name, Set[Mark]],
        cascading: Set[int],
        renames: Set[int],
        altered: Set[tuple[int, str]],
    ) -> None:
        self._graph, self._downstream = graph, downstream
        self._cascading, self._renames, self._altered = cascading, renames, altered
        self.damage = {name: set(marks) for name, marks in damage.items()}
        # By node. One that was first reached through another comes after it.
        self.hits: dict[str, set[Hit]] = {}
        self.absorbed: dict[str, set[Mark]] = {}
        # Of every node that was assessed: why its SQL could not be followed, or nothing.
        self.problems: dict[str, str] = {}
        self._columns: dict[Name, dict[str, tuple[str, ...]]] = {}
        self._stages = downstream.stages()
        self._waiting: dict[int, dict[str, Node]] = {}
        self._queue: list[int] = []
        for name in self.damage:
            self._wake_readers(name)
        self._run()

    def _run(self) -> None:
        """Parents first. Damage only grows, so going round a cycle comes to an end."""
        total = len(self._downstream.order)
        with long_work() as tell, closing(Cores(self._assess)) as cores:
            while self._queue:
                stage = self._waiting.pop(heapq.heappop(self._queue))
                for task, found in cores.results(map(self._task, stage)):
                    self._record(stage[task.node_id], found)
                    tell(f"Tracing consumer {len(self.problems):,} of {total:,}")

    def _task(self, node_id: str) -> _Task:
        task = _Task(node_id, {}, {})
        for name in self._downstream.inputs[node_id]:
            if name in self.damage:
                task.damage[name] = self.damage[name]
                task.columns.update(self._columns.get(name, ()))
        return task

    def _assess(self, task: _Task) -> _Found:
        node = self._graph.nodes[task.node_id]
        self._graph.queries.remember(task.columns)
        found = Assessment(
            self._graph, node, task.damage, self._cascading, self._renames, self._altered
        )
        columns = None
        if found.is_followed and any(found.outputs.values()):
            # Its readers will ask for them, and by then its tree is no longer at hand.
            columns = self._graph.queries.unlisted_columns(node)
        return _Found(found.hits, found.absorbed, found.problem, found.outputs, columns)

    def _record(self, node: Node, found: _Found) -> None:
        self.absorbed[node.id], self.problems[node.id] = found.absorbed, found.problem
        if found.hits:
            self.hits.setdefault(node.id, set()).update(found.hits)
        if found.columns is not None:
            self._columns[node.outputs[0]] = {node.id: found.columns}
        for name, marks in found.outputs.items():
            if not marks.issubset(self.damage.get(name, ())):
                self.damage.setdefault(name, set()).update(marks)
                self._wake_readers(name)

    def _wake_readers(self, name: Name) -> None:
        for reader in self._downstream.readers[name]:
            stage = self._stages[reader.id]
            if stage not in self._waiting:
                heapq.heappush(self._queue, stage)
            self._waiting.setdefault(stage, {})[reader.id] = reader
