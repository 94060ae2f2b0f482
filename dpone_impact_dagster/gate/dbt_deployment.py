"""The dbt manifest that is deployed, against the one that is in force."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from dpone_impact_dagster.dbt.change import DbtChange
from dpone_impact_dagster.dbt.manifests import Manifest, read_catalogs, read_manifest
from dpone_impact_dagster.evidence.dbt import InForce, kept_manifest
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.gate.dbt_manifests import KnownSql, touched
from dpone_impact_dagster.lineage.sources.dbt import files
from dpone_impact_dagster.lineage.sources.dbt_mesh import joined
from dpone_impact_dagster.lineage.sources.files import Unreadable
from dpone_impact_dagster.model.errors import InputError


class Deployed(NamedTuple):
    change: DbtChange
    # What an apply puts in force: the very manifest that was compared.
    manifest: bytes
    in_force: InForce


# A sensor asks on every tick, and the answer changes only with a deployment or an apply.
_last: dict[object, Deployed] = {}


def deployed(store: Store, paths: Sequence[Path], in_force: InForce) -> Deployed:
    key = (store.location, in_force, *paths, *map(touched, paths), KnownSql(store).mark())
    if not (found := _last.get(key)):
        head = deployed_manifest(store, paths)
        content = msgspec.json.encode(head)
        found = Deployed(_change(store, in_force.manifest, head, paths), content, in_force)
        _last.clear()
        _last[key] = found
    return found


def last_applied(store: Store, paths: Sequence[Path], in_force: InForce) -> DbtChange | None:
    """The change that brought the manifest in force."""
    if not in_force.before:
        return None
    return _change(store, in_force.before, _kept(store, in_force.manifest), paths)


def deployed_manifest(store: Store, paths: Sequence[Path]) -> Manifest:
    """The projects of a Mesh as one."""
    try:
        return joined([KnownSql(store).load(path) for path in paths])
    except Unreadable as error:
        raise InputError(str(error)) from None


def _change(store: Store, base: str, head: Manifest, paths: Sequence[Path]) -> DbtChange:
    return DbtChange(_kept(store, base), head, read_catalogs(paths), files(paths[0])[0])


def _kept(store: Store, digest: str) -> Manifest:
    manifest = read_manifest(kept_manifest(store, digest))
    KnownSql(store).fill(manifest)
    return manifest
