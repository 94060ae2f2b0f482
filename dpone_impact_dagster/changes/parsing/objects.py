"""DROP, RENAME and their like, and changes to what is no table."""

from collections.abc import Iterator

from msgspec.structs import replace

from dpone_impact_dagster.changes.actions import (
    Action,
    Alteration,
    DropTable,
    DropTrigger,
    ExchangeTables,
    ObjectChange,
    RelationKind,
    RenameTable,
    Truncate,
    Verb,
)
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName

RELATIONS: dict[str, RelationKind] = {
    "TABLE": "table",
    **{f"{k} TABLE": "table" for k in ("FOREIGN", "EXTERNAL", "ICEBERG", "HYBRID", "SNAPSHOT")},
    "VIEW": "view",
    "MATERIALIZED VIEW": "materialized view",
    "DYNAMIC TABLE": "materialized view",
    "DICTIONARY": "dictionary",
}
# They hang on a table, and decide what its readers see or its writers do.
GUARDS = ("TRIGGER", "RULE", "POLICY", "ROW POLICY", "ROW ACCESS POLICY")
# They hold state, which goes with them.
_STATEFUL = ("SEQUENCE", "STAGE", "STREAM", "EXTENSION", "SUBSCRIPTION")
_ACCOUNTS = ("ROLE", "USER", "LOGIN", "GROUP", "WAREHOUSE", "SETTINGS PROFILE", "QUOTA")
ROUTINES = ("FUNCTION", "PROCEDURE", "PROC", "ROUTINE", "AGGREGATE")
OBJECTS = (
    *ROUTINES,
    *_STATEFUL,
    *_ACCOUNTS,
    *("MACRO", "TYPE", "DOMAIN"),
    *("COLLATION", "STATISTICS", "PUBLICATION", "SERVER", "SYNONYM", "SECRET", "TAG", "TASK"),
    *("FILE FORMAT", "MASKING POLICY", "NAMED COLLECTION", "PIPE", "TABLESPACE"),
)
_DROP_OPTIONS = ("CASCADE CONSTRAINTS", "CASCADE", "RESTRICT", "SYNC", "NO DELAY", "PURGE")


def subject_of(cursor: Cursor, word: str) -> str:
    cursor.take_all("IF NOT EXISTS", "IF EXISTS", "TABLE")
    name = cursor.string() if cursor.peek().kind == "string" else ".".join(cursor.name())
    return f"{word.lower()} {name}"


def named_change(rule: str, cursor: Cursor, word: str, verb: Verb = "alter") -> ObjectChange:
    """A change to the object whose name comes next."""
    if "IF EXISTS" in cursor.take_all("IF NOT EXISTS", "IF EXISTS", "TABLE") and verb == "drop":
        verb = "drop if exists"
    name = None if cursor.peek().kind == "string" else cursor.copy().table()
    kind = "function" if word in (*ROUTINES, "TABLE FUNCTION") else word.lower()
    return ObjectChange(rule, subject_of(cursor, word), verb=verb, kind=kind, name=name)


def published(cursor: Cursor) -> Iterator[Action]:
    """The tables that a publication is given. Their updates and deletes then need a key."""
    if any(found.peek(2).text.lower() == "'insert'" for found in cursor.find_all("PUBLISH =")):
        return
    if cursor.take("FOR", "ADD", "SET") and not cursor.sees("("):
        word = "TABLE"
        for item in cursor.copy().until("WITH").split():
            word = item.take("ALL TABLES", "TABLES IN SCHEMA", "TABLE") or word
            if word == "ALL TABLES" or item.sees("CURRENT_SCHEMA"):
                tables = [TableName(EVERY_TABLE)]
            else:
                tables = _names(item, word.split()[-1])
            yield from (Alteration(table, "publish_table") for table in tables)


def guard_change(cursor: Cursor, word: str) -> Action:
    subject = subject_of(cursor, word)
    cursor.cluster()
    target = cursor.after("ON")
    if word == "RULE" and target.sees("SELECT", "INSERT", "UPDATE", "DELETE"):
        target = target.after("TO")
    if not target or target.peek(2).key == "*":
        return ObjectChange("alter_object", subject)
    rule = "restrict_access" if word.endswith("POLICY") else "change_trigger"
    return Alteration(target.table(), rule, detail=subject)


