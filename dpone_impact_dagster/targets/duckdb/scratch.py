"""A copy of a DuckDB file's schema that can reach no other file."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.samples import copy_samples, named_in
from dpone_impact_dagster.targets.target import Scratch, Target

_COPY = "dpone_impact_scratch"


@contextmanager
def scratch_copy(source: Target, sql: Sequence[str], sample_rows: int) -> Iterator[Scratch]:
    [(database,)] = source.query("SELECT current_database()")
    with tempfile.TemporaryDirectory(prefix="dpone-impact-") as folder:
        # dbt's SQL spells out the database, which DuckDB names after the file.
        path = str(Path(folder, f"{database}.duckdb"))
        source.execute(f"ATTACH {source.dialect.literal(path)} AS {_COPY} (READ_ONLY false)")
        try:
            quoted = source.dialect.quote(database)
            source.execute(f"COPY FROM DATABASE {quoted} TO {_COPY} (SCHEMA)")
            complete, gaps = _fill(source, database, sql, sample_rows)
        finally:
            source.execute(f"DETACH {_COPY}")
        with closing(type(source)(replace(source.connection, path=path))) as target:
            target.execute("SET enable_external_access = false")
            yield Scratch(target=target, complete=complete, gaps=gaps)


def _fill(
    source: Target, database: str, sql: Sequence[str], sample_rows: int
) -> tuple[bool, tuple[str, ...]]:
    here = "WHERE database_name = current_database()"
    views: dict[str, str] = dict(
        source.query(f"SELECT view_name, sql FROM duckdb_views() {here} AND NOT internal")
    )
    # In order of creation, so that a foreign key finds its parent filled.
    tables = source.query(
        f"SELECT table_name, schema_name FROM duckdb_tables() {here} ORDER BY table_oid"
    )
    wanted = named_in(sql, {name: "" for name, _ in tables} | views)

    def copy(table: TableName, select: str) -> None:
        name = source.dialect.quote_table(replace(table, database=_COPY))
        # Generated columns are left out of an INSERT, and only the table's own SQL shows them.
        [(definition,)] = source.query(
            f"SELECT sql FROM duckdb_tables() {here}"
            f" AND schema_name = {source.dialect.literal(table.schema)}"
            f" AND table_name = {source.dialect.literal(table.name)}"
        )
        defaults = source.query(
            f"SELECT column_name, column_default FROM duckdb_columns() {here}"
            f" AND schema_name = {source.dialect.literal(table.schema)}"
            f" AND table_name = {source.dialect.literal(table.name)} ORDER BY column_index"
        )
        stored = [
            source.dialect.quote(column)
            for column, default in defaults
            if not _is_generated(default, definition)
        ]
        source.execute(f"INSERT INTO {name} SELECT {', '.join(stored)} FROM ({select})")

    chosen = [TableName(name, schema, database) for name, schema in tables if name in wanted]
    return copy_samples(source, chosen, sample_rows, copy)


def _is_generated(default: str | None, definition: str) -> bool:
    if default is None:
        return False
    expression = default.removeprefix("CAST(").rpartition(" AS ")[0]
    return any(f"GENERATED ALWAYS AS({text})" in definition for text in (default, expression))
