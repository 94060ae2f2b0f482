"""Counting the values that a change of type would alter or reject."""

import re
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.dialects import Dialect, canonical_type
from dpone_impact_dagster.targets import Fault, SqlError, Target
from dpone_impact_dagster.targets.printed import QUOTED

_FAMILIES = {
    "text": r"string|fixedstring|varchar|char|text|citext",
    "float": r"float\d*|real|double",
    "number": r"u?(tiny|small|big|huge)?int(eger|\d*)|decimal",
    "json": r"jsonb?(\[\])?",
    "time": r"date\w*|timestamp\w*",
}
_TYPE_OF = {"clickhouse": "toTypeName", "postgres": "pg_typeof", "duckdb": "typeof"}
_SIZED = re.compile(r"(varchar|text|decimal)(?:\((\d+)(?:,(\d+))?\))?")
_EXHAUSTED = re.compile(
    r"timeout|canceling statement|out of memory|MEMORY_LIMIT|TOO_MANY_(ROWS|BYTES|SIMULTANEOUS)"
    r"|TOO_SLOW|QUERY_WAS_CANCELLED|temp_file_limit|no space left|NOT_ENOUGH_SPACE",
    re.IGNORECASE,
)
_WRAPPED = re.compile(r"\s*(?:Nullable|LowCardinality)\s*\((.*)\)\s*", re.IGNORECASE | re.DOTALL)


class Conversion(Struct, frozen=True, kw_only=True):
    """`value` and `result` are SQL over `rows`, which is a table with a WHERE clause."""

    rows: str
    value: str
    old: str
    result: str
    new: str


class Damage(Struct, frozen=True):
    kind: Literal["changed", "rejected"]
    # None when there are some, and the engine cannot count them.
    values: int | None


def bare(type_: str) -> str:
    """A ClickHouse type without the wrappers that do not affect its values."""
    return bare(match[1]) if (match := _WRAPPED.fullmatch(type_)) else type_


def same_values(one: str, other: str, dialect: Dialect) -> bool:
    return canonical_type(bare(one), dialect) == canonical_type(bare(other), dialect)


def only_lengthens(old: str, new: str, dialect: Dialect) -> bool:
    """Whether every value fits as it is, so that no table need be read to know it."""
    was, now = (_SIZED.fullmatch(canonical_type(bare(type_), dialect)) for type_ in (old, new))
    if not (was and now) or (was[1] == "decimal") != (now[1] == "decimal"):
        return False
    if now[2] is None:  # without a size, only PostgreSQL has no limit
        return now[1] != "decimal" or dialect.engine == "postgres"
    return was[2] is not None and int(was[2]) <= int(now[2]) and was[3] == now[3]


def type_of(target: Target, value: str, rows: str) -> str | None:
    """None if there are no rows, or the engine cannot say."""
    if function := _TYPE_OF.get(target.dialect.engine):
        for (type_,) in target.query(
            f"SELECT CAST({function}({value}) AS text) FROM {rows} LIMIT 1"
        ):
            return str(type_)
    return None


def is_about_data(error: SqlError) -> bool:
    """A probe that ran out of time or room has learnt nothing, and must not pass for skipped."""
    return error.fault is Fault.REJECTED and not _EXHAUSTED.search(str(error))


def damage(target: Target, cast: Conversion, *, deliberate: bool = False) -> Damage | None:
    """A `deliberate` conversion is meant to change values, so only rejected ones count.

    Raises `SqlError` if the engine cannot make sense of the conversion at all.
    """
    target.query(f"SELECT {cast.result} FROM {cast.rows} LIMIT 0")
    changed: int | None = None
    for condition in () if deliberate else _differences(target.dialect, cast):
        if target.dialect.engine == "duckdb":  # an error would end the transaction around it
            condition = f"coalesce(TRY({condition}), true)"
        try:
            changed = _count(target, cast, condition)
            break
        except SqlError as error:
            if not is_about_data(error):
                raise
    if changed == 0:
        return None
    if (rejected := _rejected(target, cast)) != 0:
        return Damage("rejected", rejected)
    return None if deliberate else Damage("changed", changed)


def _count(target: Target, cast: Conversion, condition: str) -> int:
    [(count,)] = target.query(
        f"SELECT count(CASE WHEN {condition} THEN 1 END) FROM {cast.rows}"
        f" AND {cast.value} IS NOT NULL"
    )
    return int(count)


