"""Choosing the tables of a scratch copy, and putting a few of their rows in it."""

import re
from collections.abc import Callable, Iterable, Mapping

from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.errors import SqlError
from dpone_impact_dagster.targets.target import Target


def named_in(sql: Iterable[str], definitions: Mapping[str, str]) -> set[str]:
    """The names that the SQL mentions, itself or through definitions. It errs towards more."""
    found: set[str] = set()
    text = "\n".join(sql)
    while text:
        words = set(re.findall(r"\w+", text.casefold()))
        new = [
            name
            for name in definitions.keys() - found
            if words.issuperset(re.findall(r"\w+", name.casefold()))
        ]
        found.update(new)
        text = "\n".join(definitions[name] for name in new)
    return found


def copy_samples(
    source: Target, tables: Iterable[TableName], rows: int, copy: Callable[[TableName, str], None]
) -> tuple[bool, tuple[str, ...]]:
    """Call `copy` with each table and its sample's SELECT. Returns (all rows were copied, gaps)."""
    complete, gaps = True, []
    for table in tables:
        name = source.dialect.quote_table(table)
        try:
            [(held,)] = source.query(
                f"SELECT count(*) FROM (SELECT 1 FROM {name} LIMIT {rows + 1}) t"
            )
            complete &= held <= rows
            if held and rows:
                copy(table, f"SELECT * FROM {name} LIMIT {rows}")
        except SqlError as error:
            complete = False
            gaps.append(f"{table} has no sample rows: {error}")
    return complete, tuple(gaps)
