"""Which of the team's assets stands for a table."""

from collections.abc import Sequence

import dagster as dg

from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.orchestration.dbt_sources import dbt_sources

OwnAssets = Sequence[dg.AssetsDefinition | dg.AssetSpec]


class TableAssets:
    def __init__(self, assets: OwnAssets) -> None:
        self._specs = [
            spec
            for asset in assets
            for spec in (asset.specs if isinstance(asset, dg.AssetsDefinition) else [asset])
        ]
        self._sources = list(dbt_sources(self._specs))
        read = {dep.asset_key for spec in self._specs for dep in spec.deps}
        self.keys_in_reach = read | {spec.key for spec in self._specs}

    def key_of(self, table: TableName) -> dg.AssetKey:
        """By `dagster/table_name`, as a source that dbt reads, or by the end of a key."""
        declared = [(spec.key, _declared_name(spec)) for spec in self._specs]
        in_keys = [(spec.key, _name_in_key(spec)) for spec in self._specs]
        for named in (declared, self._sources, in_keys):
            found = {key for key, name in named if name and name.may_be(table)}
            if len(found) == 1:
                return found.pop()
        return dg.AssetKey(list(table.parts[-2:]))


def table_named(written: str) -> TableName | None:
    """The table in a `dagster/table_name`."""
    parts = split_name(written)
    return table_of(parts) if parts else None


def _declared_name(spec: dg.AssetSpec) -> TableName | None:
    written = spec.metadata.get("dagster/table_name")
    text = written.value if isinstance(written, dg.MetadataValue) else written
    return table_named(str(text)) if text else None


def _name_in_key(spec: dg.AssetSpec) -> TableName | None:
    return None if _declared_name(spec) else TableName(*reversed(spec.key.path[-2:]))
