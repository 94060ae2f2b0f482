"""Writing the migration that takes consumers across a breaking change."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster import conform
from dpone_impact_dagster.changes import is_migration_file
from dpone_impact_dagster.conform import Spec, Strategy, Version
from dpone_impact_dagster.conform.expansion import Replacement, Retirement
from dpone_impact_dagster.conform.spec import raw_table, sql_dialect
from dpone_impact_dagster.contracts import diff_contracts, is_contract_file
from dpone_impact_dagster.contracts.evolution.diff import paired
from dpone_impact_dagster.dialects.value_types import Kind
from dpone_impact_dagster.gate.conform_advice import RETIREMENTS
from dpone_impact_dagster.gate.proposals import Hints, Proposal
from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.documents import read_bytes
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.project.connections import opened
from dpone_impact_dagster.project.contracts import Home, sole_home
from dpone_impact_dagster.project.project import Project


class Remedy(Struct, frozen=True, kw_only=True):
    """`catalog` is the conformed table's contract. A conversion is a version, a column and how."""

    sql: str
    strategy: Strategy
    catalog: str | None = None
    conversions: list[tuple[str, str, str]] = []
    notes: list[str] = []
    contract_files: list[Path] = []


def remedy_for(bench: Workbench, path: Path, hints: Hints) -> Remedy:
    """`path` is a conform spec, a contract's new version, or a migration to rewrite."""
    read_bytes(path)
    if is_contract_file(path):
        return _from_spec(_spec_of_step(bench.proposal(path, hints)))
    if is_migration_file(path):
        return _from_migration(bench, bench.proposal(path, hints))
    engine = hints.engine or spec_home(bench.project, path).target.type
    return _from_spec(conform.read_spec(path, engine))


def spec_home(project: Project, path: Path) -> Home:
    for entry in project.folders("conformed"):
        if entry.target and project.path(entry.path) == path.resolve():
            return Home(entry.target, project.targets[entry.target])
    return sole_home(project, set(), path)


def _from_spec(spec: Spec) -> Remedy:
    files = [Path(version.contract.source) for version in spec.versions]
    if spec.strategy == Strategy.EXPAND_CONTRACT:
        sql = conform.expand_and_contract(conform.expansion_of(spec), spec.dialect, spec.served)
        return Remedy(sql=sql, strategy=spec.strategy, contract_files=files)
    layout = conform.lay_out(spec)
    return Remedy(
        sql=conform.Backfill(layout).script(),
        strategy=spec.strategy,
        catalog=conform.catalog_contract(layout),
        conversions=[
            (version.label, column.name, column.fills[i].how)
            for i, version in enumerate(spec.versions)
            for column in layout.columns
            if i in column.fills and column.fills[i].how
        ],
        notes=layout.notes,
        contract_files=files,
    )


def _spec_of_step(proposal: Proposal) -> Spec:
    step, dialect = proposal.contract, sql_dialect(proposal.migration.engine)
    if not (step and step.old and step.new):
        raise InputError(f"{proposal.path} has no earlier version that it could be conformed with")
    old, new = step.old, step.new
    broken = {d.table for d in diff_contracts(old, new) if d.verdict == "breaking"}
    pairs = [(a, b) for a, b in paired(old.tables, new.tables) if a and b and a.name in broken]
    if len(pairs) != 1:
        raise InputError(
            f"{proposal.path} breaks {len(pairs)} tables that both versions have, and conform "
            "takes one. Write a conform spec for each."
        )
    before, after = (
        Version(contract=contract, table=table, source=raw_table(contract, table, dialect))
        for contract, table in zip((old, new), pairs[0], strict=True)
    )
    spec = Spec(
        source=str(proposal.path),
        dialect=dialect,
        strategy=Strategy.EXPAND_CONTRACT,
        target=before.source,
        versions=(before, after),
    )
    if before.source.may_be(after.source):
        return spec
    fields = paired(before.table.fields, after.table.fields)
    name = after.table.label.rpartition(".")[2]
    if any(a and b and a.type.kind != b.type.kind == Kind.LIST for a, b in fields):
        return replace(
            spec, strategy=Strategy.VERSIONED_RECORDS, target=TableName(name, "conformed")
        )
    target = TableName(f"{name}_v{after.major}", "conformed")
    return replace(spec, strategy=Strategy.NEW_DATASET, target=target)


def _from_migration(bench: Workbench, proposal: Proposal) -> Remedy:
    dialect = sql_dialect(proposal.migration.engine)
    others = [change.summary for change in proposal.changes if change.kind not in RETIREMENTS]
    if others or not proposal.changes:
        raise Refusal(
            f"conform rewrites only renames and drops of columns, and {proposal.name} has "
            + (
                f"more: {others[0].rstrip('.')}. Put that in a migration of its own."
                if others
                else "none."
            ),
            code="conform.unconvertible",
        )
    sql = conform.expand_and_contract(list(_retirements(bench, proposal)), dialect, "")
    note = f"This replaces {proposal.name}. Remove or abandon that one."
    return Remedy(sql=sql, strategy=Strategy.EXPAND_CONTRACT, notes=[note])


def _retirements(bench: Workbench, proposal: Proposal) -> Iterator[Retirement]:
    for change in proposal.changes:
        assert change.table is not None
        assert change.column is not None
        new = _replacement(bench, proposal, change) if change.kind == "rename_column" else None
        yield Retirement(change.table, change.column, new)


def _replacement(bench: Workbench, proposal: Proposal, change: Change) -> Replacement:
    """A rename does not state the column's type, so the pack or the target must."""
    pack, dialect = proposal.migration.pack, sql_dialect(proposal.migration.engine)
    if not (shape := pack and pack.actual):
        with opened(bench.project, proposal.target_name, proposal.target, read_only=True) as target:
            shape = target.shape(change.table) if change.table else None
    wanted = dialect.fold_column(change.column or "", quoted=True)
    for column in shape.columns if shape else ():
        if dialect.fold_column(column.name, quoted=True) == wanted:
            return Replacement(
                name=change.after or "",
                type=column.type,
                value=dialect.quote(column.name),
                required=not column.nullable,
            )
    raise InputError(f"{change.table} has no column {change.column} to rename")
