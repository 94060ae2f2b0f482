"""A first contract for a table that has none. It states only what the table itself shows."""

from collections.abc import Mapping
from typing import Any

import yaml

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.tables import TableName, TableShape

_HEADER = "# A draft. 'dpone-impact contract lint' lists what it does not say yet.\n"
_LOGICAL_TYPES = {
    Kind.TEXT: "string",
    Kind.UUID: "string",
    Kind.BINARY: "string",
    Kind.DECIMAL: "number",
    Kind.FLOAT: "number",
    Kind.JSON: "object",
    Kind.LIST: "array",
} | {
    kind: kind.value for kind in (Kind.INTEGER, Kind.BOOLEAN, Kind.DATE, Kind.TIMESTAMP, Kind.TIME)
}

Entry = dict[str, Any]


def draft_contract(table: TableName, shape: TableShape, engine: str) -> str:
    engine = dialect_for(engine).engine
    # ClickHouse's primary key is an index, and promises no uniqueness.
    key = () if engine == "clickhouse" else shape.primary_key
    layout = (shape.partition_by or "").replace("(", " ").replace(")", " ").replace(",", " ")
    partition = [word.strip('`"') for word in layout.split()]
    columns = []
    for column in shape.columns:
        entry = _column(column.name, column.type, engine)
        if not column.nullable:
            entry["required"] = True
        if column.name in key:
            entry |= {"primaryKey": True, "primaryKeyPosition": key.index(column.name) + 1}
        if column.name in partition:
            entry["partitioned"] = True
        columns.append(entry)
    rest: Entry = {}
    if shape.order_by:
        rest["customProperties"] = [{"property": "sortKey", "value": list(shape.order_by)}]
    return _document(table, {**rest, "properties": columns})


def draft_from_dbt_source(
    manifest: Mapping[str, Any], source: str, catalog: Mapping[str, Any] | None = None
) -> str:
    """`source` is a `unique_id` or `source_name.table`. Its generic tests become constraints."""
    sources = manifest.get("sources") or {}
    named = [key for key in sources if key == source or key.endswith(f".{source}")]
    if len(named) != 1:
        known = ", ".join(named or sorted(sources)[:20]) or "none"
        raise InputError(f"{source!r} does not name exactly one dbt source. Sources: {known}")
    node, engine = sources[named[0]], (manifest.get("metadata") or {}).get("adapter_type") or ""
    live = (((catalog or {}).get("sources") or {}).get(named[0]) or {}).get("columns") or {}
    columns = {c["name"].lower(): _column(c["name"], c.get("type"), engine) for c in live.values()}
    for column in (node.get("columns") or {}).values():
        name = column["name"]
        entry = columns.setdefault(name.lower(), _column(name, column.get("data_type"), engine))
        if column.get("description"):
            entry["description"] = column["description"].strip()
    for test in (manifest.get("nodes") or {}).values():
        metadata = test.get("test_metadata") or {}
        tested = columns.get(str(test.get("column_name")).lower())
        if tested and (test.get("depends_on") or {}).get("nodes") == named:
            tested |= _constraint(metadata.get("name"), metadata.get("kwargs") or {})
    table = TableName(node.get("identifier") or node["name"], node.get("schema") or "")
    described = {"description": node["description"].strip()} if node.get("description") else {}
    return _document(table, {**described, "properties": list(columns.values())})


def _constraint(test: str | None, arguments: Entry) -> Entry:
    if test == "accepted_values" and isinstance(values := arguments.get("values"), list) and values:
        return {"enum": [{"value": value} for value in dict.fromkeys(values)]}
    return {"not_null": {"required": True}, "unique": {"unique": True}}.get(test or "", {})


def _column(name: str, spelling: str | None, engine: str) -> Entry:
    entry: Entry = {"name": name}
    if not spelling:
        return entry
    value_type = dialect_for(engine).parse_type(spelling)
    if value_type.kind in _LOGICAL_TYPES:
        entry["logicalType"] = _LOGICAL_TYPES[value_type.kind]
    entry["physicalType"] = spelling
    if value_type.kind == Kind.TIMESTAMP and value_type.zoned:
        zone = {"defaultTimezone": value_type.zone} if value_type.zone else {}
        entry["logicalTypeOptions"] = {"timezone": True, **zone}
    return entry


def _document(table: TableName, body: Entry) -> str:
    physical = ".".join(filter(None, (table.schema, table.name)))
    document = {
        "apiVersion": "v3.2.0",
        "kind": "DataContract",
        "id": physical,
        "version": "1.0.0",
        "status": "draft",
        "schema": [{"name": table.name, "physicalName": physical, **body}],
    }
    return _HEADER + as_yaml(document)


def as_yaml(document: Entry) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_multi_representer(float, lambda dumper, value: dumper.represent_float(float(value)))
