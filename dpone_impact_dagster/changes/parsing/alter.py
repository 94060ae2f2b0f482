"""ALTER TABLE, clause by clause."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from dpone_impact_dagster.changes.actions import (
    Action,
    AddColumn,
    Alteration,
    CreateTable,
    Delete,
    DropColumn,
    DropConstraint,
    ExchangeTables,
    RelationKind,
    RenameColumn,
    RenameTable,
    Truncate,
)
from dpone_impact_dagster.changes.parsing.alter_column import alter_column, redefine
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.changes.parsing.definitions import (
    POSTGRES_LIKE,
    column_definition,
    constraint,
    sees_constraint,
    sees_index,
)
from dpone_impact_dagster.changes.parsing.objects import named_change, settings_change
from dpone_impact_dagster.changes.parsing.writes import assignments, effects_of
from dpone_impact_dagster.model.changes import LayoutPart
from dpone_impact_dagster.model.tables import TableName

# Clauses that their first words settle: a rule, what it is about, and the words.
_Clauses = list[tuple[str, str | None, str]]
_EVERYWHERE: _Clauses = [
    ("restrict_access", "a new owner", "OWNER TO"),
    ("tune_table", "comment", "COMMENT, MODIFY COMMENT"),
    ("tune_table", "constraints", "RENAME CONSTRAINT, VALIDATE CONSTRAINT"),
    ("tune_table", "storage", "SET TABLESPACE, SET LOGGED, SET ACCESS METHOD, SET WITHOUT"),
    ("tune_table", "storage", "CLUSTER ON, REBUILD"),
    ("drop_constraint", None, "DROP PRIMARY KEY, DROP FOREIGN KEY, DROP CHECK"),
    ("drop_constraint", None, "DROP UNIQUE, NOCHECK CONSTRAINT"),
    ("add_constraint", "a constraint", "ALTER CONSTRAINT, CHECK CONSTRAINT"),
    ("restrict_access", "row security", "ENABLE ROW LEVEL, DISABLE ROW LEVEL, FORCE ROW LEVEL"),
    ("restrict_access", "row security", "NO FORCE ROW LEVEL, SET ROW FILTER, DROP ROW FILTER"),
    ("restrict_access", "row security", "ADD ROW ACCESS, DROP ROW ACCESS, DROP ALL ROW ACCESS"),
    ("change_trigger", "a trigger", "ENABLE TRIGGER, DISABLE TRIGGER, ENABLE RULE, DISABLE RULE"),
    ("change_trigger", "a trigger", "ENABLE REPLICA, ENABLE ALWAYS"),
    ("alter_settings", None, "REPLICA IDENTITY"),
    ("expire_rows", "UNLOGGED, so that a crash empties it,", "SET UNLOGGED"),
    ("change_layout", LayoutPart.SORT_KEY, "CLUSTER BY, SET SORTED BY, RESET SORTED BY"),
    ("change_layout", LayoutPart.SORT_KEY, "DROP CLUSTERING KEY"),
    (
        "change_layout",
        LayoutPart.PARTITION_KEY,
        "PARTITION BY, SET PARTITIONED BY, RESET PARTITIONED BY",
    ),
    ("tune_table", "settings", "RESET"),
]
_BY_ENGINE: dict[str, _Clauses] = {
    "clickhouse": [
        *(
            ("tune_table", "indexes", f"{verb} INDEX, {verb} PROJECTION, {verb} STATISTICS")
            for verb in ("DROP", "CLEAR", "MATERIALIZE", "MODIFY")
        ),
        ("tune_table", "TTL", "REMOVE TTL"),
        ("tune_table", "settings", "RESET SETTING, MODIFY REFRESH"),
        ("tune_table", "storage", "FREEZE, FETCH, APPLY DELETED MASK, APPLY PATCHES"),
        ("change_layout", LayoutPart.SORT_KEY, "MODIFY ORDER BY"),
        ("change_layout", "sampling key", "MODIFY SAMPLE BY, REMOVE SAMPLE BY"),
        ("restrict_access", "SQL security", "MODIFY SQL SECURITY, MODIFY DEFINER"),
        ("expire_rows", "its TTL", "MATERIALIZE TTL"),
        ("drop_partition", None, "DROP PARTITION, DROP PART, DROP DETACHED, UNFREEZE"),
        ("detach_partition", None, "DETACH PARTITION, DETACH PART"),
        ("overwrite_rows", None, "REPLACE PARTITION"),
        ("insert_rows", None, "ATTACH PARTITION, ATTACH PART"),
    ],
    "mysql": [
        ("tune_table", "indexes", "RENAME INDEX, RENAME KEY, ALTER INDEX"),
        ("tune_table", "storage", "ALGORITHM, LOCK, AUTO_INCREMENT, ROW_FORMAT, ADD PARTITION"),
        ("tune_table", "storage", "ENGINE = INNODB, DEFAULT CHARSET, DEFAULT CHARACTER SET"),
        ("change_layout", "character set", "CONVERT TO"),
        ("change_layout", LayoutPart.PARTITION_KEY, "REMOVE PARTITIONING, REORGANIZE PARTITION"),
        ("drop_partition", None, "DROP PARTITION, TRUNCATE PARTITION"),
    ],
    "snowflake": [
        ("tune_table", "storage", "DROP SEARCH OPTIMIZATION, SUSPEND RECLUSTER, RESUME, REFRESH"),
        ("tune_table", "tags", "SET TAG, UNSET TAG"),
        ("restrict_access", "a policy", "SET AGGREGATION POLICY, SET JOIN POLICY, SET SECURE"),
    ],
    "databricks": [
        ("tune_table", "storage", "ADD PARTITION, ADD IF NOT EXISTS PARTITION, SET TAGS"),
        ("drop_partition", None, "DROP PARTITION, DROP IF EXISTS PARTITION"),
        ("overwrite_rows", None, "SET LOCATION"),
    ],
    "redshift": [
        ("change_layout", LayoutPart.SORT_KEY, "ALTER SORTKEY, ALTER COMPOUND SORTKEY"),
        ("tune_table", "storage", "ALTER DISTKEY, ALTER DISTSTYLE, ALTER ENCODE"),
    ],
}
# After these, a comma may bring another column with no verb of its own.
_LIST_ENGINES = ("snowflake", "mssql", "databricks")
# On ClickHouse, a comma within these starts a new clause only if a verb follows.
_OPEN_ENDED = ("UPDATE", "MODIFY TTL", "MODIFY SETTING", "RESET SETTING", "MODIFY QUERY")
_VERBS = (
    *("ADD", "DROP", "MODIFY", "ALTER", "RENAME", "CLEAR", "COMMENT COLUMN", "MATERIALIZE"),
    *("DELETE", "UPDATE", "DETACH", "ATTACH", "MOVE", "REPLACE", "REMOVE", "RESET", "UNFREEZE"),
)


def alter_table(cursor: Cursor, kind: RelationKind) -> Iterator[Action]:
    cursor.take_all("IF EXISTS", "ONLY")
    table = cursor.table()
    cursor.take("*", "WITH CHECK", "WITH NOCHECK")
    cursor.cluster()
    if kind != "table" and cursor.holds("AS SELECT", "AS WITH", "AS ("):
        yield CreateTable(table, kind, replace=True, query=cursor.after("AS").text)
        return
    verb = ""
    while True:
        clause = _next_clause(cursor)
        if cursor.engine not in _LIST_ENGINES or clause.sees(*_VERBS, "SET", "UNSET") or not verb:
            verb = clause.peek().key
            yield from _clause(clause, table)
        else:
            yield from _continued(clause, table, verb)
        if not cursor.take(","):
            break
    if cursor.take("SETTINGS"):
        for setting in cursor.split():
            setting.column()
            setting.expect("=")
            setting.skip()
    cursor.end()


def _next_clause(cursor: Cursor) -> Cursor:
    if cursor.engine != "clickhouse":
        return cursor.until(",")
    if cursor.sees("("):
        return cursor.group()
    if cursor.sees(*_OPEN_ENDED):
        return cursor.until(*(f", {verb}" for verb in _VERBS), ", (")
    if cursor.sees("MODIFY COLUMN") and cursor.copy().until(",").holds("SETTING"):
        return cursor.until(*(f", {verb}" for verb in _VERBS))
    return cursor.until(",", "SETTINGS _ =")


def _clause(cursor: Cursor, table: TableName) -> Iterator[Action]:
    settled = _settled_clauses(cursor.engine)
    if phrase := cursor.take(*settled):
        rule, detail = settled[phrase]
        sets_key = isinstance(detail, LayoutPart) and not phrase.startswith(("DROP", "RE"))
        yield Alteration(
            table, rule, detail=detail, value=cursor.unwrapped().text if sets_key else None
        )
        cursor.skip()
    elif cursor.take("DROP CONSTRAINT IF EXISTS", "DROP CONSTRAINT"):
        yield DropConstraint(table, "drop_constraint", name=cursor.name()[-1])
        cursor.skip()
    elif cursor.engine == "clickhouse" and (found := list(_clickhouse(cursor, table))):
        yield from found
    elif cursor.engine == "mysql" and cursor.take("DROP INDEX", "DROP KEY"):
        yield named_change("tune_object", cursor, "INDEX", "drop")
        cursor.skip()
    elif verb := cursor.take("ADD", "DROP", "ALTER", "MODIFY", "CHANGE"):
        yield from _continued(cursor, table, verb)
    elif cursor.take("RENAME"):
        yield _rename(cursor, table)
        cursor.end()
    else:
        yield from _whole_table(cursor, table)
        cursor.skip()


@cache
def _settled_clauses(engine: str) -> dict[str, tuple[str, str | None]]:
    clauses = (*_BY_ENGINE.get(engine, ()), *_EVERYWHERE)
    return {p: (rule, detail) for rule, detail, phrases in clauses for p in phrases.split(", ")}


def _continued(cursor: Cursor, table: TableName, verb: str) -> Iterator[Action]:
    """What follows a verb, or a comma in that verb's list."""
    if verb in ("SET", "UNSET"):
        yield settings_change(cursor, table)
        return
    if verb not in ("ADD", "DROP", "ALTER", "MODIFY", "CHANGE"):
        raise cursor.unexpected()
    plural = () if cursor.engine in POSTGRES_LIKE else ("COLUMNS",)
    named = cursor.take("COLUMN", *plural)
    guarded = bool(cursor.take("IF NOT EXISTS", "IF EXISTS"))
    items = [cursor]
    if cursor.sees("("):
        items = cursor.group().split()
        cursor.end()
    for item in items:
        if verb == "ADD":
            yield from _add(item, table, bool(named), guarded)
        elif verb == "DROP":
            column = item.column()
            cascade = item.take("CASCADE", "RESTRICT") == "CASCADE"
            item.end()
            yield DropColumn(table, column, guarded, cascade)
        elif verb == "CHANGE" and cursor.engine == "mysql":
            old, new = item.column(), item.column()
            yield from redefine(item, table, old)
            if old != new:
                yield RenameColumn(table, old, new)
        else:
            item.take("COLUMN")
            yield from alter_column(item, table)


