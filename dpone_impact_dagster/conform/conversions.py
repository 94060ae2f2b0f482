"""From a field in one version to the same field in a later one. Nothing is guessed."""

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.conform.column_types import (
    Unconvertible,
    column_type,
    item_of,
    spelt,
    stored_type,
)
from dpone_impact_dagster.conform.numbers import Misfit, rescaled, unit_factor
from dpone_impact_dagster.contracts.contract import UTC, Field
from dpone_impact_dagster.contracts.differences import Subject
from dpone_impact_dagster.contracts.evolution import field_changes
from dpone_impact_dagster.contracts.meanings import meaning_version, null_meaning
from dpone_impact_dagster.contracts.thresholds import as_number, value_key
from dpone_impact_dagster.contracts.units import unit_text
from dpone_impact_dagster.contracts.value_types import Kind
from dpone_impact_dagster.contracts.zones import TimeSql, is_zone
from dpone_impact_dagster.dialects import Dialect

_RESHAPING = ("change_type", "change_unit", "change_time_zone", "change_null_meaning")
_ZONED_TYPE = {
    "duckdb": "typeof({}) {} 'TIMESTAMP WITH TIME ZONE'",
    "postgres": "CAST(pg_typeof({}) AS TEXT) {} 'timestamp with time zone'",
}


class Conversion(Struct, frozen=True):
    """`how` is empty for a plain copy. `skipped` and `repeated` find clock changes' times."""

    sql: str
    how: str = ""
    misfits: tuple[Misfit, ...] = ()
    skipped: str = ""
    repeated: str = ""
    # The old column, where the result is NULL exactly when that is.
    passes_null: str = ""

    @property
    def is_null(self) -> str:
        """Where it can, it spares the conversion, which a value that is out of range would fail."""
        return f"{self.passes_null or self.sql} IS NULL"


def holds_the_same(old: Field, new: Field) -> bool:
    """Whether one column can hold the values of both, and mean the same to its readers."""
    changes = list(field_changes(Subject(), old, new, allow_longer_text=False))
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
    is_array = dialect.engine == "clickhouse" and field.type.kind == Kind.LIST
    return Conversion("[]" if is_array else "NULL", "not in this version")


def defaulted(field: Field, dialect: Dialect) -> Conversion:
    default = field.custom["defaultvalue"]
    if isinstance(default, list | dict) or field.type.kind in (Kind.TIMESTAMP, Kind.LIST):
        raise Unconvertible("its defaultValue is not a plain value")
    return Conversion(_cast(dialect.literal(value_key(default)), field, dialect), "its default")


