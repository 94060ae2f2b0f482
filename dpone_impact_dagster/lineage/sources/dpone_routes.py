"""The source-to-sink routes in a dpone manifest: a single one, a flow or a batch."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dpone_impact_dagster.model.documents import at


def routes_in(manifest: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each route with its name in the file, which is empty when the file is the route."""
    if not isinstance(manifest, dict):
        return
    defaults = _mapping(manifest.get("defaults"))
    if isinstance(manifest.get("processes"), list):
        for position, process in enumerate(manifest["processes"], 1):
            yield str(at(process, "name") or position), _over(defaults, process)
    elif isinstance(manifest.get("schemas"), dict):
        for schema, block in manifest["schemas"].items():
            tables = at(block, "tables")
            if isinstance(tables, list):
                for table in tables:
                    spec = table if isinstance(table, dict) else {"table": table}
                    yield (
                        f"{schema}.{spec.get('table')}",
                        _batch_route(manifest, schema, block, spec),
                    )
    elif "sink" in (route := _over(defaults, manifest)):
        yield "", route


def _batch_route(manifest: Any, schema: str, block: Any, spec: Any) -> dict[str, Any]:
    def setting(key: str) -> dict[str, Any]:
        return _over(at(manifest, key), at(block, key), at(spec, key))

    naming = setting("naming")
    implied = {
        "source": {"table": {"schema": schema, "name": spec.get("table")}},
        "sink": {"table": {"schema": naming.get("sink_dataset"), "name": naming.get("sink_table")}},
    }
    route = _over(implied, setting("defaults"), spec.get("overrides"))
    variables = setting("vars") | {"src_schema": schema, "src_table": spec.get("table")}
    for end in ("source", "sink"):
        table = _mapping(at(route, end, "table"))
        filled = {part: _filled(text, variables) for part, text in table.items()}
        route = _over(route, {end: {"table": filled}})
    return route


def _filled(text: Any, variables: Mapping[str, Any]) -> Any:
    """Put plain variables in. Any other template is left as it is, for the caller to report."""
    if not isinstance(text, str):
        return text
    return re.sub(r"{{\s*(\w+)\s*}}", lambda name: str(variables.get(name[1], name[0])), text)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _over(*layers: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in _mapping(layer).items():
            merged[key] = _over(merged.get(key), value) if isinstance(value, dict) else value
    return merged
