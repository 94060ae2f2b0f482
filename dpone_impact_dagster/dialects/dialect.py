"""How an engine spells names, text, types and statements. These defaults are standard SQL."""

import re
from collections.abc import Sequence
from string import ascii_lowercase, ascii_uppercase
from typing import Literal

from msgspec.structs import replace

from dpone_impact_dagster.dialects.names import name_parts, table_of
from dpone_impact_dagster.dialects.times import TimeSql
from dpone_impact_dagster.dialects.types import (
    COMMON_TYPES,
    Kind,
    TypeNames,
    ValueType,
    is_nullable_type,
    parse_type,
    unwrapped,
)
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.tables import Column, TableName, TableShape

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_WRAPPERS = re.compile(r"\b(?:nullable|lowcardinality)(?=\s*\()")


class Dialect:
    # The name that sqlglot knows it by; empty for standard SQL.
    sqlglot = ""
    # What happens to an unquoted name. `ignore` also disregards the case of quoted ones.
    case: Literal["keep", "lower", "upper", "ignore"] = "ignore"
    folds_only_ascii = False
    columns_ignore_case = False
    # Opening marks of a quoted name; we write the first.
    name_quotes = '"`'
    # The marks between which a backslash escapes the next character.
    backslash_quotes = ""
    line_comments = "--"
    nested_comments = False
    default_schema = ""
    # Where its names for types differ from the common ones.
    type_names: TypeNames = {}
    # What it really stores, where a name leaves a size open or says more than it keeps.
    stored_names: TypeNames = {}
    keeps_text_length = True
    # It is the type that admits NULL, and there is no NOT NULL constraint.
    null_in_type = False
    # A timestamp's type cannot say whether it holds instants or times on a clock.
    times_are_instants = False
    # A decimal of no stated size holds any number.
    unlimited_decimals = False
    # An INSERT's query may leave out the last columns.
    pads_short_inserts = False
    # Whether a primary key that we declare is worth its index.
    declares_keys = False
    # The types of the tables that we create for ourselves.
    text_type, integer_type, count_type, instant_type = (
        "VARCHAR",
        "INTEGER",
        "BIGINT",
        "TIMESTAMPTZ",
    )

    def __init__(self, engine: str) -> None:
        self.engine = engine
        self._declared = {**COMMON_TYPES, **self.type_names}
        self._stored = {**self._declared, **self.stored_names}

    # Names and text

    def fold(self, name: str, *, quoted: bool = False) -> str:
        """The name as the catalog compares it."""
        if self.case == "ignore" or (self.case == "lower" and not quoted):
            spares_some = self.folds_only_ascii and not name.isascii()
            return name.translate(_ASCII_LOWER) if spares_some else name.lower()
        return name.upper() if self.case == "upper" and not quoted else name

    def fold_column(self, name: str, *, quoted: bool = False) -> str:
        return name.lower() if self.columns_ignore_case else self.fold(name, quoted=quoted)

    def columns_of(self, shape: TableShape | None) -> dict[str, Column]:
        """The columns under the names that a statement's actions use."""
        return {self.fold_column(c.name, quoted=True): c for c in (shape.columns if shape else ())}

    def parse_table(self, text: str, place: str = "", *, exact: bool = False) -> TableName:
        """A name that was written at `place`. With `exact`, every part counts as quoted."""
        parts = name_parts(text)
        is_whole = len(parts) == text.count(".") + 1 or any(part.quoted for part in parts)
        if not exact and not (1 <= len(parts) <= 3 and is_whole and all(p.is_name for p in parts)):
            raise InputError(f"{place}: {text!r} is not a table's name, such as raw.orders")
        return table_of([self.fold(part.text, quoted=exact or part.quoted) for part in parts])

    def quote(self, name: str) -> str:
        opening = self.name_quotes[0]
        closing = "]" if opening == "[" else opening
        return opening + self._escaped(name, closing) + closing

    def quote_table(self, table: TableName) -> str:
        return ".".join(map(self.quote, table.parts))

    def literal(self, text: str) -> str:
        return "'" + self._escaped(text, "'") + "'"

    def escapes_within(self, mark: str) -> bool:
        return mark in self.backslash_quotes

    def _escaped(self, text: str, mark: str) -> str:
        if self.escapes_within(mark):
            return text.replace("\\", "\\\\").replace(mark, "\\" + mark)
        return text.replace(mark, mark * 2)

    # Types

    def parse_type(self, spelling: str) -> ValueType:
        """As it is declared."""
        return parse_type(spelling, self._declared)

    def stored_type(self, spelling: str) -> ValueType:
        """As the engine keeps it, with the sizes that it assumes or ignores settled."""

        def settled(value: ValueType) -> ValueType:
            if value.item:
                return replace(value, item=settled(value.item))
            is_cut = value.kind == Kind.TEXT and not (self.keeps_text_length or value.padded)
            return ValueType(Kind.TEXT) if is_cut else value

        return settled(parse_type(spelling, self._stored))

    def same_type(self, one: str, other: str) -> bool:
        """`INT` and `integer` agree. `varchar(3)` and `(4)` do not, nor `Nullable(T)` and `T`."""
        same_wrappers = _WRAPPERS.findall(one.lower()) == _WRAPPERS.findall(other.lower())
        return same_wrappers and self.stored_type(one) == self.stored_type(other)

    def same_values(self, one: str, other: str) -> bool:
        """Whether the two hold the same values, NULL aside."""
        return self.same_type(unwrapped(one), unwrapped(other))

    def only_lengthens(self, old: str, new: str) -> bool:
        """Whether every value fits as it is, so that no table need be read to know it."""
        was, now = self.stored_type(old), self.stored_type(new)
        if (
            was.kind != now.kind
            or was.kind not in (Kind.TEXT, Kind.DECIMAL)
            or was.padded
            or now.padded
        ):
            return False
        if now.size is None:
            return now.kind == Kind.TEXT or self.unlimited_decimals
        return was.size is not None and was.size <= now.size and was.scale == now.scale

    def column(self, name: str, type_: str, nullable: bool) -> Column:
        return Column(name, type_, is_nullable_type(type_) if self.null_in_type else nullable)

    def nullable(self, type_: str) -> str:
        return f"Nullable({type_})" if self.null_in_type else type_

    def spell_type(self, value: ValueType) -> str | None:
        """None if the engine has no such type."""
        match value.kind:
            case Kind.BOOLEAN | Kind.DATE | Kind.UUID | Kind.JSON:
                return value.kind.upper()
            case Kind.TEXT:
                return f"VARCHAR({value.size})" if value.size else "TEXT"
            case Kind.INTEGER:
                # Without unsigned types, it takes twice the bits.
                bits = max(16, (value.size or 64) * (2 if value.unsigned else 1))
                return {16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}.get(bits, "DECIMAL(39, 0)")
            case Kind.FLOAT:
                return "REAL" if value.size == 32 else "DOUBLE PRECISION"
            case Kind.DECIMAL:
                return f"DECIMAL({value.size}, {value.scale or 0})" if value.size else "DECIMAL"
            case Kind.TIMESTAMP if (value.scale or 0) <= 6:
                return "TIMESTAMPTZ" if value.zoned else "TIMESTAMP"
            case Kind.TIME:
                return "TIMETZ" if value.zoned else "TIME"
            case Kind.LIST if value.item and (item := self.spell_type(value.item)):
                return f"{item}[]"
        return None

    # Expressions

    def times(self, digits: int = 6) -> TimeSql:
        return TimeSql(self.literal, digits)

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS VARCHAR)"

    def as_date(self, value: str) -> str:
        return f"CAST({value} AS DATE)"

    def as_double(self, value: str) -> str:
        return f"CAST({value} AS DOUBLE PRECISION)"

    def as_decimal(self, value: str, scale: int) -> str:
        """The widest there is."""
        return f"CAST({value} AS DECIMAL{'' if self.unlimited_decimals else f'(38, {scale})'})"

    def significant_digits(self, number: str) -> str:
        """As text, to 12 digits, which the order of a sum does not reach."""
        # Adding zero turns a negative zero into a plain one.
        return f"printf('%.11e', {self.as_double(number)} + 0)"

    def as_integer(self, boolean: str) -> str:
        return f"CAST({boolean} AS INTEGER)"

    def as_list(self, item: str, source: str, list_type: str, *, required: bool) -> str:
        """A list of the one `item`. Where `source` is NULL, it is NULL, or empty if required."""
        otherwise = f" ELSE CAST(ARRAY[] AS {list_type})" if required else ""
        return (
            f"CASE WHEN {source} IS NOT NULL THEN CAST(ARRAY[{item}] AS {list_type}){otherwise} END"
        )

    def decimal_literal(self, text: str) -> str:
        return text

    def is_unset(self, column: str) -> str:
        """Whether a writer left the column out."""
        return f"({column} IS NULL)"

    def has_zone(self, timestamp: str) -> str:
        return f"typeof({timestamp}) = 'TIMESTAMP WITH TIME ZONE'"

    def text_length(self, text: str) -> str:
        return f"length({text})"

    def list_length(self, items: str) -> str:
        return f"length({items})"

    def distinct_items(self, items: str) -> str:
        return f"length(list_distinct({items}))"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_matches({text}, {self.literal(pattern)})"

    def count_if(self, condition: str) -> str:
        return f"count(*) FILTER (WHERE {condition})"

    def count_distinct_if(self, value: str, condition: str) -> str:
        return f"count(DISTINCT {value}) FILTER (WHERE {condition})"

    def absent_from(self, values: Sequence[str], columns: Sequence[str], source: str) -> str:
        """An anti-join. `values` may name columns that `source` has too."""
        renamed = ", ".join(f"{column} AS known_key_{i}" for i, column in enumerate(columns, 1))
        equal = " AND ".join(f"known_key_{i} = {value}" for i, value in enumerate(values, 1))
        return f"NOT EXISTS (SELECT 1 FROM (SELECT {renamed} FROM {source}) AS known WHERE {equal})"

    # Statements

    def create_schema(self, table: TableName) -> str:
        schema = TableName(table.schema, table.database)
        return f"CREATE SCHEMA IF NOT EXISTS {self.quote_table(schema)}"

    def table_options(self, key: str = "") -> str:
        """What follows the column list of a plain table."""
        return ""

    def rename_table(self, table: TableName, name: str) -> str:
        return f"ALTER TABLE {self.quote_table(table)} RENAME TO {self.quote(name)}"

    def drop_with_dependents(self, kind: str, table: TableName) -> str:
        return f"DROP {kind} IF EXISTS {self.quote_table(table)}"

    def update(self, table: TableName, column: str, value: str, condition: str) -> str:
        change = f"{self.quote(column)} = {value}"
        return f"UPDATE {self.quote_table(table)}\nSET {change}\nWHERE {condition}"

    def comment_on_table(self, table: TableName, text: str) -> str:
        return f"COMMENT ON TABLE {self.quote_table(table)} IS {self.literal(text)}"

    def comment_on_column(self, table: TableName, column: str, text: str) -> str:
        name = f"{self.quote_table(table)}.{self.quote(column)}"
        return f"COMMENT ON COLUMN {name} IS {self.literal(text)}"
