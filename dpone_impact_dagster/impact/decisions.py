"""What people decide about a plan, and the approval file."""

from collections.abc import Mapping
from datetime import datetime
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct
from pydantic import BeforeValidator, StringConstraints

from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.settings import RiskName, Settings, read_settings
from dpone_impact_dagster.model.times import parse_instant

APPROVAL_FORMAT = "dpone_impact.approval.v1"
ResponseKind = Literal["rejected", "revoked", "acknowledged"]
_ContentId = Annotated[str, StringConstraints(to_lower=True)]
_Instant = Annotated[datetime, BeforeValidator(lambda written: parse_instant(str(written)))]


class Approval(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pack_id: str
    impact_plan_id: str
    approved_by: str
    approved_at: datetime
    expires_at: datetime
    approved_risks: tuple[Risk, ...]
    through_phase: str | None = None
    not_before: datetime | None = None
    # Columns, as `schema.table.column`, whose values a cast may change.
    accept_loss: tuple[str, ...] = ()
    emergency: bool = False
    reason: str | None = None
    signature: str | None = None
    # Where the gate carried it over from an earlier plan: the `digest` of the person's own.
    carried_from: str | None = None

    @property
    def digest(self) -> str:
        """The id of every field but the signature, which signs it."""
        return fingerprint(msgspec.structs.replace(self, signature=None))

    def document(self) -> dict[str, Any]:
        return {"schema_version": APPROVAL_FORMAT, **msgspec.to_builtins(self)}


class Response(Struct, frozen=True, kw_only=True):
    """A decision other than an approval. It holds for the migration's SQL, whatever the plan."""

    kind: ResponseKind
    pack_id: str
    by: str
    at: datetime
    reason: str = ""
    # The digests of its author's approvals that were dated after it, and yet came before it.
    overrules: tuple[str, ...] = ()


class _ApprovalFile(Settings):
    pack_id: _ContentId
    impact_plan_id: _ContentId
    approved_by: str
    approved_at: _Instant
    expires_at: _Instant
    approved_risks: tuple[RiskName, ...] = ()
    through_phase: str | None = None
    not_before: _Instant | None = None
    accept_loss: tuple[str, ...] = ()
    emergency: bool = False
    reason: str | None = None
    signature: str | None = None


def parse_approval(document: object, source: object) -> Approval:
    """Keys of a team's own, such as a ticket, are ignored, unless they look like a misspelling."""
    if not isinstance(document, Mapping):
        raise InputError(f"{source}: expected a mapping with pack_id, impact_plan_id and the rest")
    if (version := document.get("schema_version", APPROVAL_FORMAT)) != APPROVAL_FORMAT:
        raise InputError(f"{source}: this release reads {APPROVAL_FORMAT}, not {version!r}")
    known, fields = _ApprovalFile.model_fields, {}
    for key, value in document.items():
        if key in known or get_close_matches(str(key).lower(), known, cutoff=0.85):
            fields[key] = (value.strip() or None) if isinstance(value, str) else value
    absent = [key for key, spec in known.items() if spec.is_required() and fields.get(key) is None]
    if absent and fields.keys() <= known.keys():
        raise InputError(f"{source}: incomplete, it has no {', '.join(absent)}")
    return Approval(**dict(read_settings(fields, _ApprovalFile, source)))
