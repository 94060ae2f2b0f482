"""SQL that is true of a row that breaks a check."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from dpone_impact_dagster.contracts.contract import Field, ForeignKey, Table
from dpone_impact_dagster.contracts.thresholds import as_number, value_key
from dpone_impact_dagster.dialects.value_types import Kind
from dpone_impact_dagster.quality.checked_table import CannotRun, Site
from dpone_impact_dagster.quality.checks import FORMATS, Check

# Each option, with the comparison that breaks it.
_BOUNDS = {"minimum": "<", "maximum": ">", "exclusiveMinimum": "<=", "exclusiveMaximum": ">="}
_SIZES = {"minLength": "<", "maxLength": ">", "minItems": "<", "maxItems": ">"}
_NEVER = "1 = 0"


def bad_row(site: Site, check: Check) -> str:
    names, arguments = check.columns, check.arguments
    match check.metric:
        case "nullValues":
            return any_of([f"{site.column(name)} IS NULL" for name in names])
        case "missingValues":
            values = arguments.get("missingValues", [None, ""])
            nulls = [f"{site.column(name)} IS NULL" for name in names]
            return any_of([*nulls, *(_among(site, name, values) for name in names)])
        case "invalidValues":
            return any_of([part for name in names for part in _invalid(site, name, arguments)])
        case "constraints":
            fields = filter(None, map(site.table.field, names))
            return any_of([part for field in fields for part in _violations(site, field)])
        case "duplicateValues":
            columns = [site.column(name) for name in names]
            listed = ", ".join(columns)
            return (
                f"{site.together(columns)} IN"
                f" (SELECT {listed} FROM {site.sql} GROUP BY {listed} HAVING count(*) > 1)"
            )
        case "foreignKey":
            return _dangling(site, arguments["key"])
    raise CannotRun(f"the metric {check.metric} is not known")


def any_of(conditions: Sequence[str]) -> str:
    return " OR ".join(f"({condition})" for condition in conditions) or _NEVER


def all_present(columns: Sequence[str]) -> str:
    return " AND ".join(f"{column} IS NOT NULL" for column in columns)


def _invalid(site: Site, name: str, arguments: dict[str, Any]) -> Iterator[str]:
    present = all_present([site.column(name)])
    if "validValues" in arguments:
        yield f"{present} AND NOT ({_among(site, name, arguments['validValues'])})"
    if "pattern" in arguments:
        yield f"NOT ({_matches(site, name, str(arguments['pattern']))})"


def _among(site: Site, name: str, values: Sequence[Any]) -> str:
    given = [value for value in values if value is not None]
    if site.type(name).is_number:
        subject = site.column(name)
        literals = [_number(site, name, v) for v in given if as_number(v) is not None]
    else:
        subject, literals = site.text(name), [site.dialect.literal(value_key(v)) for v in given]
    return f"{subject} IN ({', '.join(literals)})" if literals else _NEVER


def _matches(site: Site, name: str, pattern: str) -> str:
    text, literal = site.text(name), site.dialect.literal(pattern)
    if site.dialect.engine == "postgres":
        return f"{text} ~ {literal}"
    return f"{'match' if site.clickhouse else 'regexp_matches'}({text}, {literal})"


def _number(site: Site, name: str, value: object) -> str:
    if (number := as_number(value)) is None:
        raise CannotRun(f"{value!r} is not a number, and {name} holds numbers")
    text = f"{number:f}"
    if site.clickhouse and "." in text and site.type(name).kind != Kind.FLOAT:
        # There a literal with a point is a float, and would not equal the decimal that it spells.
        return f"toDecimal128('{text}', {len(text.partition('.')[2])})"
    if site.type(name).kind == Kind.FLOAT and site.type(name).size == 32:
        return f"CAST({text} AS REAL)"
    return text


def _violations(site: Site, field: Field) -> Iterator[str]:
    name, column = field.name, site.column(field.name)
    if field.required or name in site.table.key:
        yield f"{column} IS NULL"
    if field.enum and not field.enum_open:
        yield from _invalid(site, name, {"validValues": list(field.enum)})
    for option, value in field.options.items():
        if option in _BOUNDS:
            yield _beyond(site, name, _BOUNDS[option], value)
        elif option in _SIZES:
            yield f"{_size(site, name)} {_SIZES[option]} {int(value)}"
        elif option == "pattern":
            yield from _invalid(site, name, {"pattern": value})
        elif option == "format" and field.type.kind == Kind.TEXT and value in FORMATS:
            yield from _invalid(site, name, {"pattern": FORMATS[value]})
        elif option == "multipleOf":
            yield _off_step(site, name, value)
        elif option == "uniqueItems" and value:
            yield f"{_size(site, name)} <> {_distinct_items(site, column)}"


def _beyond(site: Site, name: str, operator: str, bound: object) -> str:
    stored = site.type(name)
    if stored.is_number:
        return f"{site.column(name)} {operator} {_number(site, name, bound)}"
    if stored.kind == Kind.TIME:
        return f"{site.column(name)} {operator} {site.dialect.literal(str(bound))}"
    try:
        return site.compared(name, operator, datetime.fromisoformat(str(bound)))
    except ValueError:
        raise CannotRun(f"the bound {bound!r} of {name} does not fit the column's type") from None


def _size(site: Site, name: str) -> str:
    if site.type(name).kind != Kind.LIST:
        return f"{'lengthUTF8' if site.clickhouse else 'length'}({site.text(name)})"
    return (
        f"{'cardinality' if site.dialect.engine == 'postgres' else 'length'}({site.column(name)})"
    )


def _distinct_items(site: Site, column: str) -> str:
    if site.dialect.engine == "postgres":
        return f"(SELECT count(DISTINCT item) FROM unnest({column}) AS item)"
    return f"length({'arrayDistinct' if site.clickhouse else 'list_distinct'}({column}))"


def _off_step(site: Site, name: str, step: object) -> str:
    column, number = site.column(name), _number(site, name, step)
    if site.type(name).kind == Kind.FLOAT:
        return f"abs({column} / {number} - round({column} / {number})) > 1e-6"
    return f"{column} % {number} <> 0"


def _dangling(site: Site, key: ForeignKey) -> str:
    table = site.contract.table(key.table) or _undescribed(site, key.table)
    parent = site.beside(table)
    if parent.shape is None:
        raise CannotRun(f"{parent.name} does not exist")
    own = [site.column(name) for name in key.columns]
    theirs = [parent.column(name) for name in key.references]
    source = parent.sql
    if table is site.table and site.is_staging:
        listed = ", ".join(theirs)
        source = f"(SELECT {listed} FROM {source} UNION ALL SELECT {listed} FROM {site.sql}) AS a"
    return f"{all_present(own)} AND {absent_from(site.dialect.engine, own, theirs, source)}"


def _undescribed(site: Site, name: str) -> Table:
    """A table that the contract only refers to lies beside its own, unless its name says where."""
    schema = site.published.schema
    located = f"{schema}.{name}" if schema and "." not in name else name
    return Table(place=(), name=located, label=name)


def absent_from(engine: str, values: Sequence[str], columns: Sequence[str], source: str) -> str:
    """An anti-join. `values` may name columns that `source` has too."""
    if engine == "clickhouse":
        return (
            f"({', '.join(values)}) NOT IN"
            f" (SELECT {', '.join(columns)} FROM {source} WHERE {all_present(columns)})"
        )
    renamed = ", ".join(f"{column} AS known_key_{i}" for i, column in enumerate(columns, 1))
    equal = " AND ".join(f"known_key_{i} = {value}" for i, value in enumerate(values, 1))
    return f"NOT EXISTS (SELECT 1 FROM (SELECT {renamed} FROM {source}) AS known WHERE {equal})"
