"""From a field in one version to the same field in a later one. Nothing is guessed."""

from msgspec.structs import replace

from dpone_impact_dagster.conform.column_types import (
    Unconvertible,
    column_type,
    item_of,
    spelt,
    stored_type,
)
from dpone_impact_dagster.conform.numbers import rescaled, unit_factor
from dpone_impact_dagster.conform.times import at_midnight, rezoned
from dpone_impact_dagster.conform.values import Conversion
from dpone_impact_dagster.contracts.contract import Field
from dpone_impact_dagster.contracts.evolution.diff import field_changes
from dpone_impact_dagster.contracts.evolution.differences import Element
from dpone_impact_dagster.contracts.evolution.meanings import (
    meaning_changes,
    meaning_version,
    null_meaning,
)
from dpone_impact_dagster.contracts.thresholds import as_number, value_key
from dpone_impact_dagster.contracts.units import unit_text
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind

_RESHAPING = ("change_type", "change_unit", "change_time_zone", "change_null_meaning")
_CUT_SHORT = {Kind.INTEGER: "is not a whole number in range", Kind.DATE: "has a time of day"}
_UUID_LENGTH = 36


def holds_the_same(old: Field, new: Field) -> bool:
    """Whether one column can hold the values of both, and mean the same to its readers."""
    changes = list(field_changes(Element(), old, new, allow_longer_text=False))
    nested = any(change.field and change.verdict == "breaking" for change in changes)
    return not (nested or _means_another(old, new) or any(c.rule in _RESHAPING for c in changes))


