"""The dbt manifest that is deployed, against the one that is in force."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from dpone_impact_dagster.dbt.change import DbtChange
from dpone_impact_dagster.dbt.manifests import Manifest, read_catalogs, read_manifest
from dpone_impact_dagster.dbt.renames import Rename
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


# Gives the renames that the project's migrations make on an engine.
RenamesOn = Callable[[str], Sequence[Rename]]

# A sensor asks on every tick, and the answers change only with a deployment or an apply.
_deployed: dict[object, Deployed] = {}
_applied: dict[object, DbtChange] = {}


def deployed(store: Store, paths: Sequence[Path], in_force: InForce, on: RenamesOn) -> Deployed:
    key = _state(store, paths, in_force)
    if not ((found := _deployed.get(key)) and _has_todays_renames(found.change, on)):
        head = deployed_manifest(store, paths)
        content = msgspec.json.encode(head)
        found = Deployed(_change(store, in_force.manifest, head, paths, on), content, in_force)
        _deployed.clear()
        _deployed[key] = found
    return found


def last_applied(
    store: Store, paths: Sequence[Path], in_force: InForce, on: RenamesOn
) -> DbtChange | None:
    """The change that brought the manifest in force."""
    if not in_force.before:
        return None
    if not (found := _applied.get(key := _state(store, paths, in_force))):
        found = _change(store, in_force.before, _kept(store, in_force.manifest), paths, on)
        _applied.clear()
        _applied[key] = found
    return found


def deployed_manifest(store: Store, paths: Sequence[Path]) -> Manifest:
    """The projects of a Mesh as one."""
    try:
        return joined([KnownSql(store).load(path) for path in paths])
    except Unreadable as error:
        raise InputError(str(error)) from None


def _state(store: Store, paths: Sequence[Path], in_force: InForce) -> object:
    return store.location, in_force, *paths, *map(touched, paths), KnownSql(store).mark()


def _has_todays_renames(change: DbtChange, on: RenamesOn) -> bool:
    known = change.comparison.renames
    return known is None or known == on(change.comparison.head.dialect.engine)


def _change(
    store: Store, base: str, head: Manifest, paths: Sequence[Path], on: RenamesOn
) -> DbtChange:
    renames = partial(on, head.dialect.engine)
    return DbtChange(_kept(store, base), head, read_catalogs(paths), renames, files(paths[0])[0])


def _kept(store: Store, digest: str) -> Manifest:
    manifest = read_manifest(kept_manifest(store, digest))
    KnownSql(store).fill(manifest)
    return manifest
