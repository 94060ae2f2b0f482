"""Choosing the tables of a scratch copy, and putting a few of their rows in it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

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
    held, gaps = dict[TableName, int](), list[str]()
    for table in tables:
        try:
            held[table] = _count(
                source, f"SELECT 1 FROM {source.dialect.quote_table(table)} LIMIT {rows + 1}"
            )
        except SqlError as error:
            gaps.append(f"{table} has no sample rows: {error}")
    selects = (
        _meeting(source, [table for table in held if held[table] > rows], rows) if rows else {}
    )
    for table in held:
        try:
            if held[table] and rows:
                copy(table, selects.get(table) or _first(source, table, rows))
        except SqlError as error:
            gaps.append(f"{table} has no sample rows: {error}")
    return not gaps and all(count <= rows for count in held.values()), tuple(gaps)


class _Link(NamedTuple):
    child: TableName
    column: str
    parent: TableName
    key: str


def _meeting(source: Target, tables: Sequence[TableName], rows: int) -> dict[TableName, str]:
    """Samples whose joins meet: each table takes the rows that its neighbour's sample needs."""
    links, selects = _links(source, tables), dict[TableName, str]()
    quote, parents = source.dialect.quote, {link.parent for link in links}
    for start in sorted(tables, key=lambda table: table in parents):
        if start in selects:
            continue
        selects[start], reached = _first(source, start, rows), [start]
        for table in reached:
            onward = [(k.parent, k.key, k.column) for k in links if k.child == table]
            onward += [(k.child, k.column, k.key) for k in links if k.parent == table]
            for other, its, ours in onward:
                if other in selects:
                    continue
                keys = f"SELECT {quote(ours)} FROM ({selects[table]}) sampled"
                select = _first(source, other, rows, f" WHERE {quote(its)} IN ({keys})")
                # Columns that only look related can differ in type, or share no value.
                with suppress(SqlError):
                    if _count(source, select):
                        selects[other] = select
                        reached.append(other)
    return selects


def _links(source: Target, tables: Sequence[TableName]) -> list[_Link]:
    """By names alone: `customer_id` is the `id` or `customer_id` of its schema's `customers`."""
    shapes = {table: source.shape(table) for table in tables}
    columns = {t: {c.name.lower(): c.name for c in s.columns} for t, s in shapes.items() if s}
    return [
        _Link(child, column, parent, key)
        for child in columns
        for name, column in columns[child].items()
        if (noun := re.fullmatch(r"(\w+?)_(?:id|key)", name))
        for parent in columns
        if parent != child and parent.schema == child.schema and _is_table_of(noun[1], parent)
        if (key := columns[parent].get(name) or columns[parent].get("id"))
    ]


def _is_table_of(noun: str, table: TableName) -> bool:
    forms = (noun, f"{noun}s", f"{noun}es", f"{noun[:-1]}ies")
    return f"_{table.name.lower()}".endswith(tuple(f"_{form}" for form in forms))


def _first(source: Target, table: TableName, rows: int, where: str = "") -> str:
    return f"SELECT * FROM {source.dialect.quote_table(table)}{where} LIMIT {rows}"


def _count(source: Target, select: str) -> int:
    [(count,)] = source.query(f"SELECT count(*) FROM ({select}) t")
    return int(count)
