"""The `sources` block of `schema_impact`: where the evidence of consumers is."""

from typing import Any

from msgspec import Struct


class DeclaredRead(Struct, frozen=True):
    dataset: str
    columns: tuple[str, ...] = ()


class DeclaredConsumer(Struct, frozen=True, kw_only=True):
    id: str
    type: str = "consumer"
    owner: str | None = None
    reads: tuple[DeclaredRead, ...]


class Manual(Struct, frozen=True):
    consumers: tuple[DeclaredConsumer, ...] = ()


class Sources(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Paths are written relative to their file. They are absolute once the policy is loaded."""

    # True for the dpone manifests beside this one (or the project's), else files, folders or globs.
    manifests: bool | tuple[str, ...] = False
    dbt_manifest: str | None = None
    openlineage: str | None = None
    manual: Manual = Manual()
    # A snapshot file, or true for the one in the evidence store.
    database: bool | str = False
    dagster: bool | str = False
    query_log: bool = False
    # A name as some source spells it, to the table that it means.
    aliases: dict[str, str] = {}
    # Entry-point name to that source's own options.
    plugins: dict[str, dict[str, Any]] = {}
