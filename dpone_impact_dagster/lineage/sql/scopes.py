"""What a name means at one place in a query."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from sqlglot import exp

from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.lineage.routines import Routines
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, Field, Relation
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.sql.trail import Trail
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, union

SELECTS, FILTERS, JOINS, GROUPS = "selects", "filters on", "joins on", "groups by"
SORTS, RANKS, DEDUPLICATES = "sorts by", "ranks by", "deduplicates on"

# Words that sqlglot takes for columns where the engine does not.
BARE_WORDS = frozenset(
    {"year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"}
    | {"microsecond", "nanosecond", "epoch", "dow", "doy", "dayofweek", "dayofyear", "isoweek"}
    | {"isoyear", "isodow", "date", "user", "session_user", "current_role", "current_schema"}
    | {"sysdate", "level", "rownum", "rowid", "all", "default"}
)
_PLACES = (exp.Where, exp.From, exp.Join, exp.CTE, exp.Select)
_COLUMN_FIRST = (exp.AggFunc, exp.Where, exp.Group)


class Walk(Protocol):
    """The walk over a whole query, which every scope in it shares."""

    dialect: Dialect
    family: str
    trail: Trail
    routines: Routines
    # The script's own temporary functions, each with what can change its result.
    functions: dict[str, Taint]

    def query(self, node: Expr, outer: "Scope") -> Relation: ...

    def value(self, node: Expr, scope: "Scope", verb: str) -> Taint: ...

    def table(self, parts: Sequence[str]) -> Relation: ...

    def spelling(self, identifier: Expr) -> str: ...


class Source(NamedTuple):
    """One item of a FROM clause. `names` is its alias, or the parts of its name, in lower case."""

    names: tuple[str, ...]
    relation: Relation

    def answers_to(self, qualifier: Sequence[str]) -> bool:
        if len(qualifier) == 1:
            return self.names[-1:] == (qualifier[0].lower(),)
        pairs = zip(reversed(self.names), reversed(qualifier), strict=False)
        return bool(self.names) and all(name == part.lower() for name, part in pairs)


class Scope:
    def __init__(self, walk: Walk, parent: "Scope | None" = None) -> None:
        self.walk, self.parent = walk, parent
        # None stands for a CTE that is defined further on.
        self.ctes: dict[str, Relation | None] = parent.ctes if parent else {}
        # ClickHouse's `WITH expression AS name`.
        self.macros: dict[str, Expr] = parent.macros if parent else {}
        self.sources: list[Source] = []
        # The sources once joined: what a bare name or a star sees.
        self.row = Relation()
        self.aliases: dict[str, Expr] = {}
        self.windows: dict[str, Expr] = {}
        # The select list, for the clauses that come after it.
        self.output = Relation()
        # What the select list does to the number of rows, as UNNEST does.
        self.fanout = CLEAN
        self._expanding: set[str] = set()
        self._expanded: dict[tuple[str, str, int], Taint] = {}

    def over(self, relation: Relation, *names: str) -> "Scope":
        """A scope inside this one that reads only the relation."""
        scope = Scope(self.walk, self)
        scope.sources, scope.row = [Source(names, relation)], relation
        return scope

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def relations(self, qualifier: Sequence[str]) -> Iterator[Relation]:
        for scope in self.outwards():
            for source in scope.sources:
                if source.answers_to(qualifier):
                    yield source.relation

    def is_untouched(self, table: str, name: str) -> bool:
        """A short cut past `column` for most names: a column right here, with no mark on it."""
        name = name.lower()
        if table:
            qualifier = (table.lower(),)
            for names, relation in self.sources:
                if names[-1:] == qualifier:
                    return name in relation.untouched
            return False
        sees_aliases = self.output.fields or self.walk.family == "clickhouse"
        return name in self.row.untouched and not (sees_aliases and name in self.aliases)

    def column(self, path: Sequence[str], verb: str, node: Expr) -> Taint:
        taint = self.lookup(path, verb, node)
        if taint is not None:
            return taint
        if path[-1].lower() not in BARE_WORDS:
            # We may have misread which columns a subquery has, so it could be any of them.
            everything = (one.relation for scope in self.outwards() for one in scope.sources)
            suspects = (list(self.relations(path[:-1])) if path[1:] else []) or everything
            marks = union(relation.taint for relation in suspects if not relation.stored)
            self.walk.trail.doubt(marks, f"names {'.'.join(path)}, which cannot be traced")
        return CLEAN

    def lookup(self, path: Sequence[str], verb: str, node: Expr) -> Taint | None:
        """What can change the value of a dotted name; None when it names nothing."""
        trail = self.walk.trail
        for split in range(min(len(path) - 1, 3), 0, -1):
            for relation in self.relations(path[:split]):
                if found := relation.find(path[split:]):
                    return trail.name(found, verb, path[-1] if path[split + 1 :] else "")
                if relation.wild:
                    return trail.name(relation.wild, verb, path[-1])
        return self._unqualified(path, verb, node)

    def _unqualified(self, path: Sequence[str], verb: str, node: Expr) -> Taint | None:
        trail = self.walk.trail
        # What the name may mean in the scopes that were passed on the way out.
        perhaps: Taint | None = None
        contested = False
        for scope in self.outwards():
            if found := scope.row.find(path):
                if not contested:
                    return scope._meet(found, path, verb, node) | (perhaps or CLEAN)
                lost = union(field.gone for field in found)
                trail.doubt(lost, f"names {path[0]}, which can belong to either of two tables")
                return trail.touch(found, verb) | (perhaps or CLEAN)
            meanings = [trail.name(wild, verb, path[-1])] if (wild := scope.row.wild) else []
            contested |= bool(wild) and scope.row.stored
            if (aliased := scope._alias(path[0], verb)) is not None:
                meanings.append(aliased)
                contested = True
            for source in scope.sources:
                if source.answers_to(path):
                    meanings.append(trail.touch(source.relation.fields, f"{verb} whole rows with"))
                    meanings.append(source.relation.layout)
            if meanings:
                perhaps = union(meanings) | (perhaps or CLEAN)
                if not wild and aliased is None:
                    break
        return perhaps

    def _meet(self, found: Sequence[Field], path: Sequence[str], verb: str, node: Expr) -> Taint:
        """The name is a column here. It may be an alias too, and engines differ on which wins."""
        trail, name = self.walk.trail, path[0]
        if self.walk.family == "clickhouse":
            if (aliased := self._alias(name, verb)) is not None:
                return aliased
        elif self.output.fields and self._may_mean_alias(name, node):
            return trail.touch(found, verb) | (self._alias(name, verb) or CLEAN)
        if not any(field.gone or field.added for field in found):
            return trail.name(found, verb, path[-1] if path[1:] else "")
        if added := union(field.added for field in found):
            rivals = len([field for field in found if not field.gone]) > 1
            if rivals or (len(self.sources) > 1 and self._lists_too_little(found)):
                if self.walk.family != "clickhouse":
                    trail.fail(added, f"names {name} without its table")
            elif self.parent and name.lower() not in self.aliases:
                added |= self.parent.lookup(path, verb, node) or CLEAN
            return added | trail.touch(found, verb)
        if outer := self._outer_namesake(path, node):
            return trail.touch([*found, *outer], verb)
        return trail.name(found, verb)

    def _outer_namesake(self, path: Sequence[str], node: Expr) -> list[Field]:
        """Once a subquery's column is gone its name means the outer query's, with no error."""
        if not self.parent or self.walk.family == "clickhouse" or node.find_ancestor(exp.AggFunc):
            return []
        select = node.parent_select
        if not (select and isinstance(select.find_ancestor(*_PLACES), exp.Where)):
            return []
        if len(select.expressions) > 1 and not isinstance(select.parent, exp.Exists):
            return []
        outer = [field for field in self.parent.row.find(path) if not field.gone]
        return outer if len(outer) == 1 else []

    def _lists_too_little(self, found: Sequence[Field]) -> bool:
        """Whether the name must have meant a column of another source, which is not listed."""
        others = (one.relation for one in self.sources if not one.relation.named(found[0].name))
        return any(relation.named(UNLISTED) for relation in others)

    def _may_mean_alias(self, name: str, node: Expr) -> bool:
        if name.lower() not in self.aliases or name.lower() in self._expanding:
            return False
        # An aggregate's argument is a column, and so is an expression's in PostgreSQL.
        return self.walk.family != "postgres" and not isinstance(
            node.find_ancestor(exp.AggFunc, exp.Select, exp.Where, exp.Group), _COLUMN_FIRST
        )

    def _alias(self, name: str, verb: str) -> Taint | None:
        key = name.lower()
        if key in self._expanding:
            return None
        if key not in self.aliases:
            # A star can bring names too, with RENAME.
            found = () if self.row.named(name) else self.output.named(name)
            return self.walk.trail.name(found, verb) if found else None
        state = (key, verb, len(self.sources))
        if state not in self._expanded:
            self._expanding.add(key)
            self._expanded[state] = self.walk.value(self.aliases[key], self, verb)
            self._expanding.remove(key)
        return self._expanded[state]

    def defining(self, alias: str, node: Expr) -> Taint:
        """The value of a select item, within which its own alias means nothing."""
        key = alias.lower()
        self._expanding.add(key)
        taint = self.walk.value(node, self, SELECTS)
        self._expanding.discard(key)
        return taint
