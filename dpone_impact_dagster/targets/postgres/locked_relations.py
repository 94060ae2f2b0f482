"""The catalog's word on each table and view that this transaction has locked in order to change."""

from collections.abc import Iterable

from msgspec import Struct

from dpone_impact_dagster.model.tables import Column, TableName
from dpone_impact_dagster.targets.target import Row
from dpone_impact_dagster.targets.witness import Constraint, Relation

# It reads the catalog's tables, because functions such as pg_get_viewdef see only the present.
LOCKED_RELATIONS = """
    SELECT c.oid, nspname, relname, relkind, relfilenode, is_altered, is_written,
        (SELECT md5(ev_action::text) FROM pg_catalog.pg_rewrite
         WHERE ev_class = c.oid AND rulename = '_RETURN'),
        (SELECT json_agg(json_build_array(
             attnum, attname, format_type(atttypid, atttypmod), NOT attnotnull) ORDER BY attnum)
         FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
        (SELECT json_agg(json_build_array(kind, columns, md5(definition))) FROM (
             SELECT 'a unique key', array_remove(indkey::int2[], 0::int2),
                    concat(indexprs, indpred)
             FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid
             UNION ALL
             SELECT CASE contype WHEN 'f' THEN 'a foreign key' ELSE 'a constraint' END,
                    array_remove(conkey, 0::int2), concat(conbin, confrelid, confdeltype)
             FROM pg_catalog.pg_constraint
             WHERE conrelid = c.oid AND contype IN ('c', 'f', 'x') AND conparentid = 0
             UNION ALL
             SELECT 'a column whose domain refuses NULL', NULL, attnum::text
             FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_type t ON t.oid = atttypid
             WHERE attrelid = c.oid AND typnotnull AND typdefault IS NULL AND NOT atthasdef
             UNION ALL
             SELECT 'row security', NULL, '' WHERE relrowsecurity
             UNION ALL
             SELECT 'a publication without a replica identity', NULL, ''
             FROM pg_catalog.pg_publication_rel JOIN pg_catalog.pg_publication p ON p.oid = prpubid
             WHERE prrelid = c.oid AND (pubupdate OR pubdelete) AND relreplident IN ('d', 'n')
               AND NOT EXISTS (
                   SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisprimary)
         ) constraints (kind, columns, definition)),
        (WITH RECURSIVE above(oid, depth) AS (
             SELECT inhparent, 1 FROM pg_catalog.pg_inherits WHERE inhrelid = c.oid
             UNION ALL
             SELECT inhparent, depth + 1 FROM pg_catalog.pg_inherits JOIN above ON inhrelid = oid
         )
         SELECT json_agg(json_build_array(p.relname, s.nspname) ORDER BY depth, oid)
         FROM above JOIN pg_catalog.pg_class p USING (oid),
              LATERAL (SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = p.relnamespace) s)
    FROM (
        SELECT relation, bool_or(mode <> 'RowExclusiveLock') AS is_altered,
               bool_or(mode = 'RowExclusiveLock') AS is_written
        FROM pg_catalog.pg_locks
        WHERE pid = pg_backend_pid() AND locktype = 'relation'
          AND mode NOT IN ('AccessShareLock', 'RowShareLock')
        GROUP BY relation
    ) locks
    JOIN pg_catalog.pg_class c ON c.oid = relation
    JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
      AND nspname <> 'pg_catalog'
"""


class Locked(Struct, frozen=True, kw_only=True):
    relation: Relation
    # It is an ordinary table or a partition, and `file` is where its rows are.
    holds_rows: bool
    file: int
    # Whether the lock is one that DDL takes, and whether it is one that a write takes.
    is_altered: bool
    is_written: bool


def locked_from(rows: Iterable[Row]) -> dict[int, Locked]:
    return {oid: _locked(tuple(rest)) for oid, *rest in rows}


def _locked(row: Row) -> Locked:
    schema, name, kind, file, is_altered, is_written, query, columns, constraints, parents = row
    relation = Relation(
        name=TableName(name, schema),
        is_view=kind in ("v", "m"),
        definition=query or "",
        columns={number: Column(*column) for number, *column in columns or ()},
        constraints=frozenset(
            Constraint(what, tuple(sorted(numbers or ())), definition)
            for what, numbers, definition in constraints or ()
        ),
        parents=tuple(TableName(*parent) for parent in parents or ()),
    )
    return Locked(
        relation=relation,
        holds_rows=kind == "r",
        file=file,
        is_altered=is_altered,
        is_written=is_written,
    )
