"""Choosing how a migration that would hurt its consumers, or fail, is written anew."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from dpone_impact_dagster.conform.remedies import Remedy, remedy_of_changes
from dpone_impact_dagster.conform.shadow import needs_a_shadow, shadow_rebuild
from dpone_impact_dagster.conform.spec import sql_dialect
from dpone_impact_dagster.conform.views import around_views
from dpone_impact_dagster.model.changes import Change
from dpone_impact_dagster.model.migration import Migration
from dpone_impact_dagster.model.tables import TableName, TableShape
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.targets import Target
from dpone_impact_dagster.targets.postgres.views import views_tied_to

Connect = Callable[[], AbstractContextManager[Target]]


def rewritten(
    migration: Migration, changes: Sequence[Change], connect: Connect, *, has_connection: bool
) -> Remedy:
    name, pack, dialect = migration.name, migration.pack, sql_dialect(migration.engine)
    notes = [f"This replaces {name}. Remove or abandon that one."]
    if dialect.engine == "clickhouse" and needs_a_shadow(changes) and (table := changes[0].table):
        with connect() as target:
            sql = shadow_rebuild(name, table, changes, target)
        return Remedy(sql=sql, strategy="shadow_table", notes=notes)

    renamed, dropped = _columns(changes, "rename_column"), _columns(changes, "drop_column")
    views, held = [], [*renamed, *dropped, *_columns(changes, "change_type")]
    if dialect.engine == "postgres" and held and has_connection:
        with connect() as target:
            views = views_tied_to(target, held)
    if views and not renamed:
        sql, lost = around_views(migration, views, dropped, dialect)
        notes += [f"The view {view} loses its column {column}." for view, column in lost]
        return Remedy(sql=sql, strategy="recreate_views", notes=notes)

    def shape_of(table: TableName) -> TableShape | None:
        if pack and pack.actual:
            return pack.actual
        with connect() as target:
            return target.shape(table)

    if views:
        notes.append(
            "PostgreSQL refuses the contract phase while a view uses the old column, as "
            f"{listed(view.name for view in views)} now do, if only through a star. "
            "Give each its columns by name before then."
        )
    remedy = remedy_of_changes(name, changes, dialect, shape_of)
    return replace(remedy, notes=notes + remedy.notes)


def _columns(changes: Sequence[Change], kind: str) -> list[tuple[TableName, str]]:
    return [(c.table, c.column) for c in changes if c.kind == kind and c.table and c.column]
