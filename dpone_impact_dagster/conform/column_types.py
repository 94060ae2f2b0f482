"""A contract's types, as each engine spells them."""

import re

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import UTC, Field
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.value_types import Kind, ValueType

# What a decimal of no stated size gets, on the engines that need one.
WIDEST, USUAL_SCALE = 38, 9

# ClickHouse, DuckDB, PostgreSQL.
_PLAIN = {
    Kind.BOOLEAN: ("Bool", "BOOLEAN", "BOOLEAN"),
    Kind.DATE: ("Date32", "DATE", "DATE"),
    Kind.UUID: ("UUID", "UUID", "UUID"),
    Kind.JSON: ("String", "JSON", "JSONB"),
    Kind.BINARY: ("String", "BLOB", "BYTEA"),
}
_INTEGERS = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT", 128: "HUGEINT"}
# Words, numbers and simple labels between brackets: all that we pass on of a type we do not know.
_HARMLESS = re.compile(r"\w[\w ]*(\((?:[\w ,=\[\]]|'[\w /+]*'|\([\w ,]*\))*\))?(\[\])*")


class Unconvertible(Exception):
    """The message says what to declare."""


def stored_type(field: Field, engine: str) -> ValueType:
    """The field's type, with what its options add to it."""
    value = field.type
    if value.kind == Kind.TIMESTAMP:
        zoned = field.is_zoned(engine)
        return replace(value, zoned=zoned, zone=field.zone if zoned else None)
    if value.kind == Kind.LIST and (item := item_of(field)):
        return replace(value, item=stored_type(item, engine))
    if value.kind == Kind.DECIMAL and value.size is None and engine != "postgres":
        return replace(value, size=WIDEST, scale=USUAL_SCALE)
    return value


def item_of(field: Field) -> Field | None:
    """A list's item. A unit or a zone that the list states holds for its items."""
    item, item_type = field.item, field.type.item
    if item_type is None:
        return None
    spelt_out = field.physical_type.endswith(("]", ")", ">"))
    base = item or replace(field, options={}, children=(), physical_type="")
    return replace(
        base,
        name=field.name,
        type=item_type,
        physical_type=field.physical_type if spelt_out else base.physical_type,
        zone=base.zone or field.zone or item_type.zone,
        custom=field.custom | base.custom,
        required=False,
    )


def column_type(field: Field, dialect: Dialect, *, nullable: bool = True) -> str:
    value = stored_type(field, dialect.engine)
    if value.kind == Kind.OTHER and _HARMLESS.fullmatch(field.physical_type):
        return field.physical_type
    spelling = spelt(value, dialect)
    wrapped = nullable and dialect.engine == "clickhouse" and value.kind != Kind.LIST
    return f"Nullable({spelling})" if wrapped else spelling


def spelt(value: ValueType, dialect: Dialect) -> str:
    engine, clickhouse = dialect.engine, dialect.engine == "clickhouse"
    match value.kind:
        case kind if kind in _PLAIN:
            return _PLAIN[kind][("clickhouse", "duckdb", "postgres").index(engine)]
        case Kind.TEXT if clickhouse:
            return "String"
        case Kind.TEXT:
            return f"VARCHAR({value.size})" if value.size else "TEXT"
        case Kind.INTEGER:
            return _integer(value.size or 64, value.unsigned, engine)
        case Kind.FLOAT if clickhouse:
            return f"Float{value.size}"
        case Kind.FLOAT:
            return "REAL" if value.size == 32 else "DOUBLE PRECISION"
        case Kind.DECIMAL:
            size = f"({value.size}, {value.scale or 0})" if value.size else ""
            return ("Decimal" if clickhouse else "DECIMAL") + size
        case Kind.TIMESTAMP if clickhouse:
            # A time with no zone is kept as if in UTC, where no hour is skipped or repeated.
            return f"DateTime64({value.scale}, {dialect.literal(value.zone or UTC)})"
        case Kind.TIMESTAMP if (value.scale or 0) <= 6:
            return "TIMESTAMPTZ" if value.zoned else "TIMESTAMP"
        case Kind.TIMESTAMP if engine == "duckdb" and not value.zoned:
            return "TIMESTAMP_NS"
        case Kind.TIME if not clickhouse:
            return "TIMETZ" if value.zoned else "TIME"
        case Kind.LIST if value.item:
            item = spelt(value.item, dialect)
            return f"Array({item})" if clickhouse else f"{item}[]"
        case Kind.LIST:
            raise Unconvertible("it is a list of no stated type. Describe its 'items'")
    raise Unconvertible(f"it has no type that {engine} can hold. Declare its 'physicalType'")


def _integer(bits: int, unsigned: bool, engine: str) -> str:
    prefix = "U" if unsigned else ""
    if engine == "clickhouse":
        return f"{prefix}Int{bits}"
    if engine == "duckdb":
        return prefix + _INTEGERS[bits]
    bits = max(16, bits * 2 if unsigned else bits)
    return _INTEGERS[bits] if bits <= 64 else "DECIMAL(39, 0)"
