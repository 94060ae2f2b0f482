"""INSERT, UPDATE, DELETE and MERGE: the columns that they need, and the rows that they return."""

from sqlglot import exp

from dpone_impact_dagster.lineage.sql import joins, projections
from dpone_impact_dagster.lineage.sql.relations import Relation
from dpone_impact_dagster.lineage.sql.scopes import FILTERS, SELECTS, Scope, Source
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, union

WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)

_SOURCES = ("from_", "using")
_READ_APART = ("this", "expression", "with_", "returning", *_SOURCES)


def written(node: Expr, outer: Scope) -> Relation:
    """What it returns. `rows` holds all that decides what it writes."""
    scope, has_list = Scope(outer.walk, outer), isinstance(node.this, exp.Schema)
    scope.row = table = joins.read_source(node.this.this if has_list else node.this, scope)
    taint = CLEAN
    if isinstance(node, exp.Insert):
        taint = _inserted(node, node.this.expressions if has_list else [], table, outer)
        scope.sources.append(Source(("excluded",), table))
    for clause in node.iter_expressions():
        if clause.arg_key in _SOURCES:
            other = joins.read_source(clause.this if clause.key == "from" else clause, scope)
            scope.row = joins.side_by_side(scope.row, other)
    for clause in node.iter_expressions():
        if clause.arg_key not in _READ_APART:
            taint |= _clause(clause, table, scope)
    returning = node.args.get("returning")
    shown = projections.project(returning, scope, has_patterns=False) if returning else Relation()
    return Relation(shown.fields, rows=taint | scope.row.rows, layout=shown.layout)


def _inserted(node: Expr, columns: list[Expr], table: Relation, outer: Scope) -> Taint:
    trail = outer.walk.trail
    rows = outer.walk.query(node.expression, outer) if node.expression else Relation()
    taint = rows.rows | trail.touch(rows.fields, SELECTS) | _targets(columns, table, outer)
    if columns or not node.expression:
        if rows.growth:
            trail.fail(rows.shifts, "inserts a fixed number of columns")
        return taint
    # PostgreSQL gives the last columns their defaults when there are too few values.
    padded = outer.walk.family == "postgres" and table.growth > rows.growth == 0
    if rows.growth != table.growth and not padded:
        trail.fail(rows.shifts | table.shifts, "inserts by position")
    return taint | trail.touch(table.before, "writes") | table.layout


def _clause(node: Expr, table: Relation, scope: Scope) -> Taint:
    """What is assigned to is a column of the table itself, whatever else is in scope."""
    if isinstance(node, exp.EQ) and node.arg_key == "expressions":
        columns = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
        return _targets(columns, table, scope) | scope.walk.value(node.expression, scope, SELECTS)
    if isinstance(node, exp.Insert):
        taint = scope.walk.value(node.expression, scope, SELECTS) if node.expression else CLEAN
        return taint | _targets(node.this.expressions if node.this else [], table, scope)
    if isinstance(node, exp.Whens | exp.When | exp.Update | exp.OnConflict):
        return union(_clause(part, table, scope) for part in node.iter_expressions())
    return scope.walk.value(node, scope, FILTERS)


def _targets(columns: list[Expr], table: Relation, scope: Scope) -> Taint:
    taint = CLEAN
    for column in columns:
        # `items[1]` and `address.city` assign to a part of a column.
        names = (scope.walk.spelling(name) for name in column.find_all(exp.Identifier))
        taint |= union(scope.walk.trail.name(table.named(name), "writes") for name in names)
    return taint
