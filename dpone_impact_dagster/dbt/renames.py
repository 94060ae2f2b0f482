"""The renames of a migration that a dbt model can follow, and still give what it gave."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from dpone_impact_dagster.dialects.names import split_name, table_of
from dpone_impact_dagster.lineage.trace.absorption import plain_renames
from dpone_impact_dagster.model.changes import Change, Hazard
from dpone_impact_dagster.model.tables import TableName


class Rename(Struct, frozen=True, kw_only=True):
    """Of `table` itself, or of its `column`. Both are named as they were before."""

    table: TableName
    column: str | None
    new: str
    migration: str

    def is_disturbed_by(self, later: Change) -> bool:
        """Whether either name may mean something else after a later migration."""
        if not (later.table and later.table.may_be(self.table)):
            return False
        if self.column is None:
            return True
        if later.column is None:
            return later.hazard in (Hazard.TABLE_GONE, Hazard.UNKNOWN)
        touched = {later.column.casefold(), (later.after or "").casefold()}
        names = (self.column.casefold(), self.new.casefold())
        return later.hazard is not Hazard.NONE and not touched.isdisjoint(names)


def renames_of(migration: str, changes: Sequence[Change], default_schema: str) -> list[Rename]:
    found, plain = [], plain_renames(enumerate(changes))
    for cause, change in enumerate(changes):
        is_plain = cause in plain and change.kind == "rename_column"
        if change.table and (new := change.after if is_plain else new_table_name(change)):
            table = replace(change.table, schema=change.table.schema or default_schema)
            found.append(Rename(table=table, column=change.column, new=new, migration=migration))
    return found


def new_table_name(change: Change) -> str | None:
    """Of a renamed table that stays in its schema, and whose place nothing takes."""
    if change.kind != "rename_table" or change.hazard is not Hazard.TABLE_GONE:
        return None
    new = table_of(split_name(change.after or ""))
    stays = change.table and new.schema.casefold() in ("", change.table.schema.casefold())
    return new.name if stays else None
