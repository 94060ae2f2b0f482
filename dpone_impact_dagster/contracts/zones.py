"""Time zones, and SQL for times that means the same on every engine and in every session.

A wall-clock time is handled as if it were in UTC. A time that a clock change repeats is read as
its later occurrence, and one that it skips with the offset in force before the change.
"""

from functools import cache
from zoneinfo import available_timezones

from msgspec import Struct

from dpone_impact_dagster.contracts.contract import UTC
from dpone_impact_dagster.dialects import Dialect

SQL_ENGINES = ("clickhouse", "duckdb", "postgres")

_zones = cache(available_timezones)


def is_zone(name: str) -> bool:
    """Abbreviations such as CET are left out: engines disagree on whether they have summer time."""
    return name == UTC or ("/" in name and name in _zones())


class TimeSql(Struct, frozen=True):
    """Builds expressions. On ClickHouse, both an instant and a wall time are a UTC DateTime64."""

    dialect: Dialect
    digits: int = 6

    @property
    def _clickhouse(self) -> bool:
        return self.dialect.engine == "clickhouse"

    def stored_instant(self, column: str) -> str:
        return f"toDateTime64({column}, {self.digits}, 'UTC')" if self._clickhouse else column

    def stored_wall(self, column: str, *, in_utc: bool = False) -> str:
        """With `in_utc`, a ClickHouse column that names a zone is read on UTC's clock instead."""
        if not self._clickhouse:
            return column
        # ClickHouse has only instants. It shows them in the column's zone, or else the server's.
        own = "'UTC'" if in_utc else f"timezoneOf({column})"
        zone = f"if(toTypeName({column}) LIKE '%''%', {own}, serverTimezone())"
        return f"toDateTime64(toString({column}, {zone}), {self.digits}, 'UTC')"

    def to_wall(self, instant: str, zone: str) -> str:
        if not self._clickhouse:
            return f"timezone({self.dialect.literal(zone)}, {instant})"
        return instant if zone == UTC else f"addSeconds({instant}, {self._offset(instant, zone)})"

    def to_instant(self, wall: str, zone: str) -> str:
        if not self._clickhouse:
            return f"timezone({self.dialect.literal(zone)}, {wall})"
        if zone == UTC:
            return wall
        # Its own parser picks the other side of a clock change. Tomorrow's offset gives ours.
        guess = f"subtractSeconds({wall}, {self._offset(self.shifted(wall, 24), zone)})"
        return f"subtractSeconds({wall}, {self._offset(guess, zone)})"

    def skipped(self, wall: str, zone: str) -> str:
        return f"{self.to_wall(self.to_instant(wall, zone), zone)} <> {wall}"

    def repeated(self, wall: str, zone: str) -> str:
        # With yesterday's offset, a repeated time gives its earlier occurrence.
        earlier = self.shifted(self.to_instant(self.shifted(wall, -24), zone), 24)
        return (
            f"{earlier} < {self.to_instant(wall, zone)} AND {self.to_wall(earlier, zone)} = {wall}"
        )

    def truncated(self, time: str) -> str:
        """Without the parts of a second beyond `digits`."""
        if self._clickhouse:
            return self.stored_instant(time)
        return f"date_trunc('{'milliseconds' if self.digits >= 3 else 'second'}', {time})"

    def shifted(self, time: str, hours: int) -> str:
        if self._clickhouse:
            return f"addHours({time}, {hours})"
        return f"({time} {'+' if hours > 0 else '-'} INTERVAL '{abs(hours)} hours')"

    def wall_literal(self, text: str) -> str:
        literal = self.dialect.literal(text)
        return f"toDateTime64({literal}, 6, 'UTC')" if self._clickhouse else f"TIMESTAMP {literal}"

    def _offset(self, instant: str, zone: str) -> str:
        return f"timezoneOffset(toTimeZone({instant}, {self.dialect.literal(zone)}))"
