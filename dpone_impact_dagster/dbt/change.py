"""A change to a dbt project: what differs, and the head as evidence of who reads what."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.dbt.comparison import Comparison, FindRenames
from dpone_impact_dagster.dbt.derivations import derivations_between
from dpone_impact_dagster.dbt.incremental import as_on_first_build
from dpone_impact_dagster.dbt.locations import forget_the_run, relocate
from dpone_impact_dagster.dbt.manifests import Manifest
from dpone_impact_dagster.dbt.positions import is_read_by_position
from dpone_impact_dagster.lineage import Graph
from dpone_impact_dagster.lineage.names import Namer, result_of
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Reach, Read
from dpone_impact_dagster.lineage.sources import dbt
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import counted


class DbtChange:
    def __init__(
        self,
        base: Manifest,
        head: Manifest,
        catalog: dbt.Columns,
        find_renames: FindRenames,
        head_path: Path,
        base_path: Path | None = None,
    ) -> None:
        """`catalog` has the columns as they are before the change, where those are known.

        A pull request has a `base_path`. Without one, the head is all that production deploys.
        """
        self.head_path, self.base_path, self._catalog = head_path, base_path, catalog
        if base_path:
            relocate(head, base)
        forget_the_run(base)
        forget_the_run(head)
        self.comparison = Comparison(base, head, catalog, find_renames)
        self.content_id = self.comparison.content_id()
        for model in head.built.values():
            if model.keeps_history and model.sql:
                model.compiled_code = as_on_first_build(model)

    @property
    def warnings(self) -> tuple[Finding, ...]:
        if not (uncompiled := self.comparison.uncompiled):
            return ()
        return (Code.DBT_NOT_COMPILED.finding(count=counted(len(uncompiled), "model")),)

    def changes(self, graph: Callable[[], Graph]) -> tuple[Change, ...]:
        """`graph` gives one that `describe` went into."""
        return tuple(
            change
            for changes in self.comparison.changes.values()
            for change in changes
            if change.hazard is not Hazard.COLUMN_ORDER
            or (change.table and is_read_by_position(graph(), change.table))
        )

    def changed_models(self) -> list[str]:
        built = self.comparison.head.built
        keys = [key for key in self.comparison.changes if key in built]
        # A model that was mended for a parent that has gone has no change of its own.
        mended = [
            key
            for key in self.comparison.edited
            if (old := self.comparison.base.built.get(key)) and old.parents != built[key].parents
        ]
        return [*keys, *mended]

    def selectors(self, keys: Iterable[str]) -> list[str]:
        """Each model with all that is built from it, as `dbt build --exclude` takes it."""
        return sorted({f"{self.comparison.head.built[key].selector}+" for key in keys})

    def derivations(self, graph: Graph, migrated: Sequence[TableName]) -> Sequence[Derivation]:
        return derivations_between(self.comparison.base, self.comparison.head, graph, migrated)

    def describe(self, configured: Sequence[Path], evidence: Evidence, namer: Namer) -> None:
        """The source `dbt_manifest`: the head, with the other projects of its Mesh."""
        comparison, head = self.comparison, self.comparison.head

        def load(path: Path) -> Manifest | None:
            if path == self.head_path:
                return head
            other = dbt.load_manifest(path, Manifest)
            return None if other.metadata.project_name == head.metadata.project_name else other

        is_mesh = self.base_path and len(configured) > 1
        others = [path for path in configured if is_mesh and path != self.head_path]
        before = {key: partial(comparison.old_columns, key) for key in comparison.edited}
        paths = (self.head_path, *others)
        columns = self._catalog | before
        dbt.read(paths, evidence, namer, load=load, columns=columns, is_current=False)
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


def require_one_project(base: tuple[Path, Manifest], head: tuple[Path, Manifest]) -> None:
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
