"""PostgreSQL's views, materialized views and foreign keys."""

from dpone_impact_dagster.model.snapshots import Dependent, Snapshot, TableRead
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.catalog import dependent_id, foreign_key, in_order, tables_from
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, Target

RELATIONS = f"""
    SELECT c.oid, nspname, relname, relkind, pg_get_userbyid(relowner) AS owner
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_'
      AND nspname NOT IN ('information_schema', '{LEDGER_SCHEMA}')
"""
_COLUMNS = f"""
    SELECT nspname, relname, attname FROM ({RELATIONS}) r JOIN pg_attribute ON attrelid = r.oid
    WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_VIEWS = f"""
    SELECT nspname, relname, relkind = 'm', owner, pg_get_viewdef(oid) FROM ({RELATIONS}) r
    WHERE relkind IN ('v', 'm')
"""
_FOREIGN_KEYS = f"""
    WITH r AS ({RELATIONS})
    SELECT conname, child.nspname, child.relname, child.owner, parent.nspname, parent.relname,
           ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = confrelid AND attnum = ANY (confkey) ORDER BY attnum)
    FROM pg_constraint JOIN r child ON child.oid = conrelid JOIN r parent ON parent.oid = confrelid
    WHERE contype = 'f' AND conparentid = 0
"""


def read_snapshot(target: Target) -> Snapshot:
    with target.transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
        # With no search path, a view's SQL spells out the schema of every table.
        target.execute("SET LOCAL search_path = pg_catalog")
        [(database,)] = target.query("SELECT current_database()")
        columns, views, keys = map(target.query, (_COLUMNS, _VIEWS, _FOREIGN_KEYS))
    dependents = [
        Dependent(
            id=dependent_id(TableName(name, schema)),
            node_type="materialized_view" if materialized else "view",
            owner=owner,
            table=TableName(name, schema, database),
            sql=sql.strip().removesuffix(";"),
        )
        for schema, name, materialized, owner, sql in views
    ]
    dependents += [
        foreign_key(
            name,
            TableName(table, schema, database),
            TableRead(TableName(parent, parent_schema, database), tuple(parent_columns)),
            owner,
        )
        for name, schema, table, owner, parent_schema, parent, parent_columns in keys
    ]
    return Snapshot(
        engine="postgres", tables=tables_from(columns, database), dependents=in_order(dependents)
    )
