"""Statements that change what stored rows read on ClickHouse, without seeming to.

No transaction can take these back, so whatever is not known counts against them.
"""

import re
from collections.abc import Iterator

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.background import Background
from dpone_impact_dagster.changes.parsing.queries import cursors
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.tables import TableName

# In these, a new row takes the place of an old one with the same key, or cancels it.
_REPLACING = re.compile(r"\w*(Replacing|Collapsing|Coalescing)MergeTree|EmbeddedRocksDB|KeeperMap")
# These pass a new row on to another table, which may be of such an engine.
_FORWARDING = re.compile(r"Buffer|Distributed|Alias")
_ENUMS = ("ENUM (", "ENUM8 (", "ENUM16 (")


def rereadings(
    action: act.TableAction, table: TableName, background: Background, dialect: Dialect
) -> Iterator[act.Alteration]:
    match action:
        # A part that is older than a column does not hold it, and reads its expression instead.
        case act.Alteration(rule="set_default" | "compute_column", column=str(column)):
            yield act.Alteration(table, "reread_column", column)
        case act.Alteration(rule="drop_default", column=str(column)):
            if any(column in known.added for known in background.tables(table)):
                yield act.Alteration(table, "reread_column", column)
        case act.ChangeType() if _labels(action.type, dialect):
            old = [known.columns.get(action.column) for known in background.tables(table)]
            if not any(old) or any(
                _relabels(type_, action.type, dialect) for type_ in old if type_
            ):
                yield act.Alteration(table, "reread_column", action.column)
        case act.Optimize() if any(known.has_ttl for known in background.tables(table)):
            yield act.Alteration(table, "expire_rows", detail="its TTL")
        case act.Insert():
            engines = [known.engine for known in background.tables(table)]
            if any(_REPLACING.match(engine) or forwards_rows(engine) for engine in engines):
                yield act.Alteration(table, "overwrite_rows")


def forwards_rows(engine: str | None) -> bool:
    return bool(engine and _FORWARDING.match(engine))


def _relabels(old: str, new: str, dialect: Dialect) -> bool:
    """An enum stores numbers. Only text is converted by its label."""
    before, after = _labels(old, dialect), _labels(new, dialect)
    return not before <= after if before else "string" not in old.lower()


def _labels(type_: str, dialect: Dialect) -> set[tuple[int, int, str]]:
    """For each enum within a type: its place, and each number with its label."""
    found = set()
    enums = (enum for cursor in cursors(type_, dialect) for enum in cursor.find_all(*_ENUMS))
    for place, enum in enumerate(enums):
        enum.step()
        number = 0
        for member in enum.group().split():
            given = "".join(token.text for token in member.after("=").tokens)
            number = int(given) if re.fullmatch(r"-?[0-9]{1,5}", given) else number + 1
            found.add((place, number, member.peek().text))
    return found
