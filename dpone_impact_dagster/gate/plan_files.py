"""Plans as files: one handed in with `--impact`, and one embedded in a pack."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from dpone_impact_dagster.gate.proposal import Proposal
from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.impact.staleness import what_changed
from dpone_impact_dagster.model.documents import read_json, write_whole
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.ids import short
from dpone_impact_dagster.project.manifests import beside

# dpone ignores a plan's blockers, but it enforces any tag in `required_approvals`.
BLOCKED_TAG = "plan_blocked"


class HandedPlan(Struct, frozen=True):
    """It only says what its reader saw. Every verdict is on a plan made afresh."""

    path: Path
    pack_id: str
    impact_plan_id: str
    # None for a plan that is damaged, or that another tool wrote.
    plan: Plan | None

    @property
    def pointers(self) -> list[Path]:
        return [beside(self.path, self.plan.manifest)] if self.plan and self.plan.manifest else []

    def mismatch(self, fresh: Plan) -> tuple[Finding, ...]:
        why = what_changed(self.plan, fresh) if self.plan else "it is for other SQL"
        if self.pack_id != fresh.pack_id:
            ids = {"was": short(self.pack_id), "now": short(fresh.pack_id)}
            return (Code.PLAN_FILE_FOR_OTHER_SQL.finding(path=self.path, why=why, **ids),)
        if self.plan is None:
            return (Code.PLAN_FILE_INVALID.finding(path=self.path),)
        if self.impact_plan_id != fresh.impact_plan_id:
            return (Code.PLAN_FILE_OUT_OF_DATE.finding(path=self.path, why=why),)
        return ()


def read_handed(path: Path) -> HandedPlan:
    try:
        document = read_json(path)
    except InputError as error:
        if not path.is_file():
            raise
        raise InputError(f"{error}. Write the plan with `plan --format json --output`.") from None
    ids = [
        document.get(k) if isinstance(document, dict) else None
        for k in ("pack_id", "impact_plan_id")
    ]
    if not all(isinstance(value, str) for value in ids):
        raise InputError(f"{path}: expected an impact plan, with pack_id and impact_plan_id")
    if isinstance(tags := document.get("required_approvals"), list):
        document["required_approvals"] = [tag for tag in tags if tag != BLOCKED_TAG]
    try:
        plan = msgspec.convert(document, Plan)
    except msgspec.ValidationError:
        return HandedPlan(path, str(ids[0]), str(ids[1]), None)
    sound = plan.content_id() == plan.impact_plan_id
    return HandedPlan(path, plan.pack_id, plan.impact_plan_id, plan if sound else None)


def plan_document(
    plan: Plan, manifest: Path | None, folder: Path, *, for_dpone: bool = False
) -> dict[str, Any]:
    """The plan as JSON for a file in `folder`."""
    pointer = Path(os.path.relpath(manifest, folder.resolve())).as_posix() if manifest else None
    document = dict(msgspec.to_builtins(msgspec.structs.replace(plan, manifest=pointer)))
    if for_dpone and plan.status == "blocked":
        document |= {"mode": "gate", "required_approvals": [*plan.required_approvals, BLOCKED_TAG]}
    return document


def embed_plan(proposal: Proposal, plan: Plan) -> None:
    """Write the plan into the pack's `impact_summary`, so that dpone's own apply enforces it."""
    if proposal.migration.pack is None:
        raise InputError(
            f"{proposal.file.path}: only a dpone pack has an impact_summary to embed in"
        )
    summary = plan_document(
        plan, proposal.manifest, proposal.file.path.resolve().parent, for_dpone=True
    )
    pack = read_json(proposal.file.path) | {"impact_summary": summary}
    text = json.dumps(pack, indent=2, ensure_ascii=False) + "\n"
    try:
        write_whole(proposal.file.path.resolve(), text.encode())
    except OSError as error:
        raise InputError(f"{proposal.file.path}: cannot be written: {error.strerror}") from None
