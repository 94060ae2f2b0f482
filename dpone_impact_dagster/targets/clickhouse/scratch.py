"""A copy of ClickHouse tables in a throwaway embedded engine that reaches nothing outside."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import cast

from dpone_impact_dagster.dialects import Token, tokenize, unquote
from dpone_impact_dagster.model.tables import TableName
from dpone_impact_dagster.targets.clickhouse.catalog import USERS_OWN, where
from dpone_impact_dagster.targets.clickhouse.child import ChildClient
from dpone_impact_dagster.targets.clickhouse.client import Client
from dpone_impact_dagster.targets.clickhouse.session import ClickHouseTarget
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.errors import Fault, SqlError
from dpone_impact_dagster.targets.samples import copy_samples, named_in
from dpone_impact_dagster.targets.target import Row, Scratch

_LOCAL_ENGINE = re.compile(
    r"\w*MergeTree|Memory|(Tiny|Stripe)?Log|Null|Set|Join|Merge|Buffer|Atomic"
    r"|(Materialized)?View|Dictionary"
)
_LOCAL_FUNCTIONS = {
    *("numbers", "numbers_mt", "zeros", "zeros_mt", "values", "null", "view", "merge", "format"),
    *("generaterandom", "generateseries", "generate_series", "dictionary"),
}
_OUTWARD_WORDS = {"BACKUP", "RESTORE", "OUTFILE", "INFILE"}
_STRING = r"'(?:[^'\\]|\\.)*'"
_ON_CLUSTER = re.compile(rf"({_STRING})|\bON\s+CLUSTER\s+(?:{_STRING}|`[^`]*`|\S+)", re.IGNORECASE)
_REPLICATED = re.compile(
    rf"({_STRING})|\b(?:Replicated|Shared)(\w*MergeTree)"
    rf"(?:\s*(\()\s*(?:{_STRING}\s*,\s*{_STRING}\s*,?)?)?"
)
_STORAGE = re.compile(rf"\bstorage_policy\s*=\s*{_STRING}")


class ScratchTarget(ClickHouseTarget):
    """Runs a cluster's SQL on one engine, and refuses what could lead back to production."""

    def __init__(self, connection: Connection) -> None:
        self.child = ChildClient(connection)
        super().__init__(connection)
        functions = self.child.query("SELECT lower(name) FROM system.table_functions")
        self._outward = {name for (name,) in functions} - _LOCAL_FUNCTIONS

    def _connect(self) -> Client:
        return cast(Client, self.child)

    def reset_session(self) -> None:
        self.child.call("connect", self.connection)

    def query(self, sql: str) -> list[Row]:
        return super().query(self._confined(sql))

    def stream(self, sql: str) -> Iterator[Row]:
        return super().stream(self._confined(sql))

    def execute(self, sql: str) -> None:
        sql = _ON_CLUSTER.sub(lambda match: match[1] or "", sql)
        sql = _REPLICATED.sub(lambda match: match[1] or match[2] + (match[3] or ""), sql)
        super().execute(self._confined(_STORAGE.sub("storage_policy = 'default'", sql)))

    def _confined(self, sql: str) -> str:
        tokens = [token for token in tokenize(sql, self.dialect) if token.kind != "comment"]
        for at in range(len(tokens)):
            if name := self._reaches_out(tokens, at):
                message = f"{name} reaches outside the scratch copy, so it was not run"
                raise SqlError(message, Fault.DENIED)
        return sql

    def _reaches_out(self, tokens: list[Token], at: int) -> str | None:
        token, after = tokens[at], [t for t in tokens[at + 1 : at + 3] if t.key != "="]
        if not after or token.kind not in ("word", "name"):
            return None
        name, called = unquote(token, self.dialect), after[0].key == "("
        if called and name.lower() in self._outward | {"disk"}:
            return f"{name}()"
        if token.key == "ENGINE" and tokens[0].key in ("CREATE", "ATTACH", "REPLACE"):
            engine = unquote(after[0], self.dialect)
            # Inside brackets it is a column of that name.
            depth = sum((t.key == "(") - (t.key == ")") for t in tokens[:at])
            if not depth and after[0].kind != "symbol" and not _LOCAL_ENGINE.fullmatch(engine):
                return None if after[0].key in ("FROM", "AS") else f"the engine {engine}"
        if token.key == "SOURCE" and called:
            words = {t.key for t in tokens[at:]}
            if after[-1].key not in ("CLICKHOUSE", "NULL") or words & {"HOST", "NAME", "QUERY"}:
                return "the dictionary's source"
        opens = at == 0 or token.key.endswith("FILE")
        return token.text if opens and token.key in _OUTWARD_WORDS else None


