"""What a column can hold, and the one table of the names that engines have for it."""

import re
from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace


class Kind(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    BOOLEAN = "boolean"
    DATE = "date"
    TIMESTAMP = "timestamp"
    TIME = "time"
    UUID = "uuid"
    JSON = "json"
    BINARY = "binary"
    LIST = "list"
    OTHER = "other"


class ValueType(Struct, frozen=True, omit_defaults=True):
    """`size` is the length of text, the bits of an integer or float, or a decimal's precision.

    `scale` is the digits after the point, also of a timestamp's seconds. None is not stated.
    """

    kind: Kind
    size: int | None = None
    scale: int | None = None
    unsigned: bool = False
    padded: bool = False
    zoned: bool = False
    # The zone that a ClickHouse type names.
    zone: str | None = None
    item: "ValueType | None" = None
    # For `Kind.OTHER`: the spelling, with aliases resolved.
    name: str = ""

    @property
    def is_number(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)

    def holds_longer_text_than(self, other: "ValueType") -> bool:
        if self.item and other.item:
            return self.size == other.size and self.item.holds_longer_text_than(other.item)
        if not (self.kind == other.kind == Kind.TEXT) or self.padded or other.padded:
            return False
        return other.size is not None and (self.size is None or self.size > other.size)


UNSTATED = ValueType(Kind.OTHER)
TypeNames = Mapping[str, ValueType]

COMMON_TYPES = {
    name.replace("-", " "): value_type
    for names, value_type in {
        "text string varchar character-varying char-varying nvarchar varchar2 nvarchar2": ValueType(
            Kind.TEXT
        ),
        "char character bpchar nchar fixedstring": ValueType(Kind.TEXT, 1, padded=True),
        "tinyint int1 byte i8": ValueType(Kind.INTEGER, 8),
        "smallint int2 int16 short smallserial serial2 i16": ValueType(Kind.INTEGER, 16),
        "int integer int4 int32 serial serial4 signed i32": ValueType(Kind.INTEGER, 32),
        "bigint int8 int64 long bigserial serial8 i64": ValueType(Kind.INTEGER, 64),
        "hugeint int128 i128": ValueType(Kind.INTEGER, 128),
        "utinyint uint8 u8": ValueType(Kind.INTEGER, 8, unsigned=True),
        "usmallint uint16 u16": ValueType(Kind.INTEGER, 16, unsigned=True),
        "uinteger uint32 u32": ValueType(Kind.INTEGER, 32, unsigned=True),
        "ubigint uint64 u64": ValueType(Kind.INTEGER, 64, unsigned=True),
        "uhugeint uint128 u128": ValueType(Kind.INTEGER, 128, unsigned=True),
        "decimal numeric number dec": ValueType(Kind.DECIMAL),
        "real float float4 float32 f32": ValueType(Kind.FLOAT, 32),
        "double double-precision float8 float64 f64": ValueType(Kind.FLOAT, 64),
        "boolean bool logical": ValueType(Kind.BOOLEAN),
        "date date32": ValueType(Kind.DATE),
        "timestamp timestamp-without-time-zone timestamp_ntz datetime datetime2": ValueType(
            Kind.TIMESTAMP, scale=6
        ),
        "timestamp_s": ValueType(Kind.TIMESTAMP, scale=0),
        "timestamp_ms datetime64": ValueType(Kind.TIMESTAMP, scale=3),
        "timestamp_ns": ValueType(Kind.TIMESTAMP, scale=9),
        "timestamptz timestamp-with-time-zone timestamp_tz datetimeoffset": ValueType(
            Kind.TIMESTAMP, scale=6, zoned=True
        ),
        "time time-without-time-zone": ValueType(Kind.TIME, scale=6),
        "timetz time-with-time-zone": ValueType(Kind.TIME, scale=6, zoned=True),
        "uuid uniqueidentifier": ValueType(Kind.UUID),
        "json": ValueType(Kind.JSON),
        "jsonb": ValueType(Kind.JSON, name="jsonb"),
        "bytea blob binary varbinary bytes": ValueType(Kind.BINARY),
        "array list": ValueType(Kind.LIST),
        # Only ClickHouse spells these so. Letter case counts for them alone.
        "Int8": ValueType(Kind.INTEGER, 8),
        "DateTime": ValueType(Kind.TIMESTAMP, scale=0),
    }.items()
    for name in names.split()
}
_CLICKHOUSE_DECIMALS = {"decimal32": 9, "decimal64": 18, "decimal128": 38, "decimal256": 76}


_WRAPPER = re.compile(r"(?is)\s*(?:nullable|lowcardinality)\s*\((.*)\)\s*")


def aliases(*pairs: tuple[str, str]) -> dict[str, ValueType]:
    """An engine's own names: each pair has some names, and the common spelling of their type."""
    return {
        name: parse_type(meant, COMMON_TYPES) for names, meant in pairs for name in names.split()
    }


def unwrapped(spelling: str) -> str:
    """A ClickHouse type without the wrappers that do not affect its values."""
    return unwrapped(inner[1]) if (inner := _WRAPPER.fullmatch(spelling)) else spelling


def is_nullable_type(spelling: str) -> bool:
    """Whether a ClickHouse type admits NULL."""
    return bool(re.match(r"\s*(LowCardinality\s*\(\s*)?Nullable\s*\(", spelling, re.IGNORECASE))


def parse_type(spelling: str, names: TypeNames) -> ValueType:
    """Call it through a dialect, which knows the names."""
    text = " ".join(unwrapped(spelling).split())
    if inner := re.fullmatch(r"(?i)(?:array|list) ?[(<](.*)[)>]", text):
        return ValueType(Kind.LIST, item=parse_type(inner[1], names))
    if inner := re.fullmatch(r"(?i)(.+?) ?(?:\[(\d{0,9})\]| array)", text):
        size = int(inner[2]) if inner[2] else None
        return ValueType(Kind.LIST, size, item=parse_type(inner[1], names))
    if parts := re.fullmatch(r"([\w ]+?) ?(?:\(([^()]*)\)([\w ]*))?", text):
        arguments = [argument.strip() for argument in (parts[2] or "").split(",")]
        if known := _scalar(parts[1] + (parts[3] or ""), [a for a in arguments if a], names):
            return known
    return ValueType(Kind.OTHER, name=_without_aliases(text, names))


def _scalar(spelling: str, arguments: list[str], names: TypeNames) -> ValueType | None:
    name = spelling.lower()
    numbers = [int(argument) for argument in arguments if re.fullmatch(r"\d{1,9}", argument)]
    zones = [argument[1:-1] for argument in arguments if re.fullmatch(r"'[^']*'", argument)]
    if name in _CLICKHOUSE_DECIMALS and numbers:
        return ValueType(Kind.DECIMAL, _CLICKHOUSE_DECIMALS[name], numbers[0])
    if name == "float" and len(numbers) == 1:
        return ValueType(Kind.FLOAT, 64 if numbers[0] > 24 else 32)
    if (base := names.get(spelling) or names.get(name)) is None:
        return None
    if base.kind in (Kind.TIMESTAMP, Kind.TIME):
        base = replace(base, zoned=True, zone=zones[0]) if zones else base
        return replace(base, scale=numbers[0]) if numbers else base
    if not arguments or [a.lower() for a in arguments] == ["max"]:
        return base
    if len(numbers) != len(arguments):
        return None
    if base.kind == Kind.DECIMAL or name in ("decimal", "numeric", "number", "dec"):
        base = ValueType(Kind.DECIMAL)
        sized = replace(base, size=numbers[0], scale=numbers[1] if len(numbers) > 1 else 0)
        # An engine may have a name of its own for one size.
        return names.get(f"decimal({sized.size},{sized.scale})", sized)
    if base.kind == Kind.FLOAT and len(numbers) > 1:
        return replace(base, name=f"{numbers}")
    return replace(base, size=numbers[0]) if base.kind in (Kind.TEXT, Kind.BINARY) else base


def _without_aliases(text: str, names: TypeNames) -> str:
    """So that `STRUCT(a INT)` equals `struct(a integer)`. A member's name is left alone."""

    def resolved(match: re.Match[str]) -> str:
        if match[0].startswith("'"):
            return match[0]
        is_name = re.match(r" ?:| \w", text[match.end() :])
        known = None if is_name else _scalar(match[0], [], names)
        return next((name for name, t in names.items() if t == known), match[0].lower())

    return re.sub(r" ?([(),<>:=]) ?", r"\1", re.sub(r"'[^']*'|\w+", resolved, text))
