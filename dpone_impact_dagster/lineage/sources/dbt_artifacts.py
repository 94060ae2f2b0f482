"""The parts of dbt's manifest and catalog that we read. Fusion omits keys, so all are optional."""

from typing import Any

from msgspec import Raw, Struct, field


class Metadata(Struct):
    dbt_schema_version: str = ""
    adapter_type: str | None = None
    project_name: str | None = None


class DependsOn(Struct, gc=False):
    nodes: list[str] | None = None


class Contract(Struct, gc=False):
    enforced: Any = False


class Config(Struct, gc=False):
    enabled: Any = True
    materialized: str | None = None
    meta: Any = None
    group: Any = None
    unique_key: Any = None
    check_cols: Any = None
    updated_at: Any = None
    on_schema_change: Any = None
    contract: Contract | bool | None = None
    where: Any = None
    snapshot_meta_column_names: Any = None
    incremental_strategy: Any = None
    event_time: Any = None
    sql_header: Any = None
    pre_hook: Any = field(default=None, name="pre-hook")
    post_hook: Any = field(default=None, name="post-hook")
    freshness: Any = None
    loaded_at_field: Any = None
    loaded_at_query: Any = None


class TestMetadata(Struct, gc=False):
    name: str | None = None
    namespace: str | None = None
    kwargs: dict[str, Any] | None = None


class Element(Struct, gc=False):
    """An entity, dimension or measure of a semantic model."""

    name: str
    type: str | None = None
    expr: Any = None


class Resource(Struct, gc=False):
    resource_type: str = ""
    name: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None
    original_file_path: str | None = None
    language: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    compiled_sql: str | None = None
    depends_on: DependsOn | None = None
    config: Config | None = None
    meta: Any = None
    group: Any = None
    owner: Any = None
    label: str | None = None
    url: str | None = None
    # Sources. Newer versions of dbt keep the last three in `config` too.
    source_name: str | None = None
    freshness: Any = None
    loaded_at_field: Any = None
    loaded_at_query: Any = None
    # Unit tests.
    given: Any = None
    expect: Any = None
    # Tests.
    column_name: str | None = None
    attached_node: str | None = None
    test_metadata: TestMetadata | None = None
    # The semantic layer.
    entities: list[Element] | None = None
    dimensions: Any = None
    measures: list[Element] | None = None
    type_params: Any = None
    filter: Any = None

    @property
    def parents(self) -> list[str]:
        return (self.depends_on and self.depends_on.nodes) or []


Section = dict[str, Resource] | None


class Manifest(Struct):
    nodes: dict[str, Resource]
    metadata: Metadata = field(default_factory=Metadata)
    sources: Section = None
    exposures: Section = None
    metrics: Section = None
    semantic_models: Section = None
    saved_queries: Section = None
    functions: Section = None
    unit_tests: Section = None
    groups: Section = None


class CatalogColumn(Struct, gc=False):
    name: str | None = None
    index: int | float | None = None


class CatalogTable(Struct, gc=False):
    columns: dict[str, CatalogColumn] | None = None


class Catalog(Struct):
    """Entries stay undecoded until a trace reaches their table."""

    nodes: dict[str, Raw] = {}
    sources: dict[str, Raw] = {}
