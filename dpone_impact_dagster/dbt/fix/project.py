"""A dbt project on the disk, and what its manifest says of its files."""

from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from dpone_impact_dagster.dbt.fix.edits import Unsafe
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.lineage.sources.dbt_artifacts import DependsOn, TestMetadata
from dpone_impact_dagster.lineage.sources.files import Unreadable, parse_json, read_evidence
from dpone_impact_dagster.model.documents import read_document
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.tables import TableName

_SETTINGS = "dbt_project.yml"


class Entry(Struct):
    """A node, a source, a macro or a unit test."""

    resource_type: str = ""
    name: str = ""
    package_name: str = ""
    original_file_path: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    relation_name: str | None = None
    version: Any = None
    latest_version: Any = None
    raw_code: str | None = None
    compiled_code: str | None = None
    depends_on: DependsOn | None = None
    config: dict[str, Any] | None = None
    test_metadata: TestMetadata | None = None
    source_name: str = ""
    identifier: str | None = None
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None
    freshness: dict[str, Any] | None = None
    macro_sql: str = ""
    given: list[dict[str, Any]] | None = None

    @property
    def table(self) -> TableName:
        name = (self.identifier or self.alias or self.name).strip('"`')
        return TableName(name, self.schema or "", self.database or "")

    @property
    def parents(self) -> list[str]:
        return (self.depends_on and self.depends_on.nodes) or []

    def setting(self, key: str) -> Any:
        return (self.config or {}).get(key)


class _Metadata(Struct):
    adapter_type: str | None = None
    project_name: str | None = None


class _Manifest(Struct):
    nodes: dict[str, Entry]
    metadata: _Metadata = field(default_factory=_Metadata)
    sources: dict[str, Entry] | None = None
    macros: dict[str, Entry] | None = None
    unit_tests: dict[str, Entry] | None = None


class DbtProject:
    def __init__(self, manifest_file: Path, engine: str) -> None:
        try:
            data = read_evidence(manifest_file, "Run `dbt docs generate` first.")
            manifest = parse_json(data, _Manifest, manifest_file, "a dbt manifest")
        except Unreadable as error:
            raise InputError(error.args[-1]) from None
        self.nodes, self.sources = manifest.nodes, manifest.sources or {}
        self.macros, self.unit_tests = manifest.macros or {}, manifest.unit_tests or {}
        self.name = manifest.metadata.project_name
        self.adapter = manifest.metadata.adapter_type or engine
        self.dialect = dialect_for(self.adapter)
        folders = [*manifest_file.resolve().parents, Path.cwd().resolve()]
        self.root = next((one for one in folders if (one / _SETTINGS).is_file()), folders[0])

    def path_of(self, entry: Entry) -> Path:
        return self.root / entry.original_file_path.replace("\\", "/")

    def own_file(self, entry: Entry) -> Path:
        """Nothing is edited outside the project's folder, whatever a manifest says."""
        if self.name and entry.package_name not in ("", self.name):
            raise Unsafe(f"it belongs to the package {entry.package_name}")
        path = self.path_of(entry).resolve()
        if not path.is_relative_to(self.root):
            raise Unsafe("its file lies outside the project")
        return path

    @cached_property
    def variables(self) -> dict[str, Any]:
        file = self.root / _SETTINGS
        settings = read_document(file) if file.is_file() else None
        every = settings.get("vars") if isinstance(settings, dict) else None
        if not isinstance(every, dict):
            return {}
        own = every.get(self.name)
        return every | (own if isinstance(own, dict) else {})
