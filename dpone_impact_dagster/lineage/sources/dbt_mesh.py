"""Several dbt projects as one manifest. Each has stubs of the others' models that it reads."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from dpone_impact_dagster.lineage.sources.dbt_artifacts import Manifest, Resource

M = TypeVar("M", bound=Manifest)


def joined(manifests: Sequence[M]) -> M:
    """Of two nodes with one id, the first that has code stands for both."""
    if len(manifests) == 1:
        return manifests[0]
    names = [name for name in manifests[0].__struct_fields__ if name != "metadata"]
    sections: dict[str, dict[str, Resource]] = {name: {} for name in names}
    for manifest in manifests:
        for name, section in sections.items():
            for key, node in (getattr(manifest, name) or {}).items():
                if key not in section or (name == "nodes" and not _has_code(section[key])):
                    section[key] = node
    return replace(manifests[0], **sections)


def _has_code(node: Resource) -> bool:
    return bool(node.raw_code or node.compiled_code or node.compiled_sql or node.parents)
