"""DuckDB's spelling."""

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType, aliases

_INTEGERS = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT", 128: "HUGEINT"}


class DuckDB(Dialect):
    sqlglot = "duckdb"
    folds_only_ascii = True
    name_quotes = '"'
    nested_comments = True
    default_schema = "main"
    type_names = aliases(("Int8", "bigint"))
    stored_names = aliases(
        ("decimal numeric dec", "decimal(18,3)"),
        ("char character bpchar nchar", "text"),
        ("DateTime", "timestamp"),
    )
    keeps_text_length = False

    def spell_type(self, value: ValueType) -> str | None:
        match value.kind:
            case Kind.BINARY:
                return "BLOB"
            case Kind.INTEGER:
                return ("U" if value.unsigned else "") + _INTEGERS[value.size or 64]
            case Kind.TIMESTAMP if (value.scale or 0) > 6 and not value.zoned:
                return "TIMESTAMP_NS"
        return super().spell_type(value)
