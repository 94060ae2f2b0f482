"""Mending one model, snapshot or singular test. Each way is tried in turn, the smallest first."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from dpone_impact_dagster.dbt.fix.edits import Edit, Unsafe, edited
from dpone_impact_dagster.dbt.fix.equivalence import require_the_same
from dpone_impact_dagster.dbt.fix.project import Entry
from dpone_impact_dagster.dbt.fix.references import References
from dpone_impact_dagster.dbt.fix.relations import under_old_alias, under_old_names
from dpone_impact_dagster.dbt.fix.renames import Renames, mentions
from dpone_impact_dagster.dbt.fix.rendering import Renderer
from dpone_impact_dagster.dbt.fix.statement import Statement, span
from dpone_impact_dagster.dbt.fix.template import Rendering, Template
from dpone_impact_dagster.dialects import dialect_for, tokenize
from dpone_impact_dagster.lineage import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node, Query
from dpone_impact_dagster.lineage.trace.absorption import fails_without
from dpone_impact_dagster.lineage.trace.assessment import Assessment
from dpone_impact_dagster.lineage.trace.damage import Harm, Mark, Taint, Unfollowed, union
from dpone_impact_dagster.model.blast_radius import Effect

_SNAPSHOT = r"(?s)\{%-?\s*snapshot\s+NAME\s*-?%\}(.*?)\{%-?\s*endsnapshot"
_WRAPPED = re.compile(r"(?i)\(select ([^{]*) from \{\{[^}]*\}\}\)")
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)


class Model:
    """`damage` is what the renames of columns do to each table."""

    def __init__(
        self,
        entry: Entry,
        node: Node,
        graph: Graph,
        renderer: Renderer,
        renames: Sequence[Renames],
        damage: dict[Name, set[Mark]],
    ) -> None:
        self._entry, self._node, self._graph, self._renderer = entry, node, graph, renderer
        self._renames, self._damage = renames, damage
        self._old = [old for one in renames for old in one.columns]
        self._new = [new for one in renames for new in one.columns.values()]
        self._tables = [one.table.table for one in renames]

    def mended(self, file: str) -> str:
        """The text of its file, or else `Unsafe`."""
        start, end = 0, len(file)
        if self._entry.resource_type == "snapshot":
            if not (
                block := re.search(_SNAPSHOT.replace("NAME", re.escape(self._entry.name)), file)
            ):
                raise Unsafe("its snapshot block was not found")
            start, end = block.span(1)
        text = file[start:end]
        hooks = [self._entry.setting(key) for key in ("pre-hook", "post-hook")]
        if mentions(hooks, *self._tables) and mentions(hooks, *self._old or self._tables):
            raise Unsafe("one of its hooks reads the table")
        if self._old:
            text = self._with_new_columns(text)
        if any(one.new_table for one in self._renames):
            text = self._with_new_table(text)
        return file[:start] + text + file[end:]

    def _with_new_columns(self, text: str) -> str:
        try:
            template = self._template(text)
        except Unsafe:
            if self._is_as_compiled(text) and not self._is_hurt(self._node):
                return text
            raise
        unseen = _COMMENT.sub("", template.unseen)
        hides_a_name = mentions(unseen, *self._old, *self._new) or "*" in unseen.replace("(*)", "")
        if mentions(unseen, *self._tables) and re.search(
            r"(?i)\bsource\s*\(|\b(from|join)\b", unseen
        ):
            raise Unsafe("it reads the table in a branch that this build does not take")
        nodes = [replace(self._node, query=self._query(one.sql)) for one in template.renderings]
        if not any(map(self._is_hurt, nodes)):
            if not mentions(unseen, *self._old) or mentions(_WRAPPED.findall(text), *self._new):
                return text
            return self._wrapped(template)
        if not (hides_a_name or self._has_branching_macro(template)):
            for through_stars in (True, False):
                try:
                    way = partial(_in_place, through_stars=through_stars)
                    return self._patched(template, way, compare=True)
                except Unsafe:
                    continue
        return self._wrapped(template)

    def _wrapped(self, template: Template) -> str:
        """A subquery hides the new names, so it is not for a model that has begun to use them."""
        added = {m for marks in self._damage.values() for m in marks if m.harm is Harm.ADDED}
        queries = [self._query(rendering.sql) for rendering in template.renderings]
        try:
            has_begun = any(fails_without(self._graph, q, added, self._harm) for q in queries)
        except Unfollowed as error:
            raise Unsafe(f"its SQL {error}") from None
        if not has_begun:
            return self._patched(template, under_old_names)
        aliases = re.findall(r"(?i)\bas\s+(\S+)", queries[0].sql)
        listed = self._graph.queries.listed_columns(self._node.outputs[0])
        if listed or mentions(aliases, *self._new) or mentions(template.unseen, *self._old):
            raise Unsafe("it already uses the new name, and may not give what it gave")
        for query in queries:
            self._require_unhurt(query.sql)
        return template.text

    def _harm(self, table: Name) -> Taint:
        same = (marks for name, marks in self._damage.items() if self._graph.same(name, table))
        return union(map(frozenset, same))

    def _has_branching_macro(self, template: Template) -> bool:
        """A macro that spells the old name may do so in a branch that was not taken."""
        return mentions(template.macros, *self._old) and mentions(template.macros, "if")

    def _with_new_table(self, text: str) -> str:
        tables = [re.escape(one.table.table) for one in self._renames if one.new_table]
        # In SQL the name is a qualifier, or follows one. In a `source` call it is a string.
        in_sql = re.compile(rf"""(?i)(?<![\w$'])(?:{"|".join(tables)})(?![\w$'])""")
        try:
            template = self._template(text)
        except Unsafe:
            if self._is_as_compiled(text) and self._reads_only_by_source(text, in_sql):
                return text
            raise
        if in_sql.search(_without_jinja(template.unseen)):
            raise Unsafe("it names the table in a branch that this build does not take")
        edits = [
            list(self._table_edits(rendering, template.macros)) for rendering in template.renderings
        ]
        patched = template.patched(edits)
        for rendering, its, sql in zip(
            template.renderings, edits, template.render(patched), strict=True
        ):
            self._require_as_edited(rendering.sql, its, sql)
        return patched

    def _reads_only_by_source(self, text: str, in_sql: re.Pattern[str]) -> bool:
        """For a template that cannot be rendered: its compiled SQL needs no alias."""
        query = self._node.query
        if not query or in_sql.search(_without_jinja(_COMMENT.sub("", text))):
            return False
        return not list(under_old_alias(self._statement(query.sql), set()))

    def _table_edits(self, rendering: Rendering, macros: str) -> Iterable[Edit]:
        statement = self._statement(rendering.sql)
        ends = {span(table.this)[1] for table in statement.tables if statement.renames_of(table)}
        spelt_out = {
            end
            for end in ends
            for first, last, piece in rendering.spans
            if piece.kind != "relation" and first < end <= last
        }
        by_call = {last for _, last, piece in rendering.spans if piece.kind == "relation"}
        reads_a_source = any(parent.startswith("source.") for parent in self._entry.parents)
        is_spelt_by_a_macro = mentions(_without_jinja(macros), *self._tables)
        if ends - spelt_out - by_call and (is_spelt_by_a_macro or not reads_a_source):
            raise Unsafe("a macro or a variable spells the table's name")
        return under_old_alias(statement, spelt_out)

    def _patched(
        self,
        template: Template,
        way: Callable[[Statement], Iterable[Edit]],
        *,
        compare: bool = False,
    ) -> str:
        edits = [list(way(self._statement(rendering.sql))) for rendering in template.renderings]
        patched = template.patched(edits)
        for rendering, its, sql in zip(
            template.renderings, edits, template.render(patched), strict=True
        ):
            self._require_as_edited(rendering.sql, its, sql)
            if compare:
                require_the_same(self._statement(rendering.sql), self._statement(sql))
            self._require_unhurt(sql)
        return patched

    def _require_as_edited(self, sql: str, edits: Sequence[Edit], patched: str) -> None:
        """An edit to a macro's argument or a loop's list can reach further than was meant."""
        if edited(sql, edits) != patched:
            raise Unsafe("an edit to its Jinja would change more than one place")

    def _require_unhurt(self, sql: str) -> None:
        """The lineage has the last word, and it shares no code with the edits."""
        graph = self._graph
        try:
            outcome = graph.queries.follow(self._query(sql), self._harm)
        except Unfollowed as error:
            raise Unsafe(f"its SQL {error}") from None
        for hit in sorted(outcome.trail.hits):
            if hit.effect is not Effect.CHANGES or hit.mark.harm is Harm.GONE:
                raise Unsafe(f"even when edited, it {hit.reason}")
        fields = outcome.result.fields
        if any(field.gone or field.added for field in fields):
            raise Unsafe("even when edited, its columns would change")
        listed = set(map(str.lower, graph.queries.listed_columns(self._node.outputs[0])))
        gains = any(not field.is_wild and field.name.lower() not in listed for field in fields)
        # ClickHouse's catalog lists computed columns too, which a star leaves out.
        if listed and gains and graph.namer.engine == "clickhouse":
            raise Unsafe("it would gain a column that its star leaves out")

    def _is_hurt(self, node: Node) -> bool:
        causes = {cause for one in self._renames for cause in one.causes}
        return bool(Assessment(self._graph, node, self._damage, set(), causes).hits)

    def _template(self, text: str) -> Template:
        template = Template(text, self._entry, self._renderer, self._old)
        if self._entry.compiled_code and self._is_as_compiled(text):
            compiled = self._words(self._entry.compiled_code)
            # dbt puts the ephemeral models that it reads in front.
            ours = (self._words(one.sql).removeprefix("with ") for one in template.renderings)
            if not any(map(compiled.endswith, ours)):
                raise Unsafe("its Jinja depends on something that only dbt knows")
        return template

    def _is_as_compiled(self, text: str) -> bool:
        return (self._entry.raw_code or "").replace("\r\n", "\n").strip() == text.strip()

    def _words(self, sql: str) -> str:
        tokens = tokenize(sql, dialect_for(self._query(sql).engine))
        kept = (t for t in tokens if t.kind not in ("comment", "string"))
        return " ".join(token.text.lower() for token in kept)

    def _query(self, sql: str) -> Query:
        query = self._node.query or Query(sql="", engine=self._graph.namer.engine)
        return replace(query, sql=sql, template="")

    def _statement(self, sql: str) -> Statement:
        return Statement(self._query(sql), self._graph, self._renames)


def _in_place(statement: Statement, *, through_stars: bool) -> Iterable[Edit]:
    return References(statement, through_stars=through_stars).edits()


def _without_jinja(text: str) -> str:
    return re.sub(r"(?s)\{[{%#].*?[}%#]\}", " ", text)
