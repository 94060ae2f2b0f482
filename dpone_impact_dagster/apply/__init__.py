"""Running a migration exactly once: the ledger, steps and recovery, probes, rehearsal."""

from dpone_impact_dagster.apply.applier import apply_migration, check_phase, preview
from dpone_impact_dagster.apply.corrections import abandon, mark_applied, settle
from dpone_impact_dagster.apply.rehearsal import rehearse
from dpone_impact_dagster.apply.reports import progress
from dpone_impact_dagster.apply.rollback import rollback_migration

__all__ = [
    "abandon",
    "apply_migration",
    "check_phase",
    "mark_applied",
    "preview",
    "progress",
    "rehearse",
    "rollback_migration",
    "settle",
]
