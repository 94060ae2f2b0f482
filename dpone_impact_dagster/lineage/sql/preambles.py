"""The variables and temporary functions that a BigQuery script defines before its query."""

from collections.abc import Iterable

from sqlglot import exp

from dpone_impact_dagster.lineage.sql.relations import Field, Relation
from dpone_impact_dagster.lineage.sql.scopes import SELECTS, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Taint, Unfollowed


def define(statements: Iterable[Expr], scope: Scope) -> None:
    """Put each variable in the outermost scope, with what can change its value."""
    for statement in statements:
        if isinstance(statement, exp.Declare):
            for item in statement.expressions:
                names = item.this if isinstance(item.this, list) else [item.this]
                _assign(names, item.args.get("default"), scope)
        elif isinstance(statement, exp.Set):
            for item in statement.expressions:
                target = item.this.this
                names = target.expressions if isinstance(target, exp.Tuple) else [target]
                _assign(names, item.this.expression, scope)
        elif isinstance(statement, exp.Create) and statement.args.get("kind") == "FUNCTION":
            _function(statement, scope)
        else:
            raise Unfollowed("is not a single SELECT")


def _assign(names: list[Expr], value: Expr | None, scope: Scope) -> None:
    taint = _value(value, scope)
    scope.row = Relation((*scope.row.fields, *(Field(name.name, taint) for name in names)))


def _function(statement: Expr, scope: Scope) -> None:
    """A call is worth its arguments, and also the tables that the body reads."""
    head = statement.this
    parameters = Relation(tuple(Field(one.name) for one in head.expressions))
    name = head.this.name.lower()
    scope.walk.functions[name] = _value(statement.expression, scope.over(parameters))


def _value(node: Expr | None, scope: Scope) -> Taint:
    return scope.walk.value(node, scope, SELECTS) if node else CLEAN
