"""The FROM clause: each source, and how it is joined to those before it."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.lineage.sql import pivots, table_functions
from dpone_impact_dagster.lineage.sql.projections import with_unique_names
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import FILTERS, JOINS, SELECTS, Scope, Source
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed, union

# Elsewhere the columns of USING come first in the result.
_KEYS_STAY_IN_PLACE = ("duckdb", "clickhouse")


def read_from(select: Expr, scope: Scope) -> None:
    if clause := select.args.get("from_"):
        scope.row = read_source(clause.this, scope)
    # A lateral view can come before a join or after it, and sqlglot does not keep which.
    views = select.args.get("laterals") or []
    joins = select.args.get("joins") or []
    early = [view for view in views if not joins or _is_ready(view, scope)]
    for step in (*early, *joins, *(view for view in views if not any(view is v for v in early))):
        _join(step, scope)


def _is_ready(view: Expr, scope: Scope) -> bool:
    return all(
        any(scope.relations([column.table])) if column.table else scope.row.named(column.name)
        for column in view.find_all(exp.Column)
    )


def read_source(node: Expr, scope: Scope) -> Relation:
    """Put a source in scope, with any joins that are nested in it, and return its rows."""
    first = len(scope.sources)
    relation, names = _relation(node, scope)
    relation, names = _aliased(relation, names, node, scope)
    for pivot in node.args.get("pivots") or ():
        relation = pivots.pivoted(pivot, scope.over(relation, *names))
        relation, names = _aliased(relation, names, pivot, scope)
    if names or len(scope.sources) == first:
        scope.sources.append(Source(names, relation))
    if scope.walk.family == "clickhouse" and isinstance(node, exp.Table) and node.alias:
        scope.sources.append(Source((node.name.lower(),), relation))
    if sample := node.args.get("sample"):
        picked = scope.walk.value(sample, scope.over(relation), FILTERS) | relation.sorting
        relation = replace(relation, rows=relation.rows | picked)
    outside, scope.row = scope.row, relation
    for join in node.args.get("joins") or ():
        _join(join, scope)
    relation, scope.row = scope.row, outside
    return relation


def _relation(node: Expr, scope: Scope) -> tuple[Relation, tuple[str, ...]]:
    walk = scope.walk
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Dot):
        return read_table(node, scope)
    if isinstance(node, exp.Subquery) and _is_parenthesised_source(node.this):
        return read_source(node.this, scope), ()
    if isinstance(node, exp.Values):
        return walk.query(node, scope), ()
    if isinstance(node, exp.Subquery):
        # Only in DuckDB does a subquery see its neighbours without the word LATERAL.
        outer = scope if walk.family == "duckdb" else scope.parent or scope
        return with_unique_names(walk.query(node, outer), scope), ()
    if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery):
        relation = with_unique_names(walk.query(node.this, scope), scope)
        return _aliased(relation, (), node.this, scope)
    return table_functions.result_of(node, scope)


def _is_parenthesised_source(node: Expr) -> bool:
    if isinstance(node, exp.Subquery):
        nested = node.alias or node.args.get("joins") or node.args.get("pivots")
        return bool(nested) or _is_parenthesised_source(node.this)
    return isinstance(node, exp.Table | exp.Unnest | exp.Lateral)


def read_table(node: exp.Table, scope: Scope) -> tuple[Relation, tuple[str, ...]]:
    walk, parts = scope.walk, []
    for part in node.parts:
        if not isinstance(part, exp.Identifier):
            raise Unfollowed("computes the name of a table")
        parts.append(walk.dialect.fold(part.name, quoted=bool(part.args.get("quoted"))))
    names = tuple(map(str.lower, parts))
    if len(names) == 1 and names[0] in scope.ctes:
        if (relation := scope.ctes[names[0]]) is None:
            raise Unfollowed("reads a CTE before it is defined")
        return relation, names
    # BigQuery, Redshift and others unnest an array that is named in FROM, as in `orders.items`.
    owner = next(scope.relations(names[:1]), None) if len(names) > 1 else None
    if owner and owner.find(parts[1:]) and walk.family not in _KEYS_STAY_IN_PLACE:
        taint = scope.column(parts, SELECTS, node)
        return Relation((Field(UNLISTED, taint),), rows=taint), names[-1:]
    return walk.table(parts), names


def _aliased(
    relation: Relation, names: tuple[str, ...], node: Expr, scope: Scope
) -> tuple[Relation, tuple[str, ...]]:
    alias = node.args.get("alias")
    if not alias:
        return relation, names
    return renamed(relation, alias, scope), (alias.name.lower(),) if alias.name else names


def renamed(relation: Relation, alias: Expr, scope: Scope) -> Relation:
    """`AS t(a, b)` names the first columns by position."""
    given = [
        one.this if isinstance(one, exp.ColumnDef) else one
        for one in alias.args.get("columns") or ()
    ]
    if not given:
        return relation
    count = len(given)
    fields = [Field(scope.walk.spelling(name), relation.at(at)) for at, name in enumerate(given)]
    if relation.is_open:
        # Any of the others may now be among the first, and lose its name.
        others = (field.tainted(relation.shifts) for field in relation.fields)
        return relation.with_fields([*fields, *others])
    before, after, shifts = relation.before, relation.after, relation.shifts
    for at in range(len(after), min(count, len(before))):
        fields[at] = replace(fields[at], gone=shifts)
        # DuckDB lets a CTE have more names than columns.
        if not (scope.walk.family == "duckdb" and isinstance(alias.parent, exp.CTE)):
            scope.walk.trail.fail(shifts, f"gives names to {count} columns")
    was_left, is_left = set(map(id, before[count:])), set(map(id, after[count:]))
    for field in relation.fields:
        was, stays = id(field) in was_left, id(field) in is_left
        if was or stays:
            gone = CLEAN if stays else field.gone or shifts
            added = CLEAN if was else field.added or shifts
            fields.append(Field(field.name, field.values | relation.layout, gone, added))
    return relation.with_fields(fields)


def _join(join: Expr, scope: Scope) -> None:
    walk, left, first = scope.walk, scope.row, len(scope.sources)
    if not isinstance(join, exp.Join):
        scope.row = side_by_side(left, read_source(join, scope))
        return
    if join.kind == "ARRAY":
        arrays = union(walk.value(one, scope, "unnests") for one in join.iter_expressions())
        scope.row = replace(left, rows=left.rows | arrays)
        return
    right = read_source(join.this, scope)
    keys = [walk.spelling(key) for key in join.args.get("using") or ()]
    rows = CLEAN
    if join.method == "NATURAL":
        keys, rows = _shared_columns(left, right, scope)
    elif join.method == "POSITIONAL" or join.kind == "PASTE":
        rows = left.sorting | right.sorting
    if join.method != "NATURAL":
        for key in keys:
            rows |= _key(left, key, scope, join) | _key(right, key, scope, join)
    scope.row = side_by_side(left, right)
    for clause in ("on", "match_condition"):
        if condition := join.args.get(clause):
            rows |= walk.value(condition, scope, JOINS)
    rows |= scope.row.rows
    if join.kind in ("SEMI", "ANTI") and walk.family != "clickhouse":
        del scope.sources[first:]
        scope.row = left
    elif keys:
        scope.row = scope.row.with_fields(_merged(left, right, keys, scope))
    scope.row = replace(scope.row, rows=rows)
    for pivot in join.args.get("pivots") or ():
        scope.row, names = _aliased(pivots.pivoted(pivot, scope), (), pivot, scope)
        scope.sources = [Source(names, scope.row)]


def _key(side: Relation, name: str, scope: Scope, join: Expr) -> Taint:
    """One side's column in USING. In ClickHouse it can be an alias."""
    alone = Scope(scope.walk)
    alone.sources, alone.row, alone.aliases = [Source((), side)], side, scope.aliases
    return alone.column([name], JOINS, join)


