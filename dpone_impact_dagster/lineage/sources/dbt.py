"""A dbt project, from `manifest.json` and the `catalog.json` beside it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.lineage.names import Name, Namer, family, result_of, words
from dpone_impact_dagster.lineage.nodes import (
    EVERY_COLUMN,
    Evidence,
    Node,
    Program,
    Query,
    Reach,
    Read,
    Storage,
    Use,
)
from dpone_impact_dagster.lineage.sources.dbt_artifacts import (
    Catalog,
    CatalogTable,
    Config,
    Contract,
    Manifest,
    Resource,
)
from dpone_impact_dagster.lineage.sources.dbt_edits import edited_since, outdated
from dpone_impact_dagster.lineage.sources.dbt_exposures import exposure
from dpone_impact_dagster.lineage.sources.dbt_mesh import joined
from dpone_impact_dagster.lineage.sources.dbt_needs import Needs
from dpone_impact_dagster.lineage.sources.dbt_semantics import SemanticLayer
from dpone_impact_dagster.lineage.sources.files import Unreadable, parse_json, read_evidence

M = TypeVar("M", bound=Manifest)
# By unique id, a way to get each table's columns.
Columns = dict[str, Callable[[], tuple[str, ...]]]

_NOT_COMPILED = "it has no compiled SQL; use the manifest of `dbt compile` or `dbt docs generate`"
_PYTHON = "it is a Python model; its columns cannot be followed"
_NO_CONFIG = Config()
# A header with no template in it.
_DEFINITIONS = re.compile(r"(?is)\s*(declare|create\s+temp\w*\s+function)\b(?!.*\{[{%]).*")
_BUILT_IN_TESTS = ("not_null", "unique", "accepted_values", "relationships")
_SNAPSHOT_COLUMNS = "dbt_scd_id dbt_updated_at dbt_valid_from dbt_valid_to dbt_is_deleted"
_STORAGE = {"view": Storage.VIEW, "materialized_view": Storage.VIEW, "ephemeral": Storage.LIVE}


def files(path: Path) -> list[Path]:
    manifest = path / "manifest.json" if path.is_dir() else path
    return [manifest, manifest.with_name("catalog.json")]


def load_manifest(path: Path, shape: type[M]) -> M:
    file = files(path)[0]
    data = read_evidence(file, "Run `dbt docs generate`, or correct sources.dbt_manifest.")
    manifest = parse_json(data, shape, file, "a dbt manifest")
    if re.search(r"/(catalog|run-results|sources)/", manifest.metadata.dbt_schema_version):
        raise Unreadable("not_object", f"{file}: a dbt artifact, but not manifest.json")
    return manifest


def load_catalog(path: Path) -> Columns:
    """Of the catalog beside a manifest, if there is one."""
    if not (file := files(path)[1]).exists():
        return {}
    catalog = parse_json(read_evidence(file, ""), Catalog, file, "a dbt catalog")
    entries = catalog.nodes | catalog.sources
    return {unique_id: partial(_columns, entry) for unique_id, entry in entries.items()}


def read(
    paths: Sequence[Path],
    evidence: Evidence,
    namer: Namer,
    *,
    load: Callable[[Path], Manifest | None] = lambda path: load_manifest(path, Manifest),
    columns: Columns | None = None,
    is_current: bool = True,
) -> None:
    """The projects of a Mesh are read as one. `columns` go before those of any catalog.

    With `is_current`, a manifest must describe the model files that are beside it.
    """
    manifests, columns = [], columns or {}
    for path in paths:
        try:
            if manifest := load(path):
                manifests.append(manifest)
                columns = load_catalog(path) | columns
                if is_current and (edited := edited_since(files(path)[0], manifest)):
                    evidence.lacks("outdated", outdated(files(path)[0], edited))
        except Unreadable as error:
            evidence.lacks(error.problem, str(error))
    if manifests:
        project = _Project(joined(manifests), namer, str(files(paths[0])[0].parent.parent))
        evidence.nodes = project.nodes()
        evidence.tables = dict.fromkeys(project.tables.values())
        evidence.tables |= {name: columns[k] for k, name in project.tables.items() if k in columns}


def _columns(entry: msgspec.Raw) -> tuple[str, ...]:
    try:
        columns = msgspec.json.decode(entry, type=CatalogTable).columns or {}
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ()
    ordered = sorted([(column.index or 0, column.name or key) for key, column in columns.items()])
    names = [name for _, name in ordered]
    if "." in "".join(names):
        # BigQuery lists the fields of a struct as `column.field`.
        listed = set(names)
        names = [name for name in names if "." not in name or name.split(".")[0] not in listed]
    return tuple(names)


class _Project:
    def __init__(self, manifest: Manifest, namer: Namer, folder: str = "") -> None:
        self._namer, self._folder = namer, folder
        self._dialect = dialect_for(manifest.metadata.adapter_type or namer.engine)
        self._family = family(self._dialect.engine)
        self._groups = {g.name: _owner(g.owner) for g in (manifest.groups or {}).values()}
        self._resources = dict(manifest.nodes)
        for kind, section in (
            ("source", manifest.sources),
            ("exposure", manifest.exposures),
            ("metric", manifest.metrics),
            ("semantic_model", manifest.semantic_models),
            ("saved_query", manifest.saved_queries),
            ("function", manifest.functions),
        ):
            for unique_id, resource in (section or {}).items():
                resource.resource_type = kind
                self._resources[unique_id] = resource
        self.tables: dict[str, Name] = {}
        self._ephemeral: set[str] = set()
        for unique_id, resource in self._resources.items():
            resource.resource_type = resource.resource_type or unique_id.partition(".")[0]
            if (resource.config or _NO_CONFIG).materialized == "ephemeral":
                self._ephemeral.add(unique_id)
            elif resource.resource_type in ("source", "model", "seed", "snapshot"):
                self.tables[unique_id] = self._table(resource)
        self._semantics = SemanticLayer(manifest.semantic_models or {})
        self._needs = Needs(self._resources, self.tables)
        self._unit_tests = manifest.unit_tests or {}

    def nodes(self) -> list[Node]:
        built = [
            self._node(unique_id, resource)
            for unique_id, resource in self._resources.items()
            if resource.resource_type != "source"
            and (resource.config or _NO_CONFIG).enabled is not False
        ]
        return [*built, *self._checks()]

    def _checks(self) -> Iterator[Node]:
        """Those that have no SQL in the manifest: a source's freshness, and unit tests."""
        for unique_id, source in self._resources.items():
            if source.resource_type == "source" and (reads := self._needs.freshness(unique_id)):
                name = f"freshness.{unique_id.removeprefix('source.')}"
                yield Node(id=name, type="test", owner=self._owner_of(source), reads=tuple(reads))
        for unique_id, test in self._unit_tests.items():
            if (test.config or _NO_CONFIG).enabled is not False:
                test.resource_type = "test"
                reads = list(self._needs.fixtures(test))
                yield Node(
                    id=unique_id, type="test", owner=self._owner_of(test), reads=tuple(reads)
                )

    def _table(self, resource: Resource) -> Name:
        table = resource.identifier or resource.alias or resource.name
        parts = [table, resource.schema or "", resource.database or ""]
        if self._dialect.case in ("lower", "upper"):
            spelt = resource.relation_name or ""
            parts = [
                self._dialect.fold(part.strip('"'), quoted=f'"{part}"' in spelt) for part in parts
            ]
        exact = self._dialect.case != "ignore" and bool(resource.relation_name)
        database = "" if self._family == "clickhouse" else parts[2]
        return self._namer.aliased(Name(parts[0], parts[1], database, self._family, "", exact))

    def _node(self, unique_id: str, resource: Resource) -> Node:
        kind, config = resource.resource_type, resource.config or _NO_CONFIG
        known = [parent for parent in dict.fromkeys(resource.parents) if parent in self._resources]
        parents = [self.tables.get(parent) or result_of(parent) for parent in known]
        sql = resource.compiled_code or resource.compiled_sql
        storage = _STORAGE.get(config.materialized or "", Storage.TABLE)
        query, caveat = None, ""
        if kind in ("semantic_model", "metric", "saved_query"):
            reads = self._semantics.reads(resource, parents)
            storage = Storage.LIVE_COLUMNS if kind == "semantic_model" else Storage.LIVE
        elif kind == "exposure":
            names = {self.tables.get(k) or result_of(k): self._resources[k].name for k in known}
            reads, query, caveat = exposure(
                [config.meta, resource.meta], names, self._dialect.engine
            )
        elif sql and sql.strip() and resource.language != "python":
            reads = [
                Read(name, Reach.AS_ITS_SQL_SAYS, self._needs.batched_by(parent, config))
                for parent, name in zip(known, parents, strict=True)
            ]
            query = self._query(sql, resource, config)
        else:
            uses, complete = _tested_columns(resource, config)
            reads = [
                Read(name, Reach.NOTHING if complete else Reach.UNKNOWN, uses) for name in parents
            ]
            if parents and not complete:
                caveat = _PYTHON if resource.language == "python" else _NOT_COMPILED
        table = self.tables.get(unique_id)
        return Node(
            id=unique_id,
            type=kind,
            owner=self._owner_of(resource),
            label=resource.label if kind == "exposure" else None,
            url=resource.url,
            reads=tuple(reads),
            writes=(table,) if table else (),
            query=query,
            storage=storage,
            caveat=caveat,
            file=resource.original_file_path or "",
            project_folder=self._folder,
        )

    def _query(self, sql: str, resource: Resource, config: Config) -> Query:
        keys: list[str] = []
        bookkeeping: list[str] = []
        no_loss = no_gain = ""
        if resource.resource_type == "snapshot":
            keys = _named(config.unique_key, config.updated_at)
            keys += [EVERY_COLUMN] if config.check_cols == "all" else _named(config.check_cols)
            renamed = config.snapshot_meta_column_names
            bookkeeping = _named(_SNAPSHOT_COLUMNS, list(renamed.values()) if renamed else None)
        elif config.materialized == "incremental":
            batches = config.event_time if config.incremental_strategy == "microbatch" else None
            keys = _named(config.unique_key, batches)
            if config.on_schema_change == "fail":
                no_loss = no_gain = "on_schema_change is fail"
            elif config.on_schema_change in (None, "ignore"):
                no_loss = "its incremental table still has it"
        if isinstance(config.contract, Contract) and config.contract.enforced:
            no_loss = no_gain = "its contract is enforced"
        hooks = self._needs.hooks(resource, config, sql)
        if self._family == "bigquery" and _DEFINITIONS.fullmatch(str(config.sql_header)):
            # The header defines variables and functions for the query itself.
            sql, hooks = f"{hooks[0].sql.rstrip().removesuffix(';')};\n{sql}", hooks[1:]
        return Query(
            sql=sql,
            program=Program() if resource.resource_type == "operation" else None,
            hooks=hooks,
            engine=self._dialect.engine,
            template=resource.raw_code or "",
            inlined=self._inlined(resource) if self._ephemeral else (),
            keys=tuple(keys),
            no_loss=no_loss,
            no_gain=no_gain,
            bookkeeping=tuple(bookkeeping),
            appends=config.on_schema_change == "append_new_columns" or bool(bookkeeping),
        )

    def _inlined(self, resource: Resource) -> tuple[tuple[str, Name], ...]:
        """The CTE names of the ephemeral models above this one."""
        found: dict[str, Resource] = {}
        pending = list(resource.parents)
        while pending:
            parent = pending.pop()
            if parent in self._ephemeral and parent not in found:
                found[parent] = self._resources[parent]
                pending += found[parent].parents
        return tuple(
            (f"__dbt__cte__{name}".lower(), result_of(parent))
            for parent, model in sorted(found.items())
            if model.compiled_code or model.compiled_sql
            for name in dict.fromkeys((model.name, model.alias or model.name))
        )

    def _owner_of(self, resource: Resource) -> str | None:
        config = resource.config or _NO_CONFIG
        if owner := _owner(resource.owner) or _in_meta(config.meta) or _in_meta(resource.meta):
            return owner
        if owner := self._groups.get(str(resource.group or config.group)):
            return owner
        # A test belongs to whoever owns what it tests.
        tested = resource.attached_node or min(resource.parents, default="")
        subject = self._resources.get(tested) if resource.resource_type == "test" else None
        return self._owner_of(subject) if subject and subject.resource_type != "test" else None


