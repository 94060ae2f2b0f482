"""Probing a backfill: what the table that replaces another would lose of its rows."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dpone_impact_dagster.apply.cutover.comparison import Comparison, collapses
from dpone_impact_dagster.apply.probes.foresight import origin_of, planned_shape, redefines_for
from dpone_impact_dagster.apply.probes.prober import Prober, conversion
from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.parsing.copies import BackfillRows, read_copy, read_output
from dpone_impact_dagster.changes.rebuilds import Backfill
from dpone_impact_dagster.changes.steps import Step
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import Column, TableName, TableShape
from dpone_impact_dagster.targets import SqlError, Target


def probe_backfill(
    target: Target, prober: Prober, backfill: Backfill, pending: Sequence[Step]
) -> list[Finding] | None:
    """The refusals, or None if the probe must wait for one of the `pending` steps."""
    step, dialect = backfill.step, target.dialect
    if sharded := list(prober.one_shard_only(backfill.table)):
        return sharded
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
        comparison = Comparison(target, copy, origin.table, old, replacement, new)
        found += probe_copy(prober, backfill.table, comparison)
        if all(carried.source for carried in copy.columns):
            return found
    # From here on the backfill's own query is run, so all that it reads must be ready.
    if any(step.mentions(table) for other in pending for table in other.tables - {replacement}):
        return found or None
    plain = {carried.column for carried in copy.columns if carried.source} if copy else None
    return [*found, *_probe_query(target, prober, backfill, old, new, plain)]


def probe_copy(prober: Prober, table: TableName, comparison: Comparison) -> Iterator[Finding]:
    """What copying `table`, row for row, into the shape of its replacement would lose."""
    target, old, new = comparison.target, comparison.old, comparison.new
    rows, columns = comparison.source_rows(), comparison.copy.columns
    changing = [carried for carried in columns if carried.source and comparison.converts(carried)]
    intact = {carried.source for carried in columns if carried not in changing}
    for carried in columns:
        if not (was := _column(target, old, carried.source)):
            continue
        becomes, value = _column(target, new, carried.column), target.dialect.quote(was.name)
        if becomes and was.nullable and not becomes.nullable:
            # ClickHouse stores a default for a NULL, unless a cast meets it first.
            casts = carried.expression.upper().startswith("CAST")
            yield from prober.nulls(table, was.name, value, rows, fails=casts)
        if carried in changing and carried.source not in intact:
            cast = conversion(carried, value, was.type, becomes, rows)
            yield from prober.cast(table, was.name, cast)
    key = _folding_key(old, new) if new.engine else new.primary_key
    # Counting would use up the numbers that the copy is to get.
    if key and not any("nextval" in carried.expression.lower() for carried in columns):
        projected = f"{comparison.projected(final=collapses(old))} WHERE true"
        named = prober.column_for(key, (column.name for column in new.columns))
        yield from prober.duplicates(table, named, key, projected)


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
    if (created := backfill.new.created) and not target.transactional:
        declared = (c for create in created.each(act.CreateTable) for c in create.columns)
        computed |= {column.name for column in declared if column.generated}
    filled = [column.name for column in new.columns if column.name not in computed]
    if not (output := read_output(step, old, filled, target.dialect)):
        return
    if probed is not None:
        output = replace(output, carried=tuple(c for c in output.carried if c.column not in probed))
    elif key := _folding_key(old, new):
        named = prober.column_for(key, (column.name for column in new.columns))
        yield from prober.duplicates(backfill.table, named, key, output.rows)
    yield from _probe_output(target, prober, backfill.table, output, old, new)


def _probe_output(
    target: Target,
    prober: Prober,
    table: TableName,
    output: BackfillRows,
    old: TableShape,
    new: TableShape,
) -> Iterator[Finding]:
    """What the new columns would lose of the values that a query hands them."""
    intact, changing = set(), []
    for carried in output.carried:
        if not (was := _column(target, old, carried.source or carried.column)):
            continue
        becomes, value = _column(target, new, carried.column), target.dialect.quote(carried.column)
        if becomes and was.nullable and not becomes.nullable:
            yield from prober.nulls(table, was.name, value, output.rows)
        retyped = becomes and not target.dialect.same_values(was.type, becomes.type)
        if retyped or carried.expression != value:
            changing.append((carried, value, was, becomes))
        else:
            intact.add(was)
    for carried, value, was, becomes in changing:
        try:
            handed = None if was in intact else target.casts.type_of(value, output.raw_rows)
        except SqlError as error:
            prober.skip(table, was.name, error)
            continue
        if handed:
            cast = conversion(carried, value, handed, becomes, output.raw_rows)
            yield from prober.cast(table, was.name, cast)


def _column(target: Target, shape: TableShape, name: str | None) -> Column | None:
    return target.dialect.columns_of(shape).get(target.dialect.fold_column(name or "", quoted=True))


def _folding_key(old: TableShape, new: TableShape) -> tuple[str, ...]:
    """The key under which the new engine folds rows that the old one kept apart."""
    unchanged = collapses(old) and old.order_by == new.order_by
    return new.order_by if collapses(new) and not unchanged else ()
