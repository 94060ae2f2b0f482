"""The views that PostgreSQL ties to some columns, with all that dropping them would lose."""

from collections.abc import Sequence

from msgspec import Struct

from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.target import Target

# With no qualifiers, which depend on the search path of whoever asks.
DEFINITION_DIGEST = (
    """md5(regexp_replace(pg_get_viewdef({oid}), '("[^"]*"|[[:alnum:]_]+)[.]', '', 'g'))"""
)

_READS = """
    pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
    AND d.refclassid = 'pg_class'::regclass AND r.rulename = '_RETURN' AND r.ev_class <> d.refobjid
"""
_VIEWS = f"""
WITH RECURSIVE held(name, attname) AS (VALUES {{columns}}),
family(oid, attname) AS (
    SELECT to_regclass(name)::oid, attname FROM held
    UNION SELECT inhrelid, attname FROM pg_inherits JOIN family ON inhparent = family.oid
),
tied(oid, depth) AS (
    SELECT r.ev_class, 1 FROM {_READS}
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
    JOIN family ON (family.oid, family.attname) = (a.attrelid, a.attname::text)
    UNION SELECT r.ev_class, depth + 1 FROM {_READS} JOIN tied ON tied.oid = d.refobjid
    WHERE depth < 100
)
SELECT c.oid, n.nspname, c.relname, c.relkind = 'm', c.relispopulated, pg_get_viewdef(c.oid),
    {DEFINITION_DIGEST.format(oid="c.oid")}, coalesce(array_to_string(c.reloptions, ', '), '')
FROM (SELECT oid, max(depth) AS depth FROM tied GROUP BY oid) tied
JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
ORDER BY depth, 2, 3
"""
_ROLE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_OPTION = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END"
# Each row is a statement, and the column that it is about if there is one.
_BELONGINGS = f"""
WITH v AS (
    SELECT oid, oid::regclass AS name, relowner, relnamespace, relacl,
        CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS kind
    FROM pg_class WHERE oid = {{oid}}
), col AS (SELECT a.* FROM pg_attribute a JOIN v ON attrelid = v.oid AND attnum > 0)
SELECT sql, attname FROM (
    SELECT DISTINCT 1 AS place, NULL AS attname,
        format('REVOKE ALL ON %s FROM %s', name, {_ROLE}) AS sql
    FROM v, pg_default_acl, aclexplode(defaclacl)
    WHERE defaclobjtype = 'r' AND defaclnamespace IN (0, relnamespace)
        AND grantee NOT IN (relowner, defaclrole)
    UNION ALL SELECT 2, NULL, format('GRANT %s ON %s TO %s%s',
        string_agg(privilege_type, ', ' ORDER BY privilege_type), name, {_ROLE}, {_OPTION})
    FROM v, aclexplode(relacl) WHERE grantee <> relowner GROUP BY name, grantee, is_grantable
    UNION ALL SELECT 3, attname::text,
        format('GRANT %s (%I) ON %s TO %s%s', privilege_type, attname, name, {_ROLE}, {_OPTION})
    FROM v, col, aclexplode(attacl)
    UNION ALL SELECT 4, attname::text, CASE objsubid
        WHEN 0 THEN format('COMMENT ON %s %s IS %L', kind, name, description)
        ELSE format('COMMENT ON COLUMN %s.%I IS %L', name, attname, description) END
    FROM v JOIN pg_description ON objoid = v.oid AND classoid = 'pg_class'::regclass
    LEFT JOIN col ON attnum = objsubid
    UNION ALL SELECT 5, attname::text, format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s',
        name, attname, pg_get_expr(adbin, adrelid))
    FROM v JOIN pg_attrdef ON adrelid = v.oid JOIN col ON attnum = adnum
    UNION ALL SELECT 6, NULL, pg_get_indexdef(indexrelid) FROM v JOIN pg_index ON indrelid = v.oid
    UNION ALL SELECT 7, NULL, pg_get_triggerdef(t.oid)
    FROM v JOIN pg_trigger t ON tgrelid = v.oid AND NOT tgisinternal
    UNION ALL SELECT 8, NULL, rtrim(pg_get_ruledef(r.oid), ';')
    FROM v JOIN pg_rewrite r ON ev_class = v.oid AND rulename <> '_RETURN'
    UNION ALL SELECT 9, NULL, format('ALTER %s %s OWNER TO %s', kind, name, relowner::regrole)
    FROM v
) statements ORDER BY place, sql
"""


class TiedView(Struct, frozen=True, kw_only=True):
    name: TableName
    is_materialized: bool
    is_populated: bool
    select: str
    digest: str
    options: str
    # What gives it back its grants, comments, indexes and owner, each with its column or None.
    belongings: tuple[tuple[str, str | None], ...]

    @property
    def kind(self) -> str:
        return "MATERIALIZED VIEW" if self.is_materialized else "VIEW"


def views_tied_to(target: Target, columns: Sequence[tuple[TableName, str]]) -> list[TiedView]:
    """With the views that read those, each after all that it reads."""
    dialect = target.dialect
    names = ((dialect.quote_table(target.locate(table)), column) for table, column in columns)
    values = ", ".join(f"({', '.join(map(dialect.literal, pair))})" for pair in names)
    with target.transaction():
        # On this path PostgreSQL spells out the schema of every name.
        target.query("SELECT set_config('search_path', 'pg_catalog', true)")
        return [
            TiedView(
                name=TableName(name, schema),
                is_materialized=stored,
                is_populated=populated,
                select=select.strip().removesuffix(";"),
                digest=digest,
                options=options,
                belongings=tuple(target.query(_BELONGINGS.format(oid=int(oid)))),
            )
            for oid, schema, name, stored, populated, select, digest, options in target.query(
                _VIEWS.format(columns=values)
            )
        ]
