"""Running a migration exactly once: the ledger, steps and recovery, probes, rehearsal."""

from dpone_impact_dagster.apply.rehearsal.trial import rehearse
from dpone_impact_dagster.apply.run.applier import apply_migration, preview
from dpone_impact_dagster.apply.run.corrections import abandon, mark_applied, settle
from dpone_impact_dagster.apply.run.reports import progress
from dpone_impact_dagster.apply.run.rollback import rollback_migration

__all__ = [
    "abandon",
    "apply_migration",
    "mark_applied",
    "preview",
    "progress",
    "rehearse",
    "rollback_migration",
    "settle",
]
