"""CREATE, of anything."""

from collections.abc import Iterator

from dpone_impact_dagster.changes.actions import (
    Action,
    Alteration,
    CreateTable,
    ObjectChange,
    RelationKind,
)
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.changes.parsing.definitions import (
    column_definition,
    create_index,
    sees_constraint,
    sees_index,
)
from dpone_impact_dagster.changes.parsing.objects import (
    GUARDS,
    OBJECTS,
    RELATIONS,
    ROUTINES,
    guard_change,
    subject_of,
)
from dpone_impact_dagster.changes.parsing.writes import QUERIES, effects_within

_TEMPORARY = {"TEMPORARY", "TEMP", "VOLATILE"}
_MODIFIERS = (
    *_TEMPORARY,
    *("GLOBAL", "LOCAL", "UNLOGGED", "TRANSIENT", "SECURE", "RECURSIVE", "PERSISTENT", "UNIQUE"),
    *("CLUSTERED", "NONCLUSTERED", "COLUMNSTORE", "FULLTEXT", "SPATIAL", "SEARCH", "VECTOR"),
    *("CONSTRAINT", "SQL SECURITY DEFINER", "SQL SECURITY INVOKER"),
)
_CLAUSES = (
    *("ENGINE", "ORDER BY", "PRIMARY KEY", "PARTITION BY", "SAMPLE BY", "CLUSTER BY", "TTL"),
    *("SETTINGS", "COMMENT", "OPTIONS", "EMPTY", "POPULATE", "AS"),
)
_OWN_STORAGE = ("MERGETREE", "LOG", "MEMORY", "NULL", "SET", "JOIN", "INNODB", "MYISAM")


def create(cursor: Cursor, *, replace: bool = False) -> Iterator[Action]:
    replace = bool(cursor.take("OR REPLACE", "OR ALTER")) or replace
    if cursor.sees("ALGORITHM =", "DEFINER ="):
        cursor.until("VIEW", "TRIGGER", "FUNCTION", "PROCEDURE", "EVENT")
    modifiers = cursor.take_all(*_MODIFIERS)
    if cursor.take("INDEX"):
        yield create_index(cursor, unique="UNIQUE" in modifiers)
    elif word := cursor.take(*GUARDS):
        yield guard_change(cursor, word)
    elif word := cursor.take("TABLE FUNCTION", *OBJECTS):
        # A task or an event runs its body by itself, later.
        if word in ("TASK", "EVENT"):
            raise cursor.unexpected()
        rule = "alter_object" if replace and not modifiers & _TEMPORARY else "create_object"
        # Routines are overloaded, so that a new one can share its name with an old one.
        new = not (replace or cursor.sees("IF NOT EXISTS") or word in ROUTINES)
        yield ObjectChange(rule, subject_of(cursor, word), proves_new=new)
        if word not in ROUTINES:
            cursor.skip()
    elif word := cursor.take("SCHEMA", "DATABASE"):
        if_not_exists = bool(cursor.take("IF NOT EXISTS"))
        cursor.take("AUTHORIZATION")
        yield CreateTable(
            cursor.schema(word),
            "schema",
            replace=replace,
            if_not_exists=if_not_exists,
            external=_is_external(cursor, _clause(cursor, "ENGINE"), ("ATOMIC",)),
        )
        cursor.skip()
    else:
        word = cursor.expect(*RELATIONS)
        yield from _relation(cursor, word, replace, bool(modifiers & _TEMPORARY))


def _relation(cursor: Cursor, word: str, replace: bool, temporary: bool) -> Iterator[Action]:
    kind: RelationKind = RELATIONS[word]
    if_not_exists = bool(cursor.take("IF NOT EXISTS"))
    table = cursor.table()
    if cursor.take("UUID"):
        cursor.string()
    cursor.cluster()
    cursor.copy().skip()

    like, columns = None, []
    if cursor.sees("(") and cursor.peek(1).key != "SELECT":
        for item in filter(None, cursor.group().split()):
            if item.take("LIKE"):
                like = item.table()
            elif not (sees_constraint(item) or sees_index(item)):
                columns.append(column_definition(item))
    if cursor.take(
        "LIKE", "CLONE AS", "CLONE", "DEEP CLONE", "SHALLOW CLONE", "COPY", "PARTITION OF"
    ):
        like = None if cursor.take("GRANTS") else cursor.table()
    layout = cursor.until("AS", "SELECT")
    feeds = layout.after("TO") if kind == "materialized view" else None
    external = bool(feeds) or word in ("FOREIGN TABLE", "EXTERNAL TABLE")
    if cursor.take("AS") and not cursor.sees(*QUERIES):
        if cursor.engine != "clickhouse":
            raise cursor.unexpected()
        like = cursor.table()
        if cursor.sees("("):
            like, external = None, True
        layout = cursor.until("AS")
        cursor.take("AS")
    if kind != "view":
        yield from effects_within(cursor)

    engine = _clause(layout, "ENGINE")
    yield CreateTable(
        table,
        kind,
        tuple(columns),
        replace=replace,
        if_not_exists=if_not_exists,
        temporary=temporary or table.name.startswith("#"),
        until_commit=bool(layout.holds("ON COMMIT DROP")),
        like=like,
        query=cursor.until("WITH DATA", "WITH NO DATA").text or None,
        engine=engine.text or None,
        order_by=_keys(_clause(layout, "ORDER BY", "CLUSTER BY")),
        primary_key=_keys(_clause(layout, "PRIMARY KEY")),
        partition_by=_clause(layout, "PARTITION BY").text or None,
        ttl=_clause(layout, "TTL").text or None,
        external=external or _is_external(layout, engine, _OWN_STORAGE),
    )
    # Unless it appends, a refreshable view overwrites its target at each refresh.
    if feeds and layout.holds("REFRESH") and not layout.holds("APPEND"):
        yield Alteration(feeds.table(), "overwrite_rows")


def _clause(layout: Cursor, *phrases: str) -> Cursor:
    ahead = layout.after(*phrases)
    ahead.take("=")
    return ahead.until(*_CLAUSES)


def _keys(clause: Cursor) -> tuple[str, ...]:
    clause.take("TUPLE")
    return tuple(key.text for key in clause.unwrapped().split() if key)


def _is_external(layout: Cursor, engine: Cursor, own: tuple[str, ...]) -> bool:
    # A replica whose path is given can join a table that is already there.
    joins = engine.peek().key.startswith("REPLICATED") and engine.peek(2).kind == "string"
    if joins and not any(macro in engine.peek(2).text for macro in ("{uuid}", "{table}")):
        return True
    return bool(layout.holds("LOCATION") or (engine and not engine.peek().key.endswith(own)))
