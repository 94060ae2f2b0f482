"""DuckDB's views, keys, indexes and macros. What a view reads is known only from its SQL."""

import re
from itertools import starmap

from dpone_impact_dagster.model.snapshots import (
    COMPLETE,
    Dependent,
    ForeignKey,
    Index,
    Relation,
    Routine,
    Snapshot,
    TableRead,
)
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.catalog import (
    columns_from,
    dependent_id,
    foreign_key,
    in_order,
    size,
    tables_from,
)
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, Target

_OURS = f"database_name = current_database() AND schema_name <> '{LEDGER_SCHEMA}'"
# DuckDB prints a view itself, so the head has one form: CREATE VIEW name [(columns)] AS.
_VIEW = re.compile(
    r'CREATE (?:\w+ )*?VIEW (?:"[^"]*"|[^" ])+ (?P<columns>\((?:"[^"]*"|[^")])*\) )?AS '
    r"(?P<select>.*?);?\s*",
    re.DOTALL,
)
_COLUMNS = f"""
    SELECT schema_name, table_name, column_name, data_type, is_nullable FROM duckdb_columns()
    WHERE NOT internal AND {_OURS} ORDER BY column_index
"""
_VIEWS = f"SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal AND {_OURS}"
_SIZES = f"""
    SELECT schema_name, table_name, estimated_size FROM duckdb_tables() WHERE {_OURS} ORDER BY ALL
"""
_FOREIGN_KEYS = f"""
    SELECT schema_name, table_name, constraint_name, constraint_column_names,
           referenced_table, referenced_column_names
    FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY' AND {_OURS} ORDER BY ALL
"""
_INDEXES = f"""
    SELECT schema_name, table_name, index_name, []::VARCHAR[], is_unique, false
    FROM duckdb_indexes() WHERE {_OURS}
    UNION ALL
    SELECT schema_name, table_name, constraint_name, constraint_column_names, true,
           constraint_type = 'PRIMARY KEY'
    FROM duckdb_constraints() WHERE constraint_type IN ('PRIMARY KEY', 'UNIQUE') AND {_OURS}
    ORDER BY ALL
"""
_MACROS = f"""
    SELECT schema_name, function_name, parameters, macro_definition FROM duckdb_functions()
    WHERE NOT internal AND macro_definition IS NOT NULL AND {_OURS} ORDER BY ALL
"""


def read_snapshot(target: Target) -> Snapshot:
    [(database,)] = target.query("SELECT current_database()")

    def named(schema: str, name: str) -> TableName:
        return TableName(name, schema, database)

    columns = columns_from(target.query(_COLUMNS), database)
    views = {named(schema, name): sql for schema, name, sql in target.query(_VIEWS)}
    keys = tuple(
        ForeignKey(
            name=name,
            table=named(schema, table),
            columns=tuple(own),
            references=TableRead(named(schema, parent), tuple(theirs)),
        )
        for schema, table, name, own, parent, theirs in target.query(_FOREIGN_KEYS)
    )
    return Snapshot(
        schema_version=COMPLETE,
        engine="duckdb",
        tables=tables_from(columns),
        dependents=in_order([*starmap(_view, views.items()), *map(foreign_key, keys)]),
        relations=tuple(
            Relation(table=table, kind="view" if table in views else "table", columns=own)
            for table, own in columns.items()
        ),
        sizes=tuple(
            size(named(schema, table), rows, None) for schema, table, rows in target.query(_SIZES)
        ),
        indexes=tuple(
            Index(
                name=name,
                table=named(schema, table),
                columns=tuple(own),
                unique=unique,
                primary=primary,
            )
            for schema, table, name, own, unique, primary in target.query(_INDEXES)
        ),
        foreign_keys=keys,
        routines=tuple(
            Routine(
                name=named(schema, name),
                arguments=", ".join(parameters),
                body=body,
                parameters=tuple(parameters),
            )
            for schema, name, parameters, body in target.query(_MACROS)
        ),
    )


def _view(table: TableName, sql: str) -> Dependent:
    if match := _VIEW.fullmatch(sql):
        sql = match["select"]
        if match["columns"]:
            sql = f"SELECT * FROM ({sql}) AS renamed {match['columns'].strip()}"
    return Dependent(id=dependent_id(table), node_type="view", table=table, sql=sql)
