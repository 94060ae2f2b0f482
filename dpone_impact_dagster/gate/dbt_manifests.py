"""A project's dbt manifests, completed with the compiled SQL that the store has seen."""

import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from dpone_impact_dagster.dbt.compiled import CompiledSql, uncompiled
from dpone_impact_dagster.dbt.locations import forget_the_run
from dpone_impact_dagster.dbt.manifests import Manifest
from dpone_impact_dagster.evidence.dbt import compiled_sql_name
from dpone_impact_dagster.evidence.store import Store
from dpone_impact_dagster.lineage.sources import dbt
from dpone_impact_dagster.model.errors import ImpactError

# Which file was learnt from last, so that a large one is not gone through for each plan.
_LAST_SEEN = "dbt/compiled.seen"


class KnownSql:
    def __init__(self, store: Store) -> None:
        self._store = store

    def load(self, path: Path) -> Manifest:
        """One of the project's own manifests. Raises `Unreadable`."""
        manifest = dbt.load_manifest(path, Manifest)
        forget_the_run(manifest)
        seen = f"{manifest.metadata.project_name} {manifest.metadata.invocation_id} {touched(path)}"
        if seen not in self.mark().splitlines():
            keys = [key for key, node in manifest.nodes.items() if node.sql]
            self._learn(manifest, keys, seen)
        self.fill(manifest)
        return manifest

    def fill(self, manifest: Manifest) -> None:
        if uncompiled(manifest):
            self._kept(manifest).fill(manifest)

    def learn_proposed(self, manifest: Manifest, keys: Iterable[str]) -> None:
        """So that once they are deployed, uncompiled, they have the plan that was approved."""
        self._learn(manifest, [key for key in keys if manifest.nodes[key].sql], None)

    def mark(self) -> str:
        """It changes whenever the compiled SQL in the store does."""
        return (self._store.read(_LAST_SEEN) or b"").decode(errors="replace")

    def _learn(self, manifest: Manifest, keys: list[str], seen: str | None) -> None:
        if not keys:
            return
        kept, name = self._kept(manifest), compiled_sql_name(manifest.metadata.project_name)
        is_new = kept.learn(manifest, keys, in_production=seen is not None)
        # Reviewing needs no write access.
        with suppress(ImpactError):
            if is_new:
                self._store.write(name, msgspec.json.encode(kept))
            if is_new or seen:
                own = f"{manifest.metadata.project_name} "
                others = [line for line in self.mark().splitlines() if not line.startswith(own)]
                lines = [*others, seen or own + uuid.uuid4().hex]
                self._store.write(_LAST_SEEN, "\n".join(lines).encode())

    def _kept(self, manifest: Manifest) -> CompiledSql:
        name = compiled_sql_name(manifest.metadata.project_name)
        return self._store.load(name, CompiledSql) or CompiledSql()


def touched(path: Path) -> tuple[int, ...]:
    """Of a manifest and its catalog, which can be too large to read for each question."""
    found = (file.stat() for file in dbt.files(path) if file.exists())
    return tuple(number for one in found for number in (one.st_size, one.st_mtime_ns))
