"""Durations and instants as people write them in settings, flags and approvals."""

import re
from datetime import UTC, datetime, timedelta

# In seconds. A month and a year are only as exact as a waiting period needs.
_UNITS = {
    name: seconds
    for names, seconds in {
        "ns nanosecond nano": 1e-9,
        "us microsecond micro": 1e-6,
        "ms millisecond milli": 1e-3,
        "s sec second": 1,
        "m min minute": 60,
        "h hr hour": 3600,
        "d day": 86400,
        "w wk week": 7 * 86400,
        "mo month": 30 * 86400,
        "y yr year": 365 * 86400,
    }.items()
    for name in names.split()
}
_ISO_PERIOD = re.compile(
    r"P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?"
)
_LONGEST = 1000 * 365 * 86400


def utc_now() -> datetime:
    return datetime.now(UTC)


def read_duration(value: object, unit: str = "") -> timedelta | None:
    """Read `30d`, `30 days` or `P30D`; a bare number is in `unit`. None if it is no duration."""
    text = str(value).strip()
    if (iso := _ISO_PERIOD.fullmatch(text.upper())) and any(iso.groups()):
        parts = list(zip(iso.groups("0"), ("y", "mo", "w", "d", "h", "m", "s"), strict=True))
    elif amount := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)\s*([a-zA-Z]*)", text):
        parts = [(amount[1], (amount[2] or unit).strip().lower())]
    else:
        return None
    seconds = 0.0
    for number, name in parts:
        if not (each := _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))):
            return None
        seconds += float(number) * each
    return timedelta(seconds=seconds) if seconds < _LONGEST else None


def parse_duration(text: str) -> timedelta:
    if not (duration := read_duration(text)):
        raise ValueError(f"{text!r} is not a duration. Write one such as 30m, 12h, 7d or 2w.")
    return duration


def parse_instant(text: str) -> datetime:
    """A time with no zone would mean something else on each machine, so it is refused."""
    try:
        instant = datetime.fromisoformat(re.sub(r"\s+(?=[Z+-])", "", text.strip().upper()))
        if instant.tzinfo is not None:
            return instant.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{text!r} is not a time with a zone. Write one such as 2026-06-28T12:00:00Z.")


def spoken(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
