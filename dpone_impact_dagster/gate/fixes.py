"""Writing the patch with which a proposal's dbt projects absorb it."""

from dpone_impact_dagster.dbt.fix.mending import mend
from dpone_impact_dagster.dbt.fix.patch import Patch
from dpone_impact_dagster.dbt.fix.project import DbtProject
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.gate.sources import EvidenceSources
from dpone_impact_dagster.lineage.sources.dbt import files
from dpone_impact_dagster.model.errors import InputError, Refusal


def patch_for(proposal: Proposal, sources: EvidenceSources) -> Patch:
    settings, patch = proposal.policy.sources, Patch()
    if blockers := proposal.migration.blockers:
        raise Refusal(*blockers)
    if not settings.dbt_manifests:
        raise InputError(
            "fix mends a dbt project, and none is configured. Set sources.dbt_manifest to its "
            "target/manifest.json."
        )
    projects = [DbtProject(files(one)[0], proposal.target.type) for one in settings.dbt_manifests]
    graph = sources.graph(settings, proposal.target, proposal.manifest)
    for project in projects:
        mend(project, graph, proposal.changes, proposal.target.default_schema, patch)
    return patch
