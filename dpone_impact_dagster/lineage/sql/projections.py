"""The select list."""

import re
from collections.abc import Iterator

from msgspec.structs import replace
from sqlglot import exp

from dpone_impact_dagster.lineage.sql import stars, structs
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, UNNAMED, Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import GROUPS, SELECTS, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed, union
from dpone_impact_dagster.model.blast_radius import Effect

# Functions whose one call can give several columns: the members of a struct, or a map's two sides.
_SPREADING = ("unnest", "untuple", "inline", "inline_outer", "stack", "json_tuple")
_SPREADING_CLASSES = (exp.Explode, exp.Unnest, exp.Inline)
_REGEX_NAME = re.compile(r"[*+?|]")


def aliases_of(select: Expr, scope: Scope) -> dict[str, Expr]:
    """In ClickHouse any part of any clause can have an alias, which the whole query sees."""
    items = select.expressions
    if scope.walk.family == "clickhouse":
        items = list(select.walk(prune=lambda node: node is not select and _is_query(node)))
        items = [item for item in items if item.arg_key not in ("replace", "rename")]
    named = {item.alias.lower(): item.this for item in items if isinstance(item, exp.Alias)}
    return scope.macros | named


def project(select: Expr, scope: Scope, *, has_patterns: bool) -> Relation:
    fields: list[Field] = []
    layout, stored = CLEAN, False
    for item in select.expressions:
        if stars.is_star(item):
            shown = stars.expand(item, scope)
        elif has_patterns and (pattern := _pattern_in(item)):
            shown = _for_each_column(item, pattern, scope)
        else:
            fields += _fields_of(item, scope)
            continue
        fields += shown.fields
        layout, stored = layout | shown.layout, stored or shown.stored
    if scope.walk.family == "clickhouse" and len(scope.sources) > 1:
        fields = [_qualified_anew(field, scope) for field in fields]
    result = Relation(tuple(fields), layout=layout, stored=stored)
    if fields and not result.after:
        scope.walk.trail.fail(result.shifts, "selects nothing else")
    if select.args.get("kind") == "VALUE":
        return result.with_fields([Field(UNLISTED, result.taint)])
    return result


def _qualified_anew(field: Field, scope: Scope) -> Field:
    """ClickHouse calls a column `right.name` for as long as a table to its left has the name."""
    leftmost = scope.sources[0].relation.fields
    if field.name == UNLISTED and not any(one is field for one in leftmost):
        return field.tainted(union(one.gone | one.added for one in leftmost))
    first, *others = scope.row.named(field.name) or [field]
    if not others or field.name.lower() in scope.aliases or field.taint == first.taint:
        return field
    return field.tainted(first.gone | first.added)


def grouped(select: Expr, scope: Scope, *, by_all: bool) -> Taint:
    """`GROUP BY ALL` groups by whatever is selected outside an aggregate."""
    walk = scope.walk
    if not by_all:
        for item in select.expressions:
            if stars.is_star(item) and not isinstance(item, exp.Apply):
                shown = stars.expand(item, scope)
                added = union(field.added for field in shown.fields) & shown.shifts
                walk.trail.note(Effect.BREAKS, added, "does not group by")
        return CLEAN
    return union(
        walk.trail.touch(stars.expand(part, scope).fields, GROUPS)
        if stars.is_star(part)
        else walk.value(part, scope, GROUPS)
        for item in select.expressions
        for part in _outside_aggregates(item)
    )


def _outside_aggregates(item: Expr) -> Iterator[Expr]:
    def aggregates(node: Expr) -> bool:
        return isinstance(node, exp.AggFunc | exp.Filter | exp.WithinGroup)

    def is_whole(node: Expr) -> bool:
        return aggregates(node) or _is_query(node) or not node.find(exp.AggFunc)

    return (node for node in item.walk(prune=is_whole) if is_whole(node) and not aggregates(node))


def _is_query(node: Expr) -> bool:
    return isinstance(node, exp.Select | exp.SetOperation | exp.With)


