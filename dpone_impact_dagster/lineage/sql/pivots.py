"""PIVOT and UNPIVOT, both as a clause after a table and as DuckDB's statements."""

from collections.abc import Sequence

from sqlglot import exp

from dpone_impact_dagster.lineage.sql import stars
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import GROUPS, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import union


def pivoted(pivot: Expr, scope: Scope) -> Relation:
    """`scope` reads the table that is turned."""
    return _unpivot(pivot, scope) if pivot.args.get("unpivot") else _pivot(pivot, scope)


def _pivot(pivot: Expr, scope: Scope) -> Relation:
    walk, table = scope.walk, scope.row
    parts = [one for key in ("expressions", "fields", "using") for one in pivot.args.get(key) or ()]
    cells = union(walk.value(part, scope, "pivots on") for part in parts) | table.sorting
    if group := pivot.args.get("group"):
        rows = walk.value(group, scope, GROUPS)
        keys = [Field(one.output_name, walk.value(one, scope, GROUPS)) for one in group.expressions]
    else:
        # It groups by every column that it does not name.
        keys = _others(parts, scope)
        rows = walk.trail.touch(keys, GROUPS)
    return Relation((*keys, Field(UNLISTED, cells)), table.rows | rows, layout=table.layout)


def _unpivot(pivot: Expr, scope: Scope) -> Relation:
    walk, table = scope.walk, scope.row
    clauses = pivot.args.get("fields") or []
    if clauses:
        folded = [column for clause in clauses for column in clause.expressions]
        made = [*(clause.this for clause in clauses), *pivot.expressions]
    else:
        folded, made = pivot.expressions, [pivot.args.get("into")]
    cells = union(walk.value(column, scope, "unpivots") for column in folded)
    names = [one.name for part in made if part for one in part.find_all(exp.Identifier)]
    fields = [Field(name, cells) for name in names or ("name", "value")]
    kept = _others(folded, scope)
    # A null makes no row, and each column that comes or goes makes or takes one.
    picked = [one for one in table.fields if not any(one is other for other in kept)]
    moved = union(one.gone | one.added for one in picked)
    rows = moved if pivot.args.get("include_nulls") else cells
    return Relation((*kept, *fields), table.rows | rows, layout=table.layout)


def _others(parts: Sequence[Expr], scope: Scope) -> list[Field]:
    used: set[str] = set()
    for part in parts:
        for node in part.walk(prune=lambda node: isinstance(node, exp.Select | exp.Columns)):
            if isinstance(node, exp.Column):
                used.add(node.name.lower())
            elif isinstance(node, exp.Columns | exp.Star) and not isinstance(
                node.parent, exp.Count
            ):
                used.update(field.name.lower() for field in stars.expand(node, scope).fields)
    return [one for one in scope.row.fields if one.is_wild or one.name.lower() not in used]
