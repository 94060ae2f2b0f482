"""A query's result as digests. Two results with the same digests hold the same data."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.lineage.sql.relations import UNLISTED, UNNAMED
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr

# SQL to show to a person. A tree is written out only if it is shown.
Text = Expr | str


def digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()


class Value(Struct, frozen=True):
    """How a cell is computed from the cells of stored tables."""

    content: str
    # The same without the rows that it is computed over, so that a new filter leaves it alone.
    formula: str
    # The side of each join that it came through, which tells the two halves of a self-join apart.
    route: str = ""
    text: Text = ""
    inputs: tuple["Value", ...] = ()
    # For a cast: the type, and the formula of what is cast.
    cast: tuple[str, str] | None = None

    @property
    def key(self) -> str:
        return self.content + self.route

    def through(self, step: object) -> "Value":
        return replace(self, route=f"{self.route}/{step}")

    def member(self, name: str) -> "Value":
        """One of the columns that this value stands for."""
        text = f"{self.text}.{name}" if isinstance(self.text, str) and self.text else name
        return Value(digest(self.content, name), digest(self.formula, name), self.route, text)


def made_of(
    label: object, inputs: Iterable[Value] = (), *, over: str = "", in_any_order: bool = False
) -> Value:
    parts = tuple(inputs)
    keys, formulas = [part.key for part in parts], [part.formula for part in parts]
    if in_any_order:
        keys, formulas = sorted(set(keys)), sorted(set(formulas))
    return Value(digest(label, keys, over), digest(label, formulas), inputs=parts)


def any_of(candidates: Sequence[Value]) -> Value:
    """Where a name can mean several things, it changes with each of them."""
    if len({candidate.key for candidate in candidates}) == 1:
        return candidates[0]
    return made_of("any of", candidates, in_any_order=True)


class Column(Struct, frozen=True):
    name: str
    value: Value
    # For `UNLISTED`, the names that it no longer holds.
    without: frozenset[str] = frozenset()


class Rows(Struct, frozen=True):
    """Which rows there are. Filters commute, so it does not matter which CTE holds each."""

    origin: str
    filters: frozenset[str] = frozenset()
    # A table has no order. It counts only once something takes the first rows, or numbers them.
    order: str = ""
    # By formula, the clauses that shaped them, to say what is different.
    clauses: dict[str, tuple[str, Text]] = {}

    @property
    def key(self) -> str:
        return digest(self.origin, sorted(self.filters))

    def filtered(self, terms: Sequence[Value]) -> "Rows":
        return replace(
            self,
            filters=self.filters | {term.key for term in terms},
            clauses=self.clauses | {term.formula: ("the filter", term.text) for term in terms},
        )

    def then(self, step: Value, noun: str, text: Text, *others: "Rows") -> "Rows":
        """After a step that no filter can be moved across, such as a join or a grouping."""
        clauses = self.clauses | {step.formula: (noun, text)}
        for other in others:
            clauses |= other.clauses
        origin = digest(step.key, [(rows.key, rows.order) for rows in (self, *others)])
        return Rows(origin, clauses=clauses)


class Definition(Struct, frozen=True, dict=True):
    columns: tuple[Column, ...]
    rows: Rows
    # The stored tables whose columns it shows. They can have more than their catalog lists.
    tables: tuple[Value, ...] = ()

    @cached_property
    def listed(self) -> dict[str, list[Value]]:
        index: dict[str, list[Value]] = {}
        for column in self.columns:
            if column.name not in (UNLISTED, UNNAMED):
                index.setdefault(column.name, []).append(column.value)
        return index

    @property
    def stars(self) -> list[Column]:
        return [column for column in self.columns if column.name == UNLISTED]

    @property
    def nameless(self) -> list[Value]:
        """The columns whose names the engine makes up."""
        repeats = [value for values in self.listed.values() for value in values[1:]]
        return [column.value for column in self.columns if column.name == UNNAMED] + repeats

    def unlisted(self, name: str) -> list[Value]:
        """What a name can mean among the columns that we cannot list."""
        return [star.value.member(name) for star in self.stars if name not in star.without]

    def value(self, name: str) -> Value:
        if found := self.listed.get(name):
            return any_of(found)
        found = self.unlisted(name) or [table.member(name) for table in self.tables]
        return any_of([*(found or [made_of(("unresolved", name))]), *self.nameless])

    def cells(self) -> Value:
        """A whole row, with its names."""
        names = [(column.name, sorted(column.without)) for column in self.columns]
        return made_of(names, (column.value for column in self.columns))

    def whole(self) -> Value:
        """The result as one value, as a subquery has it."""
        values = (column.value for column in self.columns)
        left_out = [sorted(star.without) for star in self.stars]
        return made_of(("query", left_out), values, over=self.rows.key + self.rows.order)

    def through(self, step: object) -> "Definition":
        columns = tuple(replace(c, value=c.value.through(step)) for c in self.columns)
        return Definition(columns, self.rows, tuple(table.through(step) for table in self.tables))

    def excluding(self, names: Collection[str]) -> "Definition":
        kept = (
            replace(c, without=c.without.union(names)) if c.name == UNLISTED else c
            for c in self.columns
            if c.name not in names
        )
        return replace(self, columns=tuple(kept))

    def replacing(self, name: str, column: Column) -> "Definition":
        if name in self.listed:
            return replace(
                self, columns=tuple(column if c.name == name else c for c in self.columns)
            )
        return replace(self, columns=(*self.excluding([name]).columns, column))


def stored(
    identity: str, shown: str, columns: Sequence[str], formerly: Mapping[str, str]
) -> Definition:
    """A table with these columns, if they are known. `formerly` has the renamed ones' old names."""
    table = replace(made_of(("table", identity)), text=shown)
    listed = [Column(name, table.member(formerly.get(name, name))) for name in columns or formerly]
    unlisted = [] if columns else [Column(UNLISTED, table, frozenset(formerly.values()))]
    rows = Rows(table.content, clauses={table.formula: ("the table", shown)})
    return Definition((*unlisted, *listed), rows, (table,))


def opaque(value: Value) -> Definition:
    """A result of which we know only what it depends on, such as that of a table function."""
    return Definition((Column(UNLISTED, value),), Rows(value.key))
