"""Data contracts on ODCS: evolution rules, field semantics, and quality checks as queries."""

from dpone_impact_dagster.contracts.contract import Contract
from dpone_impact_dagster.contracts.evolution.diff import as_changes, diff_contracts, is_breaking
from dpone_impact_dagster.contracts.evolution.differences import Difference
from dpone_impact_dagster.contracts.evolution.process import ProcessReview, review_process
from dpone_impact_dagster.contracts.odcs.drafts import draft_contract, draft_from_dbt_source
from dpone_impact_dagster.contracts.odcs.lint import LintFinding, lint_contract
from dpone_impact_dagster.contracts.odcs.reading import is_contract_file, read_contract

__all__ = [
    "Contract",
    "Difference",
    "LintFinding",
    "ProcessReview",
    "as_changes",
    "diff_contracts",
    "draft_contract",
    "draft_from_dbt_source",
    "is_breaking",
    "is_contract_file",
    "lint_contract",
    "read_contract",
    "review_process",
]
