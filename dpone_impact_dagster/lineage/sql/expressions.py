"""What can change the value of an expression."""

import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from dpone_impact_dagster.dialects.names import split_name
from dpone_impact_dagster.lineage.sql import stars, structs
from dpone_impact_dagster.lineage.sql.relations import Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import BARE_WORDS, RANKS, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import (
    DynamicIdentifier,
    Expr,
    computes_a_name,
)
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed

# Functions that return several rows, and that sqlglot has no class for.
SET_RETURNING = re.compile(
    r"unnest|unlist|generate_\w+|\w*explode\w*|inline\w*|stack|arrayjoin|jsonb?_each\w*"
    r"|jsonb?_array_elements\w*|jsonb?_object_keys|jsonb?_\w+_recordset|jsonb_path_query"
    r"|regexp_matches|\w+_to_table|each|[sk]vals|skeys"
)
_LOOKUP = re.compile(r"dict(get|has|isin)\w*|joinget\w*")
_ORDER_BLIND = (exp.Sum, exp.Count, exp.CountIf, exp.Min, exp.Max, exp.Avg)

# A rule returns the taint of a node, or None to have its arguments walked like any other's.
_Rule = Callable[[Any, Scope, str], Taint | None]


def value(root: Expr, scope: Scope, verb: str) -> Taint:
    """Without recursion where it can be: `a + b + ...` is as deep as it is long."""
    taint, pending = CLEAN, [root]
    while pending:
        node = pending.pop()
        rule = _RULE_OF[type(node)]
        found = rule(node, scope, verb) if rule else None
        if found is None:
            pending += node.iter_expressions()
        elif found:
            taint |= found
    return taint


def _arguments(node: Expr, scope: Scope, verb: str) -> Taint:
    return CLEAN.union(*(value(child, scope, verb) for child in node.iter_expressions()))


def _nothing(node: Expr, scope: Scope, verb: str) -> Taint:
    return CLEAN


def _column(node: exp.Column, scope: Scope, verb: str) -> Taint:
    if type(name := node.this) is exp.Identifier and not node.args.get("db"):
        if scope.is_untouched(node.table, name.this):
            return CLEAN
    elif isinstance(node.this, exp.Star):
        return _star(node, scope, verb)
    elif isinstance(node.this, exp.Parameter):
        return _position(node.this, scope, verb, next(scope.relations([node.table]), None))
    if path := stars.path_of(node, scope):
        return scope.column(path, verb, node)
    raise Unfollowed("computes the name of a column")


def _position(node: Expr, scope: Scope, verb: str, of: Relation | None = None) -> Taint:
    """DuckDB's `#2` and Snowflake's `$2`."""
    counts = isinstance(node, exp.PositionalColumn) or scope.walk.family == "snowflake"
    if not (counts and node.name.isdigit()):
        return CLEAN
    return stars.at_position(of or scope.row, int(node.name), scope, verb)


def _star(node: Expr, scope: Scope, verb: str) -> Taint:
    if isinstance(node.parent, exp.Count) and not isinstance(node, exp.Columns):
        return CLEAN
    shown = stars.expand(node, scope)
    return scope.walk.trail.touch(shown.fields, verb) | shown.layout


def _dot(node: exp.Dot, scope: Scope, verb: str) -> Taint | None:
    if isinstance(node.expression, exp.Star):
        return _star(node, scope, verb)
    if path := stars.path_of(node, scope):
        return scope.column(path, verb, node)
    if not isinstance(node.expression, exp.Func):
        taint = _arguments(node, scope, verb)
        struct = Field("", taint, members=structs.members_of(node.this, scope) if taint else ())
        member = struct.member([node.expression.name])
        return taint if member is struct else scope.walk.trail.name([member], verb)
    # `name.lower()` calls a function on a column; `schema.function()` looks the same.
    parts, base = [], node.this
    while isinstance(base, exp.Dot) and isinstance(base.expression, exp.Identifier):
        parts.append(base.expression)
        base = base.this
    if not isinstance(base, exp.Identifier) or _is_parameter(base):
        return None
    path = [scope.walk.spelling(part) for part in (base, *reversed(parts))]
    return (scope.lookup(path, verb, node) or CLEAN) | value(node.expression, scope, verb)


def _is_parameter(name: Expr) -> bool:
    function = name.find_ancestor(exp.Lambda)
    while function and all(one.name != name.name for one in function.expressions):
        function = function.find_ancestor(exp.Lambda)
    return function is not None


def _lambda(node: exp.Lambda, scope: Scope, verb: str) -> Taint:
    taint, start = value(node.this, scope, verb), node.this
    while isinstance(start, exp.Binary | exp.Cast | exp.Predicate) and start.this:
        start = start.this
    name = node.expressions[0].name if len(node.expressions) == 1 else ""
    used = any(one.name == name for one in node.this.find_all(exp.Identifier))
    if name and (not used or isinstance(start, exp.Literal)):
        # Among arguments, sqlglot reads the JSON operator in `payload -> 'key'` as a lambda.
        taint |= scope.lookup([name], verb, node) or CLEAN
    return taint


def _comprehension(node: exp.Comprehension, scope: Scope, verb: str) -> Taint:
    bound = (node.args.get(key) for key in ("expression", "position"))
    inner = scope.over(Relation(tuple(Field(name.name) for name in bound if name)))
    parts = (node.this, node.args.get("condition"))
    taint = value(node.args["iterator"], scope, verb)
    return taint.union(*(value(part, inner, verb) for part in parts if part))