def side_by_side(left: Relation, right: Relation) -> Relation:
    return Relation(
        left.fields + right.fields,
        left.rows | right.rows,
        left.sorting | right.sorting,
        left.layout | right.layout,
        left.stored or right.stored,
    )


def _shared_columns(left: Relation, right: Relation, scope: Scope) -> tuple[list[str], Taint]:
    """The keys of a natural join, before or after the migration, and what can change them."""
    trail = scope.walk.trail
    keys = [one.name for one in left.fields if not one.is_wild and right.named(one.name)]
    shared = [field for side in (left, right) for key in keys for field in side.named(key)]
    lost = [key for key in keys if any(f.gone for side in (left, right) for f in side.named(key))]
    if left.wild or right.wild:
        shared += [*(left.fields if right.wild else ()), *(right.fields if left.wild else ())]
        shared += [*left.wild, *right.wild]
    elif lost == keys and scope.walk.family == "duckdb":
        trail.fail(union(field.gone for field in shared), "has no other key for a natural join")
    return keys, trail.touch(shared, JOINS) | (left.layout if len(keys) > 1 else CLEAN)


def _merged(left: Relation, right: Relation, keys: Sequence[str], scope: Scope) -> list[Field]:
    """Each key shows once, and is there for as long as either side has it."""
    merged: dict[str, Field] = {}
    for key in keys:
        twins = [*left.named(key), *right.named(key)]
        gone = union(one.gone for one in twins) if all(one.gone for one in twins) else CLEAN
        added = union(one.added for one in twins) if all(one.added for one in twins) else CLEAN
        values = union(one.taint for one in twins) - gone - added
        merged[key.lower()] = Field(twins[0].name if twins else key, values, gone, added)
    others = [field for field in right.fields if field.name.lower() not in merged]
    if scope.walk.family in _KEYS_STAY_IN_PLACE:
        kept = [merged.get(field.name.lower(), field) for field in left.fields]
        return [*kept, *(one for key, one in merged.items() if not left.named(key)), *others]
    return [*merged.values(), *(f for f in left.fields if f.name.lower() not in merged), *others]
