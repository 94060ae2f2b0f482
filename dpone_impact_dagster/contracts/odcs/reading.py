"""From an ODCS file to a `Contract`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dpone_impact_dagster.contracts.contract import (
    LIST_ITEM,
    Contract,
    Custom,
    Field,
    ForeignKey,
    Place,
    Rule,
    Server,
    ServiceLevel,
    Table,
    Threshold,
    find,
    is_yes,
    listed,
    plain,
    zone_name,
)
from dpone_impact_dagster.contracts.odcs import schema as odcs
from dpone_impact_dagster.contracts.thresholds import value_key
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.dialects.types import COMMON_TYPES, Kind, ValueType
from dpone_impact_dagster.model.documents import first_repeat, read_text
from dpone_impact_dagster.model.errors import InputError

Mapping = dict[str, Any]

# A mistake in these cannot hide a promise, so only `lint` stops at it.
_DESCRIPTIVE = {"servers", "price", "roles", "support", "team", "description", "context", "tags"}
_DESCRIPTIVE |= {"authoritativeDefinitions", "examples", "synonyms", "dimension"}
# At the top of a contract, these hold for each table that does not state its own.
_FOR_EVERY_TABLE = ("sortkey", "baseline", "validrowspercent")


def is_contract_file(path: Path) -> bool:
    """By its name, or by `kind: DataContract`, so that a damaged contract is still one."""
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        return False
    if path.stem.lower().endswith(".odcs"):
        return True
    start = "" if path.suffix.lower() == ".json" else "^ {0,4}"
    return bool(
        re.search(rf"""(?m){start}["']?kind["']?\s*:\s*["']?DataContract\b""", read_text(path))
    )


def read_contract(path: Path) -> Contract:
    """Read ODCS 3.0 to 3.2. A mistake that could hide a promise is an `InputError`."""
    contract, problems = read_with_problems(path)
    if contract is not None:
        return contract
    fatal = [problem for problem in problems if _is_fatal(problem)]
    where = f"{path}, line {odcs.Lines(path).of(fatal[0].place)}"
    key = f"{odcs.spelt(fatal[0].place)}: " if fatal[0].place else ""
    more = f" ({len(fatal) - 1} more: run 'dpone-impact contract lint')" if fatal[1:] else ""
    raise InputError(f"{where}: {key}{fatal[0].message}{more}")


def read_with_problems(path: Path) -> tuple[Contract | None, list[odcs.Problem]]:
    document, problems = odcs.load(path)
    if any(map(_is_fatal, problems)):
        return None, problems
    contract = _contract(document, str(path))
    ambiguities = list(_ambiguities(contract.tables))
    return (None if ambiguities else contract), problems + ambiguities


def _is_fatal(problem: odcs.Problem) -> bool:
    return problem.level == "error" and _DESCRIPTIVE.isdisjoint(problem.place)


def _ambiguities(items: tuple[Table, ...] | tuple[Field, ...]) -> Iterator[odcs.Problem]:
    for attribute in ("name", "id"):
        names = [getattr(item, attribute) for item in items]
        if (name := first_repeat(filter(None, names))) is not None:
            second = items[names.index(name, names.index(name) + 1)]
            yield odcs.Problem(
                second.place, "odcs_invalid", f"the {attribute} {name!r} is used twice"
            )
    for item in items:
        yield from _ambiguities(item.fields if isinstance(item, Table) else item.children)
        for rule in item.rules:
            for key in ("validValues", "missingValues", "properties"):
                values = rule.arguments.get(key, [])
                if not isinstance(values, list) or any(isinstance(v, dict | list) for v in values):
                    place = (*rule.place, "arguments", key)
                    yield odcs.Problem(place, "odcs_invalid", "expected a list of plain values")


def _contract(document: Mapping, source: str) -> Contract:
    servers = tuple(_server(entry) for entry in _mappings(document.get("servers")))
    engines = {server.engine for server in servers}
    engine = engines.pop() if len(engines) == 1 else ""
    entries = document.get("schema", [])
    custom = _custom(document)
    shared = {name: custom[name] for name in _FOR_EVERY_TABLE if name in custom}
    tables = tuple(_table(entry, ("schema", i), engine, shared) for i, entry in enumerate(entries))
    return Contract(
        source=source,
        id=document["id"],
        version=document["version"],
        name=document.get("name", ""),
        status=document.get("status", "").strip().lower(),
        owner=_owner(document.get("team")),
        tables=tuple(
            replace(table, foreign_keys=tuple(_foreign_keys(entry, table, tables)))
            for entry, table in zip(entries, tables, strict=True)
        ),
        servers=servers,
        service_levels=tuple(_service_levels(document, tables)),
        consumers=tuple(_consumer(entry) for entry in listed(custom.get("consumers"))),
        custom=custom,
        document=document,
    )


def _mappings(value: Any) -> list[Mapping]:
    return [entry for entry in listed(value) if isinstance(entry, dict)]


def _custom(entry: Mapping) -> Custom:
    pairs = ((plain(p["property"]), p["value"]) for p in entry.get("customProperties", ()))
    return {name: value for name, value in pairs if _is_given(name, value)}


def _is_given(name: str, value: object) -> bool:
    return value is not None and (value != "" or name == "defaultvalue")


def _consumer(entry: Any) -> str:
    if isinstance(entry, dict):
        return str(next((entry[k] for k in ("owner", "name", "id", "team") if k in entry), entry))
    return str(entry)


def _owner(team: Any) -> str | None:
    if isinstance(team, dict) and team.get("name"):
        return str(team["name"])
    members = _mappings(team.get("members") if isinstance(team, dict) else team)
    owners = [m for m in members if "owner" in plain(m.get("role")) and not m.get("dateOut")]
    return str(owners[0].get("username")) if owners else None


def _server(entry: Mapping) -> Server:
    engine = dialect_for(str(entry.get("type", ""))).engine
    database = str(entry.get("database") or entry.get("catalog") or entry.get("project") or "")
    schema = str(entry.get("schema") or entry.get("dataset") or "")
    if engine in ("clickhouse", "mysql"):
        database, schema = "", database
    return Server(
        name=str(entry.get("server", "")),
        engine=engine,
        environment=str(entry.get("environment", "")),
        # DuckDB's `database` is a file.
        database="" if engine == "duckdb" else database,
        schema=schema,
    )


def _table(entry: Mapping, place: Place, engine: str, shared: Custom) -> Table:
    columns = entry.get("properties", [])
    fields = tuple(_field(c, (*place, "properties", i), engine) for i, c in enumerate(columns))
    custom = shared | _custom(entry)

    def ordered(flag: str, position: str) -> tuple[str, ...]:
        # Without positions the order is by name, so that moving a column changes nothing.
        chosen = [
            (c[position] if c.get(position, -1) > 0 else len(columns), field.name)
            for c, field in zip(columns, fields, strict=True)
            if c.get(flag)
        ]
        return tuple(name for _, name in sorted(chosen))

    sorted_by = sorted(
        (str(f.custom["sortkey"]).zfill(9), f.name) for f in fields if f.custom.get("sortkey")
    )
    sort_key = [" ".join(str(part).split()) for part in listed(custom.get("sortkey"))]
    return Table(
        place=place,
        name=entry.get("physicalName") or entry["name"],
        label=entry["name"],
        id=entry.get("id", ""),
        physical_type=entry.get("physicalType", "").lower(),
        description=str(entry.get("description", "")),
        grain=entry.get("dataGranularityDescription", ""),
        deprecated=entry.get("deprecated", False),
        fields=fields,
        key=ordered("primaryKey", "primaryKeyPosition"),
        partition_by=ordered("partitioned", "partitionKeyPosition"),
        sort_key=tuple(sort_key or (name for _, name in sorted_by)),
        rules=_rules(entry, place),
        custom=custom,
    )


def _field(entry: Mapping, place: Place, engine: str, part: str = "") -> Field:
    options, custom = dict(entry.get("logicalTypeOptions", {})), _custom(entry)
    children = [
        _field(child, (*place, "properties", i), engine)
        for i, child in enumerate(entry.get("properties", ()))
    ]
    # An object may name its required members in its options.
    members = set(map(str, listed(options.pop("required", None))))
    children = [replace(c, required=c.required or c.label in members) for c in children]
    if undescribed := members - {child.label for child in children}:
        options["required"] = sorted(undescribed)
    if "items" in entry:
        children.append(_field(entry["items"], (*place, "items"), engine, LIST_ITEM))
    for side, child in entry.get("map", {}).items():
        children.append(_field(child, (*place, "map", side), engine, f"<{side}>"))
    rules = _rules(entry, place)
    value_type = _value_type(entry, options, children, engine)
    zone = options.get("defaultTimezone") or custom.get("defaulttimezone") or custom.get("timezone")
    zone = zone or value_type.zone
    return Field(
        place=place,
        name=part or entry.get("physicalName") or entry["name"],
        label=part or entry["name"],
        id="" if part else entry.get("id", ""),
        type=value_type,
        description=str(entry.get("description", "")),
        logical_type=entry.get("logicalType", ""),
        physical_type=entry.get("physicalType", "").strip(),
        options=options,
        zone=zone_name(zone) if zone and not isinstance(zone, bool) else None,
        required=entry.get("required", False),
        unique=entry.get("unique", False),
        allowed=_allowed(entry, rules),
        enum={
            value_key(e["value"]): str(e.get("description") or e.get("label") or "")
            for e in entry.get("enum", ())
        },
        deprecated=entry.get("deprecated", False) or is_yes(custom.get("deprecated")),
        classification=entry.get("classification", ""),
        derivation=entry.get("transformLogic", ""),
        children=tuple(children),
        rules=rules,
        custom=custom,
    )


def _value_type(entry: Mapping, options: Mapping, children: list[Field], engine: str) -> ValueType:
    if spelling := entry.get("physicalType", "").strip():
        value_type = dialect_for(engine).parse_type(spelling)
    else:
        value_type = _logical_type(entry.get("logicalType", ""), str(options.get("format", "")))
    item = next((child.type for child in children if child.name == LIST_ITEM), None)
    if item and value_type.kind == Kind.LIST and value_type.item is None:
        return replace(value_type, item=item)
    return value_type


def _allowed(entry: Mapping, rules: tuple[Rule, ...]) -> tuple[Any, ...] | None:
    lists = [[e["value"] for e in entry["enum"]]] if "enum" in entry else []
    lists += [listed(r.arguments["validValues"]) for r in rules if "validValues" in r.arguments]
    if not lists:
        return None
    everywhere = set.intersection(*({value_key(value) for value in values} for values in lists))
    allowed = {value_key(value): value for value in lists[0] if value is not None}
    return tuple(value for key, value in allowed.items() if key in everywhere)


def _rules(entry: Mapping, place: Place) -> tuple[Rule, ...]:
    return tuple(
        Rule(
            place=(*place, "quality", i),
            type=rule.get("type", "library" if "metric" in rule else "text"),
            name=rule.get("id") or rule.get("name", ""),
            metric=rule.get("metric", ""),
            arguments={k: v for k, v in rule.get("arguments", {}).items() if v is not None},
            query=rule.get("query", "").strip(),
            engine=rule.get("engine", ""),
            implementation=rule.get("implementation"),
            threshold=next(
                (Threshold(k, v) for k, v in rule.items() if k.startswith("must")), None
            ),
            percent=rule.get("unit", "").strip().lower() in ("percent", "percentage", "%"),
            dimension=str(rule.get("dimension", "")),
            severity=rule.get("severity", "").lower(),
            custom=_custom(rule),
        )
        for i, rule in enumerate(entry.get("quality", ()))
    )


def _foreign_keys(entry: Mapping, table: Table, tables: tuple[Table, ...]) -> Iterator[ForeignKey]:
    links = [
        (tuple(_reference(text, tables)[2] for text in listed(link["from"])), link)
        for link in entry.get("relationships", ())
    ]
    for column, field in zip(entry.get("properties", ()), table.fields, strict=True):
        for link in column.get("relationships", ()):
            links += [((field.name,), {**link, "to": text}) for text in listed(link["to"])]
    for columns, link in links:
        ends = [_reference(text, tables) for text in listed(link["to"])]
        yield ForeignKey(
            columns=columns,
            external=ends[0][0],
            table=ends[0][1],
            references=tuple(column for _, _, column in ends),
            custom=_custom(link),
        )


def _reference(text: str, tables: tuple[Table, ...]) -> tuple[str, str, str]:
    """File, table and column of `orders.id` or `other.yaml#/schema/orders/properties/id`."""
    external, _, inner = text.rpartition("#")
    steps = inner.strip("/").split("/")[1::2] if "/" in inner else inner.split(".")
    for length in range(1, len(steps) + 1):
        if not external and (table := find(tables, ".".join(steps[:length]))):
            column = ".".join(steps[length:])
            return "", table.name, field.name if (field := table.field(column)) else column
    return external, ".".join(steps[:-1]), steps[-1]


def _service_levels(document: Mapping, tables: tuple[Table, ...]) -> Iterator[ServiceLevel]:
    for i, entry in enumerate(document.get("slaProperties", ())):
        for element in listed(entry.get("element") or document.get("slaDefaultElement")) or [""]:
            _, table, column = _reference(element, tables)
            if not table and len(tables) == 1 and (field := tables[0].field(column)):
                table, column = tables[0].name, field.name
            known = find(tables, table) is not None
            name = plain(entry["property"])
            yield ServiceLevel(
                place=("slaProperties", i),
                name="latency" if name in ("freshness", "ly") else name,
                value=entry["value"],
                unit=entry.get("unit", ""),
                element=element,
                table=table if known else "",
                column=column if known else "",
                custom=_custom(entry),
            )


_LOGICAL = {
    "string": "text",
    "integer": "bigint",
    "number": "decimal",
    "object": "json",
    **{name: name for name in ("date", "timestamp", "time", "boolean", "array")},
}


def _logical_type(name: str, number_format: str = "") -> ValueType:
    """The type of a field that states no physical one."""
    if name in ("integer", "number") and number_format in COMMON_TYPES:
        return COMMON_TYPES[number_format]
    return COMMON_TYPES[_LOGICAL[name]] if name in _LOGICAL else ValueType(Kind.OTHER, name=name)