def convert(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    """`column` is the SQL for the old value."""
    if new.type.kind == Kind.LIST and old.type.kind != Kind.LIST:
        return _promoted(column, old, new, dialect)
    meanings = [null_meaning(field.custom.get("nullmeaning", "")) for field in (old, new)]
    if meanings[0] == "zero" != meanings[1] and (meanings[1] or new.required):
        zeroed = _value(f"coalesce({column}, 0)", old, new, dialect)
        return replace(zeroed, how=", ".join(filter(None, (zeroed.how, "NULL meant zero"))))
    if all(meanings) and meanings[0] != meanings[1] and not old.required:
        raise Unconvertible("its NULL means something else. Declare the same 'nullMeaning'")
    conversion = _value(column, old, new, dialect)
    if _means_another(old, new) and not conversion.how:
        raise Unconvertible("its meaningVersion differs, and no unit or zone says how")
    return replace(conversion, passes_null=column)


def overridden(sql: str, new: Field, dialect: Dialect) -> Conversion:
    if sql.upper() == "NULL":
        return nothing(new, dialect)
    return Conversion(_cast(sql, new, dialect), "the spec's expression")


def nothing(field: Field, dialect: Dialect) -> Conversion:
    """ClickHouse has no NULL list."""
    is_array = dialect.null_in_type and field.type.kind == Kind.LIST
    return Conversion("[]" if is_array else "NULL", "not in this version")


def defaulted(field: Field, dialect: Dialect) -> Conversion:
    default = field.custom["defaultvalue"]
    if isinstance(default, list | dict) or field.type.kind in (Kind.TIMESTAMP, Kind.LIST):
        raise Unconvertible("its defaultValue is not a plain value")
    return Conversion(_cast(dialect.literal(value_key(default)), field, dialect), "its default")


def _value(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    conversion = _by_kind(column, old, new, dialect)
    if old.physical_type or old.type.kind not in _CUT_SHORT:
        return conversion
    # A logical type does not say how the column is stored, and the engine would cut it to fit.
    lost = f"{_cast(column, old, dialect)} <> {column}"
    problem = f"{_CUT_SHORT[old.type.kind]}. Declare its physicalType"
    return replace(conversion, misfits=((lost, problem), *conversion.misfits))


def _by_kind(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    kinds = old.type.kind, new.type.kind
    if kinds == (Kind.TIMESTAMP, Kind.TIMESTAMP):
        return rezoned(column, old, new, dialect)
    if kinds == (Kind.DATE, Kind.TIMESTAMP) and old.zone in (None, new.zone):
        return at_midnight(column, new, dialect)
    if not {Kind.LIST, Kind.TIMESTAMP} & set(kinds) and _changes_zone(old, new):
        raise Unconvertible("its zone changes, but it is not stored as a timestamp")
    factor = unit_factor(old, new)
    if old.type.is_number and new.type.is_number:
        sql, misfits = rescaled(column, old, new, factor, dialect)
        units = (unit_text(field.custom.get("unit")) for field in (old, new))
        if (sql, old.type) != (column, new.type):
            sql = _cast(sql, new, dialect)
        return Conversion(sql, " to ".join(units) if factor != 1 else "", tuple(misfits))
    if factor != 1:
        raise Unconvertible("its unit changes, but it is not one number in both versions")
    if kinds == (Kind.TEXT, Kind.TEXT):
        return _text(column, old, new, dialect)
    if kinds[1] == Kind.TEXT and _fits_as_text(old, new):
        return Conversion(_cast(column, new, dialect))
    if kinds == (Kind.BOOLEAN, Kind.INTEGER):
        return Conversion(_cast(dialect.as_integer(column), new, dialect))
    if kinds == (Kind.LIST, Kind.LIST) and (items := _items(old, new)):
        if _value(column, *items, dialect).how:
            raise Unconvertible("the items of a list are not converted")
        return Conversion(column)
    if kinds[0] == kinds[1] and holds_the_same(old, new):
        return Conversion(column)
    before, after = (field.physical_type or field.logical_type or "no type" for field in (old, new))
    raise Unconvertible(f"{before} to {after} can lose or misread values. Declare the same type")


def _changes_zone(old: Field, new: Field) -> bool:
    return any(c.rule == "change_time_zone" for c in meaning_changes(Element(), old, new))


def _fits_as_text(old: Field, new: Field) -> bool:
    """Only integers and UUIDs are spelt the same way by every engine and session."""
    if old.type.kind == Kind.INTEGER:
        longest = len(str(-(2 ** (old.type.size or 64))))
    elif old.type.kind == Kind.UUID:
        longest = _UUID_LENGTH
    else:
        return False
    return new.type.size is None or new.type.size >= longest


def _items(old: Field, new: Field) -> tuple[Field, Field] | None:
    before, after = item_of(old), item_of(new)
    return (before, after) if before and after and before.type == after.type else None


def _text(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    longest = old.type.size or as_number(old.options.get("maxLength"))
    # A logical string may be stored as a UUID or an enum, which does not compare with text.
    sql = column if old.physical_type else _cast(column, new, dialect)
    if new.type.size is None or (old.type.size and old.type.size <= new.type.size):
        return Conversion(sql)
    if old.physical_type and not (longest and longest <= new.type.size):
        raise Unconvertible(
            f"{old.physical_type} to {new.physical_type} can cut text short. Declare a longer "
            "type, or a 'maxLength' on the old field"
        )
    return Conversion(
        sql, misfits=((f"{dialect.text_length(sql)} > {new.type.size}", "is too long"),)
    )


def _promoted(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    if (item := item_of(new)) is None:
        raise Unconvertible("it becomes a list of no stated type. Describe its 'items'")
    one, list_type = _value(column, old, item, dialect), column_type(new, dialect)
    sql = dialect.as_list(one.sql, column, list_type, required=new.required)
    return replace(one, sql=sql, how=", ".join(filter(None, (one.how, "a list of one"))))


def _cast(sql: str, field: Field, dialect: Dialect) -> str:
    value = stored_type(field, dialect)
    if value.kind == Kind.TEXT and not dialect.null_in_type:
        # A cast to a sized type would cut the text short, where storing it raises an error.
        return f"CAST({sql} AS {spelt(replace(value, size=None), dialect)})"
    return f"CAST({sql} AS {column_type(field, dialect)})"


def _means_another(old: Field, new: Field) -> bool:
    versions = meaning_version(old.custom), meaning_version(new.custom)
    return all(versions) and versions[0] != versions[1]
