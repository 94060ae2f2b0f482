"""The queries that read PostgreSQL's catalog. Each names a table by its oid."""

from dpone_impact_dagster.targets.target import LEDGER_SCHEMA

_OURS = f"nspname !~ '^pg_' AND nspname NOT IN ('information_schema', '{LEDGER_SCHEMA}')"


def _names(table: str, numbers: str) -> str:
    return f"""ARRAY(SELECT attname::text FROM pg_attribute
        WHERE attrelid = {table} AND attnum > 0 AND attnum = ANY ({numbers}) ORDER BY attnum)"""


RELATIONS = f"""
    SELECT c.oid, nspname, relname, relkind, pg_get_userbyid(relowner) AS owner
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND {_OURS}
"""
_OIDS = f"(SELECT oid FROM ({RELATIONS}) r)"

COLUMNS = f"""
    SELECT nspname, relname, attname, format_type(atttypid, atttypmod), NOT attnotnull
    FROM ({RELATIONS}) r JOIN pg_attribute ON attrelid = r.oid
    WHERE attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
VIEWS = f"SELECT oid, relkind, pg_get_viewdef(oid) FROM ({RELATIONS}) r WHERE relkind IN ('v', 'm')"
TRAITS = f"""
    SELECT oid, relkind, relreplident,
           ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno)
    FROM pg_class c WHERE oid IN {_OIDS}
"""
CALLS = f"""
    SELECT DISTINCT part.relation, nspname, proname
    FROM (SELECT 'pg_attrdef'::regclass AS class, oid, adrelid AS relation FROM pg_attrdef
          UNION ALL SELECT 'pg_constraint'::regclass, oid, conrelid FROM pg_constraint
          UNION ALL SELECT 'pg_class'::regclass, indexrelid, indrelid FROM pg_index
          UNION ALL SELECT 'pg_class'::regclass, oid, oid FROM pg_class) part
    JOIN pg_depend ON classid = part.class AND objid = part.oid AND refclassid = 'pg_proc'::regclass
    JOIN pg_proc p ON p.oid = refobjid JOIN pg_namespace n ON n.oid = pronamespace
    WHERE part.relation IN {_OIDS} ORDER BY nspname, proname
"""
# pg_table_size waits for an exclusive lock, so a locked table gets the planner's figure.
SIZES = f"""
    WITH RECURSIVE family AS (
        SELECT oid AS head, oid AS member FROM ({RELATIONS}) r WHERE relkind IN ('r', 'p', 'm')
        UNION SELECT head, inhrelid FROM family JOIN pg_inherits ON inhparent = member
    ), locked AS (SELECT relation FROM pg_locks WHERE mode = 'AccessExclusiveLock')
    SELECT head,
           sum(CASE WHEN reltuples > 0 THEN reltuples ELSE pg_stat_get_live_tuples(oid) END)
               FILTER (WHERE relkind <> 'p')::float8,
           sum(CASE WHEN oid IN (SELECT relation FROM locked)
               THEN relpages * current_setting('block_size')::int8
               ELSE pg_table_size(oid) END)::float8
    FROM family JOIN pg_class ON oid = member GROUP BY head
"""
_INDEXED = """indkey::int2[] || ARRAY(SELECT refobjsubid::int2 FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid)"""
INDEXES = f"""
    SELECT indrelid, relname, {_names("indrelid", _INDEXED)},
           indisunique OR indisexclusion, indisprimary, indisreplident
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid IN {_OIDS} ORDER BY relname
"""
FOREIGN_KEYS = f"""
    SELECT conrelid, conname, {_names("conrelid", "conkey")},
           confrelid, {_names("confrelid", "confkey")}, confdeltype, confupdtype
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
      AND conrelid IN {_OIDS} AND confrelid IN {_OIDS} ORDER BY conname
"""
# A body in the SQL standard's form is stored parsed, and has no `prosrc`.
ROUTINES = f"""
    SELECT nspname, proname, oidvectortypes(proargtypes), prokind, lanname,
           CASE WHEN extname IS NOT NULL OR lanname IN ('c', 'internal') THEN ''
                WHEN prosrc = '' THEN {{parsed_body}} ELSE prosrc END,
           provolatile, coalesce(array_remove(proargnames, ''), ARRAY[]::text[]), extname
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    LEFT JOIN pg_depend ON classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
    LEFT JOIN pg_extension e ON e.oid = refobjid
    WHERE {_OURS} ORDER BY 1, 2, 3
