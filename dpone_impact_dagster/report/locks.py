"""A plan's lock advice as a table, or as sentences."""

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.locks import LockAdvice
from dpone_impact_dagster.report.page import Listing


def locks_listing(plan: Plan) -> Listing:
    rows = [(f"statement {e.statement}", _table(e), e.lock, _effect(e)) for e in plan.locks]
    return Listing("Locks", ("Where", "Table", "Lock", "Effect"), rows)


def lock_sentence(entry: LockAdvice) -> str:
    return f"{_table(entry)}: {entry.lock}. {_effect(entry)}"


def _table(entry: LockAdvice) -> str:
    return f"{entry.table} ({entry.size})" if entry.size else entry.table


def _effect(entry: LockAdvice) -> str:
    if entry.holds_out == "unknown":
        return "Its code cannot be read."
    if entry.held_through:
        length = f"until statement {entry.held_through} has ended"
    else:
        length = "for a moment" if entry.work == "none" else f"while it {entry.doing} the table"
    said = f"Holds out {entry.holds_out} {length}."
    if entry.holds_out == "nobody" and entry.work == "none":
        said = "Holds out nobody."
    if entry.probe:
        said += f" {entry.probe_sentence}"
    # A warning gives the safe form of a lock that blocks.
    has_warning = entry.is_blocking or entry.work == "rewrite"
    return f"{said} {entry.safe_form}" if entry.safe_form and not has_warning else said
