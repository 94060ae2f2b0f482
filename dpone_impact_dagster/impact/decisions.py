"""What people decide about a plan, and the approval file."""

from collections.abc import Callable, Mapping
from datetime import datetime
from difflib import get_close_matches
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.times import parse_instant

APPROVAL_FORMAT = "dpone_impact.approval.v1"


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

    @property
    def digest(self) -> str:
        """The id of every field but the signature, which signs it."""
        return fingerprint(msgspec.structs.replace(self, signature=None))

    def document(self) -> dict[str, Any]:
        return {"schema_version": APPROVAL_FORMAT, **msgspec.to_builtins(self)}


class Response(Struct, frozen=True, kw_only=True):
    """A decision other than an approval. It holds for the migration's SQL, whatever the plan."""

    kind: Literal["rejected", "revoked", "acknowledged"]
    pack_id: str
    by: str
    at: datetime
    reason: str = ""


def parse_approval(document: object, source: object) -> Approval:
    """Keys of a team's own, such as a ticket, are ignored, unless they look like a misspelling."""
    if not isinstance(document, Mapping):
        raise InputError(f"{source}: expected a mapping with pack_id, impact_plan_id and the rest")
    if (version := document.get("schema_version", APPROVAL_FORMAT)) != APPROVAL_FORMAT:
        raise InputError(f"{source}: this release reads {APPROVAL_FORMAT}, not {version!r}")
    known = Approval.__struct_fields__
    fields: dict[str, Any] = {"approved_risks": []}
    for key, value in document.items():
        if key in known or get_close_matches(str(key).lower(), known, cutoff=0.85):
            fields[key] = _READERS.get(key, _as_written)(value, f"{source}: {key}")
    required = ("pack_id", "impact_plan_id", "approved_by", "approved_at", "expires_at")
    if fields.keys() <= set(known) and (absent := [k for k in required if fields.get(k) is None]):
        raise InputError(f"{source}: incomplete, it has no {', '.join(absent)}")
    return read_settings(fields, Approval, source)


def _as_written(value: Any, place: str) -> Any:
    return (value.strip() or None) if isinstance(value, str) else value


def _content_id(value: Any, place: str) -> Any:
    return _as_written(value.lower() if isinstance(value, str) else value, place)


def _instant(value: Any, place: str) -> datetime | None:
    try:
        return None if value in (None, "") else parse_instant(str(value))
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


_READERS: dict[str, Callable[[Any, str], Any]] = {
    "pack_id": _content_id,
    "impact_plan_id": _content_id,
    "approved_at": _instant,
    "expires_at": _instant,
    "not_before": _instant,
    "approved_risks": lambda value, _: [] if value is None else value,
}
