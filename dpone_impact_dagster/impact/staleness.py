"""What changed between the plan that someone approved and the plan as it is now."""

from collections.abc import Iterator, Mapping
from textwrap import shorten
from typing import Any

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.wording import listed


def what_changed(old: Plan, new: Plan) -> str:
    found = [*_setting(old, new), *_sql(old, new), *_consumers(old, new)] or [*_graph(old, new)]
    shown = found[:6] + ([f"and {len(found) - 6} more"] if found[6:] else [])
    return "; ".join(shown) or "the migration's description of the table changed"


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
    for statement in new.statements:
        if statement.sql not in before:
            yield f"statement {statement.number} is new ({shorten(statement.sql, 120)})"
    for statement in old.statements:
        if statement.sql not in after:
            yield f"a statement is gone ({shorten(statement.sql, 120)})"
    if before == after and old.statements != new.statements:
        yield "its statements were reordered, repeated or moved between phases"
    if old.projection != new.projection:
        yield "the shadow table's projection changed"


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