@contextmanager
def scratch_copy(
    source: ClickHouseTarget, client: Client, sql: Sequence[str], sample_rows: int
) -> Iterator[Scratch]:
    found = source.query(
        f"SELECT database, name, engine, create_table_query FROM system.tables WHERE {USERS_OWN}"
        " AND NOT startsWith(name, '.') AND NOT is_temporary"
    )
    definitions: dict[str, str] = {}
    for _, name, _, definition in found:
        definitions[name] = f"{definitions.get(name, '')} {definition}"
    # A materialized view or a dictionary can refuse a change to the table that it reads.
    wanted = named_in(sql, definitions)
    watching = [
        name
        for _, name, engine, definition in found
        if engine in ("MaterializedView", "Dictionary")
        and named_in([definition], dict.fromkeys(wanted, ""))
    ]
    wanted |= named_in(watching, definitions)
    chosen = [
        (TableName(name, db), engine, ddl) for db, name, engine, ddl in found if name in wanted
    ]
    stored = [row for row in chosen if not row[1].endswith(("View", "Dictionary"))]
    with (
        tempfile.TemporaryDirectory(prefix="dpone-impact-") as folder,
        closing(ScratchTarget(_connection(source, folder))) as target,
    ):
        databases = source.query(f"SELECT name AS database FROM system.databases WHERE {USERS_OWN}")
        for (database,) in databases:
            target.create_schema(TableName("", database))
        target.connection = _connection(source, folder, source.home().schema)
        target.reset_session()
        gaps = _create(source, target, stored)

        def copy(table: TableName, select: str) -> None:
            target.child.call("load", source.dialect.quote_table(table), client.export(select))

        # Rows first: a materialized view would pass them on a second time.
        local = [table for table, engine, _ in stored if _LOCAL_ENGINE.fullmatch(engine)]
        complete, more = copy_samples(source, local, sample_rows, copy)
        gaps += _create(source, target, [row for row in chosen if row not in stored])
        yield Scratch(target=target, complete=complete and not gaps, gaps=(*gaps, *more))


def _connection(source: ClickHouseTarget, folder: str, database: str | None = None) -> Connection:
    limit = source.connection.statement_timeout
    return Connection(type="clickhouse", path=folder, database=database, statement_timeout=limit)


def _create(
    source: ClickHouseTarget, target: ScratchTarget, tables: list[tuple[TableName, str, str]]
) -> list[str]:
    """Create each once what it reads is there. One that cannot be keeps only its columns."""
    errors: dict[TableName, SqlError] = {}
    while tables:
        errors = {}
        for table, _, definition in tables:
            try:
                target.execute(definition)
            except SqlError as error:
                errors[table] = error
        if len(errors) == len(tables):
            break
        tables = [row for row in tables if row[0] in errors]
    for table in errors:
        columns = source.query(
            f"SELECT name, type FROM system.columns WHERE {where(source, table)} ORDER BY position"
        )
        if body := ", ".join(f"{source.dialect.quote(name)} {type_}" for name, type_ in columns):
            name = source.dialect.quote_table(table)
            target.execute(f"CREATE TABLE {name} ({body}) ENGINE = MergeTree ORDER BY tuple()")
    return [f"{table} is an empty stand-in: {error}" for table, error in errors.items()]
