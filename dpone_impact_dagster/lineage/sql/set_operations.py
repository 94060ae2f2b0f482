"""UNION, INTERSECT and EXCEPT, by position or by name."""

from sqlglot import exp

from dpone_impact_dagster.lineage.sql.relations import Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import DEDUPLICATES, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, union
from dpone_impact_dagster.model.blast_radius import Effect


def combined(node: Expr, left: Relation, right: Relation, scope: Scope) -> Relation:
    by_name = node.args.get("by_name")
    fields = _by_name(node, left, right, scope) if by_name else _by_position(left, right, scope)
    rows = left.rows | right.rows
    if not isinstance(node, exp.Union) or node.args.get("distinct"):
        verb = DEDUPLICATES if isinstance(node, exp.Union) else "compares"
        rows |= scope.walk.trail.touch(fields, verb)
    layout = left.layout | (right.layout if by_name else CLEAN)
    return Relation(tuple(fields), rows, left.sorting | right.sorting, layout, left.stored)


def _by_position(left: Relation, right: Relation, scope: Scope) -> list[Field]:
    shifts, layout = left.shifts | right.shifts, left.layout | right.layout
    if broken := left.growth != right.growth:
        scope.walk.trail.fail(shifts, "needs the same number of columns on both sides of a union")
    if left.is_open or right.is_open:
        anywhere = union(field.values for field in right.fields) | shifts | layout
        return [field.tainted(anywhere) for field in left.fields]
    old = dict(zip(map(id, left.before), right.before, strict=False))
    # A query that fails has no new pairs to speak of.
    new = old if broken else dict(zip(map(id, left.after), right.after, strict=False))
    fields = []
    for field in left.fields:
        partners = [pairs[id(field)] for pairs in (old, new) if id(field) in pairs]
        taint = union(partner.values for partner in partners) | layout
        if broken:
            taint |= union(partner.gone for partner in partners)
        elif _is_mismatched(field, partners):
            taint |= scope.walk.trail.note(Effect.CHANGES, shifts, "pairs columns anew around")
        fields.append(field.tainted(taint))
    return fields


def _is_mismatched(field: Field, partners: list[Field]) -> bool:
    if len(partners) == 2:
        return partners[0] is not partners[1]
    return any(bool(one.gone or one.added) != bool(field.gone or field.added) for one in partners)


def _by_name(node: Expr, left: Relation, right: Relation, scope: Scope) -> list[Field]:
    trail = scope.walk.trail
    for key in node.args.get("on") or ():
        for side in (left, right):
            trail.name(side.named(key.name), "unions")
    # BigQuery fills a column that one side lacks with nulls only when it is asked to.
    strict = scope.walk.family == "bigquery" and str(node.args.get("side")).lower() != "full"
    fields = [*left.wild, *right.wild]
    spellings = {one.name.lower(): one.name for one in (*left.fields, *right.fields)}
    merged = []
    for name in filter(lambda name: not Field(name).is_wild, spellings.values()):
        sides = [side.named(name) or side.wild for side in (left, right)]
        twins = [*sides[0], *sides[1]]
        gone, added = _if_all([one.gone for one in twins]), _if_all([one.added for one in twins])
        one_sided = union(one.gone | one.added for one in twins) - gone - added
        if strict and (one_sided or not all(sides)):
            meet = trail.doubt if node.args.get("kind") or node.args.get("side") else trail.fail
            meet(one_sided | gone | added, "needs the same names on both sides of a union")
        merged.append(Field(name, union(one.values for one in twins) | one_sided, gone, added))
    return merged + fields


def _if_all(taints: list[Taint]) -> Taint:
    return union(taints) if all(taints) else CLEAN
