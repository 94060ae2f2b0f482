"""All that differs between sqlglot 28.0, where dagster-dbt 0.28 holds it, and the newest."""

from functools import cache
from itertools import count
from typing import TYPE_CHECKING, Any

from sqlglot import Dialect, Parser, exp
from sqlglot.errors import ParseError

__all__ = ["TOO_MANY_NODES", "DynamicIdentifier", "Expr", "bounded_parser", "computes_a_name"]

TOO_MANY_NODES = "Maximum number of AST nodes"

if TYPE_CHECKING or hasattr(exp, "Expr"):
    from sqlglot.expressions import Expr
else:
    from sqlglot.expressions import Expression as Expr

if TYPE_CHECKING or hasattr(exp, "DynamicIdentifier"):
    from sqlglot.expressions import DynamicIdentifier
else:

    class DynamicIdentifier(Expr):
        """Never made: an older parser reads `IDENTIFIER(…)` as a call of an unknown function."""


def computes_a_name(node: Expr) -> bool:
    is_unknown_call = isinstance(node, exp.Anonymous) and node.name.lower() == "identifier"
    return is_unknown_call or isinstance(node, DynamicIdentifier)


def bounded_parser(grammar: Dialect, max_nodes: int) -> Parser:
    """A parser that gives up with `TOO_MANY_NODES`, where it would backtrack without end."""
    if _counts_its_nodes():
        return grammar.parser(max_nodes=max_nodes)
    parser = grammar.parser()
    validate, made = parser.validate_expression, count(1)

    def counted(*arguments: Any) -> Any:
        if next(made) > max_nodes:
            raise ParseError(TOO_MANY_NODES)
        return validate(*arguments)

    parser.validate_expression = counted  # type: ignore[method-assign, assignment]
    return parser


@cache
def _counts_its_nodes() -> bool:
    return hasattr(Parser(), "max_nodes")