def _add(cursor: Cursor, table: TableName, named: bool, guarded: bool) -> Iterator[Action]:
    if not named and cursor.engine == "mssql" and cursor.holds("FOR"):
        value = cursor.after("DEFAULT")
        default = value.until("FOR").text
        value.expect("FOR")
        yield Alteration(table, "set_default", value.column(), default)
    elif not named and sees_constraint(cursor):
        added = constraint(cursor, table)
        yield from effects_of(added.check, cursor.dialect)
        yield added
    elif not named and sees_index(cursor):
        yield Alteration(table, "tune_table", detail="indexes")
        cursor.skip()
    else:
        column = column_definition(cursor)
        if not (column.type or column.default or column.generated):
            raise cursor.unexpected()
        for expression in (column.default, *column.checks):
            yield from effects_of(expression, cursor.dialect)
        yield AddColumn(table, column, guarded)


def _rename(cursor: Cursor, table: TableName) -> Action:
    if cursor.take("TO", "AS") or not cursor.holds("TO"):
        new = cursor.table()
        # Elsewhere, a bare new name lands in the session's schema.
        if not new.schema and cursor.engine not in ("snowflake", "mysql", "databricks"):
            new = replace(table, name=new.name)
        return RenameTable(table, new)
    cursor.take("COLUMN")
    cursor.take("IF EXISTS")
    column = cursor.column()
    cursor.expect("TO")
    return RenameColumn(table, column, cursor.column())


