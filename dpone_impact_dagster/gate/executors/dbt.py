"""A dbt change runs no SQL here. Applying it puts its manifest in force, and dbt builds it."""

from dpone_impact_dagster.evidence.dbt import put_in_force
from dpone_impact_dagster.gate.dbt_deployment import Deployed
from dpone_impact_dagster.gate.executors.base import Authorize, AuthorizeRollback, Executor, Request
from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import CommitJudge, Outcome


class DeployedProposal(Proposal, frozen=True, kw_only=True):
    deployed: Deployed


class DbtExecutor(Executor):
    def apply(self, request: Request, authorize: Authorize) -> Outcome:
        if not isinstance(self.proposal, DeployedProposal):
            raise InputError(f"{self.migration.name} is not deployed. Merge it, and deploy it.")
        return self.apply_without_sql(request, authorize)

    def roll_back(
        self, by: str, authorize: AuthorizeRollback, judge: CommitJudge, *, execute: bool
    ) -> Outcome:
        raise InputError(f"{self.migration.name} runs no SQL. To undo it, deploy the old models.")

    def keep(self, outcome: Outcome) -> None:
        proposal = self.proposal
        takes_effect = outcome.stage.is_applied and not proposal.is_past
        if takes_effect and isinstance(proposal, DeployedProposal):
            _, manifest, before = proposal.deployed
            put_in_force(self.project.store, manifest, proposal.pack_id, before.manifest)
        super().keep(outcome)
