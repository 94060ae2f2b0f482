"""Whether a table still fits a version of its contract once a migration has changed it."""

import re

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import Contract, Field, Table
from dpone_impact_dagster.contracts.evolution.diff import RETIRED
from dpone_impact_dagster.dialects import Dialect, dialect_for, is_nullable_type
from dpone_impact_dagster.dialects.types import Kind, ValueType
from dpone_impact_dagster.model.changes import Change, Hazard, LayoutPart
from dpone_impact_dagster.model.tables import TableName

ADDITIONS = ("add_column", "add_required_column")
_RETYPINGS = ("change_type", "replace_column")


def table_at(
    contract: Contract | None, name: TableName, engine: str, environment: str
) -> Table | None:
    if contract is None or contract.status == RETIRED:
        return None
    tables = contract.tables
    return next((t for t in tables if contract.location(t, engine, environment).may_be(name)), None)


def field_named(table: Table, name: str | None) -> Field | None:
    return next((f for f in table.fields if f.name.casefold() == (name or "").casefold()), None)


def fits(table: Table | None, change: Change, engine: str) -> bool:
    """`table` is None where the version no longer describes it."""
    if table is None:
        return change.kind not in ADDITIONS
    field = field_named(table, change.column)
    if change.hazard == Hazard.TABLE_GONE:
        return False
    if change.kind in ADDITIONS:
        if field is None or not has_type(field, change, engine):
            return False
        return change.kind != "add_required_column" or _requires(table, field)
    if change.kind == "change_layout":
        return _has_layout(table, change)
    if field is None:
        return True
    if change.hazard == Hazard.COLUMN_GONE:
        return False
    if change.kind in _RETYPINGS:
        loosened = field.required and is_nullable_type(change.after or "")
        return has_type(field, change, engine) and not loosened
    if change.kind in ("set_not_null", "drop_not_null"):
        return _requires(table, field) == (change.kind == "set_not_null")
    return True


def has_type(field: Field, change: Change, engine: str) -> bool:
    if not change.after:
        return True
    stated, given = field.type, dialect_for(engine).parse_type(change.after)
    if field.physical_type:
        return _comparable(stated, dialect_for(engine)) == _comparable(given, dialect_for(engine))
    if field.logical_type == "number":
        return given.is_number
    # A logical type says too little to contradict a type that we do not know.
    vague = {Kind.OTHER, Kind.JSON, Kind.UUID} & {stated.kind, given.kind}
    return bool(vague) or stated.kind == given.kind


def _requires(table: Table, field: Field) -> bool:
    return field.required or field.name in table.key


def _comparable(value: ValueType, dialect: Dialect) -> ValueType:
    """Without what the engine has no way to say."""
    if value.item:
        return replace(value, item=_comparable(value.item, dialect))
    if not dialect.keeps_text_length and value.kind == Kind.TEXT:
        return ValueType(Kind.TEXT)
    if dialect.times_are_instants and value.kind == Kind.TIMESTAMP:
        return replace(value, zoned=True, zone=None)
    return value


def _has_layout(table: Table, change: Change) -> bool:
    names = {field.name.casefold() for field in table.fields}

    def columns(text: str) -> list[str]:
        return [word for word in re.findall(r"\w+", text.casefold()) if word in names]

    keys = {LayoutPart.PARTITION_KEY: table.partition_by, LayoutPart.SORT_KEY: table.sort_key}
    declared = keys.get(change.layout) if change.layout else None
    return not declared or columns(" ".join(declared)) == columns(change.after or "")