def _keyword(node: exp.Var, scope: Scope, verb: str) -> Taint:
    """sqlglot takes the `grain` of `date_trunc(grain, day)` for a keyword."""
    is_unit = node.arg_key == "unit" or isinstance(node.parent, exp.Extract)
    if not is_unit or node.name.lower() in BARE_WORDS:
        return CLEAN
    fields = scope.row.named(node.name)
    return scope.walk.trail.name(fields, verb) if fields else CLEAN


def _window(node: exp.Window, scope: Scope, verb: str) -> Taint:
    taint, seen = scope.row.sorting | value(node.this, scope, verb), set()
    window: Expr | None = node
    while window is not None and window.alias not in seen:
        for part in window.iter_expressions():
            if part is not window.this:
                taint |= value(part, scope, RANKS)
        seen.add(window.alias)
        window = scope.windows.get(window.alias.lower())
    return taint


def _aggregate(node: Expr, scope: Scope, verb: str) -> Taint | None:
    if not scope.row.sorting or isinstance(node, _ORDER_BLIND):
        return None
    return scope.row.sorting | _arguments(node, scope, verb)


def _set_returning(node: Expr, scope: Scope, verb: str) -> Taint:
    taint = _arguments(node, scope, verb)
    scope.fanout |= taint
    return taint


def _series(node: Expr, scope: Scope, verb: str) -> Taint | None:
    return _set_returning(node, scope, verb) if scope.walk.family == "postgres" else None


def _function(node: exp.Anonymous, scope: Scope, verb: str) -> Taint | None:
    name = node.name.lower()
    if computes_a_name(node):
        return _unfollowed(node, scope, verb)
    if own := scope.walk.functions.get(name):
        return own | _arguments(node, scope, verb)
    if SET_RETURNING.fullmatch(name):
        return _set_returning(node, scope, verb)
    if scope.walk.family == "clickhouse" and _LOOKUP.fullmatch(name) and node.expressions:
        return _dictionary(node, scope, verb)
    return _aggregate(node, scope, verb)


def _dictionary(node: exp.Anonymous, scope: Scope, verb: str) -> Taint:
    """`dictGet('db.name', 'attribute', key)` reads a table that no FROM names."""
    name, *arguments = node.expressions
    parts = split_name(name.name) if name.is_string else stars.path_of(name, scope)
    if not parts:
        raise Unfollowed("computes the name of a dictionary")
    table, trail = scope.walk.table(parts), scope.walk.trail
    attributes = arguments[0].find_all(exp.Literal) if arguments else ()
    for attribute in attributes:
        trail.name(table.named(attribute.name), "looks up")
    # Which columns are the key is not known here.
    taint = trail.touch(table.before, "looks up") | table.rows
    return taint.union(*(value(argument, scope, verb) for argument in arguments))


def _subquery(node: Expr, scope: Scope, verb: str) -> Taint:
    result, trail = scope.walk.query(node, scope), scope.walk.trail
    if isinstance(node.parent, exp.Exists):
        return result.rows
    if result.growth and not node.unnest().args.get("kind"):
        trail.fail(result.shifts, "needs a fixed number of columns from a subquery")
    return trail.touch(result.fields, verb) | result.rows | result.sorting | result.layout


def _membership(node: exp.In, scope: Scope, verb: str) -> Taint | None:
    """ClickHouse's `x IN table`."""
    target = node.args.get("field") or (len(node.expressions) == 1 and node.expressions[0])
    path = stars.path_of(target, scope) if target and scope.walk.family == "clickhouse" else None
    if not path or path[0].lower() in scope.aliases or scope.row.find(path):
        return None
    if path[1:] and any(scope.relations(path[:-1])):
        return None
    table = (None if path[1:] else scope.ctes.get(path[0].lower())) or scope.walk.table(path)
    if table.growth:
        scope.walk.trail.fail(table.shifts, "compares with whole rows")
    taint = scope.walk.trail.touch(table.fields, verb) | table.rows | table.layout
    return taint | (scope.lookup(path, verb, node) or CLEAN) | value(node.this, scope, verb)


def _unfollowed(node: Expr, scope: Scope, verb: str) -> Taint:
    raise Unfollowed("passes a table or a computed name to a function")


_RULES: dict[type, _Rule] = {
    exp.Literal: _nothing,
    exp.Identifier: _nothing,
    exp.DataType: _nothing,
    exp.Column: _column,
    exp.PositionalColumn: _position,
    exp.Parameter: _position,
    exp.Star: _star,
    exp.Columns: _star,
    exp.Dot: _dot,
    exp.Lambda: _lambda,
    exp.Comprehension: _comprehension,
    exp.Var: _keyword,
    exp.Window: _window,
    exp.In: _membership,
    exp.Explode: _set_returning,
    exp.Unnest: _set_returning,
    exp.Inline: _set_returning,
    exp.GenerateSeries: _series,
    exp.Anonymous: _function,
    exp.AggFunc: _aggregate,
    exp.Select: _subquery,
    exp.SetOperation: _subquery,
    exp.Subquery: _subquery,
    exp.Table: _unfollowed,
    DynamicIdentifier: _unfollowed,
    exp.Command: _unfollowed,
}


class _Inherited(dict[type, _Rule | None]):
    def __missing__(self, kind: type) -> _Rule | None:
        self[kind] = next((_RULES[base] for base in kind.__mro__ if base in _RULES), None)
        return self[kind]


_RULE_OF = _Inherited()