def _whole_table(cursor: Cursor, table: TableName) -> Iterator[Action]:
    if cursor.take("SET SCHEMA"):
        yield RenameTable(table, replace(table, schema=cursor.name()[-1]))
    elif cursor.take("SWAP WITH"):
        yield ExchangeTables(table, cursor.table())
    elif cursor.take("ATTACH PARTITION"):
        partition = cursor.table()
        yield Alteration(table, "attach_partition", other=partition)
        yield Alteration(partition, "add_constraint", detail="the bounds of a partition")
    elif cursor.take("DETACH PARTITION"):
        yield Alteration(table, "detach_partition", other=cursor.table())
    elif cursor.take("INHERIT"):
        yield Alteration(cursor.table(), "attach_partition", other=table)
    elif cursor.take("NO INHERIT"):
        yield Alteration(cursor.table(), "detach_partition", other=table)
    elif cursor.take("SWITCH"):
        yield from _moved(table, cursor.after("TO").table())
    elif cursor.take("APPEND FROM"):
        source = cursor.table()
        yield from (Truncate(source), Alteration(table, "attach_partition", other=source))
    elif cursor.take("EXCHANGE PARTITION"):
        other = cursor.after("WITH TABLE").table()
        yield from (*_moved(table, other), *_moved(other, table))
    else:
        cursor.expect("SET", "UNSET")
        if not (cursor.sees("(", "OPTIONS", "TBLPROPERTIES") or cursor.engine == "snowflake"):
            raise cursor.unexpected()
        yield settings_change(cursor, table)


