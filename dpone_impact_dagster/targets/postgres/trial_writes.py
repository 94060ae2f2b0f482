"""Firing a table's triggers and rules on a scratch copy. PL/pgSQL finds its columns only then."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from dpone_impact_dagster.targets.errors import SqlError
from dpone_impact_dagster.targets.postgres.catalog_queries import RELATIONS
from dpone_impact_dagster.targets.target import Target

_WATCHED = f"""
    WITH code AS (
        SELECT tgrelid AS oid, 'trigger ' || tgname AS name, prosrc AS body
        FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal AND tgenabled <> 'D'
        UNION ALL SELECT ev_class, 'rule ' || rulename, pg_get_ruledef(oid) FROM pg_rewrite
    )
    SELECT oid, format('%I.%I', nspname, relname), array_agg(name ORDER BY name),
           lower(relname || ' ' || string_agg(body, ' '))
    FROM ({RELATIONS}) r JOIN code USING (oid) WHERE relkind IN ('r', 'p')
    GROUP BY oid, nspname, relname ORDER BY 2
"""
# Without its constraints, a table takes a row of defaults and nulls.
_LOOSENING = """
    SELECT format('DROP CONSTRAINT %I CASCADE', conname) FROM pg_constraint
    WHERE conrelid = {oid} AND contype IN ('p', 'u', 'c', 'f', 'x')
    UNION ALL SELECT format('ALTER %I DROP NOT NULL', attname) FROM pg_attribute
    WHERE attrelid = {oid} AND attnum > 0 AND attnotnull
"""
_SETTABLE = """
    SELECT string_agg(format('%1$I = %1$I', attname), ', ') FROM pg_attribute WHERE attrelid = {oid}
    AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attidentity <> 'a'
"""
# The row is made up, so only an error about the code itself counts.
_ATTEMPT = """BEGIN {write}; SET CONSTRAINTS ALL IMMEDIATE; EXCEPTION
    WHEN insufficient_privilege THEN NULL;
    WHEN syntax_error_or_access_rule_violation THEN RAISE;
    WHEN OTHERS THEN NULL; END"""


class FailedWrite(NamedTuple):
    table: str
    verb: str
    fired: list[str]
    error: str


def failed_writes(scratch: Target, names: Collection[str]) -> dict[tuple[int, str], FailedWrite]:
    """Try each write on the tables of these names, and on those whose code holds one. Keep none.

    The keys are a table's oid and a verb, which a rename leaves as they are.
    """
    failures = {}
    for oid, table, fired, text in scratch.query(_WATCHED):
        if any(name.lower() in text for name in names):
            scratch.execute("BEGIN")
            try:
                for verb, error in _attempts(scratch, oid, table).items():
                    failures[oid, verb] = FailedWrite(table, verb, fired, error)
            finally:
                scratch.execute("ROLLBACK")
    return failures


def _attempts(scratch: Target, oid: int, table: str) -> dict[str, str]:
    insert = f"INSERT INTO {table} DEFAULT VALUES"
    loosening = [
        f"ALTER TABLE {table} {sql}" for (sql,) in scratch.query(_LOOSENING.format(oid=oid))
    ]
    quietly = f"ALTER TABLE {table} DISABLE TRIGGER USER; {insert}"
    for sql in (*loosening, f"{quietly}; ALTER TABLE {table} ENABLE TRIGGER USER"):
        with suppress(SqlError):
            scratch.query(sql)
    [(assignments,)] = scratch.query(_SETTABLE.format(oid=oid))
    one_row = f"WHERE ctid = (SELECT ctid FROM {table} LIMIT 1)"
    writes = {
        "INSERT": insert,
        "UPDATE": assignments and f"UPDATE {table} SET {assignments} {one_row}",
        "DELETE": f"DELETE FROM {table} {one_row}",
    }
    errors = {}
    for verb, write in writes.items():
        try:
            if write:
                scratch.query(f"DO {scratch.dialect.literal(_ATTEMPT.format(write=write))}")
        except SqlError as error:
            errors[verb] = str(error)
    return errors
