"""Which time zones a contract may name."""

from functools import cache
from zoneinfo import available_timezones

from dpone_impact_dagster.contracts.contract import UTC

_zones = cache(available_timezones)


def is_zone(name: str) -> bool:
    """Abbreviations such as CET are left out: engines disagree on whether they have summer time."""
    return name == UTC or ("/" in name and name in _zones())
