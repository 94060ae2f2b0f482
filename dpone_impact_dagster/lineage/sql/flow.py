"""The walk over one query: its CTEs, set operations and the clauses of each SELECT."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.lineage.names import Name, family
from dpone_impact_dagster.lineage.nodes import Query
from dpone_impact_dagster.lineage.routines import Routines
from dpone_impact_dagster.lineage.sql import (
    expressions,
    joins,
    pivots,
    preambles,
    projections,
    stars,
    writes,
)
from dpone_impact_dagster.lineage.sql.parsing import TOO_DEEP, Parsed
from dpone_impact_dagster.lineage.sql.relations import UNNAMED, Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import (
    BARE_WORDS,
    DEDUPLICATES,
    FILTERS,
    GROUPS,
    SELECTS,
    SORTS,
    Scope,
)
from dpone_impact_dagster.lineage.sql.set_operations import combined
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.sql.trail import Trail
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed, union
from dpone_impact_dagster.model.tables import TableName

# Every clause that is not named here is taken to decide rows, which is the safe side.
_HANDLED_APART = frozenset(
    {"this", "expression", "expressions", "with_", "from_", "joins", "laterals", "windows"}
    | {"alias", "pivots", "on", "distinct", "locks", "settings", "hint", "format", "options"}
)
_BARE = frozenset({"with_", "expressions", "from_", "this", "db", "catalog"})
_SORTING = ("order", "sort", "cluster", "distribute")
_CUTTING = ("limit", "offset", "sample")
_KEY_LISTS = (exp.Ordered, exp.Paren, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)
# These need no RECURSIVE for a CTE to read itself.
_QUIETLY_RECURSIVE = ("snowflake", "mssql", "oracle")
# Recursions inside recursions, or stars over stars, can double the work at each level.
_MAX_SELECTS, _MAX_COLUMNS = 20_000, 20_000


class Flow:
    def __init__(
        self, query: Query, read: Callable[[TableName | Name], Relation], routines: Routines
    ) -> None:
        self.dialect = dialect_for(query.engine)
        self.family = family(self.dialect.engine)
        self.trail = Trail()
        self.read, self.routines = read, routines
        self.functions: dict[str, Taint] = {}
        self._inlined: Mapping[str, Name] = dict(query.inlined)
        self._folds = self.dialect.case in ("lower", "upper")
        self._has_patterns = self.family == "duckdb" and "columns" in query.sql.lower()
        self._dropped: frozenset[str] = frozenset()
        self._selects = 0
        self._may_write = False

    def result(self, parsed: Parsed) -> Relation:
        return self._followed(parsed, Scope(self))

    def statement(self, parsed: Parsed, scope: Scope) -> Relation:
        """One statement of a program, which may also write or make a table."""
        self._may_write = True
        tree = parsed.tree
        if isinstance(tree, exp.Create) and tree.args.get("kind") in ("TABLE", "VIEW"):
            if not tree.expression:
                return Relation()
            made = self._followed(parsed._replace(tree=tree.expression), scope)
            if (table := tree.find(exp.Table)) and not table.db:
                scope.ctes = scope.ctes | {table.name.lower(): made}
            return made
        if not isinstance(tree, (*writes.WRITES, exp.Query, exp.Values)):
            raise Unfollowed("has a statement that cannot be followed")
        return self._followed(parsed, scope)

    def calls(self, query: Query) -> list[Name]:
        """The results of the database's own functions that the query calls."""
        called, texts = self.routines.called_by(query.text, query.engine)
        for parts in texts:
            self.trail.doubt(self.table(parts).taint, "names a table to a function that builds SQL")
        return called

    def _followed(self, parsed: Parsed, scope: Scope) -> Relation:
        self._dropped = parsed.dropped - BARE_WORDS
        try:
            preambles.define(parsed.preamble, scope)
            return projections.with_unique_names(self.query(parsed.tree, scope), scope)
        except RecursionError:
            raise Unfollowed(TOO_DEEP) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            # sqlglot accepts some broken SQL, and leaves holes in the tree.
            raise Unfollowed("has a form that cannot be followed") from None

    def value(self, node: Expr, scope: Scope, verb: str) -> Taint:
        return expressions.value(node, scope, verb)

    def table(self, parts: Sequence[str]) -> Relation:
        inlined = self._inlined.get(parts[0].lower()) if len(parts) == 1 else None
        return self.read(inlined or table_of(parts))

    def spelling(self, identifier: Expr) -> str:
        if not self._folds:
            return identifier.name
        return self.dialect.fold(identifier.name, quoted=bool(identifier.args.get("quoted")))

    def query(self, node: Expr, outer: Scope) -> Relation:
        self._selects += 1
        if self._selects > _MAX_SELECTS:
            raise Unfollowed(TOO_DEEP)
        if clause := node.args.get("with_"):
            outer = self._with(clause, outer)
        if isinstance(node, exp.Select):
            return self._select(node, outer)
        if self._may_write and isinstance(node, writes.WRITES):
            return writes.written(node, outer)
        if isinstance(node, exp.SetOperation):
            result = self._set_operation(node, outer)
        elif isinstance(node, exp.Subquery):
            result = self.query(node.this, outer)
        elif isinstance(node, exp.Values):
            return self._values(node, outer)
        elif isinstance(node, exp.Pivot | exp.Table):
            scope = Scope(self, outer)
            scope.row = joins.read_source(node.this if node.key == "pivot" else node, scope)
            return pivots.pivoted(node, scope) if node.key == "pivot" else scope.row
        else:
            raise Unfollowed("is not a single SELECT")
        scope = outer.over(result)
        scope.output = result
        return self._clauses(node, scope, result)

    def _with(self, clause: Expr, outer: Scope) -> Scope:
        scope = Scope(self, outer)
        scope.ctes, scope.macros = dict(outer.ctes), dict(outer.macros)
        recursive = bool(clause.args.get("recursive"))
        ctes = [cte for cte in clause.expressions if cte.alias.lower() not in self._inlined]
        if recursive and self.family != "duckdb":
            scope.ctes.update(dict.fromkeys(cte.alias.lower() for cte in ctes))
        for cte in ctes:
            name, was_sound = cte.alias.lower(), not self.trail.fails
            if cte.args.get("scalar"):
                scope.macros[name] = cte.this
            elif (recursive or self.family in _QUIETLY_RECURSIVE) and _reads_itself(cte):
                self._recursive(cte, scope)
            else:
                scope.ctes[name] = self._cte(cte, cte.this, scope)
            if was_sound and self.trail.fails and self.family == "duckdb":
                # DuckDB never looks into a CTE that nothing reads.
                self.trail.fails = name in _tables_in_use(clause)
        return scope

    def _cte(self, cte: Expr, body: Expr, scope: Scope) -> Relation:
        result = projections.with_unique_names(self.query(body, scope), scope)
        return joins.renamed(result, cte.args["alias"], scope)

    def _recursive(self, cte: Expr, scope: Scope) -> None:
        """Feed the CTE its own result until no mark travels further."""
        name, anchor = cte.alias.lower(), cte.this.unnest()
        while isinstance(anchor, exp.SetOperation):
            anchor = anchor.this.unnest()
        inner = cte.this.unnest().args.get("with_")
        result = self._cte(cte, anchor, self._with(inner, scope) if inner else scope)
        while scope.ctes.get(name) != result:
            scope.ctes[name] = result
            result = self._cte(cte, cte.this, scope)
            keys = (result.named(key.name) for key in cte.args.get("key_expressions") or ())
            rows = union(self.trail.name(key, DEDUPLICATES) for key in keys)
            result = replace(result, rows=result.rows | rows)

    def _set_operation(self, node: Expr, outer: Scope) -> Relation:
        """Without recursion down the left: a union can have a thousand branches."""
        steps = [node]
        while isinstance(inner := steps[-1].this, exp.SetOperation) and not any(
            inner.args.get(key) for key in ("with_", *_SORTING, *_CUTTING)
        ):
            steps.append(inner)
        result = self.query(steps[-1].this, outer)
        for step in reversed(steps):
            result = combined(step, result, self.query(step.expression, outer), outer)
        return result

    def _values(self, node: Expr, scope: Scope) -> Relation:
        columns: dict[int, Taint] = {}
        for row in node.expressions:
            for at, cell in enumerate(row.expressions if isinstance(row, exp.Tuple) else [row]):
                columns[at] = columns.get(at, CLEAN) | self.value(cell, scope, SELECTS)
        return Relation(tuple(Field(UNNAMED, taint) for taint in columns.values()))

    def _select(self, node: exp.Select, outer: Scope) -> Relation:
        if node.args.get("match") or node.args.get("into"):
            raise Unfollowed("uses MATCH_RECOGNIZE or INTO")
        scope = Scope(self, outer)
        if not self._dropped and _is_bare_star(node):
            return self._all_of(node.args["from_"].this, scope)
        scope.aliases = projections.aliases_of(node, scope)
        scope.windows = {one.name.lower(): one for one in node.args.get("windows") or ()}
        joins.read_from(node, scope)
        scope.output = output = projections.project(node, scope, has_patterns=self._has_patterns)
        if len(output.fields) > _MAX_COLUMNS:
            raise Unfollowed(f"selects more than {_MAX_COLUMNS:,} columns")
        for name in self._dropped:
            taint = union(field.taint for field in (*scope.row.named(name), *output.named(name)))
            self.trail.doubt(taint, f"names {name} where it cannot be followed")
        for window in scope.windows.values():
            self.value(window, scope, SELECTS)
        rows, sorting = scope.row.rows, scope.row.sorting
        result = self._clauses(node, scope, replace(output, rows=rows, sorting=sorting))
        rows = result.rows | scope.fanout
        if distinct := node.args.get("distinct"):
            if keys := distinct.args.get("on"):
                # The sort decides which row of each group is kept.
                rows |= self._keys(keys, scope, DEDUPLICATES) | result.sorting
            else:
                rows |= self.trail.touch(output.fields, DEDUPLICATES)
        return replace(result, rows=rows)

    def _all_of(self, table: exp.Table, scope: Scope) -> Relation:
        """A short cut, since most of a dbt model's SELECTs are `select * from` one name."""
        relation = joins.read_table(table, scope)[0]
        if gone := [field.gone for field in relation.fields if field.gone]:
            self.trail.starred.update(*gone)
            if len(gone) == len(relation.fields):
                self.trail.fail(relation.shifts, "selects nothing else")
        return relation

    def _clauses(self, node: Expr, scope: Scope, result: Relation) -> Relation:
        rows, sorting, cuts = result.rows, result.sorting, False
        for clause in node.iter_expressions():
            key = clause.arg_key
            if key in _HANDLED_APART:
                continue
            if key in _SORTING:
                taint = union(self._keys(one, scope, SORTS) for one in clause.iter_expressions())
                sorting |= taint
                if clause.find(exp.WithFill):
                    rows |= taint
            elif key == "group":
                rows |= union(self._keys(one, scope, GROUPS) for one in clause.iter_expressions())
                rows |= projections.grouped(node, scope, by_all=bool(clause.args.get("all")))
            else:
                rows |= self.value(clause, scope, FILTERS)
                if key in _CUTTING:
                    # ClickHouse's `LIMIT n BY`, which can hold positions.
                    rows |= union(self._keys(one, scope, FILTERS) for one in clause.expressions)
                    cuts = True
        return replace(result, rows=rows | sorting if cuts else rows, sorting=sorting)

    def _keys(self, key: Expr, scope: Scope, verb: str) -> Taint:
        """An item of GROUP BY or ORDER BY, which can point into the select list."""
        output = scope.output
        if isinstance(key, _KEY_LISTS):
            return union(self._keys(one, scope, verb) for one in key.iter_expressions())
        if isinstance(key, exp.Literal) and key.is_int:
            return stars.at_position(output, int(key.name), scope, verb)
        bare = isinstance(key, exp.Var) or (isinstance(key, exp.Column) and not key.table)
        if not bare:
            return self.value(key, scope, verb)
        name = self.spelling(key.this) if isinstance(key, exp.Column) else key.name
        found = output.named(name)
        if name.lower() == "all" and not found:
            return self.trail.touch(output.fields, verb) | output.layout
        if found and (verb != GROUPS or self.family == "bigquery"):
            return self.trail.name(found, verb)
        # Engines differ on whether GROUP BY takes the column or the alias.
        alias = scope.aliases.get(name.lower())
        if alias and not alias.find(exp.AggFunc, exp.Window) and self.family != "mssql":
            return self.trail.touch([*scope.row.named(name), *found], verb)
        return self.value(key, scope, verb) | self.trail.touch(found, verb)


def _is_bare_star(select: exp.Select) -> bool:
    items, source = select.args.get("expressions"), select.args.get("from_")
    if not (items and source and len(items) == 1 and type(items[0]) is exp.Star):
        return False
    table = source.this
    if not (type(table) is exp.Table and type(table.this) is exp.Identifier):
        return False
    nodes = (select, items[0], table)
    return _BARE.issuperset([key for node in nodes for key, value in node.args.items() if value])


def _tables_in_use(clause: Expr) -> set[str]:
    """The names that a WITH's query reads, itself or through the CTEs that it reads."""

    def read_by(node: Expr) -> set[str]:
        return {table.name.lower() for table in node.find_all(exp.Table)}

    body = clause.parent.iter_expressions() if clause.parent else ()
    names = {name for part in body if part is not clause for name in read_by(part)}
    for cte in reversed(clause.expressions):
        if cte.alias.lower() in names:
            names |= read_by(cte)
    return names


def _reads_itself(cte: Expr) -> bool:
    body, name = cte.this.unnest(), cte.alias.lower()
    return isinstance(body, exp.SetOperation) and any(
        table.name.lower() == name and not table.db for table in body.find_all(exp.Table)
    )
