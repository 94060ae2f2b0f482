"""The table locks that a PostgreSQL statement takes. `alter_table` has those of ALTER TABLE."""

from collections.abc import Iterator, Sequence

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.locks import safe_forms
from dpone_impact_dagster.changes.locks.alter_table import AlterTable, referenced
from dpone_impact_dagster.changes.locks.known import Known
from dpone_impact_dagster.changes.locks.modes import Lock, Mode
from dpone_impact_dagster.changes.parsing import parse_statement, tables_read
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.changes.unblocking import unblocked
from dpone_impact_dagster.dialects.names import table_of
from dpone_impact_dagster.model.locks import HeldOut
from dpone_impact_dagster.model.tables import TableName

_MODES = {f"IN {mode.spelt} MODE": mode for mode in Mode}
_RELATIONS = ("TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE")
_ROW_VERBS = ("INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "SELECT", "WITH")
# Where the plain statement starts in `IF … THEN ALTER TABLE …`.
_IN_A_BLOCK = (
    *("ALTER", "CREATE", "DROP", "TRUNCATE", "LOCK", "REINDEX", "CLUSTER", "REFRESH", "EXECUTE"),
    *("INSERT INTO", "UPDATE", "DELETE FROM", "MERGE INTO", "CALL"),
)
_UNKNOWN = Lock("any table", Mode.ACCESS_SHARE, certain=False, holds_out="unknown")


def postgres_locks(step: Step, known: Known) -> list[Lock]:
    if step.only(act.Insert) and not any(insert.query for insert in step.each(act.Insert)):
        # Seed files are long, and need not be read again.
        return [Lock(table, Mode.ROW_EXCLUSIVE) for table in step.written_tables]
    statements = cursors(step.sql, step.dialect)
    try:
        found = [lock for cursor in statements for lock in _locks(cursor, step.actions, known)]
    except Unreadable:
        return [_UNKNOWN]
    is_hidden = any(_hides_locks(action, known) for action in unblocked(step.actions))
    return [*found, _UNKNOWN] if is_hidden else found


def _hides_locks(action: act.Action, known: Known) -> bool:
    if isinstance(action, act.Call):  # only a volatile function may run DDL or LOCK
        return known.volatile.get(action.routine.name, True)
    return isinstance(action, act.Unknown)


def _locks(cursor: Cursor, actions: Sequence[act.Action], known: Known) -> Iterator[Lock]:
    if cursor.sees(*_ROW_VERBS):
        yield from _rows(cursor, actions, known)
    elif cursor.take("ALTER"):
        yield from _alter(cursor, known)
    elif cursor.take("CREATE"):
        yield from _create(cursor, actions, known)
    elif cursor.take("DROP"):
        yield from _drop(cursor, known)
    elif cursor.take("TRUNCATE TABLE", "TRUNCATE"):
        yield from _truncate(cursor, known)
    elif cursor.take("LOCK TABLE", "LOCK"):
        mode = _MODES.get(cursor.holds(*_MODES), Mode.ACCESS_EXCLUSIVE)
        yield from (Lock(table, mode) for table in _tables(cursor))
    elif cursor.take("COMMENT ON TABLE"):
        yield Lock(cursor.table(), Mode.SHARE_UPDATE_EXCLUSIVE)
    elif cursor.take("COMMENT ON COLUMN"):
        yield Lock(table_of(cursor.name()[:-1] or [""]), Mode.SHARE_UPDATE_EXCLUSIVE)
    elif cursor.take("DO"):
        yield from _block(cursor, known)
    else:
        yield from _upkeep(cursor, known)


def _tables(cursor: Cursor) -> list[TableName]:
    items = cursor.split() if cursor else []
    for item in items:
        item.take("ONLY")
    return [item.table() for item in items]


def _table_of(index: TableName, known: Known) -> TableName | str:
    found = known.index(index)
    return found.table if found else f"the table of the index {index}"


def _rows(cursor: Cursor, actions: Sequence[act.Action], known: Known) -> Iterator[Lock]:
    written = set()
    for action in actions:
        if isinstance(action, act.Insert):
            yield Lock(action.table, Mode.ROW_EXCLUSIVE)
        elif isinstance(action, act.Update | act.Delete):
            written.add(action.table)
            yield _changed_rows(cursor, action, known)
    for table in sorted(tables_read(cursor.text, cursor.dialect) - written):
        is_whole = not any(cursor.find_all("WHERE", "LIMIT"))
        yield Lock(table, Mode.ACCESS_SHARE, "scan", certain=is_whole)


def _changed_rows(cursor: Cursor, action: act.Update | act.Delete, known: Known) -> Lock:
    mode = Mode.ROW_EXCLUSIVE
    held: HeldOut = "writers of its rows"
    is_lookup = bool(cursor.sees("INSERT"))
    for condition in cursors(action.where or "", cursor.dialect):
        column, *rest = condition.tokens
        is_literal = len(rest) == 2 and rest[0].key == "=" and rest[1].kind in ("number", "string")
        if is_literal and column.kind in ("word", "name"):
            is_lookup |= known.is_key(action.table, condition.column())
    if is_lookup:
        return Lock(action.table, mode, holds_out=held)
    return Lock(action.table, mode, "scan", safe_forms.BATCHES, not action.where, held)


def _alter(cursor: Cursor, known: Known) -> Iterator[Lock]:
    if cursor.take("TABLE ALL IN", "INDEX ALL IN", "MATERIALIZED VIEW ALL IN"):
        yield Lock("each table of the tablespace", work="rewrite", safe_form=safe_forms.NEW_TABLE)
    elif kind := cursor.take(*_RELATIONS):
        cursor.take_all("IF EXISTS", "ONLY")
        statement = AlterTable(cursor.table(), known, is_view=kind == "VIEW")
        cursor.take("*")
        for clause in cursor.split():
            yield from statement.locks(clause)
    elif cursor.take("INDEX IF EXISTS", "INDEX"):
        table = _table_of(cursor.table(), known)
        if cursor.sees("SET TABLESPACE"):
            yield Lock(table, work="scan", safe_form=safe_forms.CONCURRENT_REINDEX)
    elif cursor.take("TRIGGER", "POLICY", "RULE"):
        yield Lock(cursor.after("ON").table())
    elif cursor.take("DOMAIN"):
        domain = cursor.table()
        if cursor.sees("ADD", "SET NOT NULL", "VALIDATE"):
            known.checked_domains.add(domain.name)
            if not cursor.holds("NOT VALID"):
                users: list[TableName | str] = [*known.tables_using(domain)]
                if not known.is_complete:
                    users.append(f"each table that uses {domain}")
                for user in users:
                    yield Lock(user, Mode.SHARE, "scan", safe_forms.DOMAIN_CHECK)


def _create(cursor: Cursor, actions: Sequence[act.Action], known: Known) -> Iterator[Lock]:
    words = cursor.take_all("OR REPLACE", "UNIQUE", "CONSTRAINT", "TEMP", "TEMPORARY", "UNLOGGED")
    if cursor.take("INDEX"):
        yield _index(cursor, known)
    elif cursor.take("TRIGGER"):
        yield Lock(cursor.after("ON").table(), Mode.SHARE_ROW_EXCLUSIVE)
    elif cursor.take("POLICY"):
        yield Lock(cursor.after("ON").table())
    elif cursor.take("RULE"):
        yield Lock(cursor.after("TO").table())
    elif cursor.take("STATISTICS"):
        yield Lock(cursor.after("FROM").table(), Mode.SHARE_UPDATE_EXCLUSIVE)
    elif cursor.take("VIEW", "RECURSIVE VIEW") and "OR REPLACE" in words:
        yield Lock(cursor.table())
    elif cursor.take("DOMAIN") and cursor.holds("CHECK", "NOT NULL"):
        known.checked_domains.add(cursor.table().name)
    elif cursor.take("FUNCTION"):
        known.volatile[cursor.table().name] = not cursor.holds("IMMUTABLE", "STABLE")
    elif cursor.take("TABLE", "MATERIALIZED VIEW"):
        yield from referenced(cursor)
        if parent := cursor.after("PARTITION OF"):
            yield Lock(parent.table(), safe_form=safe_forms.PARTITION)
        if parents := cursor.after("INHERITS"):
            yield from (Lock(t, Mode.SHARE_UPDATE_EXCLUSIVE) for t in _tables(parents.group()))
        if (query := cursor.after("AS")) and not query.holds("WITH NO DATA"):
            yield from _rows(query, actions, known)


def _index(cursor: Cursor, known: Known) -> Lock:
    concurrently, rest = cursor.take("CONCURRENTLY"), cursor.after("ON")
    only, table = rest.take("ONLY"), rest.table()
    is_partitioned = known.table(table).is_partitioned
    if concurrently:
        return Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE, "scan")
    if only and (is_partitioned or not known.is_complete):
        return Lock(table, Mode.SHARE)
    safe_form = safe_forms.INDEX_PARTITIONS if is_partitioned else safe_forms.CONCURRENT_INDEX
    return Lock(table, Mode.SHARE, "scan", safe_form)


