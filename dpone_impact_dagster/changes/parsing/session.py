"""Statements about the connection: settings, the current schema, transactions."""

from collections.abc import Iterator

from dpone_impact_dagster.changes.actions import (
    Action,
    ObjectChange,
    SessionSetting,
    Transaction,
    Unknown,
    UseSchema,
)
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.model.tables import TableName

# With any other value, the engine would not read the SQL that follows as we do.
_LEXICAL = {
    "standard_conforming_strings": ("on", "true", "default"),
    "client_encoding": ("utf8", "utf-8", "unicode", "default"),
    "dialect": ("clickhouse",),
}
# DuckDB writes to the file that these name.
_FILES = ("log_query_path", "profile_output", "profiling_output", "http_logging_output")
_MODES = ("ISOLATION", "READ", "NOT DEFERRABLE", "DEFERRABLE", "NAME")


def set_(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "clickhouse" and truncates_files(cursor):
        yield ObjectChange("write_file", "the file of a table")
    scope = cursor.take("LOCAL", "SESSION", "GLOBAL", "PERSIST")
    cursor.take("SESSION")
    if cursor.sees("@", "("):
        name = "a variable"
    else:
        name = cursor.column().lower()
        cursor.take("TO", "=")
    if scope in ("GLOBAL", "PERSIST"):
        yield ObjectChange("alter_object", f"the server's setting {name}")
    else:
        yield _setting(name, cursor.copy(), local=scope == "LOCAL")
    cursor.skip()


def truncates_files(settings: Cursor) -> bool:
    """With such a ClickHouse setting, an INSERT replaces what a File or S3 table holds."""
    return any(token.key.endswith("_TRUNCATE_ON_INSERT") for token in settings.tokens)


def set_config(arguments: Cursor) -> Action:
    match arguments.split():
        case [name, value, local] if len(name.text) > 1 and name.peek().kind == "string":
            setting = name.string().lower()
            if setting == "search_path":
                return _use(setting, value, local=local.text.lower() != "false", lists=True)
            return _setting(setting, value, local=local.text.lower() != "false")
    raise Unreadable("the setting that set_config() changes is computed")


def reset(cursor: Cursor) -> Iterator[Action]:
    cursor.take("LOCAL", "SESSION", "GLOBAL")
    name = cursor.column().lower()
    yield UseSchema(name) if name in ("search_path", "schema", "all") else SessionSetting(name)
    cursor.skip()


def use(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "snowflake" and (word := cursor.take("ROLE", "WAREHOUSE", "SECONDARY")):
        yield SessionSetting(word.lower())
        cursor.skip()
        return
    word = cursor.take("SCHEMA", "DATABASE", "CATALOG") if cursor.peek(1).text else ""
    if word == "CATALOG":
        schema = TableName("*", database=cursor.name()[-1])
    else:
        by_database = cursor.engine in ("snowflake", "mssql") and not cursor.holds(".")
        schema = cursor.schema(word or ("DATABASE" if by_database else "SCHEMA"))
    cursor.end()
    yield UseSchema("use", path=(schema,))


def begin(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "mssql" and not cursor.sees("TRANSACTION", "TRAN"):
        yield SessionSetting("a block", local=True)
        cursor.skip()
        return
    cursor.take("TRANSACTION", "TRAN", "WORK")
    if not (cursor.sees(*_MODES) or cursor.engine == "mssql"):
        cursor.end()
    cursor.skip()
    yield Transaction("begin")


def end(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "mssql":
        yield from begin(cursor)
    elif cursor.engine in ("postgres", "duckdb", "redshift"):
        cursor.take("TRANSACTION", "WORK")
        cursor.end()
        yield Transaction("commit")
    else:
        yield Unknown("it ends a block of procedural code")


def _setting(name: str, value: Cursor, *, local: bool) -> Action:
    if name in ("search_path", "schema"):
        return _use(name, value, local=local, lists=value.engine == "duckdb")
    if name in _FILES:
        return ObjectChange("write_file", f"the file of {name}")
    text = value.text.strip("'\"").lower()
    if text not in _LEXICAL.get(name, (text,)) or "no_backslash_escapes" in text:
        return Unknown(f"it sets {name}, which changes how the SQL after it is read")
    return SessionSetting(name, local)


def _use(name: str, value: Cursor, *, local: bool, lists: bool) -> UseSchema:
    user, temporary = (place in value.text.lower() for place in ("$user", "pg_temp"))
    return UseSchema(name, local, _path(value, lists=lists), user or temporary, temporary)


def _path(value: Cursor, *, lists: bool) -> tuple[TableName, ...]:
    """With `lists`, a string holds a list of names, and otherwise it is one name."""
    path: list[TableName] = []
    for item in value.split():
        if item.take("DEFAULT") or item.text.strip("'\"") in ("$user", "", "pg_catalog", "pg_temp"):
            continue
        if item.peek().kind != "string":
            path.append(item.schema())
        elif not lists:
            path.append(TableName("*", item.string()))
        else:
            text = item.string().replace('"$user"', "default").replace("$user", "default")
            path += [s for names in cursors(text, value.dialect) for s in _path(names, lists=False)]
        item.end()
    return tuple(path)
