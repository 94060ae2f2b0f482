"""CREATE FUNCTION, TRIGGER and RULE: code that is stored now, and runs later."""

from typing import cast

from dpone_impact_dagster.changes.actions import (
    Action,
    Alteration,
    CreateRoutine,
    CreateTrigger,
    Event,
    ObjectChange,
)
from dpone_impact_dagster.changes.parsing.blocks import OPAQUE, code_in
from dpone_impact_dagster.changes.parsing.cursor import Cursor
from dpone_impact_dagster.changes.parsing.functions import call_of
from dpone_impact_dagster.changes.parsing.objects import guard_change
from dpone_impact_dagster.changes.parsing.writes import effects_within, query_or_write

_EVENTS = ("INSERT", "UPDATE", "DELETE", "TRUNCATE")


def with_body(created: ObjectChange, cursor: Cursor) -> CreateRoutine:
    """The cursor stands after the routine's name."""
    arguments = cursor.group().text if cursor.sees("(") else ""
    header = cursor.until("BEGIN ATOMIC", "RETURN")
    language, body = header.after("LANGUAGE").peek().text.strip("'\"").lower(), ""
    if cursor:
        body = cursor.without_last().text if cursor.take("BEGIN ATOMIC") else cursor.text
    elif (code := header.after("AS")).peek().kind == "string" and code.peek(1).kind != "string":
        body = code_in(code)
    return CreateRoutine(
        created.rule,
        created.subject,
        verb=created.verb,
        kind=created.kind,
        name=created.name,
        arguments=arguments,
        language=language or "sql",
        body=body,
        has_own_path=bool(header.holds("SECURITY DEFINER", "SET SEARCH_PATH", "SET ROLE")),
    )


def create_guard(cursor: Cursor, word: str) -> Action:
    """A trigger, a rule or a policy."""
    change = guard_change(cursor, word)
    if not isinstance(change, Alteration) or word not in ("TRIGGER", "RULE"):
        return change
    columns: tuple[str, ...] = ()
    runs: tuple[Action, ...] = (OPAQUE,)
    if cursor.engine != "postgres":
        keys = set(_EVENTS)
    elif word == "RULE":
        keys, runs = {cursor.after("ON").peek().key}, _rule_actions(cursor.after("DO"))
    else:
        timing = cursor.until("ON")
        keys = {token.key for token in timing.tokens}
        columns = tuple(item.column() for item in timing.after("UPDATE OF").split() if item)
        function = cursor.after("EXECUTE FUNCTION", "EXECUTE PROCEDURE").table()
        runs = (*effects_within(cursor.after("WHEN").until("EXECUTE")), call_of(function))
    return CreateTrigger(
        change.table,
        change.rule,
        detail=change.detail,
        events=tuple(cast(Event, event.lower()) for event in _EVENTS if event in keys),
        columns=columns,
        runs=runs,
    )


def _rule_actions(cursor: Cursor) -> tuple[Action, ...]:
    cursor.take("ALSO", "INSTEAD")
    commands = (c for c in cursor.unwrapped().split(";") if c and not c.sees("NOTHING", "NOTIFY"))
    return tuple(action for command in commands for action in query_or_write(command))