def _drop(cursor: Cursor, known: Known) -> Iterator[Lock]:
    if cursor.take("INDEX"):
        concurrently = "CONCURRENTLY" in cursor.take_all("CONCURRENTLY", "IF EXISTS")
        for table in (_table_of(index, known) for index in _tables(cursor)):
            if concurrently:
                yield Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE)
            else:
                yield Lock(table, safe_form=safe_forms.CONCURRENT_DROP)
    elif cursor.take(*_RELATIONS):
        cursor.take("IF EXISTS")
        cascades = cursor.holds("CASCADE")
        for dropped in _tables(cursor):
            yield Lock(dropped)
            yield from (Lock(key.references.table) for key in known.keys_of(dropped))
            yield from (Lock(key.table) for key in known.keys_to(dropped) if cascades)
    elif cursor.take("TRIGGER", "POLICY", "RULE"):
        yield Lock(cursor.after("ON").table())
    elif cursor.take("SCHEMA IF EXISTS", "SCHEMA") and cursor.holds("CASCADE"):
        yield Lock(f"each table of {cursor.table()}")
    elif cursor.holds("CASCADE"):
        yield Lock("each table that depends on it")


def _truncate(cursor: Cursor, known: Known) -> Iterator[Lock]:
    cascades, tables = cursor.holds("CASCADE"), _tables(cursor)
    for table in tables:  # it grows as the cascade goes on
        yield Lock(table)
        children = {key.table for key in known.keys_to(table) if cascades}
        tables += sorted(child for child in children if child not in tables)
    if cascades and not known.is_complete:
        yield Lock(f"each table that refers to {tables[0]}")


