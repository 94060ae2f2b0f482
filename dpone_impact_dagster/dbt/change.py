"""A change to a dbt project: what differs, and the head as evidence of who reads what."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.dbt.comparison import Comparison
from dpone_impact_dagster.dbt.manifests import Manifest, read_catalogs
from dpone_impact_dagster.dbt.positions import is_read_by_position
from dpone_impact_dagster.lineage import Graph
from dpone_impact_dagster.lineage.names import Namer, result_of
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Reach, Read
from dpone_impact_dagster.lineage.sources import dbt
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.wording import counted


class DbtChange:
    def __init__(
        self,
        base: tuple[Path, Manifest],
        head: tuple[Path, Manifest],
        alongside: Sequence[Change] = (),
    ) -> None:
        (self.base_path, old), (self.head_path, new) = base, head
        _require_one_project(base, head)
        # A trace wants the columns as they are before the change.
        self._catalog = read_catalogs((self.base_path, self.head_path))
        self.comparison = Comparison(old, new, self._catalog, alongside)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        if not (uncompiled := self.comparison.uncompiled):
            return ()
        return (Code.DBT_NOT_COMPILED.finding(count=counted(len(uncompiled), "model")),)

    def changes(self, graph: Graph) -> tuple[Change, ...]:
        """`graph` is one that `describe` went into."""
        return tuple(
            change
            for changes in self.comparison.changes.values()
            for change in changes
            if change.hazard is not Hazard.COLUMN_ORDER
            or (change.table and is_read_by_position(graph, graph.name_of(change.table)))
        )

    def describe(self, configured: Sequence[Path], evidence: Evidence, namer: Namer) -> None:
        """The source `dbt_manifest`: the head, with the other projects of its Mesh."""
        comparison, head = self.comparison, self.comparison.head

        def load(path: Path) -> Manifest | None:
            if path == self.head_path:
                return head
            other = dbt.load_manifest(path, Manifest)
            return None if other.metadata.project_name == head.metadata.project_name else other

        others = [path for path in configured if len(configured) > 1 and path != self.head_path]
        before = {key: partial(comparison.old_columns, key) for key in comparison.edited}
        paths = (self.head_path, *others)
        dbt.read(paths, evidence, namer, load=load, columns=self._catalog | before)
        evidence.nodes = [self._with_deleted_parents(node, namer) for node in evidence.nodes]
        for change in chain.from_iterable(comparison.changes.values()):
            if change.table and change.hazard is Hazard.TABLE_GONE:
                evidence.tables.setdefault(namer.stored(change.table, namer.engine), None)

    def _with_deleted_parents(self, node: Node, namer: Namer) -> Node:
        """A reader that nobody has mended still needs the model that is gone."""
        base, head = self.comparison.base, self.comparison.head
        old, new = base.nodes.get(node.id), head.nodes.get(node.id)
        if not (old and new and set(new.parents) < set(old.parents)):
            return node
        if (old.raw_code, old.sql) != (new.raw_code, new.sql):
            return node
        gone = [key for key in old.parents if key in base.built and key not in head.built]
        names = [
            result_of(key)
            if base.built[key].is_ephemeral
            else namer.stored(base.built[key].table, namer.engine)
            for key in gone
        ]
        return replace(node, reads=(*node.reads, *(Read(name, Reach.NOTHING) for name in names)))


def _require_one_project(base: tuple[Path, Manifest], head: tuple[Path, Manifest]) -> None:
    old, new = base[1].metadata, head[1].metadata
    for noun, was, now in (
        ("adapter", old.adapter_type, new.adapter_type),
        ("project", old.project_name, new.project_name),
    ):
        if was and now and was != now:
            raise InputError(
                f"{base[0]} is of the dbt {noun} {was}, and {head[0]} of {now}. "
                "Compare two manifests of one project, compiled by one adapter."
            )
