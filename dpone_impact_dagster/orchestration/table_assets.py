"""Which of the team's assets stands for a table."""

from collections.abc import Sequence

import dagster as dg

from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.model.tables import TableName

OwnAssets = Sequence[dg.AssetsDefinition | dg.AssetSpec]


class TableAssets:
    def __init__(self, assets: OwnAssets) -> None:
        self._specs = [
            spec
            for asset in assets
            for spec in (asset.specs if isinstance(asset, dg.AssetsDefinition) else [asset])
        ]

    def key_of(self, table: TableName) -> dg.AssetKey:
        """By `dagster/table_name`, then by the end of a key, and else as dbt calls a source."""
        for name_of in (_declared_name, _name_in_key):
            found = [s.key for s in self._specs if (name := name_of(s)) and name.may_be(table)]
            if len(found) == 1:
                return found[0]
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
