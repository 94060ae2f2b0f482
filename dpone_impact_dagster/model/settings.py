"""Validating what people write, with errors that name the file, the key and the nearest name."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from dpone_impact_dagster.model.changes import Risk
from dpone_impact_dagster.model.documents import BOOLEANS
from dpone_impact_dagster.model.errors import InputError
from dpone_impact_dagster.model.times import parse_duration
from dpone_impact_dagster.model.wording import suggestion

T = TypeVar("T", bound="Settings")

# By the start of the type of a pydantic error.
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "tuple": "a list",
    "dict": "a mapping",
    "model": "a mapping",
}


class Settings(BaseModel):
    """A mapping that a person wrote. An unknown key is an error, and an empty one is unset."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        for key in written:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(key, cls.model_fields)}")
        return {key: value for key, value in written.items() if value is not None}

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def one_of(*choices: object) -> BeforeValidator:
    """Take a choice in any letter case, and suggest the nearest for any other word."""
    spellings = {str(choice).lower(): choice for choice in choices}

    def chosen(written: object) -> object:
        if (word := str(written).strip().lower()) not in spellings:
            raise ValueError(f"{written!r} is not valid. {suggestion(written, spellings)}")
        return spellings[word]

    return BeforeValidator(chosen)


def _duration(text: str) -> str:
    parse_duration(text)
    return text


# For a key that takes true or false beside other values.
YES_OR_NO = BeforeValidator(lambda written: BOOLEANS.get(str(written).lower(), written))
Duration = Annotated[str, BeforeValidator(lambda written: _duration(str(written)))]
FormatVersion = Annotated[Literal[1], one_of(1)]
RiskName = Annotated[Risk, one_of(*Risk)]


def read_settings(value: object, kind: type[T], source: object, key: str = "") -> T:
    """Validate `value`, which was found at `key` of `source`."""
    try:
        return kind.model_validate(value)
    except ValidationError as invalid:
        errors = [(_key_of(error, value), error) for error in invalid.errors()]
    # Each member of a union reports its own error. The one that got furthest was meant.
    first = errors[0][0]
    place = max((at for at, _ in errors if at.startswith(first)), key=len)
    problem = _problem([error for at, error in errors if at == place])
    parts = (str(source), (key + place).lstrip("."), problem)
    raise InputError(": ".join(filter(None, parts)))


def _key_of(error: ErrorDetails, value: Any) -> str:
    """Such as `.manual.consumers[0]`, without pydantic's names for the members of a union."""
    key = ""
    for part in error["loc"]:
        is_set = isinstance(value, dict) and value.get(part) is not None
        if is_set or (isinstance(value, dict) and part in value and error["type"] != "missing"):
            key, value = f"{key}.{part}", value[part]
        elif isinstance(value, list | tuple) and isinstance(part, int):
            key, value = f"{key}[{part}]", value[part]
    return key


def _problem(errors: list[ErrorDetails]) -> str:
    expected = []
    for error in errors:
        if error["type"] == "missing":
            return f"the key {error['loc'][-1]!r} is required"
        if shape := _EXPECTED.get(error["type"].partition("_")[0]):
            expected.append(shape)
        else:
            return str(error.get("ctx", {}).get("error") or error["msg"])
    found = errors[0]["input"]
    described = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(found))
    return f"expected {' or '.join(expected)}, found {described or repr(found)}"
