"""All that a database holds, in a form that can be compared."""

from dpone_impact_dagster.targets import SqlError

_POSTGRES = [
    "SELECT schemaname, indexname, indexdef FROM pg_indexes WHERE schemaname !~ '^(pg_|dpone_)'",
    "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid",
    "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint"
    " WHERE connamespace::regnamespace::text !~ '^(pg_|dpone_|information_)'",
    "SELECT table_name, column_name, column_default FROM information_schema.columns"
    " WHERE table_schema !~ '^(pg_|dpone_|information_)'",
    "SELECT enumtypid::regtype::text, enumlabel, enumsortorder FROM pg_enum",
    "SELECT relname, reloptions, relrowsecurity, description FROM pg_class c"
    " LEFT JOIN pg_description ON objoid = c.oid"
    " WHERE relnamespace::regnamespace::text !~ '^(pg_|dpone_|information_)'",
]
_DEFINITIONS = {
    "postgres": _POSTGRES,
    "duckdb": [
        "SELECT sql FROM duckdb_tables() WHERE schema_name <> 'dpone_impact'",
        "SELECT sql FROM duckdb_indexes()",
        "SELECT table_name, column_name, comment FROM duckdb_columns() WHERE comment IS NOT NULL",
    ],
    "clickhouse": [
        "SELECT create_table_query FROM system.tables WHERE NOT startsWith(name, '.')"
        " AND lower(database) NOT IN ('system', 'information_schema', 'dpone_impact')"
    ],
}


def state_of(database, *, ledger=False):
    with database.open() as target:
        snapshot = target.snapshot()
        tables = [read.table for read in snapshot.tables]
        tables += [target.ledger_table()] if ledger else []
        return {
            "definitions": [
                sorted(map(repr, target.query(q))) for q in _DEFINITIONS[database.engine]
            ],
            "dependents": snapshot.dependents and [(d.id, d.sql) for d in snapshot.dependents],
            **{".".join(table.parts[-2:]): contents_of(target, table) for table in tables},
        }


def contents_of(target, table):
    try:
        shape = target.shape(table)
        columns = shape and [target.dialect.quote(column.name) for column in shape.columns]
        name = target.dialect.quote_table(table)
        return shape and (
            shape,
            target.query(f"SELECT count(*), sum({target.row_hash(columns)}) FROM {name}"),
        )
    except SqlError:  # a view that was broken, or one never filled
        return "unreadable"