def _value(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    kinds = old.type.kind, new.type.kind
    if kinds == (Kind.TIMESTAMP, Kind.TIMESTAMP):
        return _time(column, old, new, dialect)
    if old.type.is_number and new.type.is_number:
        factor = unit_factor(old, new)
        sql, misfits = rescaled(column, old, new, factor, dialect.engine)
        units = (unit_text(field.custom.get("unit")) for field in (old, new))
        if (sql, old.type) != (column, new.type):
            sql = _cast(sql, new, dialect)
        return Conversion(sql, " to ".join(units) if factor != 1 else "", tuple(misfits))
    if unit_factor(old, new) != 1:
        raise Unconvertible("its unit changes, but it is not one number in both versions")
    if kinds == (Kind.TEXT, Kind.TEXT):
        return _text(column, old, new, dialect)
    to_text = kinds[0] in (Kind.INTEGER, Kind.UUID) and kinds[1] == Kind.TEXT
    if (to_text and (new.type.size or 40) >= 40) or kinds == (Kind.BOOLEAN, Kind.INTEGER):
        sql = column if to_text else f"CAST({column} AS INTEGER)"
        return Conversion(_cast(column if dialect.engine == "clickhouse" else sql, new, dialect))
    if kinds == (Kind.LIST, Kind.LIST) and (items := _items(old, new)):
        if _value(column, *items, dialect).how:
            raise Unconvertible("the items of a list are not converted")
        return Conversion(column)
    if kinds[0] == kinds[1] and holds_the_same(old, new):
        return Conversion(column)
    before, after = (field.physical_type or field.logical_type or "no type" for field in (old, new))
    raise Unconvertible(f"{before} to {after} can lose or misread values. Declare the same type")


def _items(old: Field, new: Field) -> tuple[Field, Field] | None:
    before, after = item_of(old), item_of(new)
    return (before, after) if before and after and before.type == after.type else None


def _text(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    longest = old.type.size or as_number(old.options.get("maxLength"))
    if new.type.size is None or (old.type.size and old.type.size <= new.type.size):
        return Conversion(column)
    if old.physical_type and not (longest and longest <= new.type.size):
        raise Unconvertible(
            f"{old.physical_type} to {new.physical_type} can cut text short. Declare a longer "
            "type, or a 'maxLength' on the old field"
        )
    length = "lengthUTF8" if dialect.engine == "clickhouse" else "length"
    return Conversion(column, misfits=((f"{length}({column}) > {new.type.size}", "is too long"),))


def _time(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    before, after = (stored_type(field, dialect.engine) for field in (old, new))
    if (before.scale or 0) > (after.scale or 0) and old.physical_type:
        raise Unconvertible(
            f"{old.physical_type} to {new.physical_type} can lose parts of a second. "
            "Declare the same precision"
        )
    for zone in filter(None, (old.zone, new.zone)):
        if not is_zone(zone):
            raise Unconvertible(f"{zone!r} is not a zone. Declare one such as Europe/Berlin")
    times, misfits = TimeSql(dialect, max(before.scale or 0, after.scale or 0)), []
    if test := _ZONED_TYPE.get(dialect.engine):
        # Were the contract wrong in this, the engine would fall back on the session's zone.
        problem = f"is stored {'without' if before.zoned else 'with'} a zone, unlike its contract"
        misfits.append((test.format(column, "<>" if before.zoned else "="), problem))
    stored = times.stored_instant(column) if before.zoned else times.stored_wall(column)
    if (before.scale or 0) > (after.scale or 0):
        coarse = TimeSql(dialect, after.scale or 0).truncated(column)
        misfits.append((f"{coarse} <> {column}", "has finer parts of a second"))
    if before.zoned == after.zoned and (after.zoned or old.zone == new.zone):
        return Conversion(stored, misfits=tuple(misfits))
    for field, value, which in ((old, before, "old"), (new, after, "new")):
        if not (value.zoned or field.zone):
            raise Unconvertible(
                f"the {which} field names no time zone. Declare its "
                "'logicalTypeOptions.defaultTimezone', even for UTC"
            )
    instant = stored if before.zoned else times.to_instant(stored, str(old.zone))
    sql = instant if after.zoned else times.to_wall(instant, str(new.zone))
    ends = [
        ("an instant" if v.zoned else f"{f.zone} time") for f, v in ((old, before), (new, after))
    ]
    conversion = Conversion(sql, " to ".join(ends), tuple(misfits))
    if before.zoned or old.zone == UTC:
        return conversion
    zone = str(old.zone)
    return replace(
        conversion, skipped=times.skipped(stored, zone), repeated=times.repeated(stored, zone)
    )


def _promoted(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    if (item := item_of(new)) is None:
        raise Unconvertible("it becomes a list of no stated type. Describe its 'items'")
    one, list_type = _value(column, old, item, dialect), column_type(new, dialect)
    if dialect.engine == "clickhouse":
        sql = f"CAST(if({column} IS NULL, [], [assumeNotNull({one.sql})]) AS {list_type})"
    else:
        otherwise = f" ELSE CAST(ARRAY[] AS {list_type})" * new.required
        listed = f"CAST(ARRAY[{one.sql}] AS {list_type})"
        sql = f"CASE WHEN {column} IS NOT NULL THEN {listed}{otherwise} END"
    return replace(one, sql=sql, how=", ".join(filter(None, (one.how, "a list of one"))))


def _cast(sql: str, field: Field, dialect: Dialect) -> str:
    value = stored_type(field, dialect.engine)
    if value.kind == Kind.TEXT and dialect.engine != "clickhouse":
        # A cast to a sized type would cut the text short, where storing it raises an error.
        return f"CAST({sql} AS {spelt(replace(value, size=None), dialect)})"
    return f"CAST({sql} AS {column_type(field, dialect)})"


def _means_another(old: Field, new: Field) -> bool:
    versions = meaning_version(old.custom), meaning_version(new.custom)
    return all(versions) and versions[0] != versions[1]
