"""The contract of a conformed table, which says in which versions each column is valid."""

from typing import Any

from dpone_impact_dagster.conform.column_types import column_type
from dpone_impact_dagster.conform.layout import Column, Layout
from dpone_impact_dagster.conform.loading import Loading
from dpone_impact_dagster.conform.spec import VERSION_COLUMN
from dpone_impact_dagster.contracts.contract import plain
from dpone_impact_dagster.contracts.odcs.drafts import as_yaml

Entry = dict[str, Any]
ID_PREFIX = "conformed:"

# What still holds of a field in the conformed table. Rules and relationships are the raw table's.
_KEPT = ("logicalType", "logicalTypeOptions", "items", "properties", "classification", "tags")


def catalog_contract(layout: Layout) -> str:
    spec, newest = layout.spec, layout.spec.versions[-1]
    columns = [_column(layout, column) for column in layout.columns]
    if layout.is_versioned:
        columns.append(_version_column(layout))
    stable = newest.table.custom.get("stableids", newest.contract.custom.get("stableids"))
    table = {
        "name": spec.target.name,
        "physicalName": str(spec.target),
        "description": spec.served,
        **({} if stable is None else {"customProperties": _custom(stableIds=stable)}),
        "properties": columns,
    }
    team = newest.contract.document.get("team")
    return as_yaml(
        {
            "apiVersion": "v3.2.0",
            "kind": "DataContract",
            "id": f"{ID_PREFIX}{spec.target}",
            "version": newest.label,
            "status": "active",
            **({"team": team} if team else {}),
            "schema": [table],
        }
    )


def _column(layout: Layout, column: Column) -> Entry:
    written: Any = layout.spec.versions[column.until].contract.document
    for step in column.field.place:
        written = written[step]
    custom = list(written.get("customProperties", ()))
    entry = {"name": column.name, **{key: written[key] for key in _KEPT if key in written}}
    entry["physicalType"] = column_type(column.field, layout.spec.dialect, nullable=False)
    if column.field.description:
        entry["description"] = column.field.description
    lists = [field.allowed for field in column.line.values()]
    if all(lists):
        values = dict.fromkeys(value for allowed in lists for value in allowed or ())
        entry["enum"] = [{"value": value} for value in values]
    else:
        custom = [item for item in custom if plain(item["property"]) != "enumopen"]
    if column.required:
        entry["required"] = True
    if column in layout.key:
        entry |= {"primaryKey": True, "primaryKeyPosition": layout.key.index(column) + 1}
    elif not column.required and "nullmeaning" not in column.field.custom:
        custom += _custom(nullMeaning="not applicable")
    if layout.is_versioned:
        custom += _custom(validInVersions=layout.valid_in(column))
    return entry | ({"customProperties": custom} if custom else {})


def _version_column(layout: Layout) -> Entry:
    loading = Loading(layout)
    return {
        "name": VERSION_COLUMN,
        "logicalType": "string" if loading.version_is_text else "integer",
        "physicalType": loading.version_type,
        "description": "The version that the row came in, which says what columns it fills.",
        "required": True,
        **({"primaryKey": True, "primaryKeyPosition": len(layout.key) + 1} if layout.key else {}),
    }


def _custom(**properties: object) -> list[Entry]:
    return [{"property": name, "value": value} for name, value in properties.items()]
