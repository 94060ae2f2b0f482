"""What the contracts say of SQL: whether it departs from one, and which versions it carries out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from dpone_impact_dagster.contracts.contract import Contract, Table
from dpone_impact_dagster.contracts.evolution.adherence import (
    ADDITIONS,
    field_named,
    fits,
    has_type,
    table_at,
)
from dpone_impact_dagster.contracts.evolution.diff import diff_contracts
from dpone_impact_dagster.gate.contracts.registry import (
    Chain,
    ContractRegistry,
    Revision,
    target_of,
)
from dpone_impact_dagster.gate.kinds import Case
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.documents import read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.wording import clause
from dpone_impact_dagster.project.config import ProjectTarget
from dpone_impact_dagster.project.project import Project

# These can change what values mean while every name and type stays.
_REWRITES = (
    *("overwrite_column", "compute_column", "replace_column", "overwrite_rows"),
    *("redefine_column", "change_rows", "change_type", "cutover", "rebuild_table"),
)
_OPAQUE = ("unknown_statement", "replace_table", "replace_view", "redefine_model")


class Adherence(Struct, kw_only=True):
    blockers: list[Finding] = []
    warnings: list[Finding] = []
    # By id, each waiting version whose process holds the SQL, from a phase or else from the start.
    carries_out: dict[str, tuple[Revision, str | None]] = {}


def adherence_of(project: Project, registry: ContractRegistry, case: Case) -> Adherence:
    proposal, found = case.proposal, Adherence()
    engine = proposal.migration.engine
    changes = [change for change in proposal.changes if change.phase not in case.status.phases_done]
    for file, error in registry.unreadable.values():
        if _may_cover(file.path, changes):
            found.blockers.append(Code.CONTRACT_UNREADABLE.finding(error=error))
    chains = [chain for chain in registry.chains if _is_at(project, chain, proposal.target)]

    def table_in(contract: Contract | None, change: Change) -> Table | None:
        return (
            table_at(contract, change.table, engine, project.environment) if change.table else None
        )

    for change in changes:
        if change.kind in ADDITIONS:
            # Any contract of the table may describe it, such as that of a conformed table.
            versions = [v for c in chains for v in (c.current, *(r.new for r in c.waiting))]
            if any(fits(table_in(version, change), change, engine) for version in versions):
                continue
        for chain in chains:
            if not (table := table_in(chain.current, change)):
                continue
            words = {"summary": clause(change.summary), "contract": _title(chain.current)}
            if change.kind in _OPAQUE:
                found.warnings.append(Code.CONTRACT_NOT_CHECKED.finding(**words))
            revisions = list(_touching(chain, table, change, engine))
            if not fits(table, change, engine):
                matching = [
                    _matches(table_in(r.new, change), change, engine) for r in chain.waiting
                ]
                if not any(matching):
                    found.blockers.append(Code.CONTRACT_DEPARTURE.finding(**words))
                elif _breaks(table, change, engine):
                    revisions += chain.waiting[: matching.index(True) + 1]
            phase = None if change.phase in case.plan.phases[:1] else change.phase
            for revision in revisions:
                found.carries_out.setdefault(revision.pack_id, (revision, phase))
    return found


def _may_cover(contract: Path, changes: Sequence[Change]) -> bool:
    """Of a file that is no valid contract, only its words can tell."""
    try:
        text = read_text(contract).casefold()
    except InputError:
        return any(change.table for change in changes)
    return any(change.table and change.table.name.casefold() in text for change in changes)


def _matches(table: Table | None, change: Change, engine: str) -> bool:
    if table and change.kind == "rename_column" and field_named(table, change.after) is None:
        return False
    return fits(table, change, engine)


def _breaks(table: Table, change: Change, engine: str) -> bool:
    """Only admitting NULL is no breaking change."""
    field = field_named(table, change.column)
    loosens = change.kind == "change_type" and field and has_type(field, change, engine)
    return change.kind != "drop_not_null" and not loosens


def _touching(chain: Chain, table: Table, change: Change, engine: str) -> Iterator[Revision]:
    """The waiting versions that give a new meaning to what the change rewrites."""
    if change.kind not in _REWRITES:
        return
    if change.kind == "change_type" and not _breaks(table, change, engine):
        return
    for revision in chain.waiting:
        differences = diff_contracts(revision.old, revision.new) if revision.old else ()
        if any(
            d.verdict == "breaking"
            and d.rule.startswith("change_")
            and d.table == table.name
            and (not change.column or change.column.casefold() == (d.column or "").casefold())
            for d in differences
        ):
            yield revision


def _title(contract: Contract) -> str:
    return f"the contract {contract.name or contract.id} {contract.version}"


def _is_at(project: Project, chain: Chain, target: ProjectTarget) -> bool:
    """A contract whose target cannot be told may be for any."""
    try:
        name = target_of(project, chain.file, chain.current).name
    except InputError:
        return True
    return name == target.name or name not in project.targets
