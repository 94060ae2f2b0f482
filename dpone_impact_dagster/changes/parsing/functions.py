"""The function calls in a statement, and which of them are known to leave tables alone."""

from collections.abc import Iterator

from dpone_impact_dagster.changes.actions import Call
from dpone_impact_dagster.changes.parsing import built_ins
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.dialects import unquote
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.model.tables import TableName

_IN_CATALOG = built_ins.SYNTAX | built_ins.IN_CATALOG | built_ins.SINCE_VERSION_16
# Of DuckDB's functions, only some that extensions bring can write.
_DUCKDB_WRITERS = (
    *("dbgen", "dsdgen", "json_execute_serialized_sql", "postgres_query", "mysql_query"),
    *("ducklake_expire_snapshots", "ducklake_cleanup_old_files", "ducklake_delete_orphaned_files"),
)
_CTE_BODIES = (
    *("AS MATERIALIZED (", "AS NOT MATERIALIZED (", "AS ( ("),
    *(f"AS ( {word}" for word in ("SELECT", "WITH", "VALUES", "TABLE", "FROM")),
    *(f"AS ( {words}" for words in ("INSERT INTO", "UPDATE", "DELETE FROM", "MERGE INTO")),
)


def calls_in(cursor: Cursor) -> Iterator[tuple[TableName, Cursor]]:
    """Each call's name and arguments, on the engines where a function can write."""
    if cursor.engine not in ("postgres", "snowflake", "duckdb") or not cursor:
        return
    first, after_distinct = cursor.peek().start, set()
    for place in cursor.find_all("DISTINCT ON ("):
        place.take("DISTINCT ON")
        place.group()
        after_distinct.add(place.peek().start)
    for place in cursor.find_all("("):
        tokens, back = [place.peek(-1)], -2
        if tokens[0].kind not in ("word", "name") or tokens[0].start < first:
            continue
        while place.peek(back).key == ".":
            tokens.insert(0, place.peek(back - 1))
            back -= 2
        before, arguments = place.peek(back).key, place.group()
        # A table, an alias, a type or a CTE, followed by its columns or its size.
        is_name = before in ("INTO", "AS", "::", ")", "ORDINALITY") or place.sees(*_CTE_BODIES)
        if not is_name or tokens[0].start in after_distinct:
            dialect = cursor.dialect
            parts = [dialect.fold(unquote(t, dialect), quoted=t.kind == "name") for t in tokens]
            yield table_of(parts), arguments


def is_built_in(function: TableName, engine: str) -> bool:
    name = function.name
    if engine == "snowflake":
        return not name.lower().startswith("system$")
    if engine == "duckdb":
        return not (name.endswith("_execute") or name in _DUCKDB_WRITERS)
    if name in _IN_CATALOG and function.schema in ("", "pg_catalog"):
        return True
    return name in built_ins.IN_EXTENSIONS and function.schema in built_ins.EXTENSION_SCHEMAS


def call_of(routine: TableName) -> Call:
    return Call(f"it calls {routine}(), whose code is not in the statement", routine=routine)
