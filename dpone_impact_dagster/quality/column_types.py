"""Whether a column is stored as the type that its contract declares."""

import re

from dpone_impact_dagster.contracts.contract import Field
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType

_FAMILIES = (
    {Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN},
    {Kind.TEXT, Kind.UUID, Kind.JSON, Kind.BINARY},
    {Kind.DATE, Kind.TIMESTAMP},
    {Kind.LIST},
)
_STATES_A_SIZE = re.compile(r"\(\s*\d")


def is_as_declared(field: Field, stored: ValueType, dialect: Dialect) -> bool:
    """A length, a precision or a scale is compared only where `physicalType` spells it out."""
    if _kinds_clash(field, stored):
        return False
    is_sized = _STATES_A_SIZE.search(field.physical_type)
    return not is_sized or _sizes_agree(field.type, stored, dialect)


def _kinds_clash(field: Field, stored: ValueType) -> bool:
    kinds = {field.type.kind, stored.kind}
    if not field.physical_type and Kind.JSON in kinds:
        # JSON can hold a value of any logical type, and an object can be stored in many ways.
        return False
    if field.type.kind == Kind.INTEGER and stored.is_number:
        return stored.kind == Kind.FLOAT or bool(stored.scale)
    return all(any(kind in family for family in _FAMILIES) for kind in kinds) and not any(
        kinds <= family for family in _FAMILIES
    )


def _sizes_agree(declared: ValueType, stored: ValueType, dialect: Dialect) -> bool:
    if declared.item and stored.item:
        return _sizes_agree(declared.item, stored.item, dialect)
    match declared.kind, stored.kind:
        case Kind.DECIMAL, Kind.DECIMAL:
            return (declared.size, declared.scale) == (stored.size, stored.scale)
        case Kind.DECIMAL, Kind.INTEGER | Kind.FLOAT:
            return stored.kind == Kind.INTEGER and not declared.scale
        case Kind.TEXT, Kind.TEXT:
            cannot_have_one = stored.size is None and not dialect.keeps_text_length
            return cannot_have_one or declared.size == stored.size
        case (Kind.TIMESTAMP, Kind.TIMESTAMP) | (Kind.TIME, Kind.TIME):
            # Engines round a precision up to one that they have, which loses nothing.
            return (stored.scale or 0) >= (declared.scale or 0)
    return True
