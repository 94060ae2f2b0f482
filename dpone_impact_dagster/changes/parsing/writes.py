"""INSERT, UPDATE, DELETE, MERGE and COPY, and the writes that a query can hide."""

from collections.abc import Iterator

from dpone_impact_dagster.changes.actions import (
    Action,
    Alteration,
    CreateTable,
    Delete,
    Insert,
    ObjectChange,
    Query,
    Unknown,
    Update,
)
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.functions import call_of, calls_in, is_built_in
from dpone_impact_dagster.changes.parsing.queries import cursors, sources
from dpone_impact_dagster.changes.parsing.session import set_config, truncates_files
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.tables import TableName

WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE INTO")
QUERIES = ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "(", "PIVOT", "UNPIVOT")
_UPSERTS = ("ON CONFLICT", "ON DUPLICATE KEY")
_AFTER_WHERE = ("RETURNING", "SETTINGS _ =", "ORDER BY", "LIMIT")
# Here `SET a.b = ...` can set a field of the column `a`; elsewhere `a` is the table.
_FIELD_ENGINES = ("clickhouse", "postgres", "duckdb", "bigquery", "databricks")


def query_or_write(cursor: Cursor) -> Iterator[Action]:
    yield from effects_within(cursor)
    if cursor.engine == "clickhouse" and truncates_files(cursor.after("SETTINGS")):
        yield ObjectChange("write_file", "the file of a table")
    yield from _outermost(cursor)


def effects_within(cursor: Cursor) -> Iterator[Action]:
    """What running this SQL does on the side: writes in its CTEs, and calls of functions."""
    for nested in cursor.find_all("( INSERT", "( UPDATE", "( DELETE", "( MERGE", "( WITH"):
        inner = nested.group()
        if inner.holds(*WRITES) and inner.holds("SET", "INTO", "FROM"):
            yield from _outermost(inner)
    for function, arguments in calls_in(cursor):
        name = str(function).removeprefix("pg_catalog.")
        if name == "set_config":
            yield set_config(arguments)
        elif name == "setval":
            yield _setval(arguments.split()[0])
        elif not is_built_in(function, cursor.engine):
            yield call_of(function)


def effects_of(expression: str | None, dialect: Dialect) -> list[Action]:
    """The same for an expression or a query that is kept as text."""
    if not expression or "(" not in expression:
        return []
    try:
        return [a for cursor in cursors(expression, dialect) for a in effects_within(cursor)]
    except Unreadable as error:
        return [Unknown(str(error))]


def file_written(place: Cursor) -> Action:
    is_named = place.peek().kind == "string"
    return ObjectChange("write_file", place.peek().text if is_named else "a file")


def _setval(sequence: Cursor) -> Action:
    text, name = sequence.text.strip("'"), None
    if sequence.peek().kind == "string" and sequence.peek(1).key in ("", "::"):
        name = next((c.table() for c in cursors(sequence.string(), sequence.dialect)), None)
    return ObjectChange("alter_object", f"sequence {name or text}", kind="sequence", name=name)


def assignments(cursor: Cursor, table: TableName) -> Update:
    """`a = 1, (b, c) = (2, 3) WHERE ...`."""
    columns: list[str] = []
    ends = ("WHERE", "FROM", "IN PARTITION", "RETURNING")
    items = cursor.until(*ends, "OUTPUT") if cursor.engine == "mssql" else cursor.until(*ends)
    open_cases = len(items.copy().split("CASE")) - len(items.copy().split("END"))
    if open_cases or cursor.peek(-1).key == "DISTINCT":
        # The list goes on past a word that seemed to end it, as in `IS DISTINCT FROM`.
        return Update(table)
    for item in items.split():
        if item.sees("*"):
            return Update(table)
        columns += item.columns() if item.sees("(") else [item.column()]
    if cursor.engine not in _FIELD_ENGINES:
        columns = [column.rpartition(".")[2] for column in columns]
    elif cursor.engine != "clickhouse" and any("." in column for column in columns):
        columns = []
    where = cursor.after("WHERE").until(*_AFTER_WHERE)
    fills = len(columns) == 1 and _requires_null(where, columns[0], alone=not cursor.sees("FROM"))
    return Update(table, tuple(columns), where.text or None, fills)


def copy(cursor: Cursor) -> Iterator[Action]:
    if cursor.holds("PROGRAM"):
        yield Unknown("it runs a program")
    elif cursor.take("INTO"):
        to_stage = cursor.sees("@") or cursor.peek().kind == "string"
        if not to_stage:
            yield Insert(cursor.table())
        else:
            yield file_written(cursor) if cursor.holds("OVERWRITE = TRUE") else Query()
    elif cursor.sees("("):
        yield from query_or_write(cursor.group())
        if cursor.take("TO") and not cursor.sees("STDOUT"):
            yield file_written(cursor)
    elif cursor.sees("FROM DATABASE"):
        raise cursor.unexpected()
    else:
        table = cursor.table()
        columns = cursor.columns() if cursor.sees("(") else ()
        if cursor.expect("FROM", "TO") == "FROM":
            yield from effects_within(cursor.after("WHERE"))
            yield Insert(table, columns)
        else:
            yield Query() if cursor.sees("STDOUT") else file_written(cursor)
    cursor.skip()


