"""A data contract, reduced to what it promises. Different spellings of a promise read the same."""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec import Struct

from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.dialects.types import ValueType
from dpone_impact_dagster.model.tables import TableName

# The keys and list positions that lead to a value of the document.
Place = tuple[str | int, ...]
# `customProperties`, keyed by `plain(name)`.
Custom = dict[str, Any]

LIST_ITEM = "[]"
UTC = "UTC"
# The severities of a rule whose breach only warns.
ADVISORY = ("info", "warn", "warning", "low")
_UTC_NAMES = {"utc", "uct", "z", "zulu", "universal", "gmt", "gmt0", "+00:00", "utc+0"}


def plain(word: object) -> str:
    """`breachAction`, `breach_action` and `Breach action` are one word."""
    return re.sub(r"[\W_]+", "", str(word)).lower()


def zone_name(written: object) -> str:
    name = str(written).strip()
    return UTC if name.lower().removeprefix("etc/") in _UTC_NAMES else name


class Threshold(Struct, frozen=True):
    """An ODCS operator, such as `mustBeBetween`, and its operand."""

    operator: str
    value: Any

    def __str__(self) -> str:
        return f"{self.operator} {self.value}"


class Rule(Struct, frozen=True, kw_only=True):
    """An entry of `quality`."""

    place: Place
    type: str
    name: str = ""
    metric: str = ""
    arguments: dict[str, Any] = {}
    query: str = ""
    engine: str = ""
    implementation: Any = None
    threshold: Threshold | None = None
    percent: bool = False
    dimension: str = ""
    severity: str = ""
    custom: Custom = {}


class Field(Struct, frozen=True, kw_only=True):
    """A column, or a part of one. `name` is the physical name, and `label` the contract's own."""

    place: Place
    name: str
    label: str
    type: ValueType
    id: str = ""
    description: str = ""
    logical_type: str = ""
    physical_type: str = ""
    options: dict[str, Any] = {}
    zone: str | None = None
    required: bool = False
    unique: bool = False
    # From `enum` and `validValues` together. None allows any value.
    allowed: tuple[Any, ...] | None = None
    enum: dict[str, str] = {}
    deprecated: bool = False
    classification: str = ""
    derivation: str = ""
    children: tuple["Field", ...] = ()
    rules: tuple[Rule, ...] = ()
    custom: Custom = {}

    @property
    def enum_open(self) -> bool:
        return is_yes(self.custom.get("enumopen"))

    def is_zoned(self, dialect: Dialect) -> bool:
        """Whether a value is an instant, and not a time on the clock of the field's zone."""
        flag = self.options.get("timezone")
        if flag is not None and (dialect.times_are_instants or not self.physical_type):
            return bool(flag)
        if dialect.times_are_instants and self.type.zone and zone_name(self.type.zone) == UTC:
            # A UTC column is how it keeps another zone's clock.
            return self.zone in (None, UTC)
        return self.type.zoned

    @property
    def is_utc_in_any_type(self) -> bool:
        """It leaves its type open, and in UTC a time means the same with a zone and without."""
        return self.zone == UTC and not self.physical_type

    @property
    def spells_out_items(self) -> bool:
        """Whether a list's physical type has that of its items, as `Array(String)` does."""
        return self.physical_type.endswith(("]", ")", ">"))

    @property
    def item(self) -> "Field | None":
        return next((child for child in self.children if child.name == LIST_ITEM), None)


class ForeignKey(Struct, frozen=True, kw_only=True):
    """`external` names the file that holds the other table, when it is not in this contract."""

    columns: tuple[str, ...]
    table: str
    references: tuple[str, ...]
    external: str = ""
    custom: Custom = {}

    def __str__(self) -> str:
        other = f"{self.external}#{self.table}" if self.external else self.table
        return f"({', '.join(self.columns)}) references {other} ({', '.join(self.references)})"


class ServiceLevel(Struct, frozen=True, kw_only=True):
    """One entry of `slaProperties` for one element. `name` is `plain(property)`."""

    place: Place
    name: str
    value: Any
    unit: str = ""
    element: str = ""
    # What `element` names, where the contract has it.
    table: str = ""
    column: str = ""
    custom: Custom = {}


class Table(Struct, frozen=True, kw_only=True):
    place: Place
    name: str
    label: str
    id: str = ""
    physical_type: str = ""
    description: str = ""
    grain: str = ""
    deprecated: bool = False
    fields: tuple[Field, ...] = ()
    key: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    sort_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    rules: tuple[Rule, ...] = ()
    custom: Custom = {}

    def field(self, word: str) -> Field | None:
        return find(self.fields, word)


class Server(Struct, frozen=True, kw_only=True):
    name: str
    engine: str
    environment: str = ""
    database: str = ""
    schema: str = ""


class Contract(Struct, frozen=True, kw_only=True):
    """`document` is the whole file as data, and `source` its path, for messages."""

    source: str
    id: str
    version: str
    name: str = ""
    status: str = ""
    owner: str | None = None
    tables: tuple[Table, ...] = ()
    servers: tuple[Server, ...] = ()
    service_levels: tuple[ServiceLevel, ...] = ()
    # From the custom property `consumers`.
    consumers: tuple[str, ...] = ()
    custom: Custom = {}
    document: dict[str, Any] = {}

    @property
    def version_numbers(self) -> tuple[int, ...]:
        """What versions sort by: `v1.10.0` is (1, 10, 0)."""
        return tuple(int(number) for number in re.findall(r"\d{1,18}", self.version))

    @property
    def is_draft(self) -> bool:
        return self.status in ("draft", "proposed")

    @property
    def major(self) -> int | None:
        return next(iter(self.version_numbers), None)

    def table(self, word: str) -> Table | None:
        return find(self.tables, word)

    def location(self, table: Table, engine: str = "", environment: str = "") -> TableName:
        """Where `servers` put the table. A part that they disagree on is left unknown."""
        servers = [s for s in self.servers if engine in ("", s.engine)]
        servers = [s for s in servers if environment in (s.environment, s.name)] or servers
        *outer, name = split_name(table.name) or [table.name]
        if outer:
            return table_of([*outer, name])
        return TableName(
            name, _agreed({s.schema for s in servers}), _agreed({s.database for s in servers})
        )


T = TypeVar("T", Field, Table)


def find(items: tuple[T, ...], word: str) -> T | None:
    """By physical name, label or id; letter case counts only to break a tie."""
    for spelt in (str, str.casefold):
        for attribute in ("name", "label", "id"):
            for item in items:
                if word and spelt(getattr(item, attribute)) == spelt(word):
                    return item
    return None


def walk(fields: tuple[Field, ...], parent: str = "") -> Iterator[tuple[str, Field]]:
    """Every field with its path, such as `lines[].sku`."""
    for field in fields:
        path = child_path(parent, field.name)
        yield path, field
        yield from walk(field.children, path)


def child_path(parent: str, name: str) -> str:
    return parent + name if not parent or name == LIST_ITEM else f"{parent}.{name}"


def is_yes(value: object) -> bool:
    return plain(value) in ("true", "yes", "on", "open")


def listed(value: Any) -> list[Any]:
    """A list as it is, and text split at its commas."""
    if isinstance(value, str):
        return [part.strip() for part in re.split(r",(?![^()]*\))", value) if part.strip()]
    return value if isinstance(value, list) else [] if value is None else [value]


def _agreed(names: set[str]) -> str:
    return min(names) if len({name.casefold() for name in names}) == 1 else ""
