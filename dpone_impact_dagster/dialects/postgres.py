"""PostgreSQL's spelling."""

from dpone_impact_dagster.dialects.dialect import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType, aliases
from dpone_impact_dagster.model.tables import TableName

_OWN_TYPES = {Kind.JSON: "JSONB", Kind.BINARY: "BYTEA"}


class Postgres(Dialect):
    sqlglot = "postgres"
    case = "lower"
    folds_only_ascii = True
    name_quotes = '"'
    nested_comments = True
    default_schema = "public"
    type_names = aliases(("float", "double"), ("Int8", "bigint"))
    unlimited_decimals = True
    pads_short_inserts = True
    declares_keys = True

    def literal(self, text: str) -> str:
        if "\\" in text:
            # An E-string means the same whatever `standard_conforming_strings` says.
            return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        return super().literal(text)

    def spell_type(self, value: ValueType) -> str | None:
        return _OWN_TYPES.get(value.kind) or super().spell_type(value)

    def significant_digits(self, number: str) -> str:
        return f"to_char({self.as_double(number)} + 0, '9.99999999999EEEE')"

    def has_zone(self, timestamp: str) -> str:
        return f"CAST(pg_typeof({timestamp}) AS TEXT) = 'timestamp with time zone'"

    def list_length(self, items: str) -> str:
        return f"cardinality({items})"

    def distinct_items(self, items: str) -> str:
        return f"(SELECT count(DISTINCT item) FROM unnest({items}) AS item)"

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} ~ {self.literal(pattern)}"

    def drop_with_dependents(self, kind: str, table: TableName) -> str:
        return f"{super().drop_with_dependents(kind, table)} CASCADE"
