"""Per engine: quoting, case rules, type aliases, and splitting a script."""

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.lexer import Token, inline_rows, tokenize, unquote
from dpone_impact_dagster.dialects.registry import dialect_for, engine_named
from dpone_impact_dagster.dialects.splitting import ScriptStatement, split_script, statement_tokens
from dpone_impact_dagster.dialects.types import is_nullable_type

__all__ = [
    "Dialect",
    "ScriptStatement",
    "Token",
    "dialect_for",
    "engine_named",
    "inline_rows",
    "is_nullable_type",
    "split_script",
    "statement_tokens",
    "tokenize",
    "unquote",
]
