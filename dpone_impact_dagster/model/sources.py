"""The `sources` block of `schema_impact`: where the evidence of consumers is."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from dpone_impact_dagster.model.settings import YES_OR_NO, Settings


class DeclaredRead(Settings):
    dataset: str
    columns: tuple[str, ...] = ()


class DeclaredConsumer(Settings):
    id: str
    type: str = "consumer"
    owner: str | None = None
    label: str | None = None
    url: str | None = None
    reads: tuple[DeclaredRead, ...] = ()
    # A SELECT, which is traced as a model's is.
    sql: str | None = None

    @model_validator(mode="after")
    def _says_what_it_reads(self) -> Self:
        if "reads" not in self.model_fields_set and not (self.sql or "").strip():
            raise ValueError(f"{self.id} needs `reads`, or its `sql`")
        return self


class Manual(Settings):
    consumers: tuple[DeclaredConsumer, ...] = ()


class Sources(Settings):
    """Paths are written relative to their file. They are absolute once the policy is loaded."""

    # True for the dpone manifests beside this one (or the project's), else files, folders or globs.
    manifests: Annotated[bool | tuple[str, ...], YES_OR_NO] = False
    # Several for a dbt Mesh.
    dbt_manifest: str | tuple[str, ...] | None = None
    openlineage: str | tuple[str, ...] | None = None
    manual: Manual = Field(default_factory=Manual)
    # A snapshot file, or true for the one in the evidence store.
    database: Annotated[bool | str, YES_OR_NO] = False
    dagster: Annotated[bool | str, YES_OR_NO] = False
    query_log: bool = False
    # A name as some source spells it, to the table that it means.
    aliases: dict[str, str] = {}
    # Entry-point name to that source's own options.
    plugins: dict[str, dict[str, Any]] = {}

    @field_validator("aliases")
    @classmethod
    def _stars_pair_up(cls, aliases: dict[str, str]) -> dict[str, str]:
        for spelt, meant in aliases.items():
            in_schema = any("*" in name.rpartition(".")[0] for name in (spelt, meant))
            if in_schema or spelt.count("*") > 1 or meant.count("*") > 1:
                raise ValueError(
                    f"'{spelt}: {meant}' is no pattern. One star stands for a part of the table's "
                    "name, as in 'postgres.public.*: postgres.raw.raw_*'."
                )
        return aliases

    @property
    def dbt_manifests(self) -> list[Path]:
        return list(map(Path, _paths(self.dbt_manifest)))

    @property
    def openlineage_paths(self) -> list[Path]:
        return list(map(Path, _paths(self.openlineage)))

    def with_those_of(self, other: "Sources") -> "Sources":
        """Files add up. Of two snapshots of the database or of Dagster, this one's stands."""
        keys = ("manifests", "dbt_manifest", "openlineage", "database", "dagster", "query_log")
        both = {key: getattr(self, key) or getattr(other, key) for key in keys}
        for key in ("manifests", "dbt_manifest", "openlineage"):
            ours, theirs = _paths(getattr(self, key)), _paths(getattr(other, key))
            if ours and not set(theirs) <= set(ours):
                both[key] = tuple(dict.fromkeys(ours + theirs))
        declared = tuple(dict.fromkeys(self.manual.consumers + other.manual.consumers))
        return self.but(**both, manual=self.manual.but(consumers=declared))


def _paths(setting: str | tuple[str, ...] | bool | None) -> tuple[str, ...]:
    if isinstance(setting, tuple):
        return setting
    return (setting,) if isinstance(setting, str) and setting else ()
