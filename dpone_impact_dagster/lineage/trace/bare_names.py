"""The tables that a migration means by a name, which may have no schema and may have a replica."""

from msgspec.structs import replace

from dpone_impact_dagster.dialects import dialect_for
from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import EVERY_TABLE, TableName
from dpone_impact_dagster.model.wording import listed


def meanings(
    graph: Graph, table: TableName, default_schema: str
) -> tuple[list[Name], Finding | None]:
    """The names to trace, with a warning if a schema had to be assumed.

    `default_schema` is the one that the target states, if it does.
    """
    spelt = graph.namer.as_spelt(table, graph.namer.engine)
    if graph.namer.aliased(spelt) != spelt:
        return _with_alias(graph, spelt), None
    if table.schema or table.name == EVERY_TABLE or graph.name_of(table) != spelt:
        return [graph.name_of(table)], None
    # ClickHouse's depends on the connection, so no usual one can be assumed.
    usual = "" if spelt.engine == "clickhouse" else dialect_for(graph.namer.engine).default_schema
    at_home = replace(spelt, schema=default_schema or usual)
    if default_schema or graph.namer.aliased(at_home) != at_home:
        return _with_alias(graph, at_home), None
    known = [name for name, _ in graph.known_as(spelt) if name.schema]
    elsewhere = sorted({str(n) for n in known if not (usual and graph.same(n, at_home))})
    if not elsewhere:
        return [spelt], None
    if usual and any(graph.same(name, at_home) for name in known):
        taken = f"{at_home}, and not for {listed(elsewhere)}"
        return [at_home], Code.SCHEMA_ASSUMED.finding(table, taken=taken)
    # The search path is not known, so the readers of those tables are not ruled out.
    return [spelt], Code.SCHEMA_ASSUMED.finding(table, taken=listed(elsewhere))


def _with_alias(graph: Graph, name: Name) -> list[Name]:
    """Some readers may spell it in a way that the pattern does not cover, as with no schema."""
    meant = graph.namer.aliased(name)
    by_pattern = meant != name and not graph.namer.has_own_alias(name)
    return [meant, name] if by_pattern and graph.readers_of(name) else [meant]
