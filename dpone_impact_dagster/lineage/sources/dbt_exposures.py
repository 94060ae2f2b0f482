"""What an exposure reads: all of each parent, unless its `meta.dpone_impact` says less."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Query, Reach, Read
from dpone_impact_dagster.lineage.sources.manual import named_read

_KEY = "dpone_impact"
_NO_COLUMNS = f"an exposure names no columns; give its `columns` or `sql` under meta.{_KEY}"


class _Declared(msgspec.Struct, forbid_unknown_fields=True):
    # By the name of a model, or of a source's table.
    columns: dict[str, tuple[str, ...]] = {}
    sql: str = ""


class Exposure(NamedTuple):
    reads: list[Read]
    query: Query | None
    caveat: str


def exposure(metas: list[Any], parents: Mapping[Name, str], engine: str) -> Exposure:
    """`parents` has each one's name in dbt. One that the declaration leaves out is read whole."""
    written = next((m[_KEY] for m in metas if isinstance(m, dict) and _KEY in m), None)
    try:
        declared, caveat = msgspec.convert(written or {}, _Declared), _NO_COLUMNS
    except msgspec.ValidationError as error:
        declared, caveat = _Declared(), f"an exposure's meta.{_KEY} cannot be read; {error}"
    reads = []
    for table, name in parents.items():
        columns = declared.columns.get(name, ())
        if _is_named(table, declared.sql):
            reads.append(named_read(table, columns, Reach.AS_ITS_SQL_SAYS))
        else:
            reads.append(named_read(table, columns) if columns else Read(table, Reach.WHOLE))
    query = Query(sql=declared.sql, engine=engine) if declared.sql.strip() else None
    is_coarse = any(read.reach in (Reach.WHOLE, Reach.NAMES_ALL) for read in reads)
    return Exposure(reads, query, caveat if is_coarse else "")


def _is_named(table: Name, sql: str) -> bool:
    """SQL that reads its namesake in another schema says nothing of this table."""
    if not sql:
        return False
    database, schema, name = map(re.escape, (table.database, table.schema, table.table))
    pattern = rf"(?i)\b(?:from|join)\s+(?:(?:{database}\.)?{schema}\.)?{name}(?![\w.])"
    return bool(re.search(pattern, re.sub(r'["`]|--.*', "", sql)))
