"""Converting times between zones and types, whatever the session's zone."""

from msgspec.structs import replace

from dpone_impact_dagster.conform.column_types import Unconvertible, stored_type
from dpone_impact_dagster.conform.values import Conversion
from dpone_impact_dagster.contracts.contract import UTC, Field
from dpone_impact_dagster.contracts.zones import is_zone
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.times import TimeSql


def rezoned(column: str, old: Field, new: Field, dialect: Dialect) -> Conversion:
    before, after = (stored_type(field, dialect) for field in (old, new))
    digits, kept = before.scale or 0, after.scale or 0
    if digits > kept and old.physical_type:
        raise Unconvertible(
            f"{old.physical_type} to {new.physical_type} can lose parts of a second. "
            "Declare the same precision"
        )
    for zone in filter(None, (old.zone, new.zone)):
        if not is_zone(zone):
            raise Unconvertible(f"{zone!r} is not a zone. Declare one such as Europe/Berlin")
    times = dialect.times(max(digits, kept))
    stored = _stored(column, old, dialect, times)
    if digits > kept:
        finer = f"{dialect.times(kept).truncated(column)} <> {column}"
        stored = replace(stored, misfits=(*stored.misfits, (finer, "has finer parts of a second")))
    if before.zoned == after.zoned and (after.zoned or old.zone == new.zone):
        return stored
    source = None if before.zoned else _zone(old, "old")
    goal = None if after.zoned else _zone(new, "new")
    instant = times.to_instant(stored.sql, source) if source else stored.sql
    conversion = replace(
        stored,
        sql=times.to_wall(instant, goal) if goal else instant,
        how=" to ".join(f"{zone} time" if zone else "an instant" for zone in (source, goal)),
    )
    if source is None or source == UTC:
        return conversion
    return replace(
        conversion,
        skipped=times.skipped(stored.sql, source),
        repeated=times.repeated(stored.sql, source),
    )


def at_midnight(column: str, new: Field, dialect: Dialect) -> Conversion:
    after = stored_type(new, dialect)
    if after.zoned:
        raise Unconvertible("a date does not say which instant it is. Declare a type with no zone")
    return Conversion(dialect.times(after.scale or 0).midnight(column), "the start of its day")


def _stored(column: str, field: Field, dialect: Dialect, times: TimeSql) -> Conversion:
    """The column as its contract describes it: an instant, or the time on a clock."""
    zoned = field.is_zoned(dialect)
    if dialect.times_are_instants:
        wall = times.stored_wall(column, in_utc=field.is_utc_in_any_type)
        return Conversion(times.stored_instant(column) if zoned else wall)
    has_zone = dialect.has_zone(column)
    if field.is_utc_in_any_type:
        wall = (
            f"CASE WHEN {has_zone} THEN CAST({times.to_wall(column, UTC)} AS TIMESTAMP)"
            f" ELSE CAST({column} AS TIMESTAMP) END"
        )
        return Conversion(times.to_instant(wall, UTC) if zoned else wall)
    # Were the contract wrong in this, the engine would fall back on the session's zone.
    condition, state = (f"NOT ({has_zone})", "without") if zoned else (has_zone, "with")
    problem = f"is stored {state} a zone, unlike its contract. Declare its physicalType"
    return Conversion(column, misfits=((condition, problem),))


def _zone(field: Field, which: str) -> str:
    if not field.zone:
        raise Unconvertible(
            f"the {which} field names no time zone. Declare its "
            "'logicalTypeOptions.defaultTimezone', even for UTC"
        )
    return field.zone
