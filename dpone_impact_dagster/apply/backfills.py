"""Probing a backfill: what the table that replaces another would lose of its rows."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.comparison import Comparison
from dpone_impact_dagster.apply.copies import read_copy, read_output
from dpone_impact_dagster.apply.foresight import origin_of, planned_shape, redefines_for
from dpone_impact_dagster.apply.probes import Prober
from dpone_impact_dagster.apply.rebuilds import Backfill
from dpone_impact_dagster.apply.steps import Step
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import TableShape
from dpone_impact_dagster.targets import Target


def probe_backfill(
    target: Target, prober: Prober, backfill: Backfill, pending: Sequence[Step]
) -> list[Finding] | None:
    """The refusals, or None if the probe must wait for one of the `pending` steps."""
    step, dialect = backfill.step, target.dialect
    source = backfill.source.name_at(step)
    origin = origin_of(target, source, None, pending) if source else None
    if not (source and origin) or redefines_for(step, pending):
        return None
    if (old := target.shape(origin.table)) is None:
        return []
    replacement = backfill.new.name_at(step) or step.full(step.written_tables[0])
    if (new := planned_shape(target, replacement, [*pending, step])) is None:
        return None
    found = list(prober.hidden(origin.table))
    if copy := read_copy(step, source, old, new, dialect):
        found += prober.copy(
            backfill.table, Comparison(target, copy, origin.table, old, replacement, new)
        )
        if all(carried.source for carried in copy.columns):
            return found
    # From here on the backfill's own query is run, so all that it reads must be ready.
    if any(step.mentions(table) for other in pending for table in other.tables - {replacement}):
        return found or None
    plain = {carried.column for carried in copy.columns if carried.source} if copy else None
    return [*found, *_probe_query(target, prober, backfill, old, new, plain)]


def _probe_query(
    target: Target,
    prober: Prober,
    backfill: Backfill,
    old: TableShape,
    new: TableShape,
    probed: set[str] | None,
) -> Iterator[Finding]:
    """`probed` are the columns that were read as a plain copy; None if the query is no such."""
    step = backfill.step
    if "nextval" in step.words or step.does(act.Unknown):  # running it would leave a trace
        return
    computed = set(target.computed_columns(step.written_tables[0]))
    if (created := backfill.new.created) and target.dialect.engine == "clickhouse":
        declared = (c for create in created.each(act.CreateTable) for c in create.columns)
        computed |= {column.name for column in declared if column.generated}
    filled = [column.name for column in new.columns if column.name not in computed]
    if not (output := read_output(step, old, filled, target.dialect)):
        return
    if probed is None:
        yield from prober.folding(backfill.table, output, old, new)
    else:
        output = replace(output, carried=tuple(c for c in output.carried if c.column not in probed))
    yield from prober.output(backfill.table, output, old, new)