def _in_meta(meta: Any) -> str | None:
    return _owner(meta.get("owner") or meta.get("owners")) if isinstance(meta, dict) else None


def _owner(value: Any) -> str | None:
    """`owner` is a convention: a name, a mapping, or a list whose first entry answers for it."""
    if isinstance(value, dict):
        value = [value.get(key) for key in ("name", "team", "email", "slack")]
    if isinstance(value, list):
        return next(filter(None, map(_owner, value)), None)
    return None if value is None else str(value).strip() or None


def _named(*settings: Any) -> list[str]:
    """The words of settings that hold a column, an expression, or a list of either."""
    texts = (text for one in settings for text in (one if isinstance(one, list) else [one]))
    return [word for text in texts if isinstance(text, str) for word in words(text)]


def _tested_columns(resource: Resource, config: Config) -> tuple[tuple[Use, ...], bool]:
    """The columns of a test that is not compiled, and whether there can be no others."""
    test = resource.test_metadata
    if test is None:
        return (), False
    arguments = test.kwargs or {}
    column = resource.column_name or arguments.get("column_name")
    named = _named(column, arguments.get("field"), config.where)
    complete = bool(named) and test.name in _BUILT_IN_TESTS and not test.namespace
    return tuple(Use(name, "tests") for name in dict.fromkeys(named)), complete
