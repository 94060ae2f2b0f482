"""What differs between two definitions of one model, as changes."""

from collections.abc import Iterator, Mapping

from sqlglot.errors import ErrorLevel

from dpone_impact_dagster.dbt.rules import Subject
from dpone_impact_dagster.dbt.sql.definitions import Definition, Rows, Text, Value, any_of
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.lineage.trace.damage import Unfollowed
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.wording import listed

_LONGEST_SHOWN = 300
_REARRANGED = "takes the same steps in another order, or over rows that are sorted otherwise"


class Differences:
    def __init__(self, model: Subject, old: Definition, new: Definition, dialect: Dialect) -> None:
        self._model, self._old, self._new, self._dialect = model, old, new, dialect
        self._same_rows = old.rows.key == new.rows.key

    def changes(self) -> list[Change]:
        """Raises `Unfollowed` when what differs cannot be pinned to columns that have names."""
        if self._unlisted(self._old) != self._unlisted(self._new):
            raise Unfollowed("changes columns that neither it nor a catalog.json names")
        return [*self._of_columns(), *self._of_rows()]

    def _of_columns(self) -> Iterator[Change]:
        change = self._model.change
        old, new = _named(self._old, self._new), _named(self._new, self._old)
        gained = [name for name in new if name not in old]
        renamed = {}
        for name in (name for name in old if name not in new):
            twins = [other for other in gained if self._key(new[other]) == self._key(old[name])]
            if twins:
                renamed[name] = twins[0]
                gained.remove(twins[0])
                yield change("rename_column", column=name, after=twins[0])
            else:
                yield change("drop_column", column=name)
        for name in old:
            if name in new and self._key(old[name]) != self._key(new[name]):
                yield self._redefinition(name, old[name], new[name])
        for name in gained:
            cast = new[name].cast
            yield change("add_column", column=name, after=cast[0] if cast else None)
        # A trace takes it that a new name keeps its place, and that new columns come last.
        kept = [renamed.get(c.name, c.name) for c in self._old.columns]
        now = [column.name for column in self._new.columns]
        if [name for name in (*kept, *gained) if name in now] != now:
            yield change("move_column")

    def _redefinition(self, name: str, old: Value, new: Value) -> Change:
        (was, old_operand), (now, new_operand) = _as_cast(old), _as_cast(new)
        if was != now and {old_operand, old.formula} & {new_operand, new.formula}:
            return self._model.change("change_type", column=name, before=was, after=now)
        before, after = self._where_they_part(old, new)
        if before == after:
            return self._model.change("redefine_column", column=name, detail=f" around {after}")
        return self._model.change("redefine_column", column=name, before=before, after=after)

    def _where_they_part(self, old: Value, new: Value) -> tuple[str, str]:
        """Follow the two back through the CTEs, to the expression that was edited."""
        while self._shown(old.text) == self._shown(new.text):
            pairs = zip(old.inputs, new.inputs, strict=False)
            differing = next((pair for pair in pairs if pair[0].formula != pair[1].formula), None)
            if not differing:
                break
            old, new = differing
        return self._shown(old.text) or "other SQL", self._shown(new.text) or "other SQL"

    def _of_rows(self) -> Iterator[Change]:
        if not self._same_rows:
            old, new = self._old.rows, self._new.rows
            said = [
                f"{verb} {listed(clauses)}"
                for verb, clauses in (
                    ("loses", self._only(old, new)),
                    ("gains", self._only(new, old)),
                )
                if clauses
            ]
            same_text = (clause for key, clause in new.clauses.items() if key not in old.clauses)
            fed = [f"{noun} {self._shown(text)}" for noun, text in same_text]
            otherwise = f"gives other values to {listed(fed[:1])}" if fed else _REARRANGED
            detail = " and ".join(said) or otherwise
            yield self._model.change("change_rows", detail=detail)

    def _only(self, one: Rows, other: Rows) -> list[str]:
        def said(rows: Rows, but: Mapping[str, object]) -> list[str]:
            clauses = (clause for key, clause in rows.clauses.items() if key not in but)
            return [f"{noun} {self._shown(text)}" for noun, text in clauses]

        theirs = said(other, one.clauses)
        return [clause for clause in said(one, other.clauses) if clause not in theirs]

    def _key(self, value: Value) -> str:
        """With other rows any value can differ, so then only a new formula is news."""
        return value.key if self._same_rows else value.formula

    def _unlisted(self, definition: Definition) -> list[str]:
        stars = (star.value for star in definition.stars)
        return [self._key(value) for value in (*stars, *definition.nameless)]

    def _shown(self, text: Text) -> str:
        if isinstance(text, str):
            return text
        grammar = self._dialect.sqlglot or None
        sql = text.sql(grammar, comments=False, unsupported_level=ErrorLevel.IGNORE)
        return f"`{sql}`" if len(sql) <= _LONGEST_SHOWN else f"`{sql[:_LONGEST_SHOWN]}…`"


def _named(definition: Definition, other: Definition) -> dict[str, Value]:
    """Its listed columns, and those of its stars that the other one's leave out by name."""
    found = {name: any_of(values) for name, values in definition.listed.items()}
    for star, others in zip(definition.stars, other.stars, strict=True):
        for name in sorted(others.without - star.without):
            found.setdefault(name, star.value.member(name))
    return found


def _as_cast(value: Value) -> tuple[str | None, str]:
    return value.cast or (None, value.formula)