def _outermost(cursor: Cursor) -> Iterator[Action]:
    if cursor.sees("WITH"):
        prelude = cursor.until("SELECT", "FROM", *WRITES)
        while cursor.sees(*WRITES) and cursor.peek(1).key in ("AS", "("):
            cursor.step()  # A CTE may be called `merge`.
            cursor.until("SELECT", "FROM", *WRITES)
        if cursor.engine == "mssql" and cursor.sees("UPDATE", "DELETE", "MERGE"):
            names = {item.name()[-1] for item in prelude.after("WITH").split()}
            for action in _outermost(cursor):
                through = isinstance(action, Update | Delete) and action.table.name in names
                yield Alteration(TableName("*"), "overwrite_rows") if through else action
            return
    verb = cursor.take(*WRITES)
    if verb == "MERGE":
        yield from _merge(cursor)
    elif verb in ("UPDATE", "DELETE"):
        yield from _update(cursor) if verb == "UPDATE" else _delete(cursor)
    elif verb:
        yield from _insert(cursor, replaces=verb != "INSERT")
    else:
        yield _select(cursor)
    cursor.skip()


def _select(cursor: Cursor) -> Action:
    into = cursor.after("INTO")
    # With neither word, a file that exists is an error.
    if into.sees("OUTFILE") and into.holds("TRUNCATE", "APPEND"):
        return file_written(into.after("OUTFILE"))
    if not into or into.sees("OUTFILE", "@"):
        return Query()
    temporary = bool(
        into.take_all("TEMPORARY", "TEMP", "UNLOGGED", "TABLE") - {"UNLOGGED", "TABLE"}
    )
    table = into.table()
    query = f"{cursor.copy().until('INTO').text} {into.text}"
    return CreateTable(table, temporary=temporary or table.name.startswith("#"), query=query)


def _insert(cursor: Cursor, *, replaces: bool) -> Iterator[Action]:
    words = cursor.take_all("OR REPLACE", "OR IGNORE", "IGNORE", "OVERWRITE", "INTO", "TABLE")
    if cursor.sees("FUNCTION", "ALL", "FIRST", "DIRECTORY", "LOCAL DIRECTORY"):
        raise cursor.unexpected()
    table = cursor.table()
    if cursor.take("AS"):
        cursor.step()
    columns: tuple[str, ...] = ()
    if cursor.sees("(") and cursor.peek(1).key not in ("SELECT", "WITH", "FROM", "(", "*"):
        columns = cursor.columns()
    if "OVERWRITE" in words or cursor.sees("REPLACE WHERE", "REPLACE USING", "REPLACE ON"):
        yield Alteration(table, "overwrite_rows")
    cursor.until(*QUERIES, "FORMAT", *_UPSERTS)
    query = cursor.until(*_UPSERTS, "RETURNING")
    literal = query.sees("VALUES", "FORMAT", "FROM INFILE")
    yield Insert(table, columns, None if literal else query.text or None)
    if replaces or "OR REPLACE" in words:
        yield Update(table)
    elif update := cursor.after("DO UPDATE SET", "DUPLICATE KEY UPDATE"):
        yield Update(table, assignments(update, table).columns)


def _update(cursor: Cursor) -> Iterator[Action]:
    _options(cursor)
    targets = cursor.until("SET")
    cursor.expect("SET")
    if targets.holds("JOIN", ","):
        # MySQL can set columns of any table in the join.
        yield from (Update(table) for table, _ in sources(targets))
    else:
        yield assignments(cursor, _behind(targets.table(), cursor))


def _delete(cursor: Cursor) -> Iterator[Action]:
    _options(cursor)
    cursor.take("FROM ONLY", "FROM")
    targets = cursor.until("FROM", "USING", "WHERE", "RETURNING", "ORDER BY", "OUTPUT DELETED")
    where = cursor.after("WHERE").until(*_AFTER_WHERE).text or None
    for target in targets.split():
        yield Delete(_behind(target.table(), cursor), where)


def _merge(cursor: Cursor) -> Iterator[Action]:
    cursor.take("WITH SCHEMA EVOLUTION")
    _options(cursor)
    cursor.take("INTO ONLY", "INTO")
    table = cursor.table()
    branch = cursor.after("THEN")
    if not branch:
        raise branch.unexpected()
    yield Insert(table)
    while branch:
        if branch.take("DELETE"):
            yield Delete(table)
        elif branch.take("UPDATE SET"):
            own = branch.copy().until("WHEN MATCHED", "WHEN NOT MATCHED")
            yield Update(table, assignments(own, table).columns)
        elif branch.take("UPDATE"):
            yield Update(table)
        branch = branch.after("THEN")


def _options(cursor: Cursor) -> None:
    cursor.take_all("ONLY", "LOW_PRIORITY", "QUICK", "IGNORE")
    if cursor.sees("TOP ("):
        cursor.step()
        cursor.group()
        cursor.take("PERCENT")


def _behind(target: TableName, rest: Cursor) -> TableName:
    """T-SQL and MySQL name the target by an alias that the FROM clause gives."""
    if target.schema or rest.engine not in ("mssql", "mysql"):
        return target
    known = sources(rest.after("FROM", "USING"))
    return next((table for table, alias in known if alias == target.name), target)


def _requires_null(where: Cursor, column: str, *, alone: bool) -> bool:
    """With other tables in play, a qualified name may be theirs, so it proves nothing."""
    if where.holds("OR", "BETWEEN", "CASE"):
        return False
    for term in where.unwrapped().split("AND"):
        name = term.until("IS NULL")
        if term.take("IS NULL") and not term and name.peek().kind in ("word", "name"):
            found = name.column()
            if not name and (found.rpartition(".")[2] if alone else found) == column:
                return True
    return False
