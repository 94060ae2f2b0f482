"""What PostgreSQL will do about the things that hang on a table, foreseen from its snapshot."""

from dpone_impact_dagster.impact.dependents.forecast import with_forecast
from dpone_impact_dagster.impact.dependents.swaps import left_behind

__all__ = ["left_behind", "with_forecast"]
