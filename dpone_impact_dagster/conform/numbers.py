"""Converting numbers between units and types, without losing a digit."""

from decimal import Decimal, localcontext
from fractions import Fraction
from math import ceil, floor

from dpone_impact_dagster.conform.column_types import (
    USUAL_SCALE,
    WIDEST,
    Unconvertible,
    stored_type,
)
from dpone_impact_dagster.conform.values import Misfit
from dpone_impact_dagster.contracts.contract import Field, plain
from dpone_impact_dagster.contracts.thresholds import as_number
from dpone_impact_dagster.contracts.units import read_unit, same_unit, unit_text
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind, ValueType

_Range = tuple[Fraction, Fraction]


def unit_factor(old: Field, new: Field) -> Fraction:
    units = old.custom.get("unit"), new.custom.get("unit")
    if None in units:
        stated = next((unit for unit in units if unit is not None), "none")
        if plain(stated) in ("none", "count"):
            return Fraction(1)
        raise Unconvertible(
            f"only one version states a unit, {unit_text(stated)}. Declare 'unit' in both"
        )
    if same_unit(*units):
        return Fraction(1)
    before, after = map(read_unit, units)
    if before is None or after is None:
        unknown = unit_text(units[before is not None])
        raise Unconvertible(f"the unit {unknown!r} is not known. Declare one such as 'USD cents'")
    if (factor := before.factor_to(after)) is None:
        names = " into ".join(map(unit_text, units))
        raise Unconvertible(f"no constant turns {names}. Declare the same currency or quantity")
    return factor


def rescaled(
    value: str, old: Field, new: Field, factor: Fraction, dialect: Dialect
) -> tuple[str, list[Misfit]]:
    """SQL for `value` times `factor`, and the rows for which that would not fit the new type."""
    before, after = old.type, stored_type(new, dialect)
    lossy = f"{_name(old)} to {_name(new)} can lose"
    if after.kind == Kind.FLOAT:
        return _as_float(value, old, after, factor, lossy, dialect)
    if before.kind == Kind.FLOAT:
        raise Unconvertible(f"{lossy} digits. Declare a floating-point type")
    if (digits := _decimals(factor)) is None:
        raise Unconvertible(
            f"the factor {factor} has no exact decimal. Declare a floating-point type"
        )
    misfits, scale = [], _scale(before)
    if (room := _scale(after)) is not None:
        if scale is None:
            # Each zero at the end of a whole factor makes room for one more decimal.
            zeros = 0 if digits else len(str(factor)) - len(str(factor).rstrip("0"))
            problem = "has too many decimals. Declare its physicalType"
            misfits.append((_finer_than(room - digits + zeros, value, dialect), problem))
        elif (needed := _decimals(factor / 10**scale) or 0) > room:
            raise Unconvertible(f"{lossy} decimals. Declare a decimal with a scale of {needed}")
    if limits := _range(after):
        low, high = limits[0] / factor, limits[1] / factor
        held = _range(before)
        if not (held and low <= held[0] and held[1] <= high):
            # A new unit comes with a new type, which need only hold the values that there are.
            if factor == 1 and held and _is_stated(old) and not _bounded(old, low, high):
                raise Unconvertible(
                    f"{lossy} large values. Declare a wider type, or a 'minimum' and a 'maximum' "
                    "on the old field"
                )
            misfits.append((_outside(value, low, high, before, dialect), "is out of range"))
    if factor == 1 and scale is not None:
        return value, misfits
    return _times(value, scale, factor, dialect), misfits


def _as_float(
    value: str, old: Field, after: ValueType, factor: Fraction, lossy: str, dialect: Dialect
) -> tuple[str, list[Misfit]]:
    before, misfits = old.type, []
    unit = read_unit(old.custom.get("unit", ""))
    exact = Fraction(2 ** (24 if after.size == 32 else 53))
    if before.kind == Kind.FLOAT:
        if (before.size or 64) > (after.size or 64):
            raise Unconvertible(f"{lossy} digits. Declare a double")
    elif before.kind == Kind.DECIMAL or (factor != 1 and unit and unit.quantity == "money"):
        raise Unconvertible(f"{lossy} digits. Declare a decimal")
    elif (held := _range(before)) and held[1] > exact:
        if factor == 1 and _is_stated(old) and not _bounded(old, -exact, exact):
            raise Unconvertible(
                f"{lossy} digits. Declare a decimal, or the old field's 'minimum' and 'maximum'"
            )
        misfits.append((_outside(value, -exact, exact, before, dialect), "is out of range"))
    if factor != 1:
        value = dialect.as_double(value)
        if factor.numerator != 1:
            value += f" * {factor.numerator}"
        if factor.denominator != 1:
            value += f" / {factor.denominator}"
    return value, misfits


def _times(value: str, scale: int | None, factor: Fraction, dialect: Dialect) -> str:
    wide = _widened(value, scale, dialect)
    return wide if factor == 1 else f"{wide} * {_literal(factor, dialect)}"


def _widened(value: str, scale: int | None, dialect: Dialect) -> str:
    """As the widest decimal. A number of no stated scale may be stored as a float."""
    if scale is None:
        # By way of text, or the float 0.29 would become 0.289999999.
        value, scale = dialect.as_text(value), USUAL_SCALE
    return dialect.as_decimal(value, scale)


def _finer_than(decimals: int, value: str, dialect: Dialect) -> str:
    """Whether a number of no stated scale has more decimals than that."""
    if dialect.unlimited_decimals:
        # PostgreSQL has no `round` to so many places for a float.
        value = _widened(value, None, dialect)
    else:
        decimals = min(decimals, USUAL_SCALE)
    return f"round({value}, {decimals}) <> {value}"


def _outside(value: str, low: Fraction, high: Fraction, held: ValueType, dialect: Dialect) -> str:
    steps = 10 ** (_scale(held) or 0)
    ends = Fraction(ceil(low * steps), steps), Fraction(floor(high * steps), steps)
    return f"{value} NOT BETWEEN {' AND '.join(_literal(end, dialect) for end in ends)}"


def _literal(number: Fraction, dialect: Dialect) -> str:
    digits = _decimals(number) or 0
    with localcontext(prec=200):
        text = f"{Decimal(number.numerator) / number.denominator:.{digits}f}"
    return dialect.decimal_literal(text)


def _decimals(number: Fraction) -> int | None:
    """How many digits follow the point, or None if they never end."""
    return next((n for n in range(2 * WIDEST) if (number * 10**n).denominator == 1), None)


def _scale(value: ValueType) -> int | None:
    return 0 if value.kind == Kind.INTEGER else value.scale


def _range(value: ValueType) -> _Range | None:
    if value.size is None:
        return None
    if value.kind == Kind.DECIMAL:
        most = Fraction(10**value.size - 1, 10 ** (value.scale or 0))
        return -most, most
    if value.unsigned:
        return Fraction(0), Fraction(2**value.size - 1)
    return Fraction(-(2 ** (value.size - 1))), Fraction(2 ** (value.size - 1) - 1)


def _bounded(field: Field, low: Fraction, high: Fraction) -> bool:
    least, most = (as_number(field.options.get(name)) for name in ("minimum", "maximum"))
    return least is not None and most is not None and low <= least and most <= high


def _is_stated(field: Field) -> bool:
    return bool(field.physical_type or field.options.get("format"))


def _name(field: Field) -> str:
    return field.physical_type or field.logical_type
