"""From a plan that needs approval to the `conform` command that would spare its consumers."""

import shlex

from dpone_impact_dagster.gate.proposals import Proposal
from dpone_impact_dagster.gate.service import Workbench

RETIREMENTS = ("rename_column", "drop_column")
_ENGINES = ("clickhouse", "duckdb", "postgres")
_CONVERTIBLE = (*RETIREMENTS, "remove_column", "change_type", "change_unit", "change_time_zone")


def conform_advice(bench: Workbench, proposal: Proposal) -> tuple[str, ...]:
    engine, pack, step = proposal.migration.engine, proposal.migration.pack, proposal.contract
    kinds = {change.kind for change in proposal.changes if change.risks}
    is_remedy = not {"expand", "backfill"}.isdisjoint(proposal.migration.phase_names)
    if engine not in _ENGINES or kinds.isdisjoint(_CONVERTIBLE) or (is_remedy and not pack):
        return ()

    def command(spec: str) -> str:
        output = f"{proposal.name.removesuffix('.odcs')}_conformed.sql"
        words = ("dpone-impact", "conform", spec, "--engine", engine, "--output", output)
        return f"`{shlex.join(words)}`"

    own = command(bench.relative(proposal.path))
    if step and "rename_table" in kinds:
        return (f"To serve both versions from one conformed table, run {own}.",)
    if (step and kinds <= {"rename_column", "remove_column"}) or (
        not step and all(change.kind in RETIREMENTS for change in proposal.changes)
    ):
        return (f"To add now, and remove only after a deprecation window, run {own}.",)
    if step:
        return (f"To serve both versions, give the new one a table of its own and run {own}.",)
    return (
        "To serve both shapes instead, load the new one into a table of its own, list both with "
        f"their contracts in conform.yaml, and run {command('conform.yaml')}.",
    )
