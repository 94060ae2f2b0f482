"""The asset keys under which dagster-dbt's models read their sources."""

from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg

from dpone_impact_dagster.model.tables import TableName


def dbt_sources(specs: Iterable[dg.AssetSpec]) -> Iterator[tuple[dg.AssetKey, TableName]]:
    """A source's key has dbt's name for it, or the team's own, and neither need be its schema."""
    seen: set[str] = set()
    for spec in specs:
        wrapper: Any = spec.metadata.get("dagster_dbt/manifest")
        translator: Any = spec.metadata.get("dagster_dbt/dagster_dbt_translator")
        project = spec.metadata.get("dagster_dbt/project")
        manifest = getattr(wrapper, "manifest", None)
        if not (manifest and translator):
            continue
        model = manifest["nodes"].get(spec.metadata.get("dagster_dbt/unique_id"), {})
        parents = manifest["sources"].keys() & model.get("depends_on", {}).get("nodes", ())
        for unique_id in parents - seen:
            seen.add(unique_id)
            source = manifest["sources"][unique_id]
            parts = (source["identifier"], source["schema"], source.get("database") or "")
            yield translator.get_asset_spec(manifest, unique_id, project).key, TableName(*parts)
