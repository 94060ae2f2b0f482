"""A manifest with all that a comparison needs: more than lineage reads, which is kept small."""

from collections.abc import Iterable, Set
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from dpone_impact_dagster.dialects import Dialect, dialect_for
from dpone_impact_dagster.lineage.sources import dbt
from dpone_impact_dagster.lineage.sources import dbt_artifacts as artifacts
from dpone_impact_dagster.lineage.sources.files import Unreadable
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.ids import fingerprint
from dpone_impact_dagster.model.tables import TableName

_BUILT = ("model", "seed", "snapshot")
# The settings that decide what a table holds, or who can read it.
_SETTINGS = (
    *("unique_key", "incremental_strategy", "incremental_predicates", "on_schema_change"),
    *("merge_update_columns", "merge_exclude_columns", "event_time", "batch_size", "lookback"),
    *("strategy", "updated_at", "check_cols", "hard_deletes", "invalidate_hard_deletes"),
    *("snapshot_meta_column_names", "dbt_valid_to_current", "column_types", "delimiter"),
    *("partition_by", "engine", "order_by", "ttl", "grants", "sql_header", "pre_hook", "post_hook"),
)


class Config(artifacts.Config, gc=False):
    database: Any = None
    schema: Any = None
    alias: Any = None
    incremental_strategy: Any = None
    incremental_predicates: Any = None
    merge_update_columns: Any = None
    merge_exclude_columns: Any = None
    event_time: Any = None
    batch_size: Any = None
    lookback: Any = None
    strategy: Any = None
    hard_deletes: Any = None
    invalidate_hard_deletes: Any = None
    dbt_valid_to_current: Any = None
    column_types: Any = None
    delimiter: Any = None
    partition_by: Any = None
    engine: Any = None
    order_by: Any = None
    ttl: Any = None
    grants: Any = None
    sql_header: Any = None
    pre_hook: Any = field(default=None, name="pre-hook")
    post_hook: Any = field(default=None, name="post-hook")


class DependsOn(artifacts.DependsOn, gc=False):
    macros: list[str] | None = None


class Checksum(Struct, gc=False):
    checksum: str | None = None


class Written(Struct, gc=False):
    """Settings before their Jinja was rendered."""

    database: Any = None
    schema: Any = None
    alias: Any = None
    materialized: Any = None
    grants: Any = None


class Model(artifacts.Resource, gc=False):
    """Any node that a manifest has, or a source."""

    fqn: list[str] | None = None
    version: Any = None
    config: Config | None = None
    depends_on: DependsOn | None = None
    unrendered_config: Written | None = None
    unrendered_database: str | None = None
    unrendered_schema: str | None = None
    checksum: Checksum | None = None
    contract: Checksum | None = None

    @property
    def settings(self) -> Config:
        return self.config or _NO_CONFIG

    @property
    def sql(self) -> str:
        """The compiled SQL, if there is any."""
        return "" if self.language == "python" else self.compiled_code or self.compiled_sql or ""

    @property
    def macros(self) -> list[str]:
        """Those that it calls. A compile can find more of them than a parse."""
        return (self.depends_on and self.depends_on.macros) or []

    @property
    def selector(self) -> str:
        # A space or a comma would split it.
        path = ".".join(self.fqn or [self.name])
        return self.name if " " in path or "," in path else f"fqn:{path}"

    @property
    def is_ephemeral(self) -> bool:
        return self.settings.materialized == "ephemeral"

    @property
    def keeps_history(self) -> bool:
        """Whether its table holds more than its query returns today."""
        return self.resource_type == "snapshot" or self.settings.materialized == "incremental"

    @property
    def table(self) -> TableName:
        name = self.identifier or self.alias or self.name
        return TableName(name, self.schema or "", self.database or "")

    def deciding_settings(self) -> dict[str, Any]:
        found = {name: value for name in _SETTINGS if (value := getattr(self.settings, name))}
        if self.unrendered_config and self.unrendered_config.grants:
            # Roles often differ from one target to another.
            found["grants"] = self.unrendered_config.grants
        if self.contract and self.contract.checksum:
            found["enforced contract"] = self.contract.checksum
        return found


_NO_CONFIG = Config()


class Macro(Struct, gc=False):
    macro_sql: str | None = None
    depends_on: DependsOn | None = None


class Metadata(artifacts.Metadata):
    invocation_id: str | None = None
    run_started_at: str | None = None


class Manifest(artifacts.Manifest, dict=True):
    nodes: dict[str, Model]  # type: ignore[assignment]
    metadata: Metadata = field(default_factory=Metadata)
    sources: dict[str, Model] | None = None  # type: ignore[assignment]
    macros: dict[str, Macro] | None = None

    @property
    def dialect(self) -> Dialect:
        return dialect_for(self.metadata.adapter_type or "sql")

    @cached_property
    def built(self) -> dict[str, Model]:
        """The models, seeds and snapshots, without the stubs of other projects' models."""
        return {
            key: node
            for key, node in self.nodes.items()
            if (node.resource_type or key.partition(".")[0]) in _BUILT
            and node.settings.enabled is not False
            and (node.raw_code or node.sql or node.resource_type == "seed")
        }

    @cached_property
    def tables(self) -> dict[str, Model]:
        """All that a query can read."""
        readable = {key: n for key, n in self.nodes.items() if n.resource_type in _BUILT}
        return readable | self.built | (self.sources or {})

    def source_digest(self, node: Model, macros: Iterable[str]) -> str:
        """Of what it is compiled from, as far as a manifest shows: variables are not in one."""
        code = (node.raw_code or "").replace("\r\n", "\n")
        seed = node.checksum if node.resource_type == "seed" else None
        return fingerprint((code, seed, sorted(node.parents), sorted(map(self._macro, macros))))

    def digests_of_macros(self, names: Set[str]) -> list[str]:
        """Of those with these names, apart from dbt's own."""
        if not names:
            return []
        keys = (key for key in self.macros or () if key.rpartition(".")[2] in names)
        return sorted(self._macro(key) for key in keys if not key.startswith("macro.dbt."))

    def _macro(self, key: str) -> str:
        """The digest of a macro and of all that it calls."""
        if key not in self._macro_digests:
            texts: dict[str, str | None] = {}
            pending = [key]
            while pending:
                if (one := pending.pop()) not in texts and (macro := (self.macros or {}).get(one)):
                    texts[one] = macro.macro_sql
                    pending += (macro.depends_on and macro.depends_on.macros) or ()
            self._macro_digests[key] = fingerprint(texts)
        return self._macro_digests[key]

    @cached_property
    def _macro_digests(self) -> dict[str, str]:
        return {}


def read_manifest(path: Path) -> Manifest:
    """`path` is the file or its folder. Raises `InputError`."""
    try:
        return dbt.load_manifest(path, Manifest)
    except Unreadable as error:
        if error.problem == "missing":
            raise InputError(f"{path} does not exist. `dbt compile` writes a manifest.") from None
        raise InputError(str(error)) from None


def read_catalogs(paths: Iterable[Path]) -> dbt.Columns:
    """The columns in the catalog beside each manifest. An earlier catalog wins."""
    found: dbt.Columns = {}
    try:
        for path in paths:
            found = dbt.load_catalog(path) | found
    except Unreadable as error:
        raise InputError(str(error)) from None
    return found
