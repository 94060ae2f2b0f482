"""Tells statements apart by their first words."""

from collections.abc import Callable, Iterable, Iterator

from dpone_impact_dagster.changes.actions import (
    Action,
    Alteration,
    Condition,
    Insert,
    ObjectChange,
    Optimize,
    Query,
    Refresh,
    RenameColumn,
    RenameTable,
    SessionSetting,
    Transaction,
    Unknown,
)
from dpone_impact_dagster.changes.parsing import blocks, objects, session, writes
from dpone_impact_dagster.changes.parsing.alter import alter_table
from dpone_impact_dagster.changes.parsing.create import create
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.functions import call_of
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.dialects import Dialect, dialect_for, statement_tokens
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.model.tables import TableName

_Reader = Callable[[Cursor], Iterable[Action]]


def parse_statement(sql: str, dialect: Dialect | str) -> tuple[Action, ...]:
    """What the SQL does, in order. Never fails: what cannot be read ends in an `Unknown`.

    Names are as the statement gives them: no earlier USE or rename is applied.
    """
    dialect = dialect_for(dialect) if isinstance(dialect, str) else dialect
    actions: list[Action] = []
    for tokens in statement_tokens(sql, dialect):
        try:
            # What was read before an error is kept.
            actions.extend(_statement(Cursor.over(sql, tokens, dialect)))
        except Unreadable as error:
            actions.append(Unknown(str(error)))
        except RecursionError:
            actions.append(Unknown("it is nested too deeply"))
    return tuple(actions)


def parse_routine(body: str, language: str, dialect: Dialect) -> Unknown:
    """What a call of a function does: a `Block`, if its code can be read."""
    try:
        return blocks.read_code(body, language, dialect, _statement)
    except RecursionError:
        return Unknown("it is nested too deeply")


def _statement(cursor: Cursor) -> Iterable[Action]:
    if phrase := cursor.take(*_READERS):
        return _READERS[phrase](cursor)
    if cursor.sees(*writes.WRITES, *writes.QUERIES):
        return writes.query_or_write(cursor)
    if cursor.take("REPLACE"):
        return create(cursor, replace=True)
    if cursor.engine == "mssql" and cursor.peek().key == "SP_RENAME":
        return _execute(cursor)
    raise cursor.unexpected()


def _always(action: Action) -> _Reader:
    def read(cursor: Cursor) -> Iterator[Action]:
        cursor.skip()
        yield action

    return read


def _only(engines: str, reader: _Reader) -> _Reader:
    def read(cursor: Cursor) -> Iterable[Action]:
        if cursor.engine not in engines.split():
            raise Unreadable(f"`{cursor.peek(-1).text}` is not understood on {cursor.engine}")
        return reader(cursor)

    return read


def _alter(cursor: Cursor) -> Iterable[Action]:
    if word := cursor.take(*objects.RELATIONS):
        return alter_table(cursor, objects.RELATIONS[word])
    if word := cursor.take("SCHEMA", "DATABASE"):
        return objects.alter_schema(cursor, word)
    if word := cursor.take(*objects.GUARDS):
        return [objects.guard_change(cursor, word)]
    if cursor.take("DEFAULT PRIVILEGES"):
        rule = "alter_object" if cursor.holds("REVOKE") else "tune_object"
        return [ObjectChange(rule, "default privileges")]
    if cursor.take("SESSION"):
        return session.set_(cursor.after("SET", "UNSET"))
    return objects.alter_object(cursor, cursor.expect("INDEX", *objects.OBJECTS))


def _comment(cursor: Cursor) -> Iterator[Action]:
    if cursor.take("COLUMN"):
        *table, column = cursor.name()
        if not table:
            raise cursor.unexpected()
        yield Alteration(table_of(table), "tune_column", column)
    elif cursor.take(*objects.RELATIONS):
        yield Alteration(cursor.table(), "tune_table", detail="comment")
    else:
        yield ObjectChange("tune_object", "a comment")
    cursor.skip()


