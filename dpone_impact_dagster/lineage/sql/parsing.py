"""SQL text to a syntax tree, within bounds."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, Tokenizer, TokenType  # type: ignore[attr-defined]

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.lineage.sql.sqlglot_versions import TOO_MANY_NODES, Expr, bounded_parser
from dpone_impact_dagster.lineage.trace.damage import Unfollowed

T = TypeVar("T")

MAX_SQL_CHARACTERS = 5_000_000
MAX_TOKENS = 250_000
MAX_BRACKETS = 200
TOO_DEEP = "is nested too deeply"
# sqlglot backtracks, and some nestings double its work at each level.
_NODES_PER_TOKEN, _SPARE_NODES = 8, 20_000
# Any token can add a level of recursion. Only the pages that are used take memory.
_TOKENS_ON_OUR_STACK, _STACK_BYTES_PER_TOKEN = 500, 16 * 1024
# The size for new threads is one setting for the whole process.
_STACK_SIZE = threading.Lock()
_BRACKETS = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_NAMES = (TokenType.VAR, TokenType.IDENTIFIER)
_HOLDERS_OF_NAMES = {exp.Identifier, exp.Var, exp.JSONPathKey}
_RELATIVES = {"synapse": "tsql", "mariadb": "mysql", "motherduck": "duckdb", "glue": "spark"}
_RELATIVES |= dict.fromkeys(("greenplum", "timescaledb", "alloydb"), "postgres")

# What sqlglot cannot read is reported in the plan, not on the terminal.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


class Parsed(NamedTuple):
    tree: Expr
    # Names that are in the text and not in the tree, in lower case.
    dropped: frozenset[str]
    # The statements before the last, in a BigQuery script.
    preamble: tuple[Expr, ...] = ()


class Lease:
    """A parse whose trees are taken apart once nobody holds the lease.

    Nodes point to their parents, and leaving such circles to the collector costs far more.
    """

    def __init__(self, parsed: Parsed, nodes: list[Expr]) -> None:
        self.parsed, self._nodes = parsed, nodes

    def __del__(self) -> None:
        for node in self._nodes:
            node.parent = None


def parse(sql: str, engine: str) -> Parsed:
    return _parse(sql, engine)[0]


def lease(sql: str, engine: str) -> Lease:
    return Lease(*_parse(sql, engine))


def _parse(sql: str, engine: str) -> tuple[Parsed, list[Expr]]:
    if len(sql) > MAX_SQL_CHARACTERS:
        raise Unfollowed(f"is longer than {MAX_SQL_CHARACTERS:,} characters")
    grammar = _grammar(engine)
    try:
        tokens = _tokenizer(engine, threading.get_ident()).tokenize(sql)
        if dialect_for(engine).engine == "clickhouse":
            tokens = _without_second_limits(tokens)
        parser = bounded_parser(grammar, _NODES_PER_TOKEN * len(tokens) + _SPARE_NODES)
        trees = _with_stack_for(tokens, lambda: parser.parse(tokens, sql))
    except RecursionError:
        raise Unfollowed(TOO_DEEP) from None
    except ParseError as error:
        raise Unfollowed(_fault(error)) from None
    except (SqlglotError, LookupError, AttributeError, TypeError, ValueError, AssertionError):
        # sqlglot's function builders raise whatever odd arguments lead to.
        raise Unfollowed("cannot be parsed") from None
    statements = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if not statements or (statements[1:] and dialect_for(engine).engine != "bigquery"):
        raise Unfollowed("is not a single SELECT")
    nodes = _all_nodes(statements)
    return Parsed(statements[-1], _dropped(tokens, nodes), tuple(statements[:-1])), nodes


def _all_nodes(trees: list[Expr]) -> list[Expr]:
    """Twice as quick as sqlglot's own walk."""
    nodes = list(trees)
    for node in nodes:
        if type(node) is not exp.Identifier:
            nodes += node.iter_expressions()
    return nodes


def _with_stack_for(tokens: list[Token], work: Callable[[], T]) -> T:
    """Compiled sqlglot recurses past Python's limit, and a full stack would kill the process."""
    if len(tokens) <= _TOKENS_ON_OUR_STACK:
        return work()
    if len(tokens) > MAX_TOKENS:
        raise Unfollowed(f"is longer than {MAX_TOKENS:,} tokens")
    if max(accumulate(_BRACKETS.get(token.token_type, 0) for token in tokens)) > MAX_BRACKETS:
        raise Unfollowed(TOO_DEEP)
    with ThreadPoolExecutor(1) as thread, _STACK_SIZE:
        usual = threading.stack_size(len(tokens) * _STACK_BYTES_PER_TOKEN)
        try:
            result = thread.submit(work)
        except RuntimeError:
            raise Unfollowed("is too long for the memory at hand") from None
        finally:
            threading.stack_size(usual)
    return result.result()


def _dropped(tokens: list[Token], nodes: list[Expr]) -> frozenset[str]:
    """sqlglot drops the arguments that it does not expect, such as a time zone or a limit."""
    opening = TokenType.L_PAREN
    written = Counter(
        [
            token.text.lower()
            for token, following in pairwise(tokens)
            if token.token_type in _NAMES and following.token_type is not opening
        ]
    )
    kept = Counter([node.name.lower() for node in nodes if type(node) in _HOLDERS_OF_NAMES])
    if not (suspects := {name for name, count in written.items() if count > kept[name]}):
        return frozenset()
    # A word that follows another is syntax, as in NULLS LAST.
    return frozenset(
        token.text.lower()
        for previous, token in pairwise(tokens)
        if token.text.lower() in suspects
        and token.token_type in _NAMES
        and not (previous.text.isalpha() or previous.text in (")", "::"))
    )


def _without_second_limits(tokens: list[Token]) -> list[Token]:
    """sqlglot cannot read `LIMIT 1 BY key LIMIT 10`, whose second half names no column."""
    kept: list[Token] = []
    limited = False
    for token in tokens:
        kind = token.token_type
        if kind is TokenType.NUMBER and limited and kept[-1].token_type is TokenType.LIMIT:
            kept.pop()
            continue
        if kind in (TokenType.SELECT, TokenType.R_PAREN):
            limited = False
        elif token.text.upper() == "BY" and len(kept) > 1:
            limited |= kept[-2].token_type is TokenType.LIMIT
        kept.append(token)
    return kept


def _fault(error: ParseError) -> str:
    if TOO_MANY_NODES in str(error):
        return TOO_DEEP
    near = error.errors[0].get("highlight") if error.errors else None
    return f"cannot be parsed near {near[:30]!r}" if near else "cannot be parsed"


@lru_cache(maxsize=32)
def _tokenizer(engine: str, thread: int) -> Tokenizer:
    """It is slow to make, and has state while it works, so each thread keeps its own."""
    return _grammar(engine).tokenizer()


@cache
def _grammar(engine: str) -> Dialect:
    name = dialect_for(engine).sqlglot or _RELATIVES.get(engine, engine)
    try:
        return Dialect.get_or_raise(name)
    except ValueError:
        return Dialect()
