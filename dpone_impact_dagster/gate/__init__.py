"""The use cases, behind one service. Front ends import from here alone."""

from dpone_impact_dagster.evidence.records import Record
from dpone_impact_dagster.evidence.status import MigrationStatus, State
from dpone_impact_dagster.gate.branches import changed_on_branch
from dpone_impact_dagster.gate.decisions import Seen
from dpone_impact_dagster.gate.executors.base import Request
from dpone_impact_dagster.gate.inspection import Inspection
from dpone_impact_dagster.gate.orchestrator import Orchestrator, Runs
from dpone_impact_dagster.gate.plan_files import HandedPlan, embed_plan, plan_document, read_handed
from dpone_impact_dagster.gate.proposal import Hints, Proposal
from dpone_impact_dagster.gate.releases import ATTEMPTS, Release
from dpone_impact_dagster.gate.service import Gate
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.gate.stamps import DELETED, FINISHED, UNREADABLE, Stamp
from dpone_impact_dagster.gate.terms import Terms, person_named
from dpone_impact_dagster.gate.verdicts import Review

__all__ = [
    "ATTEMPTS",
    "DELETED",
    "FINISHED",
    "UNREADABLE",
    "EvidenceSources",
    "Gate",
    "HandedPlan",
    "Hints",
    "Inspection",
    "MigrationStatus",
    "Orchestrator",
    "Proposal",
    "Record",
    "Release",
    "Request",
    "Review",
    "Runs",
    "Seen",
    "Stamp",
    "State",
    "Terms",
    "changed_on_branch",
    "embed_plan",
    "person_named",
    "plan_document",
    "read_handed",
]
