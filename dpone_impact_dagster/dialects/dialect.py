"""How each engine spells names and text."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from string import ascii_lowercase, ascii_uppercase
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.tables import Column, TableName, TableShape

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


class Dialect(Struct, frozen=True, kw_only=True):
    engine: str
    # The name that sqlglot knows it by; empty for standard SQL.
    sqlglot: str
    # What happens to an unquoted name. `ignore` also disregards the case of quoted ones.
    case: Literal["keep", "lower", "upper", "ignore"]
    folds_only_ascii: bool = False
    columns_ignore_case: bool = False
    # Opening marks of a quoted name; we write the first.
    name_quotes: str = '"'
    backslash_escapes: bool = False
    default_schema: str = ""

    def fold(self, name: str, *, quoted: bool = False) -> str:
        """The name as the catalog compares it."""
        if self.case == "ignore" or (self.case == "lower" and not quoted):
            return name.translate(_ASCII_LOWER) if self.folds_only_ascii else name.lower()
        return name.upper() if self.case == "upper" and not quoted else name

    def fold_column(self, name: str, *, quoted: bool = False) -> str:
        return name.lower() if self.columns_ignore_case else self.fold(name, quoted=quoted)

    def columns_of(self, shape: TableShape | None) -> dict[str, Column]:
        """The columns under the names that a statement's actions use."""
        return {self.fold_column(c.name, quoted=True): c for c in (shape.columns if shape else ())}

    def table(self, parts: Sequence[str]) -> TableName:
        """Name a table from its folded parts, outermost first."""
        return TableName(*list(reversed(parts))[:3])

    def quote(self, name: str) -> str:
        opening = self.name_quotes[0]
        closing = "]" if opening == "[" else opening
        return opening + self._escaped(name, closing) + closing

    def quote_table(self, table: TableName) -> str:
        return ".".join(map(self.quote, table.parts))

    def literal(self, text: str) -> str:
        if self.engine == "postgres" and "\\" in text:
            # An E-string means the same whatever `standard_conforming_strings` says.
            return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        return "'" + self._escaped(text, "'") + "'"

    def escapes_within(self, mark: str) -> bool:
        """Whether a backslash escapes the next character between these quotes."""
        if self.engine == "mysql":
            return mark != "`"
        return self.backslash_escapes and (
            mark == "'" or self.engine not in ("snowflake", "databricks")
        )

    def _escaped(self, text: str, mark: str) -> str:
        if self.escapes_within(mark):
            return text.replace("\\", "\\\\").replace(mark, "\\" + mark)
        return text.replace(mark, mark * 2)


_DIALECTS = {
    dialect.engine: dialect
    for dialect in (
        Dialect(
            engine="clickhouse",
            sqlglot="clickhouse",
            case="keep",
            name_quotes='`"',
            backslash_escapes=True,
            default_schema="default",
        ),
        Dialect(
            engine="postgres",
            sqlglot="postgres",
            case="lower",
            folds_only_ascii=True,
            default_schema="public",
        ),
        Dialect(
            engine="duckdb",
            sqlglot="duckdb",
            case="ignore",
            folds_only_ascii=True,
            default_schema="main",
        ),
        Dialect(engine="snowflake", sqlglot="snowflake", case="upper", backslash_escapes=True),
        Dialect(
            engine="bigquery",
            sqlglot="bigquery",
            case="keep",
            columns_ignore_case=True,
            name_quotes="`",
            backslash_escapes=True,
        ),
        Dialect(
            engine="databricks",
            sqlglot="databricks",
            case="ignore",
            name_quotes="`",
            backslash_escapes=True,
        ),
        Dialect(
            engine="mssql", sqlglot="tsql", case="ignore", name_quotes='["', default_schema="dbo"
        ),
        Dialect(
            engine="mysql",
            sqlglot="mysql",
            case="keep",
            columns_ignore_case=True,
            name_quotes='`"',
            backslash_escapes=True,
        ),
        Dialect(engine="redshift", sqlglot="redshift", case="ignore", default_schema="public"),
    )
}
_SPELLINGS = {
    "postgresql": "postgres",
    "sqlserver": "mssql",
    "chdb": "clickhouse",
    "mariadb": "mysql",
}


def dialect_for(engine: str) -> Dialect:
    """An engine that we know nothing of is read as standard SQL that ignores case."""
    name = engine.strip().lower()
    name = _SPELLINGS.get(name, name)
    return _DIALECTS.get(name) or Dialect(engine=name, sqlglot="", case="ignore", name_quotes='"`')


def engine_named(written: str, source: object) -> str:
    """Refuse a typo. As an engine of its own it would match no consumer's tables."""
    name = dialect_for(written).engine
    if name in _DIALECTS:
        return name
    if near := get_close_matches(name, [*_DIALECTS, *_SPELLINGS], n=1, cutoff=0.85):
        raise InputError(f"{source}: unknown engine {written!r}. Did you mean '{near[0]}'?")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise InputError(f"{source}: {written!r} is no engine's name, such as clickhouse.")
    return name
