"""From a migration's changes to the patch for a dbt project, and the places that are left."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import combinations

from msgspec.structs import replace

from dpone_impact_dagster.dbt.fix.edits import Unsafe
from dpone_impact_dagster.dbt.fix.models import Model
from dpone_impact_dagster.dbt.fix.patch import Patch
from dpone_impact_dagster.dbt.fix.project import DbtProject, Entry
from dpone_impact_dagster.dbt.fix.properties import Properties, calls_source
from dpone_impact_dagster.dbt.fix.renames import Renames, mentions
from dpone_impact_dagster.dbt.fix.rendering import Renderer
from dpone_impact_dagster.dbt.renames import new_table_name
from dpone_impact_dagster.lineage import Graph, blast_radius
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node
from dpone_impact_dagster.lineage.trace.absorption import plain_renames
from dpone_impact_dagster.lineage.trace.assessment import Assessment
from dpone_impact_dagster.lineage.trace.bare_names import meanings
from dpone_impact_dagster.lineage.trace.damage import Mark, marks_of
from dpone_impact_dagster.lineage.trace.places import first_line
from dpone_impact_dagster.model.blast_radius import Effect
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.model.wording import clause


def mend(
    project: DbtProject, graph: Graph, changes: Sequence[Change], default_schema: str, patch: Patch
) -> None:
    """Every reader of a renamed table or column is made to give what it gave."""
    mending = _Mending(project, graph, default_schema, patch)
    plain = plain_renames(enumerate(changes))
    for cause, change in enumerate(changes):
        mending.note(cause, change, renames_a_column=cause in plain)
    mending.run()


class _Mending:
    def __init__(
        self, project: DbtProject, graph: Graph, default_schema: str, patch: Patch
    ) -> None:
        self._project, self._graph, self._patch = project, graph, patch
        self._default_schema = default_schema
        self._renames: dict[Name, Renames] = {}
        self._damage: dict[Name, set[Mark]] = {}
        self._others: list[Change] = []

    def note(self, cause: int, change: Change, *, renames_a_column: bool) -> None:
        graph, new_table = self._graph, new_table_name(change)
        names = meanings(graph, change.table, self._default_schema)[0] if change.table else []
        if not (names and (renames_a_column or new_table) and all(map(self._is_one_source, names))):
            self._others.append(change)
            return
        self._others += [replace(further, table=other) for other, further in graph.carried(change)]
        for name in names:
            renames = self._renames.setdefault(name, Renames(table=name))
            if new_table:
                renames.new_table = new_table
                continue
            renames.columns[(change.column or "").lower()] = change.after or ""
            renames.causes.add(cause)
            self._damage.setdefault(name, set()).update(marks_of(change, str(change.table), cause))

    def _is_one_source(self, name: Name) -> bool:
        """Not a name that can mean two tables, nor a table that dbt would build anew."""
        graph = self._graph
        known = {one for one, _ in graph.known_as(name)}
        is_built = any(node.id in self._project.nodes for node in graph.writers_of(name))
        return not is_built and all(graph.same(*pair) for pair in combinations(known, 2))

    def run(self) -> None:
        project, readers = self._project, dict[str, list[Renames]]()
        for renames in self._renames.values():
            for node in self._graph.readers_of(renames.table):
                if node.id in project.nodes:
                    readers.setdefault(node.id, []).append(renames)
            for source_id, source in project.sources.items():
                if self._graph.same(self._name(source.table), renames.table):
                    self._source(source_id, source, renames)
        renderer = Renderer(project)
        for node_id, its in readers.items():
            entry, node = project.nodes[node_id], self._graph.nodes[node_id]
            names = [
                *(old for one in its for old in one.columns),
                *(one.table.table for one in its),
            ]
            with self._or_leave(entry, names):
                if entry.test_metadata:
                    self._require_declared(entry, node, its)
                elif entry.original_file_path.endswith(".sql"):
                    path = project.own_file(entry)
                    model = Model(entry, node, self._graph, renderer, its, self._damage)
                    self._patch.change(path, model.mended(self._patch.text(path)))
                elif self._is_hurt(node) or not entry.parents:
                    raise Unsafe("it is not written in a SQL file")
        self._leave_the_rest()

    def _source(self, source_id: str, source: Entry, renames: Renames) -> None:
        project, patch = self._project, self._patch
        tests = [n for n in project.nodes.values() if n.test_metadata and source_id in n.parents]
        tests += [
            test
            for test in project.unit_tests.values()
            if any(calls_source(given.get("input"), source) for given in test.given or ())
        ]
        files = {test.original_file_path: test for test in tests if renames.columns}
        for entry in (files | {source.original_file_path: source}).values():
            with self._or_leave(entry, [source.name]):
                path = project.own_file(entry)
                if path.suffix not in (".yml", ".yaml"):
                    raise Unsafe("it is not described in a YAML file")
                properties = Properties(patch.text(path), source, renames, project.dialect)
                patch.change(path, properties.mended(defines_it=entry is source))
                for line, reason in properties.left:
                    patch.leave(path, line, f"{source.name}: {reason}")

    def _require_declared(self, test: Entry, node: Node, renames: Sequence[Renames]) -> None:
        """The YAML's edits mend a generic test only if nothing else names the column."""
        if not (test.test_metadata and self._is_hurt(node)):
            return
        old = [name for one in renames for name in one.columns]
        kind, arguments = test.test_metadata.name, test.test_metadata.kwargs or {}
        macros = (m for m in self._project.macros.values() if m.name.endswith(f"test_{kind}"))
        own = [m.macro_sql for m in macros if m.package_name == self._project.name]
        given = [value for key, value in arguments.items() if key != "model"]
        is_on_a_source = "source(" in str(arguments.get("model", "source("))
        if not (is_on_a_source or "to" in arguments):
            raise Unsafe("it compares a model with the table")
        if mentions(own, *old) or not mentions([given, test.setting("where")], *old):
            raise Unsafe("its macro names the column")

    def _is_hurt(self, node: Node) -> bool:
        inputs = {
            name: marks
            for name, marks in self._damage.items()
            if any(reader.id == node.id for reader in self._graph.readers_of(name))
        }
        causes = {cause for renames in self._renames.values() for cause in renames.causes}
        hits = Assessment(self._graph, node, inputs, set(), causes).hits
        return any(node.type != "test" or hit.effect is not Effect.CHANGES for hit in hits)

    def _leave_the_rest(self) -> None:
        """No patch brings back what is dropped, or knows what a new type should mean."""
        radius = blast_radius(self._graph, self._others, self._default_schema)
        for consumer in radius.consumers:
            causes = [self._others[cause] for cause in consumer.causes]
            is_direct = consumer.via not in self._graph.nodes
            loses = is_direct and any(change.hazard is Hazard.COLUMN_GONE for change in causes)
            fails = consumer.effect is Effect.BREAKS or (
                is_direct and consumer.effect is Effect.UNKNOWN
            )
            if (entry := self._project.nodes.get(consumer.id)) and (fails or loses):
                why = clause(causes[0].summary)
                names = [*consumer.columns, consumer.via.rpartition(".")[2]]
                self._leave(entry, names, f"{consumer.reason} ({why})")

    @contextmanager
    def _or_leave(self, entry: Entry, names: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except Unsafe as why:
            self._leave(entry, names, str(why))

    def _leave(self, entry: Entry, names: Sequence[str], why: str) -> None:
        line = 1
        with suppress(Unsafe):
            line = first_line(self._patch.text(self._project.own_file(entry)), names)
        self._patch.leave(self._project.path_of(entry), line, f"{entry.name}: {why}")

    def _name(self, table: TableName) -> Name:
        return self._graph.namer.stored(table, self._graph.namer.engine)
