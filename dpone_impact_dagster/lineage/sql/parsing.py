"""SQL text to a syntax tree, within bounds."""

import logging
from functools import cache

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.lineage.damage import Unfollowed

MAX_SQL_CHARACTERS = 5_000_000
TOO_DEEP = "is nested too deeply"
# sqlglot backtracks, and some nestings double its work at each level.
_NODES_PER_TOKEN, _SPARE_NODES = 8, 20_000
_RELATIVES = {"synapse": "tsql", "mariadb": "mysql", "motherduck": "duckdb", "glue": "spark"}
_RELATIVES |= dict.fromkeys(("greenplum", "timescaledb", "alloydb"), "postgres")

# What sqlglot cannot read is reported in the plan, not on the terminal.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def parse(sql: str, engine: str) -> exp.Expr:
    if len(sql) > MAX_SQL_CHARACTERS:
        raise Unfollowed(f"is longer than {MAX_SQL_CHARACTERS:,} characters")
    grammar = _grammar(engine)
    try:
        tokens = grammar.tokenize(sql)
        parser = grammar.parser(max_nodes=_NODES_PER_TOKEN * len(tokens) + _SPARE_NODES)
        trees = parser.parse(tokens, sql)
    except RecursionError:
        raise Unfollowed(TOO_DEEP) from None
    except ParseError as error:
        raise Unfollowed(_fault(error)) from None
    except (SqlglotError, LookupError, AttributeError, TypeError, ValueError, AssertionError):
        # sqlglot's function builders raise whatever odd arguments lead to.
        raise Unfollowed("cannot be parsed") from None
    statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1:
        raise Unfollowed("is not a single SELECT")
    return statements[0]


def _fault(error: ParseError) -> str:
    if "Maximum number of AST nodes" in str(error):
        return TOO_DEEP
    near = error.errors[0].get("highlight") if error.errors else None
    return f"cannot be parsed near {near[:30]!r}" if near else "cannot be parsed"


@cache
def _grammar(engine: str) -> Dialect:
    name = dialect_for(engine).sqlglot or _RELATIVES.get(engine, engine)
    try:
        return Dialect.get_or_raise(name)
    except ValueError:
        return Dialect()
