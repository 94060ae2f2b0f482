"""Each place where a query meets a mark."""

from collections.abc import Iterable, Sequence

from dpone_impact_dagster.lineage.sql.relations import Field
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Harm, Hit, Mark, Taint, union
from dpone_impact_dagster.model.blast_radius import Effect


class Trail:
    def __init__(self) -> None:
        self.hits: set[Hit] = set()
        # Whether the engine itself meets one of the hits that break the query.
        self.fails = False
        # Columns that go, and that some star stands for.
        self.starred: set[Mark] = set()
        # Renamed columns to which a star's RENAME gives their old name.
        self.renamed_back: set[Mark] = set()

    def note(self, effect: Effect, marks: Taint, verb: str, then: str = "") -> Taint:
        for mark in marks:
            self.hits.add(Hit(effect, mark, f"{verb} {mark.column or 'columns'}{then}"))
            self.fails |= effect is Effect.BREAKS
        return marks

    def touch(self, fields: Iterable[Field], verb: str) -> Taint:
        """The query uses these columns, and can do without them."""
        return self.note(Effect.CHANGES, union(field.taint for field in fields), verb)

    def name(self, fields: Sequence[Field], verb: str, member: str = "") -> Taint:
        """The query names one of these columns, or a `member` of it, and fails without it."""
        taint = CLEAN
        for field in fields:
            taint |= field.taint
        if not taint:
            return taint
        if all(field.gone for field in fields):
            self.note(Effect.BREAKS, union(field.gone for field in fields), verb)
        if member:
            # A struct or a whole row carries the loss of a member among its values.
            lost = (mark for mark in taint if mark.harm is Harm.GONE and _ends_in(mark, member))
            self.note(Effect.BREAKS, frozenset(lost), verb)
        return self.note(Effect.CHANGES, taint, verb)

    def fail(self, marks: Taint, problem: str) -> None:
        self._because(Effect.BREAKS, marks, problem)
        self.fails |= bool(marks)

    def doubt(self, marks: Taint, problem: str) -> None:
        self._because(Effect.UNKNOWN, marks, problem)

    def _because(self, effect: Effect, marks: Taint, problem: str) -> None:
        self.hits.update(Hit(effect, m, f"{problem}, and {m.via} {m.story}") for m in marks)


def _ends_in(mark: Mark, member: str) -> bool:
    return mark.column.lower().rpartition(".")[2] == member.lower()
