"""The six things that every field must state, so that no consumer has to guess."""

import re
from collections.abc import Iterator

from dpone_impact_dagster.contracts.contract import LIST_ITEM, Contract, Field, Table, plain, walk
from dpone_impact_dagster.contracts.evolution.meanings import null_meaning
from dpone_impact_dagster.contracts.odcs.schema import Level, Problem
from dpone_impact_dagster.contracts.units import read_unit, unit_text
from dpone_impact_dagster.contracts.zones import is_zone
from dpone_impact_dagster.dialects.types import Kind

NULL_MEANINGS = ("unknown", "notapplicable", "zero")

_IDENTIFIERS = {"id", "ids", "key", "code", "no", "number", "version", "year", "month", "rank"}
_CATEGORIES = {"status", "state", "type", "kind", "category", "tier", "level", "stage", "segment"}
_PLACEHOLDERS = ("", "todo", "tbd")

_Gap = tuple[str, str, Level]


def semantic_problems(contract: Contract, table: Table) -> Iterator[Problem]:
    yield from _identity(contract, table)
    links = {column for key in table.foreign_keys for column in key.columns}
    for path, field in walk(table.fields):
        gaps = [*_allowed_values(field), *_time_zone(field)]
        if path not in (*table.key, *links):
            gaps += _unit(field, path)
        if field.name != LIST_ITEM and not field.name.startswith("<"):
            gaps += _meaning(field)
            if path not in table.key:
                gaps += _null_meaning(field)
        for rule, message, level in gaps:
            yield Problem(field.place, rule, f"{table.name}.{path} {message}", level)


def _last_word(name: str) -> str:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return words[-1].lower() if words else ""


def _unit(field: Field, path: str) -> Iterator[_Gap]:
    if (unit := field.custom.get("unit")) is None:
        is_label = _last_word(path) in _IDENTIFIERS or field.allowed is not None
        if field.type.is_number and not is_label:
            advice = "such as 'USD cents', 'ms' or 'count'; 'none' if it is not a quantity"
            yield "unit", f"has no unit. Add the custom property 'unit', {advice}.", "error"
    elif (known := read_unit(unit)) and known.quantity == "money" and not known.currency:
        yield "unit", f"is in {unit_text(unit)} of no currency. Write it as 'USD cents'.", "warning"


def _allowed_values(field: Field) -> Iterator[_Gap]:
    if field.allowed is None:
        categorical = field.type.kind == Kind.TEXT and _last_word(field.name) in _CATEGORIES
        if "enumopen" in field.custom or (categorical and "pattern" not in field.options):
            yield "allowed_values", "is a category with no values. List them in 'enum'.", "error"
    elif "enumopen" not in field.custom:
        message = "does not say whether its values are open or closed. Add 'enumOpen'."
        # The standard's own `enum` is a fixed set.
        yield "allowed_values", message, "warning" if field.enum else "error"
    elif plain(field.custom["enumopen"]) not in ("true", "false", "yes", "no", "open", "closed"):
        yield "allowed_values", "must have true or false as its 'enumOpen'.", "error"


def _null_meaning(field: Field) -> Iterator[_Gap]:
    choices = "unknown, not applicable or zero"
    if (meaning := field.custom.get("nullmeaning")) is None:
        if not field.required:
            yield "null_meaning", f"can be null. Add 'nullMeaning': {choices}.", "error"
    elif null_meaning(meaning) not in NULL_MEANINGS:
        # Such as "unknown: not collected before 2020".
        explained = plain(meaning).startswith(NULL_MEANINGS)
        message = f"has a 'nullMeaning' that is none of {choices}."
        yield "null_meaning", message, "warning" if explained else "error"


def _time_zone(field: Field) -> Iterator[_Gap]:
    if field.zone and not is_zone(field.zone):
        message = f"has the zone {field.zone!r}. Use UTC or an IANA name, such as Europe/Berlin."
        yield "time_zone", message, "error"
    elif field.type.kind == Kind.TIMESTAMP and not field.zone:
        zoned = field.type.zoned or field.options.get("timezone")
        message = "names no zone. Add 'logicalTypeOptions.defaultTimezone', even for UTC."
        yield "time_zone", message, "warning" if zoned else "error"


def _meaning(field: Field) -> Iterator[_Gap]:
    if plain(field.description) in _PLACEHOLDERS:
        yield "meaning", "has no description. Say in one line what it means.", "error"
    elif plain(field.description) == plain(field.label):
        yield "meaning", "has only its name as a description. Say what it means.", "warning"


def _identity(contract: Contract, table: Table) -> Iterator[Problem]:
    if not table.key:
        message = f"{table.name} has no key. Set 'primaryKey' on the fields that identify a row."
        yield Problem(table.place, "identity", message)
        return
    scopes = [
        contract.custom,
        table.custom,
        *(f.custom for f in table.fields if f.name in table.key),
    ]
    if not any("stableids" in custom for custom in scopes):
        message = f"{table.name} does not say if its key survives a reload. Add 'stableIds'."
        yield Problem(table.place, "identity", message)
