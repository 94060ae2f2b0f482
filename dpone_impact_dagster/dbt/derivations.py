"""What a rehearsal of a dbt change builds: the base's SQL before, and the head's after."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dpone_impact_dagster import lineage
from dpone_impact_dagster.dbt.manifests import Manifest
from dpone_impact_dagster.model.blast_radius import Derivation
from dpone_impact_dagster.model.tables import TableName


def derivations_between(
    base: Manifest, head: Manifest, graph: lineage.Graph, migrated: Iterable[TableName]
) -> list[Derivation]:
    """Each model whose SQL differs, refactors included, and all below it or below the migration."""
    old, new = _stored(base), _stored(head)
    edited = [key for key in new if key not in old or old[key].sql != new[key].sql]
    tables = [*migrated, *(new[key].table for key in edited)]
    found = {one.id: one for one in lineage.derivations(graph, tables, also=edited)}
    for key in edited:
        if one := found.get(key):
            was = old.get(key)
            reads = tuple(sorted({*one.reads, *(was.reads if was else ())}))
            found[key] = replace(one, sql_before=was.sql if was else "", reads=reads)
    # A model that reads other tables than it did gives the same rows only if those tables are
    # built from one sample, and not each sampled by itself.
    rewired = [key for key in edited if key in old and old[key].reads != new[key].reads]
    for manifest, models in ((head, new), (base, old)):
        for key in _above(manifest, rewired):
            if key in models and key not in found:
                found[key] = replace(models[key], is_reported=False)
    return list(found.values())


def _stored(manifest: Manifest) -> dict[str, Derivation]:
    return {
        key: Derivation(
            id=key,
            table=node.table,
            sql=node.sql,
            reads=tuple(sorted(set(_read_by(manifest, key)))),
        )
        for key, node in manifest.built.items()
        if node.sql and not node.is_ephemeral and node.resource_type == "model"
    }


def _read_by(manifest: Manifest, key: str) -> Iterator[TableName]:
    for parent in manifest.built[key].parents:
        if (node := manifest.tables.get(parent)) and node.is_ephemeral:
            yield from _read_by(manifest, parent)
        elif node:
            yield node.table


def _above(manifest: Manifest, keys: Iterable[str]) -> list[str]:
    found = dict.fromkeys(keys)
    pending = list(found)
    while pending:
        if node := manifest.built.get(pending.pop()):
            fresh = [parent for parent in node.parents if parent not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
    return list(found)
