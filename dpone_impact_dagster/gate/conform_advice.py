"""From a plan that needs approval to the `conform` command that would spare its consumers."""

import shlex
from collections.abc import Sequence

from dpone_impact_dagster.dialects.registry import SQL_ENGINES
from dpone_impact_dagster.model.changes import Change, LayoutPart
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.migration import Migration

_RETIREMENTS = ("rename_column", "drop_column")
_REMEDY_PHASES = frozenset({"expand", "backfill", "change"})
_CONVERTIBLE = (*_RETIREMENTS, "remove_column", "change_type", "change_unit", "change_time_zone")


def conform_advice(migration: Migration, changes: Sequence[Change], path: str) -> tuple[str, ...]:
    is_remedy = not (migration.pack or _REMEDY_PHASES.isdisjoint(migration.phase_names))
    if migration.engine == "clickhouse" and not (is_remedy or migration.pack):
        keys = (LayoutPart.SORT_KEY, LayoutPart.PARTITION_KEY)
        if changes and all(change.layout in keys and change.after for change in changes):
            command = _command(migration, path)
            return (f"ALTER can only extend a sort key. To rebuild the table, run {command}.",)
    if is_remedy or not _convertible(migration, changes):
        return ()
    if all(change.kind in _RETIREMENTS for change in changes):
        return (_expand(migration, path),)
    return (
        "To serve both shapes instead, load the new one into a table of its own, list both with "
        f"their contracts in conform.yaml, and run {_command(migration, 'conform.yaml')}.",
    )


def view_advice(migration: Migration, path: str) -> tuple[str, ...]:
    """For a migration that PostgreSQL is foreseen to refuse because of a view."""
    refusals = (Code.RETYPE_REFUSED, Code.DROP_REFUSED)
    if len(migration.phases) > 1 or not any(one.has(*refusals) for one in migration.warnings):
        return ()
    return (
        "If views are in its way, have them dropped and made again in the same transaction, with "
        f"their grants, owners and comments: run {_command(migration, path)}.",
    )


def contract_advice(migration: Migration, changes: Sequence[Change], path: str) -> tuple[str, ...]:
    if not _convertible(migration, changes):
        return ()
    kinds, command = {change.kind for change in changes if change.risks}, _command(migration, path)
    if "rename_table" in kinds:
        return (f"To serve both versions from one conformed table, run {command}.",)
    if kinds <= {"rename_column", "remove_column"}:
        return (_expand(migration, path),)
    return (f"To serve both versions, give the new one a table of its own and run {command}.",)


def _convertible(migration: Migration, changes: Sequence[Change]) -> bool:
    return migration.engine in SQL_ENGINES and any(
        c.risks and c.kind in _CONVERTIBLE for c in changes
    )


def _expand(migration: Migration, path: str) -> str:
    return (
        f"To add now, and remove only after a deprecation window, run {_command(migration, path)}."
    )


def _command(migration: Migration, spec: str) -> str:
    output = f"{migration.name.removesuffix('.odcs')}_conformed.sql"
    words = ("dpone-impact", "conform", spec, "--engine", migration.engine, "--output", output)
    return f"`{shlex.join(words)}`"
