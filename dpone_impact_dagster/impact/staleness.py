"""What changed between the plan that someone approved and the plan as it is now."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.wording import listed

# A word with the space before it, cut short so that one long value cannot hide its difference.
_WORD = re.compile(r"\s*(?:\w{1,20}|\S)")
_CONTEXT = 4
_MOST_WORDS = 1000


def what_changed(old: Plan, new: Plan) -> str:
    found = [*_setting(old, new), *_sql(old, new), *_changes(old, new), *_consumers(old, new)]
    differences = listed(found or _graph(old, new), limit=6, separator="; ")
    return differences or "the migration's description of the table changed"


def _setting(old: Plan, new: Plan) -> Iterator[str]:
    if old.environment != new.environment:
        yield f"it was for the environment {old.environment}, and this is {new.environment}"
    before, after = dict(_flat(old.options)), dict(_flat(new.options))
    for key in sorted(before.keys() | after.keys()):
        if before.get(key) != after.get(key):
            yield f"policy {key} went from {before.get(key, 'unset')} to {after.get(key, 'unset')}"


def _flat(options: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, f"[{', '.join(value)}]" if isinstance(value, list) else str(value)


def _sql(old: Plan, new: Plan) -> Iterator[str]:
    before, after = ({s.sql for s in plan.statements} for plan in (old, new))
    gone = [statement.sql for statement in old.statements if statement.sql not in after]
    added = [statement for statement in new.statements if statement.sql not in before]
    # Statements that were edited pair up in order, so that each shows its own difference.
    for was, statement in zip(gone, added, strict=False):
        parts = _differing_parts(was, statement.sql)
        yield f"statement {statement.number} {listed(parts, limit=3, separator=', and ')}"
    for statement in added[len(gone) :]:
        yield f"statement {statement.number} is new ({_excerpt(statement.sql)})"
    for was in gone[len(added) :]:
        yield f"a statement is gone ({_excerpt(was)})"
    if before == after and old.statements != new.statements:
        yield "its statements were reordered, repeated or moved between phases"
    if alone := sorted(set(new.autocommit) - set(old.autocommit)):
        yield f"statement {listed(alone)} now runs outside a transaction"
    if together := sorted(set(old.autocommit) - set(new.autocommit)):
        yield f"statement {listed(together)} no longer runs outside a transaction"
    if old.projection != new.projection:
        yield "the shadow table's projection changed"


def _differing_parts(old: str, new: str) -> Iterator[str]:
    """Each place where two statements differ, with a few words on either side."""
    was, now = (_WORD.findall(sql) for sql in (old, new))
    # The matcher is quadratic, so it gets only what follows the common start, up to a limit.
    same = takewhile(lambda pair: pair[0] == pair[1], zip(was, now, strict=False))
    start = max(len(list(same)) - _CONTEXT, 0)
    was, now = was[start : start + _MOST_WORDS], now[start : start + _MOST_WORDS]
    for group in SequenceMatcher(None, was, now, autojunk=False).get_grouped_opcodes(_CONTEXT):
        (_, was_from, _, now_from, _), (_, _, was_to, _, now_to) = group[0], group[-1]
        before, after = "".join(was[was_from:was_to]), "".join(now[now_from:now_to])
        if before.split() == after.split():
            yield f"has other spacing in `{_excerpt(after)}`"
        else:
            yield f"went from `{_excerpt(before)}` to `{_excerpt(after)}`"


def _excerpt(sql: str) -> str:
    text = " ".join(sql.split())
    return text if len(text) <= 200 else f"{text[:120]} … {text[-75:]}"


def _changes(old: Plan, new: Plan) -> Iterator[str]:
    """Those that no SQL shows: a contract's version, or what the engine has shown since."""
    if any(_sql(old, new)) and old.witnessed == new.witnessed:
        return
    before, after = ([subject.summary for subject in plan.subjects] for plan in (old, new))
    yield from (f"now {summary}" for summary in after if summary not in before)
    yield from (f"no longer {summary}" for summary in before if summary not in after)


def _consumers(old: Plan, new: Plan) -> Iterator[str]:
    before, after = ({c.id: c for c in plan.impacted_consumers} for plan in (old, new))
    if added := sorted(after.keys() - before.keys()):
        yield f"newly impacted: {listed(added)}"
    if gone := sorted(before.keys() - after.keys()):
        yield f"no longer impacted: {listed(gone)}"
    for name in sorted(before.keys() & after.keys()):
        was, now = before[name], after[name]
        if was.effect != now.effect:
            yield f"the effect on {name} went from {was.effect} to {now.effect}"
        if was.owner != now.owner:
            yield f"{name} passed from {was.owner or 'no owner'} to {now.owner or 'no owner'}"


def _graph(old: Plan, new: Plan) -> Iterator[str]:
    moved = set(old.dependency_graph.edges) ^ set(new.dependency_graph.edges)
    if readers := sorted({edge.target_id for edge in moved}):
        yield f"downstream of the table, the inputs of {listed(readers)} changed"
