"""Writing the migration that takes consumers across a breaking change."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.conform.backfill import Backfill
from dpone_impact_dagster.conform.catalog import catalog_contract
from dpone_impact_dagster.conform.expansion import (
    Replacement,
    Retirement,
    expand_and_contract,
    expansion_of,
)
from dpone_impact_dagster.conform.layout import lay_out
from dpone_impact_dagster.conform.spec import Spec, Strategy, Version, raw_table
from dpone_impact_dagster.contracts import diff_contracts
from dpone_impact_dagster.contracts.contract import Contract
from dpone_impact_dagster.contracts.evolution.diff import paired
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.tables import TableName, TableShape
from dpone_impact_dagster.model.wording import clause


class Remedy(Struct, frozen=True, kw_only=True):
    """`catalog` is the conformed table's contract. A conversion is a version, a column and how."""

    sql: str
    # A `Strategy`, or one of the ways in which a migration is rewritten.
    strategy: str
    catalog: str | None = None
    conversions: list[tuple[str, str, str]] = []
    notes: list[str] = []
    contract_files: list[Path] = []


def remedy_of_spec(spec: Spec) -> Remedy:
    files = [Path(version.contract.source) for version in spec.versions]
    if spec.strategy == Strategy.EXPAND_CONTRACT:
        retirements = expansion_of(spec)
        sql = expand_and_contract(retirements, spec.dialect, spec.served)
        notes = _notes(retirements, spec.dialect)
        return Remedy(sql=sql, strategy=spec.strategy, notes=notes, contract_files=files)
    layout = lay_out(spec)
    return Remedy(
        sql=Backfill(layout).script(),
        strategy=spec.strategy,
        catalog=catalog_contract(layout),
        conversions=[
            (version.label, column.name, column.fills[i].how)
            for i, version in enumerate(spec.versions)
            for column in layout.columns
            if i in column.fills and column.fills[i].how
        ],
        notes=layout.notes,
        contract_files=files,
    )


def spec_of_versions(old: Contract, new: Contract, dialect: Dialect, path: Path) -> Spec:
    broken = {d.table for d in diff_contracts(old, new) if d.verdict == "breaking"}
    pairs = [(a, b) for a, b in paired(old.tables, new.tables) if a and b and a.name in broken]
    if len(pairs) != 1:
        raise InputError(
            f"{path} breaks {len(pairs)} tables that both versions have, and conform "
            "takes one. Write a conform spec for each."
        )
    before, after = (
        Version(contract=contract, table=table, source=raw_table(contract, table, dialect))
        for contract, table in zip((old, new), pairs[0], strict=True)
    )
    spec = Spec(
        source=str(path),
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


def remedy_of_changes(
    name: str,
    changes: Sequence[Change],
    dialect: Dialect,
    shape_of: Callable[[TableName], TableShape | None],
) -> Remedy:
    """A migration's renames and drops in two halves. `shape_of` gives a renamed column's type."""
    if not changes:
        raise Refusal(Code.CONFORM_NO_CHANGES.finding(migration=name))
    retirements = []
    for change in changes:
        if change.kind not in ("rename_column", "drop_column") or not (
            change.table and change.column
        ):
            raise Refusal(
                Code.CONFORM_OTHER_CHANGES.finding(migration=name, change=clause(change.summary))
            )
        replacement = None
        if change.kind == "rename_column":
            columns = dialect.columns_of(shape_of(change.table))
            if not (old := columns.get(dialect.fold_column(change.column, quoted=True))):
                raise InputError(f"{change.table} has no column {change.column} to rename")
            replacement = Replacement(
                name=change.after or "",
                type=old.type,
                value=dialect.quote(old.name),
                required=not old.nullable,
                is_copy=True,
            )
        retirements.append(Retirement(change.table, change.column, replacement))
    sql = expand_and_contract(retirements, dialect, "")
    return Remedy(sql=sql, strategy=Strategy.EXPAND_CONTRACT, notes=_notes(retirements, dialect))


def _notes(retirements: Sequence[Retirement], dialect: Dialect) -> list[str]:
    notes = [
        f"{old.replacement.name} gets no default, index or key from {old.column}, and those go "
        "when it is dropped. Add what it needs before the contract phase."
        for old in retirements
        if old.replacement
    ]
    if notes and dialect.engine == "postgres":
        notes.append(
            "The backfill updates every row, so the table's own triggers fire, such as one that "
            "sets updated_at. With a snapshot, the plan lists what they overwrite."
        )
    return notes
