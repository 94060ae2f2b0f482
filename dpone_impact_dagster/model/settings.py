"""Turning a mapping that a person wrote into a frozen type, with errors that name the key."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from dpone_impact_dagster.model.errors import InputError

T = TypeVar("T")

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SHAPES: dict[type[inspect.Type], tuple[str, tuple[type, ...]]] = {
    inspect.NoneType: ("nothing", (type(None),)),
    inspect.BoolType: ("true or false", (bool,)),
    inspect.IntType: ("a whole number", (int,)),
    inspect.FloatType: ("a number", (int, float)),
    inspect.StrType: ("text", (str,)),
    inspect.EnumType: ("text", (str,)),
    inspect.VarTupleType: ("a list", (list, tuple)),
    inspect.DictType: ("a mapping", (dict,)),
    inspect.StructType: ("a mapping", (dict,)),
}
_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


def read_settings(value: object, kind: type[T], source: object, key: str = "") -> T:
    """Convert `value`, found at `key` of `source`. Unknown keys are errors, empty ones unset."""
    try:
        return msgspec.convert(_checked(value, _type_info(kind), key), kind)
    except _Mistake as mistake:
        raise InputError(f"{source}: {mistake}") from None
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        place = (key + where.rstrip("`")).lstrip(".")
        raise InputError(f"{source}: {place + ': ' if place else ''}{problem}") from None


def suggestion(word: object, valid: Iterable[str]) -> str:
    valid = list(valid)
    if nearest := get_close_matches(str(word).lower(), valid, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Expected one of: {', '.join(valid) or '(none is defined)'}."


class _Mistake(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)


def _checked(value: Any, kind: inspect.Type, key: str) -> Any:
    match kind:
        case inspect.Metadata():
            return _checked(value, kind.type, key)
        case inspect.UnionType():
            return _checked(value, _member_for(value, kind.types, key), key)
        case inspect.StructType() if isinstance(value, dict):
            return _fields(value, kind, key)
        case inspect.DictType() if isinstance(value, dict):
            return {str(k): _checked(v, kind.value_type, f"{key}.{k}") for k, v in value.items()}
        case inspect.VarTupleType() if isinstance(value, list | tuple):
            return [_checked(v, kind.item_type, f"{key}[{i}]") for i, v in enumerate(value)]
        case inspect.EnumType():
            return _choice(value, [member.value for member in kind.cls], key)
        case inspect.LiteralType():
            return _choice(value, kind.values, key)
        case inspect.BoolType() if str(value).lower() in BOOLEANS:
            return BOOLEANS[str(value).lower()]
        case inspect.StrType() if isinstance(value, int | float) and not isinstance(value, bool):
            return str(value)
        case inspect.IntType() if isinstance(value, str) and value.strip().isdecimal():
            return int(value)
        case inspect.FloatType() if isinstance(value, float):
            return float(value)
    if not _fits(value, kind):
        raise _Mistake(key, f"expected {_SHAPES[type(kind)][0]}, found {_described(value)}")
    return value


def _fields(value: dict[Any, Any], kind: inspect.StructType, key: str) -> dict[str, Any]:
    fields = {field.encode_name: field for field in kind.fields}
    for name in value.keys() - fields.keys():
        raise _Mistake(key, f"unknown key {name!r}. {suggestion(name, fields)}")
    for name, field in fields.items():
        if field.required and value.get(name) is None:
            raise _Mistake(key, f"the key {name!r} is required")
    return {
        name: _checked(item, fields[name].type, f"{key}.{name}".lstrip("."))
        for name, item in value.items()
        if item is not None
    }


def _choice(value: object, choices: Iterable[Any], key: str) -> Any:
    spellings = {str(choice).lower(): choice for choice in choices}
    try:
        return spellings[str(value).strip().lower()]
    except KeyError:
        raise _Mistake(key, f"{value!r} is not valid. {suggestion(value, spellings)}") from None


def _member_for(value: object, members: Iterable[inspect.Type], key: str) -> inspect.Type:
    members = [m.type if isinstance(m, inspect.Metadata) else m for m in members]
    if str(value).lower() in BOOLEANS and inspect.BoolType() in members:
        return inspect.BoolType()
    given = [m for m in members if not isinstance(m, inspect.NoneType)]
    if value is not None and len(given) == 1:
        return given[0]
    for member in members:
        if _fits(value, member):
            return member
    expected = " or ".join(_SHAPES[type(member)][0] for member in given)
    raise _Mistake(key, f"expected {expected}, found {_described(value)}")


def _fits(value: object, kind: inspect.Type) -> bool:
    return type(kind) not in _SHAPES or isinstance(value, _SHAPES[type(kind)][1])


def _described(value: object) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "nothing" if value is None else repr(value)
