"""What the condition of a CHECK reads, and what it makes of NULL."""

from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.dialects import Dialect, unquote

_KEYWORDS = (
    *(
        "AND",
        "OR",
        "NOT",
        "IS",
        "NULL",
        "IN",
        "LIKE",
        "ILIKE",
        "BETWEEN",
        "TRUE",
        "FALSE",
        "ANY",
        "ALL",
    ),
    *("ARRAY", "SIMILAR", "TO", "ESCAPE", "CASE", "WHEN", "THEN", "ELSE", "END", "DISTINCT"),
    *("FROM", "AS", "VARYING", "PRECISION", "CURRENT_DATE", "CURRENT_TIMESTAMP"),
)
# Each gives NULL when it is given NULL.
_STRICT = (
    *("ABS", "ARRAY_LENGTH", "BTRIM", "CARDINALITY", "CAST", "CHAR_LENGTH"),
    *("CHARACTER_LENGTH", "JSON_TYPEOF", "JSONB_TYPEOF", "JSONB_ARRAY_LENGTH"),
    *("LENGTH", "LOWER", "MD5", "OCTET_LENGTH", "PG_COLUMN_SIZE", "REGEXP_MATCHES"),
    *("ROUND", "TRIM", "UPPER"),
)
_SEE_NULLS = ("IS", "ISNULL", "NOTNULL", "CASE", "< = >")


def columns_in(expression: str, dialect: Dialect) -> set[str]:
    """Errs towards more: a word that is not known to be something else counts as a column."""
    found = set()
    for cursor in cursors(expression, dialect):
        for place, token in enumerate(cursor.tokens):
            before, after = cursor.peek(place - 1), cursor.peek(place + 1)
            if token.kind not in ("word", "name") or token.key in _KEYWORDS:
                continue
            is_type = before.key in ("::", "AS") or after.kind == "string"
            if not (is_type or after.key in ("(", ".")):
                found.add(dialect.fold_column(unquote(token, dialect), quoted=token.kind == "name"))
    return found


def lets_nulls_pass(condition: str, dialect: Dialect) -> bool:
    """Whether it is true or NULL in a row where all that it reads is NULL."""
    return any(map(_passes, cursors(condition, dialect)))


def is_null_with_nulls(expression: Cursor) -> bool:
    """Whether it is NULL when every column in it is."""
    calls = (place.peek(-1) for place in expression.find_all("("))
    return (
        bool(columns_in(expression.text, expression.dialect))
        and not any(expression.find_all(*_SEE_NULLS))
        and all(t.kind == "symbol" or t.key in _STRICT or t.key in _KEYWORDS for t in calls)
    )


def _passes(condition: Cursor) -> bool:
    condition = condition.unwrapped()
    if is_null_with_nulls(condition) or _asks_for_null(condition):
        return True
    if condition.holds("CASE"):
        return False
    if condition.holds("OR"):
        return any(map(_passes, condition.split("OR")))
    if condition.holds("AND"):
        return all(map(_passes, condition.split("AND")))
    return bool(condition.holds("=")) and all(map(_asks_for_null, condition.split("=")))


def _asks_for_null(condition: Cursor) -> bool:
    tokens = condition.unwrapped().tokens
    return [token.key for token in tokens[1:]] == ["IS", "NULL"]
