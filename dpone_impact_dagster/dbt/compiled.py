"""`dbt parse` writes no compiled SQL. A node that is as it was can use an earlier compile's."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from dpone_impact_dagster.dbt.manifests import Manifest, Model
from dpone_impact_dagster.model.ids import fingerprint, short

# Production's, and those of some pull requests or other targets.
_VERSIONS_KEPT = 4


class Version(Struct, frozen=True, gc=False):
    """`source` is the digest of all that went into `sql`, these `macros` among it."""

    source: str
    macros: list[str]
    sql: str


class CompiledSql(Struct, kw_only=True):
    """By unique id, the latest first."""

    schema_version: Literal["dpone_impact.dbt_compiled.v1"] = "dpone_impact.dbt_compiled.v1"
    nodes: dict[str, list[Version]] = {}

    def learn(self, manifest: Manifest, keys: Iterable[str], *, in_production: bool) -> bool:
        """Whether any of it was new. A pull request never displaces the latest version."""
        is_new = False
        for key in keys:
            node, known = manifest.nodes[key], self.nodes.get(key, [])
            version = Version(_source(manifest, node, node.macros), node.macros, node.sql)
            others = [one for one in known if one.source != version.source]
            place = 0 if in_production else 1
            if in_production or not known or known[0].source != version.source:
                self.nodes[key] = [*others[:place], version, *others[place:]][:_VERSIONS_KEPT]
                is_new |= self.nodes[key] != known
        return is_new

    def fill(self, manifest: Manifest) -> None:
        for key in uncompiled(manifest):
            node = manifest.nodes[key]
            for version in self.nodes.get(key, ()):
                if version.source == _source(manifest, node, version.macros):
                    node.compiled_code = version.sql
                    break


def uncompiled(manifest: Manifest) -> list[str]:
    nodes = manifest.nodes.items()
    return [key for key, n in nodes if n.raw_code and not n.sql and n.language != "python"]


def _source(manifest: Manifest, node: Model, macros: list[str]) -> str:
    """With the names that it spells, and the ephemeral models that dbt copies into it."""
    facts: list[object] = [manifest.source_digest(node, macros), node.relation_name]
    facts += (node.settings.materialized, node.settings.where, node.test_metadata)
    seen, pending = set(), sorted(node.parents)
    while pending:
        if (key := pending.pop()) not in seen and (parent := manifest.tables.get(key)):
            seen.add(key)
            facts.append((parent.relation_name, parent.table, parent.is_ephemeral))
            if parent.is_ephemeral:
                facts.append(manifest.source_digest(parent, parent.macros))
                pending += sorted(parent.parents)
    return short(fingerprint(facts))
