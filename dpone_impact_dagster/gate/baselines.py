"""Work that was done before the gate, or beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.model.documents import read_json
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import listed, suggestion
from dpone_impact_dagster.project.project import MigrationFile, Project


def up_to(project: Project, files: Sequence[MigrationFile], through: str) -> list[MigrationFile]:
    """Those of one kind and target, up to a name or a version such as V200."""
    known = project.migrations()
    stem = Path(through).name
    matches = [name for name, file in known.items() if stem in (name, file.path.name)]
    matches = matches or project.names_of_version(stem)
    if len(matches) != 1:
        raise InputError(
            f"{through!r} names no single migration. {suggestion(through, matches or known)}"
        )
    last = known[matches[0]]
    alike = (f for f in files if (f.kind, f.target) == (last.kind, last.target))
    return [file for file in alike if file.order <= last.order]


def in_dpone_ledger(packs: Sequence[Proposal], path: Path) -> tuple[list[MigrationFile], list[str]]:
    """The packs that dpone has applied whole, and notes on those that it only began."""
    ledger = read_json(path)
    records = ledger.get("records") if isinstance(ledger, dict) else None
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{path}: expected dpone's ledger, with a list of records")
    whole, notes = [], []
    for pack in packs:
        file, migration = pack.file, pack.migration
        needed = {phase.name for phase in migration.phases if phase.operations}
        done: set[str] = set()
        seen = [record for record in records if record.get("pack_id") == migration.pack_id]
        for record in seen:
            if record.get("status") == "rolled_back":
                done.clear()
            elif record.get("status") == "baseline" or (
                record.get("status") == "applied" and _executed(record)
            ):
                done |= {record["phase"]} if record.get("phase") else needed
            elif record.get("status") == "phase_applied" and _executed(record):
                done.add(str(record.get("phase")))
        if seen and needed <= done:
            whole.append(file)
        elif seen:
            left = listed(sorted(needed - done))
            notes.append(f"{file.name} stays pending: the ledger does not show that {left} ran.")
    return whole, notes


def _executed(record: dict[str, Any]) -> bool:
    """dpone records a dry run as applied too. Only its operations, which lack a status, differ."""
    operations = record.get("operations") or []
    return bool(operations) and all(
        isinstance(o, dict) and o.get("status") == "executed" for o in operations
    )
