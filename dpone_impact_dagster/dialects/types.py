"""Column types, spelt one way for each engine so that they can be compared."""

import re

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.lexer import tokenize

# Each canonical name, and its other spellings.
_STANDARD = {
    "integer": "int|int4",
    "bigint": "int8",
    "smallint": "int2",
    "decimal": "numeric|dec",
    "real": "float4",
    "double": "double precision|float8",
    "boolean": "bool",
    "varchar": "character varying|char varying",
    "char": "character",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
    "time": "time without time zone",
    "timetz": "time with time zone",
}
_ALIASES = {
    "postgres": _STANDARD | {"double": "double precision|float8|float", "varbit": "bit varying"},
    "duckdb": _STANDARD
    | {
        "integer": "int|int4|int32|signed",
        "bigint": "int8|int64|long",
        "smallint": "int2|int16|short",
        "tinyint": "int1",
        "real": "float4|float",
        "boolean": "bool|logical",
        "varchar": "character varying|char|character|bpchar|text|string|nvarchar",
        "char": "",
        "timestamp": "timestamp without time zone|datetime",
        "blob": "bytea|binary|varbinary",
    },
    "clickhouse": {
        "int8": "tinyint|int1",
        "int16": "smallint",
        "int32": "int|integer|mediumint",
        "int64": "bigint",
        "float32": "float|real|single",
        "float64": "double|double precision",
        "decimal": "numeric|dec|fixed",
        "bool": "boolean",
        "string": "text|varchar|char|character|character varying|blob|bytea",
        "datetime": "timestamp|datetime32",
    },
    "snowflake": {
        "decimal": "number|numeric|dec|int|integer|bigint|smallint|tinyint|byteint",
        "double": "float|float4|float8|real|double precision",
        "varchar": "string|text|character varying|nvarchar",
        "timestamp_ntz": "datetime|timestampntz|timestamp without time zone",
        "timestamp_tz": "timestamptz|timestamp with time zone",
    },
    "bigquery": {
        "int64": "int|integer|bigint|smallint|tinyint|byteint",
        "float64": "float",
        "numeric": "decimal",
        "bignumeric": "bigdecimal",
        "bool": "boolean",
    },
    "databricks": _STANDARD
    | {"bigint": "long", "smallint": "short", "tinyint": "byte", "real": "float"},
}
# What a name means once the sizes that an engine assumes, or ignores, are settled.
_SIZES = {
    "postgres": {r"\btimestamp(tz)?\(6\)": r"timestamp\1", r"\bchar\b(?!\()": "char(1)"},
    "duckdb": {r"\bdecimal\b(?!\()": "decimal(18,3)", r"\bvarchar\(\d+\)": "varchar"},
    "clickhouse": {
        r"\bdecimal\b(?!\()": "decimal(10,0)",
        r"\bdecimal32\(": "decimal(9,",
        r"\bdecimal64\(": "decimal(18,",
        r"\bdecimal128\(": "decimal(38,",
        r"\bdecimal256\(": "decimal(76,",
        r"\bdatetime64\b(?!\()": "datetime64(3)",
        r"\bstring\(\d+\)": "string",
    },
    "snowflake": {r"\bdecimal\b(?!\()": "decimal(38,0)"},
}
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*'|"[^"]*"|`[^`]*`)""")


def canonical_type(type_: str, dialect: Dialect) -> str:
    """A spelling for comparison only: `INT` and `integer` agree, `varchar(3)` and `(4)` do not."""
    text, after_word = "", False
    for token in tokenize(type_, dialect):
        if token.kind != "comment":
            is_word = token.kind in ("word", "number")
            if is_word and after_word:
                text += " "
            text += token.text.lower() if is_word else token.text
            after_word = is_word
    # Enum labels and time zones, at the odd places, stay as written.
    parts = _QUOTED.split(text)
    parts[::2] = [_respelt(part, dialect.engine) for part in parts[::2]]
    return "".join(parts)


def is_nullable_type(type_: str) -> bool:
    """Whether a ClickHouse type admits NULL."""
    return bool(re.match(r"\s*(LowCardinality\s*\(\s*)?Nullable\s*\(", type_, re.IGNORECASE))


def _respelt(text: str, engine: str) -> str:
    # `timestamp(3) with time zone` has its size in the middle of its name.
    text = re.sub(r"(\(\d+\))(with(?:out)? time zone)", r" \2\1", text)
    canonical = {
        alias: name
        for name, aliases in _ALIASES.get(engine, _STANDARD).items()
        for alias in filter(None, aliases.split("|"))
    }
    longest_first = "|".join(sorted(canonical, key=len, reverse=True))
    text = re.sub(rf"\b(?:{longest_first})\b(?! \w)", lambda match: canonical[match[0]], text)
    for pattern, replacement in _SIZES.get(engine, {}).items():
        text = re.sub(pattern, replacement, text)
    return re.sub(r"\bdecimal\((\d+)\)", r"decimal(\1,0)", text)
