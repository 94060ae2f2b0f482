"""Finding the code for an engine, without importing the drivers of the others."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import EntryPoint, entry_points

from dpone_impact_dagster.model.errors import ImpactError, InputError, MissingExtraError
from dpone_impact_dagster.model.wording import suggestion
from dpone_impact_dagster.targets.connection import Connection
from dpone_impact_dagster.targets.target import Target

ENTRY_POINT_GROUP = "dpone_impact.targets"

_BUILT_IN = {
    "clickhouse": f"{__package__}.clickhouse:ClickHouseTarget",
    "duckdb": f"{__package__}.duckdb:DuckDBTarget",
    "postgres": f"{__package__}.postgres.session:PostgresTarget",
}


def can_execute(engine: str) -> bool:
    return engine in _BUILT_IN or engine in _added()


@contextmanager
def open_target(connection: Connection, *, read_only: bool = False) -> Iterator[Target]:
    with closing(_target_class(connection.type)(connection, read_only=read_only)) as target:
        yield target


def _added() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


def _target_class(engine: str) -> type[Target]:
    if engine in _BUILT_IN:
        entry = EntryPoint(engine, _BUILT_IN[engine], ENTRY_POINT_GROUP)
    elif engine in (added := _added()):
        entry = added[engine]
    else:
        raise InputError(
            f"Migrations cannot be executed on a target of type {engine!r}. "
            f"{suggestion(engine, [*_BUILT_IN, *added])} For another engine use `apply: external`, "
            f"or add it to the entry point group {ENTRY_POINT_GROUP}."
        )
    try:
        loaded = entry.load()
    except (ImportError, AttributeError) as error:
        if engine == "postgres":
            raise MissingExtraError("A PostgreSQL target", "postgres") from None
        raise ImpactError(f"The {engine} target ({entry.value}) did not load: {error}") from None
    if not (isinstance(loaded, type) and issubclass(loaded, Target)):
        raise ImpactError(f"The {engine} target ({entry.value}) is not a subclass of Target.")
    return loaded
