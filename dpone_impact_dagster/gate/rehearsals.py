"""Rehearsing a proposal after its pending predecessors, with its downstream models."""

from dpone_impact_dagster import apply, lineage
from dpone_impact_dagster.changes import touched_tables
from dpone_impact_dagster.gate.ordering import predecessors
from dpone_impact_dagster.gate.plans import graph_for
from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.execution import Rehearsal
from dpone_impact_dagster.project.connections import opened


def rehearse(bench: Workbench, proposal: Proposal, sample_rows: int = 0) -> Rehearsal:
    migration = proposal.migration
    if migration.blockers or proposal.contract:
        return Rehearsal(pack_id=migration.pack_id, blockers=migration.blockers)
    earlier = [p.migration for p in predecessors(bench, proposal) if isinstance(p, Proposal)]
    downstream = lineage.derivations(graph_for(bench, proposal), sorted(touched_tables(migration)))
    with opened(bench.project, proposal.target_name, proposal.target, read_only=True) as target:
        pending = [m for m in earlier if not apply.progress(target, m).stage.finished]
        rehearsal = apply.rehearse(
            target, migration, predecessors=pending, derivations=downstream, sample_rows=sample_rows
        )
    bench.record("rehearsed", proposal.name, proposal.pack_id, rehearsal=rehearsal)
    return rehearsal
