"""A dbt change runs no SQL here: dbt builds the models."""

from collections.abc import Callable

from dpone_impact_dagster.gate.executors.base import Authorize, Executor, Request
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.execution import Authorization, CommitJudge, Outcome


class DbtExecutor(Executor):
    def apply(self, request: Request, authorize: Authorize) -> Outcome:
        raise InputError(f"{self.migration.name} is a pull request. Merge it, and dbt builds it.")

    def roll_back(
        self, by: str, authorize: Callable[[], Authorization], judge: CommitJudge, *, execute: bool
    ) -> Outcome:
        raise InputError(f"{self.migration.name} runs no SQL. To undo it, deploy the old models.")