def _upkeep(cursor: Cursor, known: Known) -> Iterator[Lock]:
    verb = cursor.take("VACUUM", "ANALYZE", "CLUSTER", "REINDEX", "REFRESH MATERIALIZED VIEW")
    if not verb:
        return
    options = cursor.take_all("FULL", "FREEZE", "VERBOSE", "ANALYZE", "CONCURRENTLY")
    for option in cursor.group().split() if cursor.sees("(") else ():
        if option.peek(1).key not in ("FALSE", "OFF") and option.peek(1).text != "0":
            options.add(option.peek().key)
    if verb == "REINDEX":
        yield _reindex(cursor, options, known)
        return
    if verb == "CLUSTER":
        cursor = cursor.after("ON") or cursor
    tables: Sequence[TableName | str] = _tables(cursor) or ["each table"]
    for table in tables:
        if verb == "CLUSTER":
            yield Lock(table, work="rewrite", safe_form=safe_forms.NEW_TABLE)
        elif "FULL" in options:
            yield Lock(table, work="rewrite", safe_form=safe_forms.PLAIN_VACUUM)
        elif verb in ("VACUUM", "ANALYZE"):
            yield Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE, "scan" if verb == "VACUUM" else "none")
        elif "CONCURRENTLY" in options:  # nobody writes to a materialized view
            yield Lock(table, Mode.EXCLUSIVE, "scan", holds_out="nobody")
        else:
            yield Lock(table, work="rewrite", safe_form=safe_forms.CONCURRENT_REFRESH)


def _reindex(cursor: Cursor, options: set[str], known: Known) -> Lock:
    kind = cursor.step().key
    concurrently = cursor.take("CONCURRENTLY") or "CONCURRENTLY" in options
    table: TableName | str = "each table"
    if kind in ("INDEX", "TABLE"):
        table = cursor.table() if kind == "TABLE" else _table_of(cursor.table(), known)
    if concurrently:
        return Lock(table, Mode.SHARE_UPDATE_EXCLUSIVE, "scan")
    # The index itself is locked exclusively, and planning any query of the table opens it.
    safe_form = safe_forms.CONCURRENT_REINDEX
    return Lock(table, Mode.SHARE, "scan", safe_form, holds_out="readers and writers")


def _block(cursor: Cursor, known: Known) -> Iterator[Lock]:
    """The plain statements of a DO block, as if every branch ran."""
    if cursor.take("LANGUAGE"):
        cursor.step()
    for statement in cursors(cursor.string(), cursor.dialect):
        statement.until(*_IN_A_BLOCK)
        if statement.sees("EXECUTE", "CALL"):
            yield _UNKNOWN
        elif statement:
            yield from _locks(statement, parse_statement(statement.text, cursor.dialect), known)
