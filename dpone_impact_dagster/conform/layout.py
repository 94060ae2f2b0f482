"""The columns of a conformed table, and how each version fills them."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from dpone_impact_dagster.conform import conversions
from dpone_impact_dagster.conform.column_types import Unconvertible, column_type
from dpone_impact_dagster.conform.spec import VERSION_COLUMN, Spec, Strategy, Version
from dpone_impact_dagster.conform.values import Conversion
from dpone_impact_dagster.contracts.contract import Field, plain
from dpone_impact_dagster.contracts.evolution.diff import paired
from dpone_impact_dagster.model.errors import InputError, Refusal
from dpone_impact_dagster.model.findings import Code
from dpone_impact_dagster.model.wording import suggestion

# One field through time: what it is in each version that has it, by the version's position.
_Line = dict[int, Field]


class Column(Struct, kw_only=True):
    """`since` and `until` are the positions of the versions whose own shape it has."""

    name: str
    field: Field
    line: _Line
    since: int
    until: int
    required: bool = False
    # From the raw table, for each version in which it is valid.
    fills: dict[int, Conversion] = {}
    # From the target's own columns, for the rows that it holds already.
    updates: dict[int, Conversion] = {}


class Layout(Struct, frozen=True, kw_only=True):
    spec: Spec
    columns: list[Column]
    key: list[Column]
    notes: list[str]

    @property
    def is_versioned(self) -> bool:
        return self.spec.strategy == Strategy.VERSIONED_RECORDS

    def valid_in(self, column: Column) -> list[int]:
        return sorted({self.spec.versions[i].major for i in column.fills})

    def comment(self, column: Column) -> str:
        text = " ".join(column.field.description.split())
        if not self.is_versioned:
            return text
        versions = ", ".join(map(str, self.valid_in(column)))
        return f"Valid in {VERSION_COLUMN} {versions}. {text}".strip()


def lay_out(spec: Spec) -> Layout:
    """A `Refusal` lists every field that cannot be converted, and what to declare."""
    columns, newest = list(_columns(spec)), len(spec.versions) - 1
    problems = []
    for column in columns:
        for position in range(column.until + 1):
            version = spec.versions[position]
            try:
                _fill(spec, columns, column, position)
            except Unconvertible as reason:
                problems.append(f"{column.field.name} in {version.label}: {reason}")
                break
        column.required = (
            not spec.held
            and len(column.fills) == len(spec.versions)
            and (column.field.required or column.field.name in spec.versions[-1].table.key)
        )
    for position, version in enumerate(spec.versions):
        names = [column.name for column in columns if column.until >= position]
        for name in version.expressions.keys() - set(names):
            raise InputError(
                f"{spec.source}: versions[{position}].expressions: this version fills no column "
                f"{name!r}. {suggestion(name, names)}"
            )
    if problems:
        raise Refusal(
            Code.CONFORM_UNCONVERTIBLE.finding(target=spec.target, problems=". ".join(problems))
        )
    current = {column.field.name: column for column in columns if column.until == newest}
    key = [current[name] for name in spec.versions[-1].table.key]
    # A key that some version lacks cannot tell that version's rows apart.
    key = key if all(len(column.fills) > newest for column in key) else []
    return Layout(spec=spec, columns=columns, key=key, notes=list(_notes(spec, columns, key)))


def _lines(versions: tuple[Version, ...]) -> list[_Line]:
    lines = [{0: field} for field in versions[0].table.fields]
    for position, (older, newer) in enumerate(pairwise(versions), 1):
        living = {line[position - 1].name: line for line in lines if position - 1 in line}
        for before, after in successors(older.table.fields, newer.table.fields):
            if after and before:
                living[before.name][position] = after
            elif after:
                lines.append({position: after})
    return lines


def successors(
    old: tuple[Field, ...], new: tuple[Field, ...]
) -> list[tuple[Field | None, Field | None]]:
    """As a diff pairs them, and also a removed field with the one that its `replacedBy` names."""
    pairs = paired(old, new)
    added = {after.name: after for before, after in pairs if after and not before}
    kept = [
        (before, after or added.pop(str(before.custom.get("replacedby")), None))
        for before, after in pairs
        if before
    ]
    return [*kept, *((None, field) for field in added.values())]


def _columns(spec: Spec) -> Iterator[Column]:
    lines, newest = _lines(spec.versions), len(spec.versions) - 1
    if spec.strategy != Strategy.VERSIONED_RECORDS:
        living = {line[newest].name: line for line in lines if newest in line}
        for field in spec.versions[-1].table.fields:
            line = living[field.name]
            yield Column(name=field.name, field=field, line=line, since=newest, until=newest)
        return
    found: list[Column] = []
    for position, version in enumerate(spec.versions):
        for field in version.table.fields:
            is_the_mark = field.name == version.version_column or spec.has_version_column
            if field.name.lower() == VERSION_COLUMN and is_the_mark:
                continue
            line = next(line for line in lines if line.get(position) is field)
            last = next((c for c in found if c.line is line and c.until == position - 1), None)
            if (
                last
                and last.field.name == field.name
                and conversions.holds_the_same(last.field, field)
            ):
                last.field, last.until = field, position
            else:
                name = _free_name(field.name, version, found)
                found.append(
                    Column(name=name, field=field, line=line, since=position, until=position)
                )
    yield from found


def _free_name(name: str, version: Version, columns: list[Column]) -> str:
    taken = {VERSION_COLUMN, *(column.name.lower() for column in columns)}
    full = "_".join(map(str, version.contract.version_numbers))
    for candidate in (name, f"{name}_v{version.major}", f"{name}_v{full}"):
        if candidate.lower() not in taken:
            return candidate
    raise InputError(f"{version.contract.source}: no free name is left for the column {name}")


def _fill(spec: Spec, columns: list[Column], column: Column, position: int) -> None:
    version, dialect, new = spec.versions[position], spec.dialect, column.field
    column_type(new, dialect)
    old = column.line.get(position)
    if sql := version.expressions.get(column.name):
        fill = update = conversions.overridden(sql, new, dialect)
    elif old:
        fill = update = conversions.convert(dialect.quote(old.name), old, new, dialect)
        if position < spec.held:
            home = next(c for c in columns if c.line is column.line and c.until >= position)
            update = conversions.convert(dialect.quote(home.name), old, new, dialect)
    elif "defaultvalue" in new.custom:
        fill = update = conversions.defaulted(new, dialect)
    elif spec.strategy == Strategy.NEW_DATASET and (
        new.required or new.name in spec.versions[-1].table.key
    ):
        raise Unconvertible(
            "it is required, and this version has no such field. Declare a 'defaultValue', or "
            "give it the 'id' of the field that it renames"
        )
    else:
        return
    column.fills[position] = fill
    if position < spec.held <= column.since:
        column.updates[position] = update


def _notes(spec: Spec, columns: list[Column], key: list[Column]) -> Iterator[str]:
    for position, version in enumerate(spec.versions[:-1]):
        carried = {c.line[position].name for c in columns if position in c.line}
        left = [field.name for field in version.table.fields if field.name not in carried]
        empty = [c.name for c in columns if c.until > position and position not in c.fills]
        if left:
            yield f"Left behind in {version.source}: {', '.join(left)}."
        if empty:
            yield (
                f"NULL in the rows of {version.label}: {', '.join(empty)}. If one replaces an "
                "older field, give both the same id."
            )
        for column in columns:
            old, fill = column.line.get(position), column.fills.get(position)
            if old and fill and not fill.how and _reworded(old, column.field):
                yield f"{column.name} is copied from {version.label}, which describes it otherwise."
    if not key:
        yield "No primary key holds in every version, so new rows cannot be loaded later."


def _reworded(old: Field, new: Field) -> bool:
    vouched = "meaningversion" in old.custom and "meaningversion" in new.custom
    words = plain(old.description), plain(new.description)
    return all(words) and words[0] != words[1] and not vouched