def drop(cursor: Cursor) -> Iterator[Action]:
    temporary = bool(cursor.take("TEMPORARY"))
    if word := cursor.take("INDEX", "SEARCH INDEX", "VECTOR INDEX", "STATISTICS"):
        cursor.take("CONCURRENTLY")
        # CASCADE takes the foreign keys that rest on a unique index.
        rule = "drop_object" if cursor.holds("CASCADE") else "tune_object"
        for item in cursor.copy().split():
            yield named_change(rule, item, word, "drop")
        cursor.skip()
    elif word := cursor.take(*GUARDS):
        change = guard_change(cursor, word)
        if isinstance(change, Alteration):
            change = DropTrigger(change.table, change.rule, detail=change.detail)
        yield change
        cursor.skip()
    elif word := cursor.take("OWNED BY", "TABLE FUNCTION", *OBJECTS):
        cascade = bool(cursor.holds("CASCADE"))
        rule = "destroy_object" if cascade or word in (*_STATEFUL, "OWNED BY") else "drop_object"
        word = word.replace("OWNED", "all that is owned")
        verb: Verb = "drop if exists" if cursor.sees("IF EXISTS") else "drop"
        for item in cursor.copy().split():
            yield replace(named_change(rule, item, word, verb), cascade=cascade)
        cursor.skip()
    else:
        word = cursor.expect(*RELATIONS, "SCHEMA", "DATABASE")
        if_exists = "IF EXISTS" in cursor.take_all("IF EXISTS", "IF EMPTY")
        kind = RELATIONS.get(word, "schema")
        tables = _names(cursor, word)
        cursor.cluster()
        cascade = "CASCADE" in cursor.take_all(*_DROP_OPTIONS, "WITH ( FORCE )")
        cursor.until("SETTINGS").end()
        yield from (DropTable(table, kind, if_exists, cascade, temporary) for table in tables)


def truncate(cursor: Cursor) -> Iterator[Action]:
    database = ["DATABASE"] if cursor.engine == "clickhouse" else []
    whole = cursor.take("ALL TABLES FROM", "TABLES FROM", *database)
    cursor.take_all("TEMPORARY TABLE", "TABLE", "IF EXISTS")
    tables = _names(cursor, "SCHEMA" if whole else "TABLE")
    yield from (Truncate(table, bool(cursor.holds("CASCADE"))) for table in tables)
    cursor.skip()


def rename(cursor: Cursor) -> Iterator[Action]:
    word = cursor.expect("TABLE", "TABLES", "DICTIONARY", "DATABASE")
    for pair in cursor.until("ON CLUSTER", "SETTINGS").split():
        pair.take("IF EXISTS")
        [old] = _names(pair.until("TO"), word, whole=True)
        pair.expect("TO")
        [new] = _names(pair, word, whole=True)
        yield RenameTable(old, new)
    cursor.skip()


def exchange(cursor: Cursor) -> Iterator[Action]:
    cursor.expect("TABLES", "DICTIONARIES")
    for pair in cursor.until("ON CLUSTER", "SETTINGS").split():
        one = pair.table()
        pair.expect("AND")
        yield ExchangeTables(one, pair.table())
        pair.end()
    cursor.skip()


def detach(cursor: Cursor) -> Iterator[Action]:
    word = cursor.take(*RELATIONS, "DATABASE")
    if cursor.engine == "duckdb":
        yield ObjectChange("tune_object", subject_of(cursor, "DATABASE"))
    elif word:
        cursor.take("IF EXISTS")
        yield from (Alteration(table, "detach_table") for table in _names(cursor, word))
    else:
        raise cursor.unexpected()
    cursor.skip()


