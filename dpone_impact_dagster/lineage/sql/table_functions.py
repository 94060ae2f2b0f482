"""Functions in FROM. Most make rows out of their arguments; some read a table by name."""

import re

from sqlglot import exp

from dpone_impact_dagster.lineage.sql.relations import UNLISTED, Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr, computes_a_name
from dpone_impact_dagster.lineage.trace.damage import Unfollowed, union
from dpone_impact_dagster.model.tables import EVERY_TABLE

# These read their arguments or files. Any other can be the user's own, and read anything.
_SELF_CONTAINED = re.compile(
    r"unnest|flatten|range|repeat\w*|generate\w*|generator|numbers\w*|zeros\w*|values|sequence"
    r"|\w*explode\w*|inline\w*|stack|jsonb?_\w+|openjson|regexp_\w+|\w*split\w*|\w+_to_table|each"
    r"|read_\w+|(parquet|delta|iceberg)_\w+|glob|file|url|s3|gcs|format|input|pg_\w+|duckdb_\w+"
)
_WRAPPERS = (exp.Lateral, exp.TableFromRows, exp.Table)


def result_of(node: Expr, scope: Scope) -> tuple[Relation, tuple[str, ...]]:
    """The function's rows, and the name that they go by when they have no alias."""
    call = node
    while isinstance(call, _WRAPPERS) and call.this:
        call = call.this
    name = call.name.lower() if isinstance(call, exp.Anonymous) else call.key
    if scope.walk.family == "clickhouse" and name in ("view", "merge") and call.expressions:
        return _clickhouse(name, call.expressions, scope), ()
    if computes_a_name(call):
        raise Unfollowed("computes the name of a table")
    # What one of the database's own functions reads is followed through its body.
    is_known = _SELF_CONTAINED.fullmatch(name) or name in scope.walk.routines
    if isinstance(call, exp.Anonymous) and not is_known:
        raise Unfollowed(f"reads from the function {name}, which can read any table")
    is_stage = isinstance(call, exp.Var) and call.name.startswith("@")
    if not (isinstance(call, exp.Func | exp.Unnest | exp.Column) or is_stage):
        raise Unfollowed("has a FROM item that is neither a table nor a known function")
    arguments = [call] if isinstance(call, exp.Column) else call.iter_expressions()
    taint = union(scope.walk.value(argument, scope, "unnests") for argument in arguments)
    # An inner alias, as in `LATERAL UNNEST(...) AS item`, and the name of an offset.
    alias, offset = call.args.get("alias"), call.args.get("offset")
    named = [*(alias.columns if alias and call is not node else ()), offset]
    fields = [Field(one.name, taint) for one in named if isinstance(one, Expr)]
    relation = Relation((Field(UNLISTED, taint), *fields), rows=taint)
    return relation, (call.alias.lower() or name,)


def _clickhouse(name: str, arguments: list[Expr], scope: Scope) -> Relation:
    if name == "view":
        return scope.walk.query(arguments[0], scope)
    # merge(database, pattern) reads each table that matches, and only a plain prefix narrows that.
    *database, pattern = arguments
    prefix = re.fullmatch(r"\^(\w*)(\.\*|\\d\+)?\$?", pattern.name) if pattern.is_string else None
    schema = [one.name for one in database if isinstance(one, exp.Literal | exp.Column)]
    table = scope.walk.table([*schema, (prefix[1] if prefix else "") + EVERY_TABLE])
    return table.with_fields([*table.fields, Field(UNLISTED)])
