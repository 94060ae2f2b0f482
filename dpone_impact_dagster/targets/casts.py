"""Counting the values that a change of type would alter or reject. Each engine refines this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from msgspec import Struct

from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.targets.errors import SqlError

Family = Literal["text", "float", "number", "json", "time", "other"]
_FAMILIES: dict[Kind, Family] = {
    Kind.TEXT: "text",
    Kind.FLOAT: "float",
    Kind.INTEGER: "number",
    Kind.DECIMAL: "number",
    Kind.JSON: "json",
    Kind.DATE: "time",
    Kind.TIMESTAMP: "time",
}


class Cast(Struct, frozen=True, kw_only=True):
    """`value` and `result` are SQL over `rows`, which is a table with a WHERE clause."""

    rows: str
    value: str
    old: str
    result: str
    new: str


class CastDamage(Struct, frozen=True):
    kind: Literal["changed", "rejected"]
    # None when there are some, and the engine cannot count them.
    values: int | None


@dataclass
class CastChecks:
    dialect: Dialect
    query: Callable[[str], list[tuple[Any, ...]]]
    row_hash: Callable[[Sequence[str]], str]
    # The function that names a value's type.
    type_function: ClassVar[str] = ""

    def type_of(self, value: str, rows: str) -> str | None:
        """None if there are no rows, or the engine cannot say."""
        if not self.type_function:
            return None
        found = self.query(
            f"SELECT CAST({self.type_function}({value}) AS text) FROM {rows} LIMIT 1"
        )
        return str(found[0][0]) if found else None

    def damage(self, cast: Cast, *, deliberate: bool = False) -> CastDamage | None:
        """A `deliberate` conversion is meant to change values, so only rejected ones count.

        Raises `SqlError` if the engine cannot make sense of the conversion at all.
        """
        self.query(f"SELECT {cast.result} FROM {cast.rows} LIMIT 0")
        changed = None if deliberate else self._changed(cast)
        if changed == 0:
            return None
        if (rejected := self.rejected(cast)) != 0:
            return CastDamage("rejected", rejected)
        return None if deliberate else CastDamage("changed", changed)

    def count(self, cast: Cast, condition: str) -> int:
        counted = f"SELECT count(CASE WHEN {condition} THEN 1 END) FROM {cast.rows}"
        return int(self.query(f"{counted} AND {cast.value} IS NOT NULL")[0][0])

    def attempt(self, cast: Cast, condition: str) -> int | None:
        """None if the engine refuses the condition, or some value."""
        try:
            return self.count(cast, condition)
        except SqlError as error:
            if not error.is_about_the_query:
                raise
            return None

    def rejected(self, cast: Cast) -> int | None:
        if self.attempt(cast, f"{self.row_hash([cast.result])} = 0") is not None:
            return 0
        return self.count_rejected(cast) or None

    def count_rejected(self, cast: Cast) -> int | None:
        """Asked once it is known that there are some."""
        return None

    def differs(self, one: str, other: str) -> str:
        return f"{one} IS DISTINCT FROM {other}"

    def differs_as(self, cast: Cast, type_: str) -> str:
        return self.differs(f"CAST({cast.result} AS {type_})", f"CAST({cast.value} AS {type_})")

    def lost(self, cast: Cast) -> str:
        return f"{cast.result} IS NULL"

    def altered_as_text(self, cast: Cast) -> str:
        return self.lost(cast)

    def altered_as_json(self, cast: Cast) -> str:
        return self.lost(cast)

    def altered_as_time(self, cast: Cast) -> str:
        return self.differs_as(cast, "timestamptz")

    def altered_by_round_trip(self, cast: Cast) -> str:
        return self.differs(f"CAST({cast.result} AS {cast.old})", cast.value)

    def family(self, type_: str) -> Family:
        value = self.dialect.stored_type(type_)
        if value.name == "citext":
            return "text"
        if value.item and value.item.kind == Kind.JSON:
            return "json"
        return _FAMILIES.get(value.kind, "other")

    def _changed(self, cast: Cast) -> int | None:
        counts = (self.attempt(cast, condition) for condition in self._alterations(cast))
        return next((count for count in counts if count is not None), None)

    def _alterations(self, cast: Cast) -> list[str]:
        """Conditions that hold for an altered value. The first that the engine accepts is used."""
        old, new, lost = self.family(cast.old), self.family(cast.new), self.lost(cast)
        if new == "text":
            return [self.altered_as_text(cast)]
        # jsonb drops spacing and the order of keys, which are no part of the value.
        if old != "text" and not old == new == "json":
            return [self.altered_by_round_trip(cast), self.differs_as(cast, "text")]
        if new == "json":
            return [self.altered_as_json(cast)]
        if new == "number":
            # '1.50' and 1.5 are one value. '007' and 7 are not.
            padded = f"substr({cast.value}, 1, 2) BETWEEN '00' AND '09'"
            return [
                f"{padded} OR {self.differs_as(cast, 'double precision')}",
                f"{padded} OR {lost}",
            ]
        if new == "float":
            # Through text, since 0.1 as a real is another number than 0.1 as a double.
            sides = (cast.result, cast.value)
            return [
                self.differs(*(f"CAST(CAST({s} AS text) AS double precision)" for s in sides)),
                lost,
            ]
        return [self.altered_as_time(cast), lost] if new == "time" else [lost]
