"""A contract's version runs no SQL. It is in force once its result is in the store."""

from dpone_impact_dagster.gate.contracts.registry import ContractProposal
from dpone_impact_dagster.gate.executors.base import Authorize, AuthorizeRollback, Executor, Request
from dpone_impact_dagster.model.errors import Refusal
from dpone_impact_dagster.model.execution import CommitJudge, Outcome
from dpone_impact_dagster.model.findings import Code


class ContractExecutor(Executor):
    proposal: ContractProposal

    def apply(self, request: Request, authorize: Authorize) -> Outcome:
        return self.apply_without_sql(request, authorize)

    def roll_back(
        self, by: str, authorize: AuthorizeRollback, judge: CommitJudge, *, execute: bool
    ) -> Outcome:
        raise Refusal(Code.CONTRACT_HAS_NO_ROLLBACK.finding(migration=self.migration.name))

    def keep(self, outcome: Outcome) -> None:
        self.proposal.revision.keep(self.project)
        super().keep(outcome)
