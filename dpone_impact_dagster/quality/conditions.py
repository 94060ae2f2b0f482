"""SQL that is true of a row that breaks a check."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from dpone_impact_dagster.contracts.checks import FORMATS, Check
from dpone_impact_dagster.contracts.contract import Field, ForeignKey, Table
from dpone_impact_dagster.contracts.thresholds import as_number, value_key
from dpone_impact_dagster.dialects.types import Kind
from dpone_impact_dagster.quality.checked_table import CannotRun, CheckedTable

# Each option, with the comparison that breaks it.
_BOUNDS = {"minimum": "<", "maximum": ">", "exclusiveMinimum": "<=", "exclusiveMaximum": ">="}
_SIZES = {"minLength": "<", "maxLength": ">", "minItems": "<", "maxItems": ">"}
_NEVER = "1 = 0"


def bad_row(checked: CheckedTable, check: Check) -> str:
    names, arguments = check.columns, check.arguments
    match check.metric:
        case "nullValues":
            return any_of([f"{checked.column(name)} IS NULL" for name in names])
        case "missingValues":
            values = arguments.get("missingValues", [None, ""])
            nulls = [f"{checked.column(name)} IS NULL" for name in names]
            return any_of([*nulls, *(_among(checked, name, values) for name in names)])
        case "invalidValues":
            return any_of([part for name in names for part in _invalid(checked, name, arguments)])
        case "constraints":
            fields = filter(None, map(checked.table.field, names))
            return any_of([part for field in fields for part in _violations(checked, field)])
        case "duplicateValues":
            columns = [checked.column(name) for name in names]
            listed = ", ".join(columns)
            return (
                f"{checked.together(columns)} IN"
                f" (SELECT {listed} FROM {checked.sql} GROUP BY {listed} HAVING count(*) > 1)"
            )
        case "foreignKey":
            return _dangling(checked, arguments["key"])
    raise CannotRun(f"the metric {check.metric} is not known")


def any_of(conditions: Sequence[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or _NEVER


def all_present(columns: Sequence[str]) -> str:
    return " AND ".join(f"{column} IS NOT NULL" for column in columns)


def _invalid(checked: CheckedTable, name: str, arguments: dict[str, Any]) -> Iterator[str]:
    present = all_present([checked.column(name)])
    if "validValues" in arguments:
        yield f"{present} AND NOT ({_among(checked, name, arguments['validValues'])})"
    if "pattern" in arguments:
        yield f"NOT ({checked.dialect.matches(checked.text(name), str(arguments['pattern']))})"


def _among(checked: CheckedTable, name: str, values: Sequence[Any]) -> str:
    given = [value for value in values if value is not None]
    if checked.type(name).is_number:
        subject = checked.column(name)
        literals = [_number(checked, name, v) for v in given if as_number(v) is not None]
    else:
        subject, literals = (
            checked.text(name),
            [checked.dialect.literal(value_key(v)) for v in given],
        )
    return f"{subject} IN ({', '.join(literals)})" if literals else _NEVER


def _number(checked: CheckedTable, name: str, value: object) -> str:
    if (number := as_number(value)) is None:
        raise CannotRun(f"{value!r} is not a number, and {name} holds numbers")
    text = f"{number:f}"
    if checked.type(name).kind != Kind.FLOAT:
        return checked.dialect.decimal_literal(text)
    if checked.type(name).size == 32:
        return f"CAST({text} AS REAL)"
    return text


def _violations(checked: CheckedTable, field: Field) -> Iterator[str]:
    name, column = field.name, checked.column(field.name)
    if field.required or name in checked.table.key:
        yield f"{column} IS NULL"
    if field.enum and not field.enum_open:
        yield from _invalid(checked, name, {"validValues": list(field.enum)})
    for option, value in field.options.items():
        if option in _BOUNDS:
            yield _beyond(checked, name, _BOUNDS[option], value)
        elif option in _SIZES:
            yield f"{_size(checked, name)} {_SIZES[option]} {int(value)}"
        elif option == "pattern":
            yield from _invalid(checked, name, {"pattern": value})
        elif option == "format" and field.type.kind == Kind.TEXT and value in FORMATS:
            yield from _invalid(checked, name, {"pattern": FORMATS[value]})
        elif option == "multipleOf":
            yield _off_step(checked, name, value)
        elif option == "uniqueItems" and value:
            yield f"{_size(checked, name)} <> {checked.dialect.distinct_items(column)}"


def _beyond(checked: CheckedTable, name: str, operator: str, bound: object) -> str:
    stored = checked.type(name)
    if stored.is_number:
        return f"{checked.column(name)} {operator} {_number(checked, name, bound)}"
    if stored.kind == Kind.TIME:
        return f"{checked.column(name)} {operator} {checked.dialect.literal(str(bound))}"
    try:
        return checked.compared(name, operator, datetime.fromisoformat(str(bound)))
    except ValueError:
        raise CannotRun(f"the bound {bound!r} of {name} does not fit the column's type") from None


def _size(checked: CheckedTable, name: str) -> str:
    if checked.type(name).kind == Kind.LIST:
        return checked.dialect.list_length(checked.column(name))
    return checked.dialect.text_length(checked.text(name))


def _off_step(checked: CheckedTable, name: str, step: object) -> str:
    column, number = checked.column(name), _number(checked, name, step)
    if checked.type(name).kind == Kind.FLOAT:
        return f"abs({column} / {number} - round({column} / {number})) > 1e-6"
    return f"{column} % {number} <> 0"


def _dangling(checked: CheckedTable, key: ForeignKey) -> str:
    table = checked.contract.table(key.table) or _undescribed(checked, key.table)
    parent = checked.beside(table)
    if parent.shape is None:
        raise CannotRun(f"{parent.name} does not exist")
    own = [checked.column(name) for name in key.columns]
    theirs = [parent.column(name) for name in key.references]
    source = parent.sql
    if table is checked.table and checked.is_staging:
        listed = ", ".join(theirs)
        source = (
            f"(SELECT {listed} FROM {source} UNION ALL SELECT {listed} FROM {checked.sql}) AS a"
        )
    return f"{all_present(own)} AND {checked.dialect.absent_from(own, theirs, source)}"


def _undescribed(checked: CheckedTable, name: str) -> Table:
    """A table that the contract only refers to lies beside its own, unless its name says where."""
    schema = checked.published.schema
    located = f"{schema}.{name}" if schema and "." not in name else name
    return Table(place=(), name=located, label=name)
