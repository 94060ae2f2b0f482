"""Whether a live table is still the one that a migration was planned for."""

from collections.abc import Iterator

from msgspec.structs import replace

from dpone_impact_dagster.changes import actions as act
from dpone_impact_dagster.changes.shapes import column_differences, differing_parts
from dpone_impact_dagster.dialects import Dialect
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import TableName, TableShape


def drift(
    table: TableName, planned: TableShape, live: TableShape | None, dialect: Dialect
) -> Iterator[Finding]:
    differences = list(_differences(planned, live, dialect)) if live else ["it does not exist"]
    if differences:
        yield Code.DRIFT.finding(table=table, differences="; ".join(differences))


def _differences(planned: TableShape, live: TableShape, dialect: Dialect) -> Iterator[str]:
    was, now = dialect.columns_of(planned), dialect.columns_of(live)
    planned, live = (
        replace(
            shape, columns=tuple(replace(column, name=name) for name, column in columns.items())
        )
        for shape, columns in ((planned, was), (live, now))
    )
    for action in column_differences(TableName(""), planned, live, dialect):
        match action:
            case act.DropColumn(column=name):
                yield f"the column {name} is gone"
            case act.ChangeType(column=name):
                yield f"the column {name} is {now[name].type}, not {was[name].type}"
            case act.AddColumn(column=added) if was:
                yield f"the column {added.name} is new"
    # A pack may leave out any part of the layout, and only ClickHouse reports one.
    if live.engine:
        planned = replace(planned, engine=(planned.engine or "").partition("(")[0])
        for part, expected, found in differing_parts(planned, live, dialect):
            if expected and expected.casefold() != (found or "").casefold():
                yield f"its {part} is {found or 'not set'}, not {expected}"
