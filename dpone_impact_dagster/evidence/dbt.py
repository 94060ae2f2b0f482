"""What the store keeps of a dbt project: its compiled SQL, and the manifest that is in force."""

import hashlib
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec
from msgspec import Struct

from dpone_impact_dagster.evidence.store import Store

_IN_FORCE = "dbt/in_force.json"


class InForce(Struct, frozen=True, kw_only=True):
    """`manifest` and `before` are the digests of kept manifests."""

    schema_version: Literal["dpone_impact.dbt_in_force.v1"] = "dpone_impact.dbt_in_force.v1"
    manifest: str
    # The change that brought it. The first one has none.
    pack_id: str | None = None
    before: str | None = None


def manifest_in_force(store: Store) -> InForce | None:
    return store.load(_IN_FORCE, InForce)


def put_in_force(store: Store, manifest: bytes, pack_id: str | None, before: str | None) -> None:
    digest = hashlib.sha256(manifest).hexdigest()[:16]
    store.write(_manifest_name(digest), manifest)
    record = InForce(manifest=digest, pack_id=pack_id, before=before)
    store.write(_IN_FORCE, msgspec.json.encode(record))


def kept_manifest(store: Store, digest: str) -> Path:
    return store.local_path(_manifest_name(digest))


def compiled_sql_name(project: str | None) -> str:
    return f"dbt/compiled/{quote(project or 'project', safe='')}.json"


def _manifest_name(digest: str) -> str:
    return f"dbt/manifests/{digest}.json"
