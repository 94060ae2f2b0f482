"""Checking a document against the standard's own JSON Schema, with errors that name the line."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import yaml
from msgspec import Struct

from dpone_impact_dagster.contracts.contract import Place
from dpone_impact_dagster.model.documents import BOOLEANS, read_document, read_text
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.wording import suggestion

Level = Literal["error", "warning"]
Schema = dict[str, Any]

_CLOSING_KEYWORDS = ("additionalProperties", "unevaluatedProperties")
_RULES_OF_3_0 = {
    "nullCheck": "nullValues",
    "nullCount": "nullValues",
    "missingCount": "missingValues",
    "duplicateCount": "duplicateValues",
    "validValues": "invalidValues",
}
_TYPES = {"object": "a mapping", "array": "a list", "string": "text", "boolean": "true or false"}
_TYPES |= {"integer": "a whole number", "number": "a number"}


class Problem(Struct, frozen=True):
    place: Place
    rule: str
    message: str
    level: Level = "error"


def load(path: Path) -> tuple[dict[str, Any], list[Problem]]:
    """The document in the spelling of ODCS 3.2, and where it departs from the standard."""
    document = read_document(path)
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected an ODCS data contract, with 'kind: DataContract'")
    if "dataContractSpecification" in document or str(document.get("apiVersion"))[:2] == "v2":
        raise InputError(f"{path}: not in the format of ODCS 3.0 to 3.2. Convert it to ODCS 3.")
    problems: list[Problem] = []
    document = _tidied(document, [_schema()], (), problems)
    problems += [_worded(error) for error in _validator().iter_errors(document)]
    return document, list(dict.fromkeys(problems))


class Lines:
    """Finds the line of a place, or of the nearest thing around it that the file has."""

    def __init__(self, path: Path) -> None:
        text = read_text(path)
        try:
            text = text.replace("\t", " ") if path.suffix.lower() == ".json" else text
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            nodes = yaml.compose_all(text, loader)
            self._root = next((n for n in nodes if isinstance(n, yaml.MappingNode)), None)
        except yaml.YAMLError:
            self._root = None

    def of(self, place: Place) -> int:
        node: Any = self._root
        line = 0
        for step in place:
            if isinstance(node, yaml.MappingNode):
                found = [(key, value) for key, value in node.value if key.value == str(step)]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                found = [(item, item) for item in node.value[step : step + 1]]
            else:
                break
            if not found:
                break
            line, node = found[0][0].start_mark.line, found[0][1]
        return line + 1


def spelt(place: Place) -> str:
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in place).lstrip(".")


@cache
def _schema() -> Schema:
    text = files("open_data_contract_standard").joinpath("schema.json").read_text("utf-8")
    schema: Schema = json.loads(text)
    # As published, a column without `logicalType` must meet the conditions of every type at once.
    column = schema["$defs"]["SchemaBaseProperty"]
    for branch in column["allOf"]:
        if "if" in branch:
            branch["if"]["required"] = ["logicalType"]
    column["properties"] |= {
        "properties": {"type": "array", "items": {"$ref": "#/$defs/SchemaProperty"}},
        "items": {"$ref": "#/$defs/SchemaItemProperty"},
    }
    for branch in column["allOf"]:
        for nested in ("properties", "items"):
            branch.get("then", {}).get("properties", {}).pop(nested, None)
    del schema["$defs"]["SchemaItemProperty"]["properties"]
    return schema


@cache
def _validator() -> Any:
    from jsonschema import Draft201909Validator, validators

    def follow(validator: Any, reference: str, value: Any, _: Schema) -> Any:
        return validator.descend(value, _resolved(reference))

    # `_tidied` finds unknown keys: it is linear in the nesting, and it suggests the right key.
    keywords: dict[str, Any] = dict.fromkeys(_CLOSING_KEYWORDS, lambda *_: ())
    extend: Any = validators.extend
    root = {key: value for key, value in _schema().items() if key != "$schema"}
    return extend(Draft201909Validator, {**keywords, "$ref": follow})(root)


def _resolved(reference: str) -> Schema:
    schema = _schema()
    for step in reference.split("/")[1:]:
        schema = schema[step]
    return schema


def _applying(schema: Schema, value: Any) -> Iterator[Schema]:
    yield schema
    parts = [*schema.get("allOf", ()), *schema.get("oneOf", ()), *schema.get("anyOf", ())]
    if "$ref" in schema:
        parts.append(_resolved(schema["$ref"]))
    if "if" in schema and _validator().evolve(schema=schema["if"]).is_valid(value):
        parts.append(schema["then"])
    for part in parts:
        yield from _applying(part, value)


def _tidied(value: Any, schemas: list[Schema], place: Place, problems: list[Problem]) -> Any:
    """Drop empty and unknown keys, and respell what can mean only one thing."""
    if isinstance(value, dict):
        value = _respelt(value, place, problems)
    schemas = [part for schema in schemas for part in _applying(schema, value)]
    if isinstance(value, list):
        items = [schema["items"] for schema in schemas if "items" in schema]
        return [_tidied(item, items, (*place, i), problems) for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return _scalar(value, {str(schema["type"]) for schema in schemas if "type" in schema})
    keys: dict[str, list[Schema]] = {}
    for schema in schemas:
        for key, child in schema.get("properties", {}).items():
            keys.setdefault(key, []).append(child)
    closed = any(schema.get(word) is False for schema in schemas for word in _CLOSING_KEYWORDS)
    tidy = {}
    for key, item in value.items():
        if key not in keys and closed:
            message = f"unknown key {key!r}. {_nearest(key, keys)}"
            problems.append(Problem((*place, str(key)), "odcs_unknown_key", message))
        elif key not in keys or key == "value":
            tidy[key] = item
        elif item is not None:
            tidy[key] = _tidied(item, keys[key], (*place, key), problems)
    return tidy


def _scalar(value: Any, types: set[str]) -> Any:
    if types == {"string"} and isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, str) and types == {"boolean"}:
        return BOOLEANS.get(value.lower(), value)
    if isinstance(value, str) and types in ({"integer"}, {"number"}):
        try:
            return json.loads(value)
        except ValueError:
            pass
    return value


def _respelt(value: dict[Any, Any], place: Place, problems: list[Problem]) -> dict[Any, Any]:
    """Bring the spellings of ODCS 3.0, and an enum of bare values, to 3.2."""
    value = dict(value)
    if place[-1:] == ("logicalTypeOptions",):
        for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(value.get(flag), bool) and value.pop(flag) and bound in value:
                value[flag] = value.pop(bound)
    if place[-2:-1] == ("quality",) and "rule" in value and "metric" not in value:
        metric = _RULES_OF_3_0.get(str(value["rule"]), value["rule"])
        if "validValues" in value:
            value["arguments"] = {"validValues": value.pop("validValues")}
        if metric in (*_RULES_OF_3_0.values(), "rowCount"):
            operator = {} if any(str(key).startswith("must") for key in value) else {"mustBe": 0}
            return {**value, **operator, "metric": metric}
        # 3.0 let a team name any rule of its own library.
        own = {k: value.pop(k) for k in list(value) if k == "rule" or str(k).startswith("must")}
        return {**value, "type": "custom", "engine": "library", "implementation": own}
    if place[-2:-1] == ("quality",) and "query" in value:
        value.setdefault("type", "sql")
    enum = value.get("enum")
    if isinstance(enum, list) and not all(isinstance(entry, dict) for entry in enum):
        message = "ODCS wants each entry as a mapping, such as '- value: paid'"
        problems.append(Problem((*place, "enum"), "odcs_spelling", message, "warning"))
        value["enum"] = [entry if isinstance(entry, dict) else {"value": entry} for entry in enum]
    return value


def _nearest(word: object, valid: Any) -> str:
    by_lower = {str(name).lower(): str(name) for name in valid}
    advice = suggestion(word, by_lower)
    for lower, name in by_lower.items():
        if advice == f"Did you mean '{lower}'?":
            return f"Did you mean '{name}'?"
    return f"Expected one of: {', '.join(by_lower.values())}."


def _worded(error: Any) -> Problem:
    place, expected, found = tuple(error.absolute_path), error.validator_value, error.instance
    shown = _TYPES["object" if isinstance(found, dict) else "array"]
    shown = shown if isinstance(found, dict | list) else repr(found)
    if error.validator == "type":
        names = [expected] if isinstance(expected, str) else expected
        message = f"expected {' or '.join(_TYPES.get(n, n) for n in names)}, found {shown}"
        if place[-1:] == ("timezone",):
            message += ". The name of the zone goes in 'defaultTimezone'."
    elif error.validator == "enum":
        message = f"{shown} is not valid. {_nearest(found, expected)}"
    elif error.validator == "oneOf" and "mustBe" in expected[0].get("required", ()):
        operators = [branch["required"][0] for branch in expected]
        given = [name for name in operators if name in found] if isinstance(found, dict) else []
        if len(given) == 1:
            return _worded(next(e for e in error.context if e.validator != "required"))
        message = f"a rule needs exactly one of: {', '.join(operators)}"
    elif error.context:
        return _worded(max(error.context, key=lambda e: (len(e.path), e.validator != "type")))
    else:
        message = error.message if len(error.message) < 200 else f"fails '{error.validator}'"
    return Problem(place, "odcs_invalid", message)
