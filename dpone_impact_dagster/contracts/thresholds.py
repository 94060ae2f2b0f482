"""What an ODCS operator accepts, and whether one accepts less than another."""

from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

from dpone_impact_dagster.contracts.contract import Threshold

NONE_AT_ALL = Threshold("mustBe", 0)


def as_number(value: object) -> Decimal | None:
    try:
        number = Decimal(int(value) if isinstance(value, bool) else str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def value_key(value: object) -> str:
    """Allowed values compare as text, so that `1`, `1.0` and `"1"` are one value."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def accepts(threshold: Threshold, observed: Any) -> bool:
    """Both ends of a range belong to it."""
    number, operator = as_number(observed), threshold.operator
    if operator in ("mustBe", "mustNotBe"):
        wanted = as_number(threshold.value)
        equal = str(observed) == str(threshold.value) if wanted is None else number == wanted
        return equal == (operator == "mustBe")
    bounds = _bounds(threshold)
    if number is None or not bounds:
        return False
    return {
        "mustBeGreaterThan": number > bounds[0],
        "mustBeGreaterOrEqualTo": number >= bounds[0],
        "mustBeLessThan": number < bounds[0],
        "mustBeLessOrEqualTo": number <= bounds[0],
        "mustBeBetween": bounds[0] <= number <= bounds[-1],
        "mustNotBeBetween": not bounds[0] <= number <= bounds[-1],
    }[operator]


def accepts_all_of(one: Threshold, other: Threshold, *, counts: bool, signed: bool = False) -> bool:
    """Whether every result that passes `other` passes `one`. `counts` are whole numbers."""
    if not (_bounds(one) and _bounds(other)):
        return one == other
    # A verdict can change only at a bound, so the bounds and the gaps between them show all.
    points = sorted({Decimal(0), *_bounds(one), *_bounds(other)})
    probes = {point + step for point in points for step in (-1, 0, 1)}
    probes |= {(low + high) / 2 for low, high in pairwise(points)}
    if counts:
        probes = {Decimal(int(probe)) for probe in probes}
    return all(accepts(one, p) for p in probes if (signed or p >= 0) and accepts(other, p))


def _bounds(threshold: Threshold) -> list[Decimal]:
    values = threshold.value if isinstance(threshold.value, list) else [threshold.value]
    return sorted(number for value in values if (number := as_number(value)) is not None)
