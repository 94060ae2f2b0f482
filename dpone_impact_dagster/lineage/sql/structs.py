"""The members of a struct or of a whole row, where they can be told apart."""

from sqlglot import exp

from dpone_impact_dagster.lineage.sql.relations import UNNAMED, Field
from dpone_impact_dagster.lineage.sql.scopes import RANKS, SELECTS, Scope
from dpone_impact_dagster.lineage.sql.sqlglot_versions import Expr
from dpone_impact_dagster.lineage.trace.damage import union

# Each gives back its first argument, a list of such, or one from a list. The others choose which.
_PICKERS = (
    *(exp.Paren, exp.Bracket, exp.ArrayAgg, exp.AnyValue, exp.ArgMax, exp.ArgMin),
    *(exp.Order, exp.Limit, exp.IgnoreNulls, exp.RespectNulls, exp.HavingMax),
)


def members_of(node: Expr, scope: Scope) -> tuple[Field, ...]:
    """Empty where the value must be taken as a whole."""
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
        return members_at([scope.walk.spelling(part) for part in node.parts], scope)
    if isinstance(node, exp.Struct):
        return tuple(_member(one, scope) for one in node.expressions)
    if not isinstance(node, _PICKERS) or not (members := members_of(node.this, scope)):
        return ()
    others = (one for one in node.iter_expressions() if one is not node.this)
    choice = union(scope.walk.value(one, scope, RANKS) for one in others) | scope.row.sorting
    return tuple(member.tainted(choice) for member in members)


def members_at(path: list[str], scope: Scope) -> tuple[Field, ...]:
    # There an alias hides a column of its name.
    if scope.walk.family == "clickhouse":
        return ()
    table = next(scope.relations(path[:1]), None)
    found = table.find(path[1:]) if table and path[1:] else scope.row.find(path)
    if found:
        [field, *others] = found
        return () if others or field.gone or field.added else field.members
    is_row = table and not path[1:] and not table.layout and path[0].lower() not in scope.aliases
    # An unlisted column could have the table's name, but only one that no change has marked.
    return table.fields if table and is_row else ()


def _member(node: Expr, scope: Scope) -> Field:
    name, value = UNNAMED, node
    if isinstance(node, exp.PropertyEQ):
        name, value = node.this.name, node.expression
    elif isinstance(node, exp.Column | exp.Alias) and not node.is_star:
        name, value = node.alias_or_name, node.unalias()
    return Field(name, scope.walk.value(value, scope, SELECTS), members=members_of(value, scope))