def _family(type_: str, dialect: Dialect) -> str | None:
    name = re.sub(r"\(.*\)", "", canonical_type(bare(type_), dialect))
    return next((f for f, pattern in _FAMILIES.items() if re.fullmatch(pattern, name)), None)


def _differences(dialect: Dialect, cast: Conversion) -> list[str]:
    """Conditions that hold for an altered value. The first that the engine accepts is used."""
    clickhouse = dialect.engine == "clickhouse"
    old, new = _family(cast.old, dialect), _family(cast.new, dialect)
    before, after = cast.value, cast.result

    def differs(one: str, other: str) -> str:
        if clickhouse:  # as text, so that NaN equals itself
            return f"ifNull(toString({one}) != toString({other}), true)"
        return f"{one} IS DISTINCT FROM {other}"

    def differs_as(type_: str) -> str:
        return differs(f"CAST({after} AS {type_})", f"CAST({before} AS {type_})")

    lost = f"ifNull(length(toString({after})) < 0, true)" if clickhouse else f"{after} IS NULL"
    if new == "text":
        return [differs_as("text") if dialect.engine == "postgres" else lost]
    # jsonb drops spacing and the order of keys, which are no part of the value.
    if old == "text" or old == new == "json":
        # '1.50' and 1.5 are one value. '007' and 7 are not.
        if new == "number":
            padded = f"substr({before}, 1, 2) BETWEEN '00' AND '09'"
            return [f"{padded} OR {differs_as('double precision')}", f"{padded} OR {lost}"]
        if new == "float":
            # Through text, since 0.1 as a real is another number than 0.1 as a double.
            read = (f"CAST(CAST({side} AS text) AS double precision)" for side in (after, before))
            return [differs(*read), lost]
        if new == "time":
            return [differs_as("DateTime64(6)" if clickhouse else "timestamptz"), lost]
        return [lost]
    if clickhouse and new == "float" and "decimal" in cast.old.lower():
        after = f"toString({after})"  # its cast from a float cuts 19.99 down to 19.98
    round_trip = differs(f"CAST({after} AS {cast.old})", before)
    if clickhouse and old == new == "number":  # -1 comes back from UInt64 unharmed
        round_trip += f" OR ({before} < 0) != ({after} < 0)"
    elif clickhouse and old is None and new is None and "UInt" in cast.old + cast.new:
        signs = (f"countSubstrings(toString({side}), '-')" for side in (before, after))
        round_trip += f" OR {' != '.join(signs)}"  # and so it does inside an array or a map
    return [round_trip, differs_as("text")]


def _rejected(target: Target, cast: Conversion) -> int | None:
    engine = target.dialect.engine
    if engine == "duckdb":
        return _count(target, cast, f"TRY({cast.result} IS NULL) IS NULL")
    try:
        _count(target, cast, f"{target.row_hash([cast.result])} = 0")
        return 0
    except SqlError as error:
        if not is_about_data(error):
            raise
    try:
        if engine == "clickhouse":
            safely = f"accurateCastOrNull({cast.value}, {target.dialect.literal(bare(cast.new))})"
            unfit = f"{safely} IS NULL"
            if bare(cast.new).startswith("Enum"):
                unfit = f"toString({cast.value}) NOT IN ({', '.join(re.findall(QUOTED, cast.new))})"
            return _count(target, cast, unfit) or None
        target.query(f"DO {target.dialect.literal(_tried_one_by_one(cast))}")
    except SqlError as error:
        if counted := re.fullmatch(r"rejected (\d+)", str(error)):
            return int(counted[1]) or None
    return None


def _tried_one_by_one(cast: Conversion) -> str:
    """PostgreSQL has no cast that gives NULL, and a DO block can answer only by raising."""
    return f"""
        DECLARE _found record; _rejected bigint := 0;
        BEGIN
            FOR _found IN SELECT {cast.value} AS value, count(*) FROM {cast.rows} GROUP BY 1 LOOP
                BEGIN
                    PERFORM CAST(_found.value AS {cast.new});
                EXCEPTION WHEN data_exception OR check_violation THEN
                    _rejected := _rejected + _found.count;
                END;
            END LOOP;
            RAISE 'rejected %', _rejected;
        END
    """
