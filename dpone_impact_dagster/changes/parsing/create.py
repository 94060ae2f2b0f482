"""CREATE, of anything."""

from collections.abc import Iterator

from msgspec import structs

from dpone_impact_dagster.changes.actions import (
    Action,
    Alteration,
    CreateTable,
    RelationKind,
)
from dpone_impact_dagster.changes.parsing import built_ins
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.definitions import (
    column_definition,
    constraint,
    create_index,
    sees_constraint,
    sees_index,
)
from dpone_impact_dagster.changes.parsing.objects import (
    GUARDS,
    OBJECTS,
    RELATIONS,
    ROUTINES,
    named_change,
    published,
)
from dpone_impact_dagster.changes.parsing.routines import create_guard, with_body
from dpone_impact_dagster.changes.parsing.writes import QUERIES, effects_within
from dpone_impact_dagster.model.tables import TableName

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
        yield create_guard(cursor, word)
    elif word := cursor.take("TABLE FUNCTION", *OBJECTS):
        yield from _object(cursor, word, replace, bool(modifiers & _TEMPORARY))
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


def _object(cursor: Cursor, word: str, replace: bool, temporary: bool) -> Iterator[Action]:
    # These run or write by themselves, later.
    if word in ("TASK", "EVENT", "SUBSCRIPTION"):
        raise Unreadable(f"a {word.lower()} changes data by itself")
    # Routines are overloaded, so that a new one can share its name with an old one.
    is_new = not (replace or cursor.sees("IF NOT EXISTS") or word in ROUTINES)
    if replace and not temporary:
        created = named_change("alter_object", cursor, word, "replace")
    else:
        created = named_change("create_object", cursor, word, "create")
    if word == "MACRO" and not temporary and _hides_a_built_in(created.name):
        created = structs.replace(created, rule="alter_object")
    if word in ROUTINES:
        yield with_body(created, cursor)
        return
    yield structs.replace(created, proves_new=is_new)
    if word == "PUBLICATION":
        yield from published(cursor.copy())
    elif word == "MACRO":
        yield from effects_within(cursor.after("AS"))
    elif word == "DOMAIN":
        yield from effects_within(cursor.after("DEFAULT").until("CHECK", "CONSTRAINT"))
        yield from effects_within(cursor.after("CHECK"))
    cursor.skip()


def _hides_a_built_in(macro: TableName | None) -> bool:
    """DuckDB then calls it wherever a query names the built-in. Most have PostgreSQL's names."""
    return bool(macro and macro.schema in ("", "main") and macro.name in built_ins.IN_CATALOG)


def _relation(cursor: Cursor, word: str, replace: bool, temporary: bool) -> Iterator[Action]:
    kind: RelationKind = RELATIONS[word]
    if_not_exists = bool(cursor.take("IF NOT EXISTS"))
    table = cursor.table()
    if cursor.take("UUID"):
        cursor.string()
    cursor.cluster()
    cursor.copy().skip()

    like, columns, constraints = None, [], []
    if cursor.sees("(") and cursor.peek(1).key != "SELECT":
        for item in filter(None, cursor.group().split()):
            if item.take("LIKE"):
                like = item.table()
            elif sees_constraint(item):
                constraints.append(constraint(item, table))
            elif not sees_index(item):
                columns.append(column_definition(item))
    parents = []
    if cursor.sees("PARTITION OF"):
        parents = [cursor.after("PARTITION OF").table()]
    elif cursor.take("INHERITS"):
        parents = [parent.table() for parent in cursor.group().split()]
    if cursor.take(
        "LIKE", "CLONE AS", "CLONE", "DEEP CLONE", "SHALLOW CLONE", "COPY", "PARTITION OF"
    ):
        like = None if cursor.take("GRANTS") else cursor.table()
    layout = cursor.until("AS", "SELECT")
    target = layout.after("TO") if kind == "materialized view" else None
    feeds = target.table() if target else None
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
        constraints=tuple(constraints),
        parents=tuple(parents),
        feeds=feeds,
    )
    # Unless it appends, a refreshable view overwrites its target at each refresh.
    if feeds and layout.holds("REFRESH") and not layout.holds("APPEND"):
        yield Alteration(feeds, "overwrite_rows")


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
