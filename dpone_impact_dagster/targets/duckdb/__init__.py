from dpone_impact_dagster.targets.duckdb.session import DuckDBTarget

__all__ = ["DuckDBTarget"]
