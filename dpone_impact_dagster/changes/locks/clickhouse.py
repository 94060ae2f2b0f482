"""ClickHouse's mutations. They hold nobody out, but write the table's parts anew."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.locks.known import Known
from dpone_impact_dagster.changes.parsing.cursor import Cursor, Unreadable
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.locks import Work
from dpone_impact_dagster.model.tables import TableName

_REWRITES = ("UPDATE", "DELETE", "MATERIALIZE", "MODIFY TTL", "APPLY DELETED MASK")
# These only link or remove the files of a column.
_RELINKS = (
    *("DROP COLUMN", "CLEAR COLUMN", "RENAME COLUMN"),
    *("DROP INDEX", "CLEAR INDEX", "DROP PROJECTION", "CLEAR PROJECTION"),
)


class Mutation(NamedTuple):
    table: TableName
    work: Work
    certain: bool = True
    kind: str = "mutation"


def mutations(step: Step, known: Known) -> Iterator[Mutation]:
    if not step.only(act.Insert):
        for cursor in cursors(step.sql, step.dialect):
            with suppress(Unreadable):
                yield from _mutations(cursor)
    for change in step.each(act.ChangeType):
        was = known.table(step.full(change.table)).columns.get(change.column)
        if not (was and step.dialect.same_type(was.type, change.type)):
            # More labels for an enum need no new parts.
            is_enum = "enum" in change.type.lower()
            yield Mutation(change.table, "rewrite", certain=bool(was) and not is_enum)


def _mutations(cursor: Cursor) -> Iterator[Mutation]:
    if cursor.take("OPTIMIZE TABLE"):
        yield Mutation(cursor.table(), "rewrite", bool(cursor.holds("FINAL")), "merge")
    elif cursor.take("DELETE FROM"):  # it writes only a mask
        yield Mutation(cursor.table(), "scan")
    elif cursor.take("ALTER TABLE"):
        table = cursor.table()
        cursor.cluster()
        for clause in (clause.unwrapped() for clause in cursor.split()):
            if clause.sees(*_REWRITES) or (clause.sees("MODIFY COLUMN") and _sets_ttl(clause)):
                yield Mutation(table, "rewrite")
            elif clause.sees(*_RELINKS):
                yield Mutation(table, "none")


def _sets_ttl(clause: Cursor) -> bool:
    return clause.holds("TTL", "REMOVE") == "TTL"
