"""The FROM clause: what each source holds, and what the joins make of them."""

from collections.abc import Callable

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.dbt.sql.definitions import Column, Definition, made_of, opaque
from dpone_impact_dagster.dbt.sql.values import Scope
from dpone_impact_dagster.lineage.sql.relations import UNLISTED
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import Unfollowed

_NAME_PARTS = ("this", "db", "catalog", "alias")


def read_from(select: exp.Select, scope: Scope) -> None:
    """Fill the scope's `sources` and `row`."""
    joins = [*(select.args.get("joins") or ()), *(select.args.get("laterals") or ())]
    if not (first := select.args.get("from_")):
        if joins:
            raise Unfollowed("joins without FROM")
        return
    source = _aliased(first.this, scope)
    scope.row = scope.sources[_label(first.this)] = source.through(0) if joins else source
    for position, join in enumerate(joins, 1):
        _join(join if isinstance(join, exp.Join) else exp.Join(this=join.copy()), position, scope)


def table(node: exp.Table, scope: Scope, read: Callable[[list[str]], Definition]) -> Definition:
    """A CTE, a stored table or a table function."""
    if node.args.get("joins"):
        raise Unfollowed("has joins in brackets")
    if not all(isinstance(part, exp.Identifier) for part in node.parts):
        return opaque(scope.arguments(node, "alias", "pivots"))
    parts = [part.name for part in node.parts]
    if len(parts) > 1 and (parent := scope.sources.get(parts[0].lower())):
        # `FROM orders, orders.items` unnests a column.
        return opaque(made_of(parts[1:], [parent.cells()]))
    found = (len(parts) == 1 and scope.ctes.get(parts[0].lower())) or read(parts)
    if any(value for key, value in node.args.items() if key not in (*_NAME_PARTS, "pivots")):
        modifiers = scope.arguments(node, *_NAME_PARTS, "pivots")
        return replace(found, rows=found.rows.then(modifiers, "the source", node))
    return found


def renamed(source: Definition, alias: Expr | None, scope: Scope) -> Definition:
    """With the column names of an alias such as `t(a, b)`."""
    names = [scope.statement.name(one) for one in alias.args.get("columns") or ()] if alias else []
    if not names:
        return source
    if source.stars:
        cells = source.cells()
        listed = (Column(name, cells.member(str(at))) for at, name in enumerate(names))
        return Definition((*listed, Column(UNLISTED, cells, frozenset(names))), source.rows)
    first = (Column(name, old.value) for name, old in zip(names, source.columns, strict=False))
    return Definition((*first, *source.columns[len(names) :]), source.rows)


def _aliased(node: Expr, scope: Scope) -> Definition:
    if isinstance(node, exp.Final):
        source = _aliased(node.this, scope)
        return replace(source, rows=source.rows.then(made_of("final"), "the source", node))
    if isinstance(node, exp.Table | exp.Subquery):
        source = scope.statement.subquery(node, scope)
    elif isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery):
        source = scope.statement.subquery(node.this, scope)
        lateral = scope.arguments(node, "this", "alias")
        source = replace(source, rows=source.rows.then(lateral, "the source", node))
    else:
        source = opaque(scope.arguments(node, "alias"))
    source = renamed(source, node.args.get("alias"), scope)
    for pivot in node.args.get("pivots") or ():
        inner = Scope(scope.statement, scope)
        inner.row = inner.sources[_label(node)] = source
        source = opaque(made_of("pivot", [source.whole(), source.cells(), inner.value(pivot)]))
    return source


def _label(node: Expr) -> str:
    if isinstance(node, exp.Final):
        return _label(node.this)
    pivots = node.args.get("pivots")
    return ((pivots and pivots[-1].alias) or node.alias_or_name).lower()


def _join(join: exp.Join, position: int, scope: Scope) -> None:
    if join.method == "NATURAL" or join.kind == "ARRAY":
        raise Unfollowed(f"has a join of the kind {join.method or join.kind}")
    left, right = scope.row, _aliased(join.this, scope).through(position)
    label = _label(join.this)
    if label and label in scope.sources:
        raise Unfollowed(f"has two sources named {label}")
    scope.sources[label] = right
    shared = [scope.statement.name(one) for one in join.args.get("using") or ()]
    terms = [
        made_of("eq", (left.value(name), right.value(name)), in_any_order=True) for name in shared
    ]
    for name in shared if join.side in ("RIGHT", "FULL") else ():
        merged = made_of("using", (left.value(name), right.value(name)))
        left = left.replacing(name, Column(name, merged))
    columns = (*left.columns, *right.excluding(shared).columns)
    scope.row = Definition(columns, left.rows, left.tables + right.tables)
    if condition := join.args.get("on"):
        terms += scope.terms(condition)
    kind = "" if join.kind in ("INNER", "OUTER", "CROSS") else join.kind
    how = [scope.arguments(join, "this", "on", "using", "kind", "side")]
    step = made_of(("join", join.side, kind), [*how, made_of("on", terms, in_any_order=True)])
    rows = left.rows.then(step, "the join", join, right.rows)
    only_filters = kind in ("SEMI", "ANTI") and scope.statement.dialect.engine != "clickhouse"
    scope.row = replace(left if only_filters else scope.row, rows=rows)
