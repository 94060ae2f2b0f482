"""Recognising a migration that `conform` wrote, by what its statements do."""

from collections.abc import Sequence

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.steps import migration_steps
from dpone_impact_dagster.conform.backfill import TALLY_COLUMNS, TALLY_SUFFIX
from dpone_impact_dagster.conform.spec import raw_table, serving
from dpone_impact_dagster.contracts.contract import Contract
from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import TableName


def tally_tables(migration: Migration) -> list[TableName]:
    """The tables in which a backfill counts its raw rows."""
    return [
        create.table
        for step in migration_steps(migration)
        for create in step.each(act.CreateTable)
        if create.table.name.endswith(TALLY_SUFFIX)
        and tuple(column.name for column in create.columns) == TALLY_COLUMNS
    ]


def serves(migration: Migration, versions: Sequence[Contract]) -> bool:
    """Whether it builds a table for all these versions: one that it says so of, and also fills."""
    dialect = dialect_for(migration.engine)
    marks = [dialect.literal(serving(version)).removeprefix("E")[1:-1] for version in versions]
    if not any(marks[0] in statement.sql for statement in migration.statements):
        return False
    steps = migration_steps(migration)
    described = {
        comment.table
        for step in steps
        for comment in step.each(act.Alteration)
        if comment.rule in ("tune_table", "tune_column") and all(mark in step.sql for mark in marks)
    }
    # Expand and contract keeps the old columns in place until its last phase.
    retired = [a.table for s in steps if s.phase == "contract" for a in s.each(act.DropColumn)]
    if "expand" in migration.phase_names and not described.isdisjoint(retired):
        tables = [raw_table(v, table, dialect) for v in versions for table in v.tables]
        return any(table.may_be(other) for table in described for other in tables)
    extended = [
        a.table
        for s in steps
        for a in s.each(act.TableAction)
        if isinstance(a, act.Insert | act.AddColumn)
    ]
    return bool(tally_tables(migration)) and not described.isdisjoint(extended)
