"""A query's result becomes a table: what its owner demands of it, and what the table passes on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dpone_impact_dagster.lineage.names import family
from dpone_impact_dagster.lineage.nodes import EVERY_COLUMN, Query
from dpone_impact_dagster.lineage.queries import Outcome
from dpone_impact_dagster.lineage.sql.relations import UNLISTED, Field, Relation
from dpone_impact_dagster.lineage.trace.damage import CLEAN, Harm, Taint, union
from dpone_impact_dagster.model.blast_radius import Effect


class Passed(NamedTuple):
    marks: Taint
    harm: Harm
    column: str = ""


def meet_demands(outcome: Outcome, query: Query) -> Taint:
    """Note each demand that the result fails, and return what decides the table's rows."""
    result, trail = outcome.result, outcome.trail
    gone, added = union(f.gone for f in result.fields), union(f.added for f in result.fields)
    if query.no_loss:
        trail.note(Effect.BREAKS, gone, "loses", f", and {query.no_loss}")
    if query.no_gain:
        trail.note(Effect.BREAKS, added, "gains", f", and {query.no_gain}")
    if added and family(query.engine) != "clickhouse":
        for field in result.fields:
            twins = [one for one in result.named(field.name) if not one.gone]
            if field.added and not field.is_wild and len(twins) > 1:
                trail.note(Effect.BREAKS, field.added, "would have two columns named")
    trail.note(Effect.CHANGES, gone | added | result.layout, "passes on", " through a star")
    trail.note(Effect.CHANGES, result.taint - gone - added - result.layout, "selects")
    rows = result.rows
    for key in query.keys:
        if key == EVERY_COLUMN:
            rows |= trail.touch(result.fields, "tracks changes in")
        else:
            rows |= trail.name(result.named(key) or result.wild, "merges rows on")
    return trail.note(Effect.CHANGES, rows - {hit.mark for hit in trail.hits}, "depends on") | rows


def unexplained(result: Relation, listed: Sequence[str], query: Query) -> list[str]:
    """Columns that the catalog has and the SQL does not name."""
    return [c for c in listed if not result.find([c]) and c.lower() not in query.bookkeeping]


def passed_by(
    result: Relation, listed: Sequence[str], strangers: Sequence[str], *, reshaped: bool
) -> Iterator[Passed]:
    """Unless it is `reshaped` the table keeps its old columns, and only their values suffer."""
    last_old = max((at for at, field in enumerate(result.fields) if not field.added), default=0)
    for position, field in enumerate(result.fields):
        if not field.taint:
            continue
        if field.is_wild:
            yield from _unnamed(field, strangers, reshaped=reshaped)
            continue
        if strangers and not field.added and field.name.lower() not in map(str.lower, listed):
            # The table has it under another name, as a view with a list of columns does.
            yield from (Passed(field.taint, Harm.VALUES, name) for name in strangers)
        yield from _values(field, field.name, reshaped=reshaped)
        if reshaped and (field.gone or field.added):
            yield Passed(field.gone, Harm.GONE, field.name)
            yield Passed(field.added, Harm.ADDED, field.name)
            if position < last_old:
                yield Passed(field.added & result.shifts, Harm.ORDER)
    if reshaped:
        yield Passed(result.layout, Harm.ORDER)


def _values(field: Field, name: str, *, reshaped: bool) -> Iterator[Passed]:
    """A struct passes each member on by itself, as `column.member`."""
    yield Passed(CLEAN if reshaped else field.gone, Harm.VALUES, name)
    if not field.members:
        yield Passed(field.values, Harm.VALUES, name)
    for member in field.members:
        path = name if member.is_wild else f"{name}.{member.name}"
        yield from _values(member, path, reshaped=reshaped)
        yield Passed(member.added, Harm.VALUES, path)
        yield Passed(member.gone if reshaped else CLEAN, Harm.GONE, path)


def _unnamed(field: Field, strangers: Sequence[str], *, reshaped: bool) -> Iterator[Passed]:
    yield from (Passed(field.taint, Harm.VALUES, name) for name in strangers or ("",))
    if reshaped and field.name == UNLISTED:
        # The members of a whole row, spread out again.
        for mark in field.values:
            if mark.harm in (Harm.GONE, Harm.ADDED):
                yield Passed(frozenset({mark}), mark.harm, mark.column.rpartition(".")[2])