def revoke(cursor: Cursor) -> Iterator[Action]:
    target = cursor.after("ON")
    if target.take("ALL TABLES IN SCHEMA", "SCHEMA ::", "SCHEMA"):
        tables = _names(target, "SCHEMA")
    elif target.peek(2).key == "*" and not target.sees("*"):
        tables = [TableName("*", target.dialect.fold(target.peek().text.strip('`"'), quoted=True))]
    elif target and not target.sees(*OBJECTS, "ALL", "FUTURE", "DATABASE", "CLUSTER", "*"):
        target.take("OBJECT ::", *RELATIONS)
        tables = _names(target, "TABLE")
    else:
        yield ObjectChange("drop_object", "a privilege or a role's member")
        return
    yield from (Alteration(table, "restrict_access", detail="privileges") for table in tables)


def alter_schema(cursor: Cursor, word: str) -> Iterator[Action]:
    cursor.take("IF EXISTS")
    schema = cursor.schema(word)
    if cursor.take("RENAME TO"):
        new = cursor.schema(word)
        yield RenameTable(schema, replace(new, database=new.database or schema.database))
    elif cursor.take("SWAP WITH"):
        yield ExchangeTables(schema, cursor.schema(word))
    elif cursor.take("TRANSFER OBJECT ::", "TRANSFER"):
        table = cursor.table()
        yield RenameTable(table, replace(table, schema=schema.schema))
    elif cursor.take("OWNER TO", "MODIFY COMMENT"):
        yield ObjectChange("tune_object", f"{word.lower()} {str(schema)[:-2]}")
        cursor.skip()
    elif cursor.take("SET", "RESET", "UNSET"):
        # There, a database's settings are the defaults of every session: its time zone, say.
        if cursor.engine in ("postgres", "mssql"):
            yield Alteration(schema, "alter_settings")
        else:
            yield settings_change(cursor, schema)
        cursor.skip()
    cursor.end()


def alter_object(cursor: Cursor, word: str) -> Iterator[Action]:
    change = named_change("alter_object", cursor, word)
    if cursor.sees("("):
        cursor.group()
    if change.name and (moved := cursor.copy()).take("RENAME TO", "SET SCHEMA"):
        part = "name" if cursor.sees("RENAME") else "schema"
        change = replace(change, renamed_to=replace(change.name, **{part: moved.name()[-1]}))
    if word == "PUBLICATION":
        yield from published(cursor.copy())
    if cursor.sees("OWNER TO", "OWNED BY NONE", "SET COMMENT", "SET TAG") or (
        word in ("INDEX", "STATISTICS", "WAREHOUSE") and not cursor.sees("DISABLE")
    ):
        rule = "tune_object"
    elif cursor.sees("ADD VALUE"):
        rule = "add_enum_value"
    elif cursor.sees("RENAME", "SET SCHEMA"):
        rule = "rename_object"
    elif cursor.holds("DROP ATTRIBUTE", "CASCADE"):
        rule = "destroy_object"
    else:
        rule = "alter_object"
    yield replace(change, rule=rule, cascade=rule == "destroy_object")
    cursor.take("RENAME", "DROP")
    if word not in ROUTINES:
        cursor.skip()


def settings_change(cursor: Cursor, table: TableName) -> Alteration:
    """Most settings only tune. The exceptions are known by a part of their name."""
    assignments = [found for found in cursor.find_all("=") if not found.sees("= NULL")]
    names = " ".join(found.peek(-1).text.lower() for found in assignments)
    if any(part in names for part in ("expiration", "retention", "time_travel")):
        return Alteration(table, "expire_rows", detail="a retention period")
    if any(part in names for part in ("require_partition", "readonly", "security_", "check_opt")):
        return Alteration(table, "alter_settings")
    return Alteration(table, "tune_table", detail="settings")


def _names(cursor: Cursor, word: str, *, whole: bool = False) -> list[TableName]:
    """A list of tables, or of schemas. With `whole`, one name must be all that there is."""
    names: list[TableName] = []
    while not names or (not whole and cursor.take(",")):
        cursor.take("ONLY")
        names.append(cursor.schema(word) if word in ("SCHEMA", "DATABASE") else cursor.table())
        cursor.take("*")
    if whole:
        cursor.end()
    return names
