"""The team's own assets, read from the code location that we were merged into.

Dagster has no public way to see that graph from a step, so all use of it is in this file.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import dagster as dg

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.snapshots import Dependent, Snapshot, TableRead
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.orchestration.dbt_sources import dbt_sources
from dpone_impact_dagster.orchestration.deployment import BOARD, Deployment, StepContext
from dpone_impact_dagster.orchestration.table_assets import table_named

_LINEAGE = "dagster/column_lineage"


class Host:
    def __init__(self, repository: dg.RepositoryDefinition | None, deployment: Deployment) -> None:
        self.is_known = repository is not None
        nodes: Any = repository.asset_graph.asset_nodes if repository else ()
        self._nodes = {n.key: n for n in nodes if n.partitions_def != deployment.partitions}
        self._nodes.pop(deployment.key(BOARD), None)
        self._repository, self._deployment = repository, deployment

    @classmethod
    def of(cls, step: StepContext, deployment: Deployment) -> "Host":
        """A job that is executed in process has no code location, so nothing is known of it."""
        op = step.op_execution_context if isinstance(step, dg.AssetExecutionContext) else step
        job: Any = op.get_step_execution_context().job
        located = getattr(job, "repository", None)
        return cls(job.get_repository_definition() if located else None, deployment)

    def impacted(self, plan: Plan) -> list[dg.AssetKey]:
        return [self._keys[c.id] for c in plan.impacted_consumers if c.id in self._keys]

    def key_of(self, consumer_id: str) -> dg.AssetKey | None:
        return self._keys.get(consumer_id)

    def jobs_with_our_partitions(self) -> list[str]:
        """Those that select our assets with the team's, and so need a migration to run."""
        return [
            job.name
            for job in (self._repository.get_all_jobs() if self._repository else ())
            if job.partitions_def == self._deployment.partitions and not job.name.startswith("__")
            if not self._nodes.keys().isdisjoint(job.asset_layer.executable_asset_keys)
        ]

    def observing_is_harmless(self, key: dg.AssetKey) -> bool:
        """An observation of an observable source asset would start its eager children."""
        return not self._nodes[key].is_observable

    def snapshot(self, instance: dg.DagsterInstance) -> Snapshot | None:
        if not self.is_known:
            return None
        # The metadata of an asset's last run can hold column lineage.
        reported = {
            key: event.asset_materialization.metadata
            for key, event in instance.get_latest_materialization_events(
                self._not_from_dbt()
            ).items()
            if event and event.asset_materialization
        }
        dependents = (self._dependent(key, reported.get(key, {})) for key in self._nodes)
        listed = sorted(filter(None, dependents), key=lambda dependent: dependent.id)
        return Snapshot(engine="", dependents=tuple(listed))

    def _not_from_dbt(self) -> Collection[dg.AssetKey]:
        return [key for key in self._nodes if not self._fact(key, "dagster_dbt/unique_id")]

    @cached_property
    def _keys(self) -> dict[str, dg.AssetKey]:
        return {self._id(key): key for key in self._nodes}

    @cached_property
    def _dbt_sources(self) -> dict[dg.AssetKey, TableName]:
        return dict(dbt_sources(self._nodes.values()))

    def _dependent(self, key: dg.AssetKey, reported: Mapping[str, Any]) -> Dependent | None:
        node = self._nodes[key]
        parents = sorted(parent for parent in node.parent_keys if parent in self._nodes)
        if not parents:
            return None
        declared = self._fact(key, _LINEAGE) or _plain(reported.get(_LINEAGE))
        lineage = dict(self._column_lineage(declared))
        by_column = {read.table for reads in lineage.values() for read in reads}
        tables = {parent: self._table(parent) for parent in parents}
        return Dependent(
            id=self._id(key),
            node_type="asset",
            owner=next((owner.removeprefix("team:") for owner in node.owners), None),
            table=self._table(key),
            reads=tuple(TableRead(t) for t in tables.values() if t and t not in by_column),
            parents=tuple(self._id(parent) for parent, table in tables.items() if not table),
            column_lineage=lineage,
        )

    def _column_lineage(self, lineage: object) -> Iterator[tuple[str, tuple[TableRead, ...]]]:
        if not isinstance(lineage, dg.TableColumnLineage):
            return
        for output, inputs in sorted(lineage.deps_by_column.items()):
            columns: dict[TableName, list[str]] = defaultdict(list)
            for one in inputs:
                if one.asset_key in self._nodes and (table := self._table(one.asset_key)):
                    columns[table].append(one.column_name)
            yield output, tuple(TableRead(t, tuple(sorted(c))) for t, c in sorted(columns.items()))

    def _id(self, key: dg.AssetKey) -> str:
        return str(self._fact(key, "dagster_dbt/unique_id") or key.to_user_string())

    def _table(self, key: dg.AssetKey) -> TableName | None:
        """The declared name. With none, an asset that has no parents is called as its key."""
        if written := self._fact(key, "dagster/table_name"):
            return table_named(str(written))
        # dagster-dbt names the table of a source only from 0.29 on.
        if key in self._dbt_sources:
            return self._dbt_sources[key]
        if not self._nodes[key].parent_keys and len(key.path) > 1:
            return TableName(*reversed(key.path[-2:]))
        return None

    def _fact(self, key: dg.AssetKey, name: str) -> object:
        return _plain(self._nodes[key].metadata.get(name))


def _plain(value: object) -> object:
    return value.value if isinstance(value, dg.MetadataValue) else value
