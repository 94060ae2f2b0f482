"""ALTER COLUMN and MODIFY COLUMN."""

from collections.abc import Iterator

from dpone_impact_dagster.changes.actions import Action, Alteration, ChangeType, SetNotNull
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.definitions import (
    COMPUTED,
    POSTGRES_LIKE,
    column_type,
    default_of,
)
from dpone_impact_dagster.changes.parsing.writes import effects_within
from dpone_impact_dagster.model.tables import TableName

_SIMPLE = {
    phrase: rule
    for rule, phrases in {
        "drop_not_null": "DROP NOT NULL",
        "drop_default": "DROP DEFAULT, DROP IDENTITY, DROP EXPRESSION, REMOVE DEFAULT",
        "compute_column": "ADD GENERATED, SET GENERATED, RESTART, REMOVE MATERIALIZED, "
        "REMOVE ALIAS",
        "overwrite_column": "SET EXPRESSION",
        "mask_column": "SET MASKING, UNSET MASKING, SET PROJECTION, UNSET PROJECTION, SET MASK, "
        "DROP MASK, ADD MASKED, DROP MASKED, SET INVISIBLE, SET VISIBLE",
        "tune_column": "SET STATISTICS, SET STORAGE, SET COMPRESSION, SET OPTIONS, SET (, RESET (, "
        "SET TAG, SET TAGS, UNSET TAG, UNSET TAGS, UNSET COMMENT, REMOVE TTL, REMOVE CODEC, "
        "REMOVE COMMENT, REMOVE SETTINGS, MODIFY SETTING, RESET SETTING, ENCODE",
    }.items()
    for phrase in phrases.split(", ")
}


def alter_column(cursor: Cursor, table: TableName) -> Iterator[Action]:
    column = cursor.column()
    if phrase := cursor.sees(*_SIMPLE):
        yield Alteration(table, _SIMPLE[phrase], column)
        cursor.skip()
    elif cursor.take("SET NOT NULL"):
        yield SetNotNull(table, column)
        cursor.end()
    elif cursor.take("SET DEFAULT"):
        rule = "drop_default" if cursor.text.upper() == "NULL" else "set_default"
        yield from effects_within(cursor)
        yield Alteration(table, rule, column, cursor.text)
        cursor.skip()
    elif cursor.take("SET DATA TYPE", "SET TYPE", "TYPE"):
        yield from redefine(cursor, table, column, typed=True)
    elif not (
        cursor.engine in POSTGRES_LIKE or cursor.sees("SET", "DROP", "ADD", "UNSET", "REMOVE")
    ):
        yield from redefine(cursor, table, column)
    else:
        raise cursor.unexpected()


def redefine(
    cursor: Cursor, table: TableName, column: str, *, typed: bool = False
) -> Iterator[Action]:
    """A type and options. Unless `typed`, the type may be left out."""
    if not cursor:
        raise cursor.unexpected()
    cursor.copy().skip()
    type_ = column_type(cursor)
    options = cursor.until("USING")
    using = cursor.copy() if cursor.take("USING") else None
    if using:
        yield from effects_within(using)
    if type_ or typed:
        computes = using is not None and not _only_casts(using.copy(), column)
        yield ChangeType(table, column, type_, using.text if using else None, computes)
    found = list(_options(options, table, column))
    yield from found if found or type_ or typed else [Alteration(table, "tune_column", column)]


def _options(options: Cursor, table: TableName, column: str) -> Iterator[Action]:
    if options.holds("NOT NULL", "PRIMARY KEY"):
        yield SetNotNull(table, column)
    elif options.sees("NULL"):
        yield Alteration(table, "drop_not_null", column)
    if options.holds("UNIQUE", "PRIMARY KEY", "CHECK", "REFERENCES"):
        yield Alteration(table, "add_constraint", detail=f"a constraint on {column}")
    if default := default_of(options):
        yield Alteration(table, "set_default", column, default)
    if word := options.holds(*COMPUTED, "GENERATED", "AS"):
        yield Alteration(table, "compute_column", column)
        # Only a MATERIALIZED column keeps the values that are stored.
        if word != "MATERIALIZED":
            yield Alteration(table, "overwrite_column", column)
    if options.holds("TTL"):
        yield Alteration(table, "expire_column", column)
    if options.holds("FIRST", "AFTER"):
        yield Alteration(table, "move_column", column)


def _only_casts(expression: Cursor, column: str) -> bool:
    value, *types = expression.unwrapped().split("::")
    if not all(map(_is_type, types)):
        return False
    if value.sees("CAST (") and value.take("CAST"):
        inner = value.group().until("AS")
    elif value.sees("("):
        inner = value.group()
    else:
        try:
            return value.column() == column and not value
        except Unreadable:
            return False
    return not value and _only_casts(inner, column)


def _is_type(cursor: Cursor) -> bool:
    if cursor.holds("AT", "IS", "AND", "OR", "IN", "LIKE", "BETWEEN"):
        return False
    while cursor:
        token = cursor.step()
        if token.kind not in ("word", "name") and token.key not in (".", "(", "["):
            return False
    return True