"""
TRIGGERS = f"""
    SELECT tgrelid, tgname, tgtype, nspname, proname, tgargs,
           array_remove(ARRAY[tgoldtable, tgnewtable]::text[], NULL), tgenabled <> 'D'
    FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN pg_namespace n ON n.oid = pronamespace
    WHERE (NOT tgisinternal OR {_OURS}) AND tgrelid IN {_OIDS} ORDER BY tgname
"""
# An extension's trigger in C, such as pgaudit's, is part of the engine that its owner chose.
EVENT_TRIGGERS = """
    SELECT DISTINCT nspname, proname
    FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid
    JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    WHERE evtenabled <> 'D' AND lanname <> 'c' AND (evttags IS NULL
          OR evttags && ARRAY['CREATE INDEX', 'DROP INDEX', 'REINDEX', 'ALTER TABLE'])
    ORDER BY 1, 2
"""
NOT_NULL_CHECKS = f"""
    SELECT r.oid, conname, attname, convalidated
    FROM ({RELATIONS}) r JOIN pg_constraint ON conrelid = r.oid
    JOIN pg_attribute ON attrelid = r.oid AND attnum = conkey[1]
    WHERE contype = 'c' AND pg_get_expr(conbin, r.oid) = format('(%I IS NOT NULL)', attname)
    ORDER BY conname
"""
CHECKED_DOMAINS = """
    SELECT DISTINCT typname FROM pg_type t
    WHERE typtype = 'd' AND typnamespace <> 'information_schema'::regnamespace
      AND (typnotnull OR t.oid IN (SELECT contypid FROM pg_constraint)) ORDER BY typname
"""
RULES = f"""
    SELECT ev_class, rulename, ev_type, pg_get_ruledef(oid) FROM pg_rewrite
    WHERE ev_type <> '1' AND ev_class IN {_OIDS} ORDER BY rulename
"""
PUBLICATIONS = """
    SELECT pubname, pubinsert, pubupdate, pubdelete, pubtruncate FROM pg_publication ORDER BY 1
"""
# Through JSON, because `attnames` is only there from version 15.
PUBLISHED = f"""
    SELECT pubname, r.oid, to_jsonb(t) -> 'attnames'
    FROM pg_publication_tables t
    JOIN ({RELATIONS}) r ON (nspname, relname) = (schemaname, tablename)
    ORDER BY nspname, relname
"""
GRANTS = f"""
    SELECT oid, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(grantee) END,
           array_agg(DISTINCT privilege_type ORDER BY privilege_type)
    FROM (SELECT oid, relowner, relacl AS acl FROM pg_class
          UNION ALL SELECT oid, relowner, attacl FROM pg_class JOIN pg_attribute ON attrelid = oid
          WHERE attacl IS NOT NULL AND NOT attisdropped) granted, aclexplode(acl)
    WHERE grantee <> relowner AND oid IN {_OIDS} GROUP BY 1, 2 ORDER BY 2
"""
BINDINGS = f"""
    WITH object (class, oid, kind, name, schema, home) AS (
        SELECT 'pg_rewrite'::regclass, w.oid,
               CASE WHEN ev_type <> '1' THEN 'rule'
                    WHEN relkind = 'm' THEN 'materialized_view' ELSE 'view' END,
               CASE WHEN ev_type <> '1' THEN rulename ELSE relname END, nspname, relname
        FROM pg_rewrite w JOIN ({RELATIONS}) r ON r.oid = ev_class
        UNION ALL SELECT 'pg_policy'::regclass, p.oid, 'policy', polname, nspname, relname
        FROM pg_policy p JOIN ({RELATIONS}) r ON r.oid = polrelid
        UNION ALL SELECT 'pg_trigger'::regclass, t.oid, 'trigger', tgname, nspname, relname
        FROM pg_trigger t JOIN ({RELATIONS}) r ON r.oid = tgrelid WHERE NOT tgisinternal
        UNION ALL SELECT 'pg_proc'::regclass, p.oid, 'function', proname, nspname, proname
        FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE {_OURS}
        UNION ALL SELECT 'pg_publication_rel'::regclass, r.oid, 'publication', pubname, NULL, NULL
        FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
    )
    SELECT refobjid, kind, name, schema, home,
           array_remove(array_agg(DISTINCT attname::text ORDER BY attname::text), NULL)
    FROM object JOIN pg_depend ON classid = class AND objid = object.oid
    LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE refclassid = 'pg_class'::regclass AND deptype <> 'i' AND refobjid IN {_OIDS}
    GROUP BY 1, 2, 3, 4, 5 ORDER BY 2, 4, 5, 3
"""
