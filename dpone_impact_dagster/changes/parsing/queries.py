"""The little that we need to know of a query. Column flow is the business of `lineage`."""

from collections.abc import Iterator
from contextlib import suppress

from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.dialects import Dialect, statement_tokens
from dpone_impact_dagster.model.tables import TableName

_AFTER_SOURCES = (
    *("WHERE", "GROUP BY", "ORDER BY", "HAVING", "LIMIT", "UNION", "EXCEPT", "INTERSECT"),
    *("WINDOW", "QUALIFY", "SETTINGS", "RETURNING", "SELECT", "ON CONFLICT", "WHEN", "ARRAY JOIN"),
)
_TAKE_FROM = ("EXTRACT (", "SUBSTRING (", "TRIM (", "OVERLAY (")


def cursors(sql: str, dialect: Dialect) -> list[Cursor]:
    """A cursor for each statement, and none if the text cannot be read."""
    try:
        return [Cursor.over(sql, tokens, dialect) for tokens in statement_tokens(sql, dialect)]
    except Unreadable:
        return []


def sources(cursor: Cursor) -> Iterator[tuple[TableName, str]]:
    """The tables of a FROM clause, each with its alias. Subqueries and functions are left out."""
    for item in cursor.until(*_AFTER_SOURCES).split():
        for source in item.split("JOIN"):
            source.take("ONLY", "LATERAL")
            if source.sees("(") and not source.sees("( SELECT", "( WITH", "( VALUES", "( TABLE"):
                yield from sources(source.group())
                continue
            with suppress(Unreadable):
                table = source.table()
                if not source.sees("("):
                    source.take("AS")
                    named = source.peek().kind in ("word", "name")
                    yield table, source.name()[-1] if named else table.name


def tables_read(sql: str, dialect: Dialect) -> set[TableName]:
    """The tables that a statement selects from or refers to."""
    found = set()
    for cursor in cursors(sql, dialect):
        if cursor.sees("REVOKE", "COPY", "TRUNCATE") and not cursor.sees("COPY ("):
            continue
        ctes = {TableName(dialect.fold(c.peek(-1).text)) for c in cursor.find_all("AS (")}
        not_tables = set()
        for call in cursor.find_all(*_TAKE_FROM):
            call.step()
            not_tables.add(call.group().after("FROM").peek(-1).start)
        using = ["USING"] if any(cursor.find_all("MERGE", "DELETE FROM")) else []
        for place in cursor.find_all("FROM", "REFERENCES", "TABLE", *using):
            if place.sees("USING (") or (place.sees("TABLE") and not _starts_query(place)):
                continue
            if place.peek(-1).key == "DISTINCT" or place.peek().start in not_tables:
                continue
            if place.step().key != "REFERENCES":
                found |= {table for table, _ in sources(place)} - ctes
            else:
                with suppress(Unreadable):
                    found.add(place.table())
    return found


def _starts_query(place: Cursor) -> bool:
    """`TABLE t` is short for `SELECT * FROM t`."""
    return place.peek(-1).key in ("", "(", ")", "AS", "UNION", "ALL", "EXCEPT", "INTERSECT")


def whole_copy(query: str, dialect: Dialect) -> tuple[TableName, tuple[str, ...], bool] | None:
    """For `SELECT * ... FROM t ...`: `t`, the columns left out, and whether that is all it does."""
    for cursor in cursors(query, dialect)[:1]:
        with suppress(Unreadable):
            select, left_out = cursor.unwrapped(), tuple[str, ...]()
            if select.take("SELECT *") and select.take("EXCLUDE", "EXCEPT"):
                left_out = select.columns() if select.sees("(") else (select.column(),)
            elif select.sees("SELECT"):
                return None
            plain = not select.until("FROM", "TABLE")
            select.step()
            return select.table(), left_out, plain and not select
    return None
