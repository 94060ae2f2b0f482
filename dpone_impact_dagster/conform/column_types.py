"""A contract's types, as each engine spells them."""

import re

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import Field
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType

# What a decimal of no stated size gets, on the engines that need one.
WIDEST, USUAL_SCALE = 38, 9

# Words, numbers and simple labels between brackets: all that we pass on of a type we do not know.
_HARMLESS = re.compile(r"\w[\w ]*(\((?:[\w ,=\[\]]|'[\w /+]*'|\([\w ,]*\))*\))?(\[\])*")


class Unconvertible(Exception):
    """The message says what to declare."""


def stored_type(field: Field, dialect: Dialect) -> ValueType:
    """The field's type, with what its options add to it."""
    value = field.type
    if value.kind == Kind.TIMESTAMP:
        zoned = field.is_zoned(dialect)
        return replace(value, zoned=zoned, zone=field.zone if zoned else None)
    if value.kind == Kind.LIST and (item := item_of(field)):
        return replace(value, item=stored_type(item, dialect))
    if value.kind == Kind.DECIMAL and value.size is None and not dialect.unlimited_decimals:
        return replace(value, size=WIDEST, scale=USUAL_SCALE)
    return value


def item_of(field: Field) -> Field | None:
    """A list's item. A unit or a zone that the list states holds for its items."""
    item, item_type = field.item, field.type.item
    if item_type is None:
        return None
    base = item or replace(field, options={}, children=(), physical_type="")
    return replace(
        base,
        name=field.name,
        type=item_type,
        physical_type=field.physical_type if field.spells_out_items else base.physical_type,
        zone=base.zone or field.zone or item_type.zone,
        custom=field.custom | base.custom,
        required=False,
    )


def column_type(field: Field, dialect: Dialect, *, nullable: bool = True) -> str:
    value = stored_type(field, dialect)
    if value.kind == Kind.OTHER and _HARMLESS.fullmatch(field.physical_type):
        return field.physical_type
    spelling = spelt(value, dialect)
    return dialect.nullable(spelling) if nullable and value.kind != Kind.LIST else spelling


def spelt(value: ValueType, dialect: Dialect) -> str:
    if spelling := dialect.spell_type(value):
        return spelling
    if value.kind == Kind.LIST and not value.item:
        raise Unconvertible("it is a list of no stated type. Describe its 'items'")
    raise Unconvertible(
        f"it has no type that {dialect.engine} can hold. Declare its 'physicalType'"
    )