def _grant(cursor: Cursor) -> Iterable[Action]:
    if cursor.holds("WITH REPLACE OPTION", "REVOKE CURRENT GRANTS"):
        return objects.revoke(cursor)
    return [ObjectChange("create_object", "a privilege")]


def _explain(cursor: Cursor) -> Iterable[Action]:
    options = cursor.until(
        "SELECT", "WITH", "CREATE", "EXECUTE", "REFRESH", "ALTER", *writes.WRITES
    )
    runs = any(options.find_all("ANALYZE", "ANALYSE"))
    return _statement(cursor) if runs and cursor else [Query()]


def _optimize(cursor: Cursor) -> Iterator[Action]:
    cursor.take("TABLE")
    table = cursor.table()
    if cursor.holds("DEDUPLICATE", "CLEANUP"):
        yield Alteration(table, "delete_rows")
    else:
        yield Optimize(table, "tune_table", detail="storage")
    cursor.skip()


def _refresh(cursor: Cursor) -> Iterator[Action]:
    cursor.take("CONCURRENTLY")
    rule = "truncate_table" if cursor.holds("WITH NO DATA") else "tune_table"
    yield Refresh(cursor.table(), rule, detail="stored result")
    cursor.skip()


def _vacuum(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "databricks" and not cursor.holds("DRY RUN"):
        yield Alteration(cursor.table(), "expire_rows", detail="VACUUM, which removes history,")
    else:
        yield from _UPKEEP(cursor)


def _system(cursor: Cursor) -> Iterable[Action]:
    harmless = ("RELOAD", "FLUSH", "SYNC", "START", "WAIT", "REFRESH VIEW", "STOP MERGES")
    if not (cursor.sees(*harmless, "STOP TTL MERGES") or cursor.holds("CACHE")):
        raise cursor.unexpected()
    return _UPKEEP(cursor)


def _attach(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "duckdb":
        yield SessionSetting("attach")
    else:
        cursor.expect(*objects.RELATIONS)
        cursor.take("IF NOT EXISTS")
        yield Alteration(cursor.table(), "tune_table", detail="attachment")
    cursor.skip()


def _load(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "duckdb":
        yield SessionSetting("load")
    else:
        cursor.expect("DATA")
        table = cursor.after("INTO TABLE", "INTO", "OVERWRITE").table()
        replaces = cursor.holds("OVERWRITE", "REPLACE")
        yield Alteration(table, "overwrite_rows") if replaces else Insert(table)
    cursor.skip()


def _pragma(cursor: Cursor) -> Iterable[Action]:
    if cursor.holds("=") or not cursor.peek().key.startswith(("DROP", "IMPORT", "COPY")):
        return session.set_(cursor)
    raise cursor.unexpected()


def _condition(cursor: Cursor) -> Iterator[Action]:
    yield Condition()
    cursor.skip()


def _call(cursor: Cursor) -> Iterator[Action]:
    if cursor.engine == "postgres":
        yield call_of(cursor.table())
        yield from writes.effects_within(cursor)
    else:
        yield blocks.OPAQUE


def _export(cursor: Cursor) -> Iterator[Action]:
    # BigQuery refuses to write where there are files, unless it is told to overwrite them.
    is_safe = cursor.engine == "bigquery" and not any(cursor.find_all("OVERWRITE = TRUE"))
    yield Query() if is_safe else writes.file_written(cursor.after("DATABASE"))
    cursor.skip()


def _execute(cursor: Cursor) -> Iterator[Action]:
    """Of stored code, only SQL Server's own procedures for renames and comments are known."""
    procedure = cursor.name() if cursor.engine == "mssql" and not cursor.sees("(") else [""]
    name = procedure[-1] if procedure[:-1] in ([], ["sys"]) else ""
    if name == "sp_rename":
        yield _sp_rename(cursor)
    elif name.startswith("sp_") and name.endswith(("extendedproperty", "refreshview")):
        yield from _UPKEEP(cursor)
    else:
        yield blocks.OPAQUE


def _sp_rename(cursor: Cursor) -> Action:
    given = {}
    for name, argument in zip(("@OBJNAME", "@NEWNAME", "@OBJTYPE"), cursor.split(), strict=False):
        if argument.peek(1).key == "=":
            name = argument.step().key
            argument.step()
        given[name] = argument.string()
    names = cursors(given.get("@OBJNAME", ""), cursor.dialect)
    new, kind = cursor.dialect.fold(given.get("@NEWNAME", "")), given.get("@OBJTYPE", "").upper()
    if not (names and new):
        raise Unreadable("sp_rename lacks a name")
    parts = names[0].name()
    if kind == "INDEX":
        return ObjectChange("tune_object", f"index {parts[-1]}")
    if (kind == "COLUMN" and len(parts) > 1) or (not kind and len(parts) > 2):
        return RenameColumn(table_of(parts[:-1]), parts[-1], new)
    old = table_of(parts)
    return RenameTable(old, TableName(new, old.schema, old.database))


_UPKEEP = _always(ObjectChange("tune_object", "statistics, caches or storage"))
# Where one phrase begins another, the longer comes first.
_READERS: dict[str, _Reader] = {
    "CREATE": create,
    "ALTER": _alter,
    "DROP": objects.drop,
    "TRUNCATE": objects.truncate,
    "RENAME": objects.rename,
    "EXCHANGE": objects.exchange,
    "DETACH": objects.detach,
    "ATTACH": _only("clickhouse duckdb", _attach),
    "COPY": writes.copy,
    "LOAD": _load,
    "BULK INSERT": lambda cursor: [Insert(cursor.table())],
    "COMMENT ON": _comment,
    "COMMENT IF EXISTS ON": _comment,
    "GRANT": _grant,
    "REVOKE": objects.revoke,
    "DENY": objects.revoke,
    "EXPLAIN": _explain,
    "OPTIMIZE": _optimize,
    "REFRESH MATERIALIZED VIEW": _refresh,
    "VACUUM": _vacuum,
    "SYSTEM": _only("clickhouse", _system),
    "SET": session.set_,
    "RESET": session.reset,
    "USE": session.use,
    "PRAGMA": _only("duckdb", _pragma),
    "BEGIN": session.begin,
    "START TRANSACTION": session.begin,
    "END": session.end,
    "COMMIT": _always(Transaction("commit")),
    "EXEC": _execute,
    "EXECUTE": _execute,
    "CALL": _call,
    "DO": lambda cursor: blocks.do(cursor, _statement),
    "EXPORT": _export,
    **dict.fromkeys(("IF", "ELSE", "WHILE"), _only("mssql", _condition)),
    **dict.fromkeys(("ROLLBACK", "ABORT"), _always(Transaction("rollback"))),
    **dict.fromkeys(("SAVEPOINT", "RELEASE"), _always(Transaction("savepoint"))),
    **dict.fromkeys(("LOCK", "UNLOCK"), _always(SessionSetting("lock", local=True))),
    **dict.fromkeys(("THROW", "RAISERROR", "WAITFOR"), _only("mssql", _always(Query()))),
    **dict.fromkeys(
        ("ENABLE TRIGGER", "DISABLE TRIGGER"), lambda c: [objects.guard_change(c, "TRIGGER")]
    ),
    "DECLARE": _only("mssql bigquery", _always(SessionSetting("a variable"))),
    **dict.fromkeys(("SHOW", "DESCRIBE", "DESC", "EXISTS", "CHECK TABLE"), _always(Query())),
    "SUMMARIZE": lambda cursor: [*writes.effects_within(cursor), Query()],
    **dict.fromkeys(("PRINT", "ASSERT", "NOTIFY"), _always(Query())),
    **dict.fromkeys(("ANALYZE", "ANALYSE", "REINDEX", "CLUSTER", "UPDATE STATISTICS"), _UPKEEP),
    **dict.fromkeys(("CHECKPOINT", "FORCE CHECKPOINT", "INSTALL", "UNDROP", "BACKUP"), _UPKEEP),
}
