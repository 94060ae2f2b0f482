"""Checking a change of type on ClickHouse, whose casts wrap and truncate without a word."""

import re

from msgspec.structs import replace

from dpone_impact_dagster.dialects.printed import QUOTED
from dpone_impact_dagster.dialects.types import Kind, unwrapped
from dpone_impact_dagster.targets.casts import Cast, CastChecks
from dpone_impact_dagster.targets.errors import SqlError


class ClickHouseCasts(CastChecks):
    type_function = "toTypeName"

    def differs(self, one: str, other: str) -> str:
        # As text, so that NaN equals itself.
        return f"ifNull(toString({one}) != toString({other}), true)"

    def lost(self, cast: Cast) -> str:
        return f"ifNull(length(toString({cast.result})) < 0, true)"

    def altered_as_time(self, cast: Cast) -> str:
        return self.differs_as(cast, "DateTime64(6)")

    def altered_by_round_trip(self, cast: Cast) -> str:
        old, new = self.family(cast.old), self.family(cast.new)
        if new == "float" and self.dialect.parse_type(cast.old).kind == Kind.DECIMAL:
            # Its cast from a float cuts 19.99 down to 19.98.
            cast = replace(cast, result=f"toString({cast.result})")
        altered = super().altered_by_round_trip(cast)
        if old == new == "number":
            # -1 comes back from UInt64 unharmed.
            return f"{altered} OR ({cast.value} < 0) != ({cast.result} < 0)"
        if old == new == "other" and "UInt" in cast.old + cast.new:
            # And so it does inside an array or a map.
            signs = (
                f"countSubstrings(toString({side}), '-')" for side in (cast.value, cast.result)
            )
            return f"{altered} OR {' != '.join(signs)}"
        return altered

    def count_rejected(self, cast: Cast) -> int | None:
        type_ = unwrapped(cast.new)
        unfit = f"accurateCastOrNull({cast.value}, {self.dialect.literal(type_)}) IS NULL"
        if type_.startswith("Enum"):
            unfit = f"toString({cast.value}) NOT IN ({', '.join(re.findall(QUOTED, type_))})"
        try:
            return self.count(cast, unfit)
        except SqlError:
            return None
