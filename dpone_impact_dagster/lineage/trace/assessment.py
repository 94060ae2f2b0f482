"""One reader meets the damage to its inputs: what happens to it, and what does it pass on?"""

from collections.abc import Iterable, Mapping, Set

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name, family, words
from dpone_impact_dagster.lineage.nodes import EVERY_COLUMN, Node, Query, Reach, Read, Storage, Use
from dpone_impact_dagster.lineage.queries import Outcome
from dpone_impact_dagster.lineage.templates import hidden_words
from dpone_impact_dagster.lineage.trace import products
from dpone_impact_dagster.lineage.trace.absorption import absorbs
from dpone_impact_dagster.lineage.trace.damage import (
    TO_THE_TABLE,
    Harm,
    Hit,
    Mark,
    Taint,
    Unfollowed,
    passed_on,
    union,
)
from dpone_impact_dagster.model.blast_radius import Effect

_TABLE_HITS = {
    Harm.MISSING: (Effect.BREAKS, "which can no longer be read"),
    Harm.ROWS: (Effect.CHANGES, "whose rows can differ"),
    Harm.UNKNOWN: (Effect.UNKNOWN, "where the effect is unknown"),
}


class Assessment:
    def __init__(
        self,
        graph: Graph,
        node: Node,
        inputs: Mapping[Name, Set[Mark]],
        cascading: Set[int],
        renames: Set[int] = frozenset(),
        altered: Set[tuple[int, str]] = frozenset(),
    ) -> None:
        """`altered` has each rename that a statement makes, with the table that it is made in."""
        self.hits: set[Hit] = set()
        # The new names by which it reads renamed columns, to no effect on what it gives.
        self.absorbed: set[Mark] = set()
        self._outcome: Outcome | None = None
        self._damage_to: dict[Name, Taint] = {}
        self.outputs: dict[Name, set[Mark]] = {name: set() for name in node.outputs}
        # Why the node's SQL could not be followed.
        self.problem = ""
        inputs = graph.minded(node, inputs)
        if altered and node.is_bound_view:
            inputs = self._follow_renames(graph, node, inputs, altered)
        self._graph, self._node, self._inputs, self._cascading = graph, node, inputs, cascading
        marks = {mark for damage in inputs.values() for mark in damage}
        by_column = {mark for mark in marks if mark.harm not in TO_THE_TABLE}
        self._meet_tables(marks - by_column)
        if node.query and not _adds_nothing(by_column, marks):
            self._meet_query(node.query, by_column)
        if by_column:
            for read in node.reads:
                if read.uses or read.reach is not Reach.AS_ITS_SQL_SAYS:
                    self._meet_read(read)
        self._absorb(renames)
        self._settle()

    @property
    def is_followed(self) -> bool:
        """Whether the damage was carried through the node's SQL."""
        return self._outcome is not None

    def _follow_renames(
        self,
        graph: Graph,
        node: Node,
        inputs: Mapping[Name, Set[Mark]],
        altered: Set[tuple[int, str]],
    ) -> Mapping[Name, Set[Mark]]:
        """The view gives what it gave. Only the script that created it must be mended."""
        if graph.queries.may_name_a_table_in_text(node):
            return inputs
        renamed = {m for marks in inputs.values() for m in marks if (m.cause, m.via) in altered}
        only_renamed = {name: marks & renamed for name, marks in inputs.items()}
        hits = Assessment(graph, node, only_renamed, set()).hits
        if any(hit.effect is Effect.UNKNOWN for hit in hits):
            return inputs
        for mark in (hit.mark for hit in hits if hit.effect is Effect.BREAKS):
            reason = f"follows {mark.column or mark.via} to its new name; its SQL has the old one"
            self.hits.add(Hit(Effect.CHANGES, mark, reason))
        return {name: set(marks) - renamed for name, marks in inputs.items()}

    def _damage(self, table: Name) -> Taint:
        if table not in self._damage_to:
            self._damage_to[table] = frozenset(
                mark
                for name, marks in self._inputs.items()
                if self._graph.same(name, table)
                for mark in marks
                if mark.harm not in TO_THE_TABLE
            )
        return self._damage_to[table]

    def _emit(
        self, marks: Iterable[Mark], harm: Harm, column: str = "", table: Name | None = None
    ) -> None:
        passed = passed_on(marks, harm, self._node.id, column)
        for name, output in self.outputs.items():
            if table is None or table == name:
                output |= passed

    def _meet_tables(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            effect, clause = _TABLE_HITS[mark.harm]
            self.hits.add(Hit(effect, mark, f"reads {mark.via}, {clause}"))
            if mark.harm is not Harm.MISSING:
                self._emit([mark], mark.harm)

    def _give_up(self, marks: Iterable[Mark], why: str) -> None:
        for mark in marks:
            self.hits.add(Hit(Effect.UNKNOWN, mark, f"reads {mark.via}, and {why}"))
            self._emit([mark], Harm.UNKNOWN)

    def _meet_query(self, query: Query, marks: Set[Mark]) -> None:
        try:
            self._outcome = outcome = self._graph.queries.follow(query, self._damage)
        except Unfollowed as error:
            self.problem = str(error)
            self._give_up(marks, f"its SQL {error}")
            return
        rows = products.meet_demands(outcome, query) | self._meet_unseen(query, outcome, marks)
        if family(query.engine) == "postgres" and self._is_view:
            # PostgreSQL expands a view's stars once, so it depends on every column behind them.
            doomed = frozenset(m for m in outcome.trail.starred if m.cause in self._cascading)
            outcome.trail.note(Effect.BREAKS, doomed, "goes with", " under CASCADE")
        self.hits |= outcome.trail.hits
        self._emit(rows, Harm.ROWS)
        self._emit((hit.mark for hit in self.hits if hit.effect is Effect.UNKNOWN), Harm.UNKNOWN)
        self._meet_result(query, outcome, marks)

    def _meet_unseen(self, query: Query, outcome: Outcome, marks: Set[Mark]) -> Taint:
        """Compiled SQL shows one run of a template. Return what can decide the rows of another."""
        hidden = hidden_words(query.template, query.sql)
        seen = union(map(self._damage, outcome.tables))
        if unseen := marks - seen:
            # A parent that is only declared can still be queried as the template is compiled.
            spelt = set(words(query.template))
            for read in self._node.reads:
                whole = EVERY_COLUMN in hidden
                damage = self._damage(read.table) & unseen
                suspects = (mark for mark in damage if whole or mark.column.lower() in spelt)
                self._give_up(suspects, "its compiled SQL does not show how")
        named = frozenset(mark for mark in seen if mark.column.lower() in hidden)
        lost = frozenset(mark for mark in named if mark.harm is Harm.GONE)
        outcome.trail.note(Effect.BREAKS, lost, "names", " in its template")
        return outcome.trail.note(Effect.CHANGES, named, "names", " in its template")

    def _meet_result(self, query: Query, outcome: Outcome, marks: Set[Mark]) -> None:
        node, result = self._node, outcome.result
        # A load's table has columns of its own, which say nothing of the query.
        is_built = node.type in ("model", "snapshot") or self._is_view
        listed = self._graph.queries.listed_columns(node.outputs[0]) if is_built else ()
        strangers = products.unexplained(result, listed, query)
        if strangers and not result.wild and not result.stored:
            reason = f"has {strangers[0]}, which its compiled SQL does not explain"
            harmful = [mark for mark in marks if mark.harm in (Harm.GONE, Harm.VALUES)]
            self.hits.update(Hit(Effect.CHANGES, mark, reason) for mark in harmful)
            for column in strangers:
                self._emit(harmful, Harm.VALUES, column)
        beside_its_sql = self.hits - outcome.trail.hits
        broken = outcome.trail.fails or any(hit.effect is Effect.BREAKS for hit in beside_its_sql)
        reshaped = not broken and not query.appends
        for passed in products.passed_by(result, listed, strangers, reshaped=reshaped):
            if passed.marks:
                self._emit(*passed)
        if query.appends and not broken:
            for field in result.fields:
                self._emit(field.added, Harm.ADDED, field.name)

    @property
    def _is_view(self) -> bool:
        return self._node.storage is Storage.VIEW or self._node.type == "view"

    def _meet_read(self, read: Read) -> None:
        marks = self._damage(read.table)
        for mark in marks:
            named = [use for use in read.uses if _names(use, mark)]
            for use in named:
                self._meet_use(use, mark, read)
            if read.reach is Reach.UNKNOWN:
                if named:
                    self._emit([mark], Harm.VALUES)
                else:
                    self._give_up([mark], self._node.caveat.partition(";")[0])
            elif read.reach not in (Reach.NOTHING, Reach.AS_ITS_SQL_SAYS):
                self._meet_unlisted(read.reach, mark)

    def _meet_use(self, use: Use, mark: Mark, read: Read) -> None:
        gone = mark.harm is Harm.GONE
        effect = Effect.BREAKS if gone else Effect.CHANGES
        self.hits.add(Hit(effect, mark, f"{use.verb} {mark.column or use.column}"))
        if use.output:
            stays_gone = gone and self._node.storage is Storage.LIVE_COLUMNS
            self._emit([mark], Harm.GONE if stays_gone else Harm.VALUES, use.output, use.table)
        elif read.reach is not Reach.AS_ITS_SQL_SAYS:
            self._emit([mark], Harm.ROWS, table=use.table)

    def _meet_unlisted(self, reach: Reach, mark: Mark) -> None:
        breaks = reach is Reach.NAMES_ALL and mark.harm is Harm.GONE
        verb = "copies" if reach is Reach.COPIES_ALL else "reads all of"
        reason = f"{verb} {mark.via}, which {mark.story}"
        self.hits.add(Hit(Effect.BREAKS if breaks else Effect.CHANGES, mark, reason))
        if reach is Reach.COPIES_ALL or mark.harm in (Harm.ADDED, Harm.ORDER):
            self._emit([mark], mark.harm, mark.column)
        else:
            self._emit([mark], Harm.ROWS)

    def _absorb(self, renames: Set[int]) -> None:
        node, outcome = self._node, self._outcome
        if not (node.query and outcome):
            return
        for cause in renames & {hit.mark.cause for hit in self.hits}:
            hits = [hit for hit in self.hits if hit.mark.cause == cause]
            if absorbs(self._graph, node, node.query, outcome, hits, self._damage):
                self.absorbed.update(hit.mark for hit in hits)
                self.hits.difference_update(hits)
                for output in self.outputs.values():
                    output -= {mark for mark in output if mark.cause == cause}

    def _settle(self) -> None:
        storage = self._node.storage
        broken = [hit.mark for hit in self.hits if hit.effect is Effect.BREAKS]
        if storage is Storage.VIEW:
            self._emit((mark for mark in broken if mark.cause in self._cascading), Harm.MISSING)
        elif storage is Storage.LIVE:
            self._emit(broken, Harm.MISSING)
        elif storage is Storage.LIVE_COLUMNS:
            self._emit((mark for mark in broken if mark.harm is Harm.MISSING), Harm.MISSING)


def _names(use: Use, mark: Mark) -> bool:
    if mark.harm is Harm.VALUES and not mark.column:
        return True
    # `address.city` is a field of the column `address`.
    used, column = use.column.lower(), mark.column.lower()
    return used == column or used.startswith(f"{column}.") or column.startswith(f"{used}.")


def _adds_nothing(by_column: Set[Mark], marks: Set[Mark]) -> bool:
    """Once any row can differ, new values change no verdict, and the SQL need not be parsed."""
    everywhere = {mark.cause for mark in marks if mark.harm in (Harm.ROWS, Harm.UNKNOWN)}
    return all(mark.harm is Harm.VALUES and mark.cause in everywhere for mark in by_column)
