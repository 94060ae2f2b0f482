"""Gathering a migration's approvals from files and from the store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from dpone_impact_dagster.gate.service import Workbench
from dpone_impact_dagster.gate.signatures import signature_problem
from dpone_impact_dagster.impact.decisions import Approval, parse_approval
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.policy import Policy
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.ids import short

# The approver that stands for `approval.auto_approve_safe`.
AUTOMATIC = "auto_approve_safe"


class Gathered(Struct, frozen=True):
    approvals: tuple[Approval, ...]
    # Files and signatures that could not be accepted.
    refused: tuple[Finding, ...]


def gather(bench: Workbench, plan: Plan, policy: Policy, files: Sequence[Path] = ()) -> Gathered:
    found = [*map(_read, files), *_from_folder(bench, plan), *_from_store(bench, plan.migration)]
    checked = [_authentic(item, plan, policy) for item in dict.fromkeys(found)]
    return Gathered(
        tuple(item for item in checked if isinstance(item, Approval)),
        tuple(item for item in checked if isinstance(item, Finding)),
    )


def approvals_of(bench: Workbench, migration: str, pack_id: str) -> list[Approval]:
    """All that were given for some SQL, whether or not they still count."""
    found = dict.fromkeys([*folder_approvals(bench).values(), *_from_store(bench, migration)])
    return [item for item in found if isinstance(item, Approval) and item.pack_id == pack_id]


def _read(path: Path) -> Approval | Finding:
    try:
        return parse_approval(read_document(path), path)
    except InputError as error:
        return Finding("schema_impact.approval_invalid", f"The approval {error}")


def folder_approvals(bench: Workbench) -> dict[Path, Approval | Finding]:
    if bench.filed_approvals is None:
        bench.filed_approvals = {path: _read(path) for path in bench.project.approval_files()}
    return bench.filed_approvals


def _from_folder(bench: Workbench, plan: Plan) -> Iterator[Approval | Finding]:
    """Those for this migration or, to explain that they are stale, for an earlier version."""
    versions = {short(plan.pack_id), *(e.pack for e in bench.history.entries(plan.migration))}
    for path, item in folder_approvals(bench).items():
        named_for_it = path.name.startswith(plan.migration + ".")
        if named_for_it or (isinstance(item, Approval) and short(item.pack_id) in versions):
            yield item


def _from_store(bench: Workbench, migration: str) -> Iterator[Approval]:
    # Outside a project nobody has declared the store, so an approval must be handed in.
    if bench.project.declared:
        records = bench.history.records(migration, ("approved",))
        yield from (r.approval for r in records if r.approval and bench.trusts(r))


def _authentic(item: Approval | Finding, plan: Plan, policy: Policy) -> Approval | Finding:
    signers = policy.approval.allowed_signers
    if isinstance(item, Finding) or not signers or item.impact_plan_id != plan.impact_plan_id:
        return item
    if item.approved_by == AUTOMATIC and policy.approval.auto_approve_safe and plan.is_safe:
        return item
    if problem := signature_problem(item, Path(signers)):
        message = f"The approval by {item.approved_by} {problem}"
        return Finding("schema_impact.approval_signature_invalid", message)
    return item
