"""SQL for times that means the same on every engine and in every session.

A wall-clock time is handled as if it were in UTC. A time that a clock change repeats is read as
its later occurrence, and one that it skips with the offset in force before the change.
"""

from collections.abc import Callable

from msgspec import Struct


class TimeSql(Struct, frozen=True):
    literal: Callable[[str], str]
    digits: int = 6

    def stored_instant(self, column: str) -> str:
        return column

    def stored_wall(self, column: str, *, in_utc: bool = False) -> str:
        """With `in_utc`, a column whose type names a zone is read on UTC's clock instead."""
        return column

    def stored_date(self, column: str) -> str:
        """A date, so that it compares with a wall-clock time."""
        return column

    def midnight(self, date: str) -> str:
        return f"CAST({date} AS TIMESTAMP)"

    def to_wall(self, instant: str, zone: str) -> str:
        return f"timezone({self.literal(zone)}, {instant})"

    def to_instant(self, wall: str, zone: str) -> str:
        return f"timezone({self.literal(zone)}, {wall})"

    def truncated(self, time: str) -> str:
        """Without the parts of a second beyond `digits`."""
        return f"date_trunc('{'milliseconds' if self.digits >= 3 else 'second'}', {time})"

    def shifted(self, time: str, hours: int) -> str:
        return f"({time} {'+' if hours > 0 else '-'} INTERVAL '{abs(hours)} hours')"

    def wall_literal(self, text: str) -> str:
        return f"TIMESTAMP {self.literal(text)}"

    def skipped(self, wall: str, zone: str) -> str:
        return f"{self.to_wall(self.to_instant(wall, zone), zone)} <> {wall}"

    def repeated(self, wall: str, zone: str) -> str:
        # With yesterday's offset, a repeated time gives its earlier occurrence.
        earlier = self.shifted(self.to_instant(self.shifted(wall, -24), zone), 24)
        return (
            f"{earlier} < {self.to_instant(wall, zone)} AND {self.to_wall(earlier, zone)} = {wall}"
        )
