"""A copy of a PostgreSQL schema on a throwaway server, owned by a role that cannot leave it."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.connection import Connection, Secret
from dpone_impact_dagster.targets.errors import SqlError
from dpone_impact_dagster.targets.postgres.catalog_queries import RELATIONS
from dpone_impact_dagster.targets.postgres.cluster import SUPERUSER, run, throwaway_server
from dpone_impact_dagster.targets.samples import copy_samples, named_in
from dpone_impact_dagster.targets.target import LEDGER_SCHEMA, Scratch

if TYPE_CHECKING:
    from dpone_impact_dagster.targets.postgres.session import PostgresTarget

_OWNER = "dpone_impact_rehearsal"
_DUMP = (
    "--schema-only",
    "--no-owner",
    "--no-privileges",
    "--no-comments",
    "--no-tablespaces",
    "--no-publications",
    "--no-subscriptions",
    f"--exclude-schema={LEDGER_SCHEMA}",
)


@contextmanager
def scratch_copy(
    source: "PostgresTarget", sql: Sequence[str], sample_rows: int
) -> Iterator[Scratch]:
    connect = type(source)
    [(database, search_path)] = source.query(
        "SELECT current_database(), array_to_string("
        "ARRAY(SELECT quote_ident(s) FROM unnest(current_schemas(false)) s), ', ')"
    )
    wait = f"--lock-wait-timeout={max(1, round(source.connection.lock_timeout * 1000))}"
    schema = run("pg_dump", *_DUMP, wait, env=_environment(source.connection))
    with throwaway_server() as server:
        quoted, password = source.dialect.quote(database), secrets.token_hex(16)
        with closing(connect(replace(server, database="template1"))) as admin:
            admin.execute(f"CREATE ROLE {_OWNER} LOGIN PASSWORD '{password}'")
            admin.execute(f"DROP DATABASE IF EXISTS {quoted}")
            admin.execute(f"CREATE DATABASE {quoted} OWNER {_OWNER}")
            admin.execute(f"ALTER ROLE {_OWNER} SET search_path = {search_path or 'public'}")
        superuser = replace(server, database=database)
        owner = replace(
            superuser,
            user=_OWNER,
            password=Secret(password),
            statement_timeout=source.connection.statement_timeout,
        )
        with closing(connect(superuser)) as admin, closing(connect(owner)) as target:
            gaps = _prepare(source, admin)
            # psql goes on after an error, so one object that cannot be copied costs only itself.
            run("psql", "--no-psqlrc", "--quiet", input=schema, env=_environment(owner))
            complete, more = _fill(source, admin, sql, sample_rows)
            yield Scratch(target=target, complete=complete, gaps=gaps + more)


def _environment(connection: Connection) -> dict[str, str]:
    values = {
        "PGHOST": connection.host or "127.0.0.1",
        "PGPORT": connection.port,
        "PGDATABASE": connection.database,
        "PGUSER": connection.user,
        "PGPASSWORD": connection.password.reveal(),
        "PGSSLMODE": connection.effective_sslmode,
        "PGSSLROOTCERT": connection.ca_cert,
        "PGCLIENTENCODING": "UTF8",
    }
    inherited = dict(os.environ)
    if connection.user == _OWNER:  # PGHOSTADDR or PGSERVICE would lead back to the target
        inherited = {name: value for name, value in inherited.items() if name[:2] != "PG"}
    return inherited | {name: str(value) for name, value in values.items() if value}


def _prepare(source: "PostgresTarget", admin: "PostgresTarget") -> tuple[str, ...]:
    """Roles for GRANT to name, and extensions, which only a superuser may create."""
    quote, gaps = source.dialect.quote, []
    for (role,) in source.query("SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_'"):
        if role not in (SUPERUSER, _OWNER):
            admin.execute(f"CREATE ROLE {quote(role)} ROLE {_OWNER}")
    for name, schema in source.query(
        "SELECT extname, nspname FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace"
        " ORDER BY e.oid"
    ):
        try:
            if not schema.startswith("pg_"):
                admin.execute(f"CREATE SCHEMA IF NOT EXISTS {quote(schema)} AUTHORIZATION {_OWNER}")
            admin.execute(f"CREATE EXTENSION IF NOT EXISTS {quote(name)} SCHEMA {quote(schema)}")
        except SqlError as error:
            gaps.append(f"the extension {name} is missing: {error}")
    return tuple(gaps)


def _fill(
    source: "PostgresTarget", admin: "PostgresTarget", sql: Sequence[str], sample_rows: int
) -> tuple[bool, tuple[str, ...]]:
    relations = source.query(
        "SELECT relname, nspname, relkind, concat_ws(' ', pg_get_viewdef(oid), (SELECT"
        " string_agg(inhrelid::regclass::text, ' ') FROM pg_inherits WHERE inhparent = r.oid))"
        f" FROM ({RELATIONS}) r"
    )
    definitions: dict[str, str] = {}
    for name, _, _, definition in relations:
        definitions[name] = f"{definitions.get(name, '')} {definition}"
    wanted = named_in(sql, definitions)
    chosen = {
        TableName(name, schema): kind for name, schema, kind, _ in relations if name in wanted
    }
    missing = [table for table in chosen if admin.shape(table) is None]
    # A sample need not satisfy foreign keys, and must fire no trigger.
    admin.execute("SET session_replication_role = replica")

    def copy(table: TableName, select: str) -> None:
        name = source.dialect.quote_table(table)
        [(stored,)] = source.query(
            "SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
            f" WHERE attrelid = to_regclass({source.dialect.literal(name)})"
            " AND attnum > 0 AND NOT attisdropped AND attgenerated = ''"
        )
        source.pipe(
            f"COPY (SELECT {stored} FROM ({select}) sample) TO STDOUT",
            admin,
            f"COPY {name} ({stored}) FROM STDIN",
        )

    stored = [table for table, kind in chosen.items() if kind == "r" and table not in missing]
    complete, gaps = copy_samples(source, stored, sample_rows, copy)
    _advance_sequences(source, admin)
    lost = tuple(f"{table} could not be copied" for table in missing)
    for table, kind in chosen.items():
        if kind == "m" and table not in missing:
            try:
                admin.execute(f"REFRESH MATERIALIZED VIEW {source.dialect.quote_table(table)}")
            except SqlError as error:
                lost += (f"{table} could not be refreshed: {error}",)
    return complete and not lost, gaps + lost


def _advance_sequences(source: "PostgresTarget", admin: "PostgresTarget") -> None:
    """A dump of the schema starts them afresh, and a new row would clash with the sample."""
    for name, last in source.query(
        "SELECT format('%I.%I', schemaname, sequencename), last_value FROM pg_sequences"
        " WHERE last_value IS NOT NULL"
    ):
        admin.query(f"SELECT setval(to_regclass({source.dialect.literal(name)}), {last})")
