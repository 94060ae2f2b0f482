"""DuckDB's views and foreign keys. What a view reads is known only from its SQL."""

import re

from dpone_impact_dagster.model.snapshots import Dependent, Snapshot, TableRead
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.catalog import dependent_id, foreign_key, in_order, tables_from
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, Target

_OURS = f"database_name = current_database() AND schema_name <> '{LEDGER_SCHEMA}'"
# DuckDB prints a view itself, so the head has one form: CREATE VIEW name [(columns)] AS.
_VIEW = re.compile(
    r'CREATE (?:\w+ )*?VIEW (?:"[^"]*"|[^" ])+ (?P<columns>\((?:"[^"]*"|[^")])*\) )?AS '
    r"(?P<select>.*?);?\s*",
    re.DOTALL,
)


def read_snapshot(target: Target) -> Snapshot:
    [(database,)] = target.query("SELECT current_database()")
    columns = target.query(
        "SELECT schema_name, table_name, column_name FROM duckdb_columns()"
        f" WHERE NOT internal AND {_OURS} ORDER BY column_index"
    )
    views = target.query(
        f"SELECT schema_name, view_name, sql FROM duckdb_views() WHERE NOT internal AND {_OURS}"
    )
    keys = target.query(
        "SELECT schema_name, table_name, constraint_name, referenced_table, referenced_column_names"
        f" FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY' AND {_OURS}"
    )
    dependents = [_view(TableName(name, schema, database), sql) for schema, name, sql in views]
    dependents += [
        foreign_key(
            name,
            TableName(table, schema, database),
            TableRead(TableName(parent, schema, database), tuple(parent_columns)),
        )
        for schema, table, name, parent, parent_columns in keys
    ]
    return Snapshot(
        engine="duckdb", tables=tables_from(columns, database), dependents=in_order(dependents)
    )


def _view(table: TableName, sql: str) -> Dependent:
    if match := _VIEW.fullmatch(sql):
        sql = match["select"]
        if match["columns"]:
            sql = f"SELECT * FROM ({sql}) AS renamed {match['columns'].strip()}"
    return Dependent(id=dependent_id(table), node_type="view", table=table, sql=sql)