def _fields_of(item: Expr, scope: Scope) -> list[Field]:
    walk = scope.walk
    if isinstance(item, exp.Aliases):
        taint = walk.value(item.this, scope, SELECTS)
        return [Field(walk.spelling(name), taint) for name in item.expressions]
    if isinstance(item, exp.Alias):
        body = item.this
        fields = [Field(walk.spelling(item.args["alias"]), scope.defining(item.alias, body))]
    else:
        body, path = item, stars.path_of(item, scope)
        if path and walk.family == "spark" and _REGEX_NAME.search(path[-1]):
            raise Unfollowed("picks columns by a quoted regular expression")
        fields = [Field(_own_name(path, scope), walk.value(item, scope, SELECTS))]
    if fields[0].values and (members := structs.members_of(body, scope)):
        fields = [replace(fields[0], members=members)]
    spreads = isinstance(body, _SPREADING_CLASSES) or (
        isinstance(body, exp.Anonymous) and body.name.lower() in _SPREADING
    )
    if spreads and walk.family != "postgres":
        fields.append(Field(UNLISTED, fields[0].values))
    return fields


def _own_name(path: list[str] | None, scope: Scope) -> str:
    if not path:
        return UNNAMED
    # ClickHouse keeps the dot in the name of a nested column.
    nested = ".".join(path[-2:])
    return nested if path[1:] and scope.row.named(nested) else path[-1]


def _pattern_in(item: Expr) -> Expr | None:
    """DuckDB repeats an expression for each column of a `COLUMNS(...)` in it, unless unpacked."""
    for node in item.walk(prune=_is_query):
        if isinstance(node, exp.Columns) and not node.args.get("unpack"):
            call = node.parent
            if not (isinstance(call, exp.Anonymous) and call.name.lower() == "unpack"):
                return node
    return None


def _for_each_column(item: Expr, pattern: Expr, scope: Scope) -> Relation:
    shown = stars.expand(pattern, scope)
    rest = item.transform(lambda node: exp.Null() if node == pattern else node)
    outside, scope.fanout = scope.fanout, CLEAN
    taint = scope.walk.value(rest, scope, SELECTS)
    scope.fanout |= outside | (shown.taint if item.find(exp.Explode, exp.Unnest) else CLEAN)
    return shown.with_fields(
        replace(field, name=_renamed(field, item.alias, pattern.this), members=()).tainted(taint)
        for field in shown.fields
    )


def _renamed(field: Field, alias: str, choice: Expr) -> str:
    r"""An alias can hold `\0` for the column's name, and `\1` for a group of the pattern."""
    if not alias or field.is_wild:
        return field.name
    found = re.search(choice.name, field.name) if choice.is_string else None
    groups = dict(enumerate((field.name, *(found.groups("") if found else ()))))
    return re.sub(r"\\(\d)", lambda number: groups.get(int(number[1]), ""), alias)


def with_unique_names(result: Relation, scope: Scope) -> Relation:
    """What becomes of two columns of one name when the result is read as a table."""
    if scope.walk.family != "duckdb" or not result.repeats_a_name:
        return result
    fields = list(result.fields)
    namesakes: dict[str, list[int]] = {}
    for at, field in enumerate(fields):
        if not field.is_wild:
            namesakes.setdefault(field.name.lower(), []).append(at)
    for positions in (positions for positions in namesakes.values() if len(positions) > 1):
        twins = Relation(tuple(fields[at] for at in positions))
        moved = union(field.gone | field.added for field in twins.fields)
        before, after = twins.before, twins.after
        for rank, at in enumerate(positions):
            # DuckDB numbers them, so the last number is the one that comes or goes.
            gone = moved if len(after) <= rank < len(before) else CLEAN
            added = moved if rank >= len(before) else CLEAN
            old, new = before[rank : rank + 1], after[rank : rank + 1]
            values = union(one.values for one in old + new) | (CLEAN if old == new else moved)
            spelling = fields[at].name + (f"_{rank}" if rank else "")
            fields[at] = Field(spelling, values, gone, added)
    return result.with_fields(fields)
