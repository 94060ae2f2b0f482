"""Whether a live table is still the one that a migration was planned for."""

import re
from collections.abc import Iterator

from dpone_impact_dagster.dialects import Dialect, canonical_type, tokenize, unquote
from dpone_impact_dagster.model.findings import Finding
from dpone_impact_dagster.model.tables import TableName, TableShape


def drift(
    table: TableName, planned: TableShape, live: TableShape | None, dialect: Dialect
) -> Iterator[Finding]:
    differences = list(_differences(planned, live, dialect)) if live else ["it does not exist"]
    if differences:
        yield Finding(
            "migration.drift",
            f"{table} is no longer the table that this migration was planned for: "
            f"{'; '.join(differences)}. Plan it again from the live table.",
        )


def _differences(planned: TableShape, live: TableShape, dialect: Dialect) -> Iterator[str]:
    was, now = dialect.columns_of(planned), dialect.columns_of(live)
    for name in was:
        if name not in now:
            yield f"the column {name} is gone"
        elif canonical_type(was[name].type, dialect) != canonical_type(now[name].type, dialect):
            yield f"the column {name} is {now[name].type}, not {was[name].type}"
    yield from (f"the column {name} is new" for name in now if was and name not in was)
    # A pack may leave out any part of the layout, and only ClickHouse reports one.
    layout = {
        "engine": ((planned.engine or "").partition("(")[0], live.engine),
        "sorting key": (", ".join(planned.order_by), ", ".join(live.order_by)),
        "primary key": (", ".join(planned.primary_key), ", ".join(live.primary_key)),
        "partition key": (planned.partition_by, live.partition_by),
        "TTL": (planned.ttl, live.ttl),
    }
    for part, (expected, found) in layout.items() if live.engine else ():
        if expected and _spelling(expected, dialect) != _spelling(found or "", dialect):
            yield f"its {part} is {found or 'not set'}, not {expected}"


def _spelling(sql: str, dialect: Dialect) -> list[str]:
    sql = re.sub(r"(?i)\bINTERVAL\s+(\d+)\s+([a-z]+?)s?\b", r"toInterval\2(\1)", sql)
    idle = ("(", ")", "TUPLE", "DELETE")
    return [unquote(t, dialect).lower() for t in tokenize(sql, dialect) if t.key not in idle]