def _moved(source: TableName, target: TableName) -> Iterator[Action]:
    yield Alteration(source, "detach_partition", other=target)
    yield Alteration(target, "attach_partition", other=source)


def _clickhouse(cursor: Cursor, table: TableName) -> Iterator[Action]:
    if cursor.take("UPDATE"):
        yield assignments(cursor, table)
    elif cursor.take("DELETE"):
        yield Delete(table, cursor.after("WHERE").text or None)
    elif cursor.take("CLEAR COLUMN", "MATERIALIZE COLUMN"):
        cursor.take("IF EXISTS")
        yield Alteration(table, "overwrite_column", cursor.column())
    elif cursor.take("MODIFY QUERY"):
        yield Alteration(table, "replace_view")
    elif cursor.take("MODIFY SETTING"):
        yield settings_change(cursor, table)
    elif cursor.take("MODIFY TTL"):
        moves = ("TO DISK", "TO VOLUME", "RECOMPRESS")
        if all(rule.holds(*moves) for rule in cursor.copy().until("SETTINGS").split()):
            yield Alteration(table, "tune_table", detail="storage")
        else:
            yield Alteration(table, "expire_rows", detail="a TTL")
    elif cursor.take("MOVE PARTITION", "MOVE PART"):
        if cursor.holds("TO DISK", "TO VOLUME"):
            yield Alteration(table, "tune_table", detail="storage")
        else:
            yield from _moved(table, cursor.after("TO TABLE").table())
    else:
        return
    cursor.skip()
