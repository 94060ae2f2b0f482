"""Lock advice: whom each statement holds out, for how long, and how to write it instead."""

from dpone_impact_dagster.changes.locks.advice import lock_advice
from dpone_impact_dagster.changes.locks.findings import hazards, sure_to_fail, unknown_locks

__all__ = ["hazards", "lock_advice", "sure_to_fail", "unknown_locks"]
