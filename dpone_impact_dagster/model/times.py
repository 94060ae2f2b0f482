"""Durations and instants as people write them in settings, flags and approvals."""

import re
from datetime import UTC, datetime, timedelta

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,5})\s*([smhdw])", text.strip().lower())
    if not match or not int(match[1]):
        raise ValueError(f"{text!r} is not a duration. Write one such as 30m, 12h, 7d or 2w.")
    return timedelta(seconds=int(match[1]) * _UNITS[match[2]])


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
