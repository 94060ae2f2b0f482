"""A dpone manifest, and the policy that it and the project add up to."""

import copy
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from msgspec import Struct

from dpone_impact_dagster.dialects import engine_named
from dpone_impact_dagster.impact.policy import Floor, Policy, same_person
from dpone_impact_dagster.model.documents import at, read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.settings import read_settings
from dpone_impact_dagster.model.tables import TableName

# A checked `schema_impact` block with only the keys that were given, and with absolute paths.
Layer = dict[str, Any]


class Manifest(Struct, frozen=True):
    path: Path
    engine: str
    table: TableName | None
    schema_impact: Layer | None

    def loads(self, engine: str, table: TableName) -> bool:
        return self.engine == engine and self.table is not None and self.table.may_be(table)


def read_manifest(path: Path) -> Manifest:
    manifest = manifest_in(path)
    if manifest is None:
        raise InputError(f"{path}: expected a manifest, with sink.type and sink.options")
    return manifest


def manifest_in(path: Path) -> Manifest | None:
    """None when the file has no sink. Only the keys that the gate needs are judged."""
    document = read_document(path)
    sink = merged(at(document, "defaults", "sink") or {}, at(document, "sink") or {})
    if not sink:
        return None
    if not isinstance(engine := at(sink, "type"), str) or not engine.strip():
        raise InputError(f"{path}: sink.type is required, such as clickhouse, postgres or duckdb")
    block = at(sink, "options", "schema_impact")
    if block is None:
        for holder in (document, sink, at(sink, "options")):
            _refuse_stray_policy(holder, path, is_options=holder is at(sink, "options"))
    name, schema = at(sink, "table", "name"), at(sink, "table", "schema")
    return Manifest(
        path.resolve(),
        engine_named(engine, f"{path}: sink.type"),
        TableName(str(name), str(schema or "")) if name else None,
        None if block is None else read_layer(block, path, "sink.options.schema_impact"),
    )


def read_layer(block: object, source: Path, key: str) -> Layer:
    policy = read_settings(block, Policy, source, key)
    layer: Layer = merged({}, block)
    for name in ("dbt_manifest", "openlineage", "database", "dagster", "manifests"):
        value = getattr(policy.sources, name)
        if isinstance(value, str):
            layer["sources"][name] = str(beside(source, value))
        elif isinstance(value, tuple):
            layer["sources"][name] = [str(beside(source, item)) for item in value]
    if signers := policy.approval.allowed_signers:
        layer["approval"]["allowed_signers"] = str(beside(source, signers))
    return layer


def policy_of(
    defaults: Layer | None, manifests: Sequence[Manifest | None], floor: Floor | None
) -> Policy:
    """Each manifest lies over the defaults; None stands for a table that has no manifest.

    A migration that changes the tables of several gets the strictest of what they say.
    """
    layers = [_over_defaults(defaults, manifest, floor is not None) for manifest in manifests]
    combined: Layer = {}
    for layer in layers:
        combined = merged(combined, layer)
    policy = read_settings(combined, Policy, "schema_impact")
    if len(layers) > 1:
        for layer in layers:
            policy = no_laxer_than(read_settings(layer, Policy, "schema_impact"), policy)
    manual = policy.sources.manual
    unique = manual.but(consumers=tuple(dict.fromkeys(manual.consumers)))
    policy = policy.but(sources=policy.sources.but(manual=unique))
    return floor.applied_to(policy) if floor else policy


def merged(under: Any, over: Any) -> Any:
    """Mappings merge and declared consumers add up. Anything else in `over` replaces."""
    if not isinstance(over, dict):
        return copy.deepcopy(over)
    result = copy.deepcopy(under) if isinstance(under, dict) else {}
    for key, value in over.items():
        if key == "consumers" and isinstance(result.get(key), list) and isinstance(value, list):
            result[key] += value
        elif value is not None:
            result[key] = merged(result.get(key), value)
    return result


def beside(source: Path, written: str) -> Path:
    """Resolve a path that `source` holds, which may have been typed on Windows."""
    return (source.resolve().parent / Path(written.replace("\\", "/")).expanduser()).resolve()


def no_laxer_than(other: Policy, policy: Policy) -> Policy:
    """`policy`, with the stricter of each rule and with the evidence of both."""
    policy = Floor.of(other).applied_to(policy)
    trusted = tuple(
        name
        for name in policy.approval.emergency_approvers
        if any(same_person(name, theirs) for theirs in other.approval.emergency_approvers)
    )
    return policy.but(
        approval=policy.approval.but(emergency_approvers=trusted),
        sources=policy.sources.with_those_of(other.sources),
    )


def _over_defaults(defaults: Layer | None, manifest: Manifest | None, floored: bool) -> Layer:
    own = manifest.schema_impact if manifest else {}
    if own is None and defaults is None:
        return {"enabled": False}
    own = copy.deepcopy(own or {})
    if floored:
        # A manifest must not hide consumers from a floor, or choose who may approve under one.
        own.get("approval", {}).pop("emergency_approvers", None)
        own["owners"] = {k: v for k, v in own.get("owners", {}).items() if k == "default"}
        own.get("sources", {}).pop("aliases", None)
        for block in ("sources", "owners"):
            for key in (defaults or {}).get(block, {}).keys() - {"manual"}:
                own.get(block, {}).pop(key, None)
        if at(defaults, "approval", "allowed_signers"):
            own.get("approval", {}).pop("allowed_signers", None)
    layer: Layer = merged(defaults, own)
    return layer


def _refuse_stray_policy(holder: object, path: Path, *, is_options: bool) -> None:
    """A misplaced or misspelt block would leave the table ungated, in silence."""
    if isinstance(holder, dict):
        for key in holder:
            misplaced = key == "schema_impact" and not is_options
            if misplaced or (key != "schema_impact" and _resembles_policy(str(key))):
                raise InputError(
                    f"{path}: found {key!r}; the policy goes at sink.options.schema_impact"
                )


def _resembles_policy(key: str) -> bool:
    return bool(get_close_matches(key.lower(), ["schema_impact"], cutoff=0.85))
