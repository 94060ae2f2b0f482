"""Checking a change of type on DuckDB, where an error would end the transaction around it."""

from dpone_impact_dagster.targets.casts import Cast, CastChecks


class DuckDBCasts(CastChecks):
    type_function = "typeof"

    def attempt(self, cast: Cast, condition: str) -> int | None:
        return super().attempt(cast, f"coalesce(TRY({condition}), true)")

    def rejected(self, cast: Cast) -> int | None:
        return self.count(cast, f"TRY({cast.result} IS NULL) IS NULL")
