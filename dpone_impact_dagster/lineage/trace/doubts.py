"""Where names leave room for doubt, so that "no impact" is never a guess."""

from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import combinations

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node
from dpone_impact_dagster.lineage.trace.damage import Mark
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import EVERY_TABLE
from dpone_impact_dagster.model.wording import suggestion


def ambiguities(
    graph: Graph, changed: Mapping[Name, str], damaged: Iterable[Name]
) -> Iterator[Finding]:
    """Names on the way that can mean two different tables."""
    doubtful = set(changed)
    for name in damaged:
        if len(namesakes := graph.namesakes(name)) > 1:
            doubtful.update(known for known, _ in namesakes if graph.same(known, name))
    for name in doubtful:
        if name.table.endswith(EVERY_TABLE):
            continue
        meanings = {known for known, _ in graph.known_as(name)}
        rivals = {
            str(one) for pair in combinations(meanings, 2) if not graph.same(*pair) for one in pair
        }
        if len(rivals) > 1:
            yield Code.AMBIGUOUS_NAME.finding(
                name=name, rivals=" or ".join(sorted(rivals)), example=min(rivals)
            )


def misspelt_columns(
    graph: Graph, changed: Mapping[Name, str], damage: Mapping[Name, Set[Mark]]
) -> Iterator[Finding]:
    """A declared consumer with a typo in a column is not reached, and its owner is not asked."""
    declared = [node for one in graph.evidence if one.source == "manual" for node in one.nodes]
    for name, label in changed.items() if declared else ():
        if not (columns := [column.lower() for column in graph.queries.listed_columns(name)]):
            continue
        known = {*columns, *(mark.column.lower() for mark in damage.get(name, ()))}
        for node in declared:
            reads = (read for read in node.reads if graph.same(read.table, name))
            for column in {use.column.lower() for read in reads for use in read.uses}:
                if known.isdisjoint((column, column.partition(".")[0])):
                    yield Code.COLUMN_UNKNOWN_TO_READER.finding(
                        consumer=node.id,
                        column=column,
                        table=label,
                        hint=suggestion(column, columns),
                    )


def strangers(
    graph: Graph, changed: Mapping[Name, str], readers: Mapping[Name, list[Node]]
) -> Iterator[Finding]:
    """Sources that were read, and know nothing of a changed table."""
    for name, label in changed.items():
        knowing = {source.source for _, source in graph.known_as(name)}
        reading = {node.id for node in readers[name]}
        for source in graph.evidence:
            unread = source.gaps and not source.tables
            if source.source in knowing or unread or any(n.id in reading for n in source.nodes):
                continue
            message = f"sources.{source.source} knows nothing of {label}."
            if near := [known for known, by in graph.namesakes(name) if by is source]:
                spelt = min(near)
                where = f" in {spelt.engine}" if spelt.engine else ""
                message += (
                    f" It has {spelt}{where}; if that is the same table, say so under "
                    f"sources.aliases, as in '{spelt}: {label}'."
                )
                if spelt.engine and name.engine and spelt.engine != name.engine:
                    message += f" Or correct the target's type, if it is not {name.engine}."
            yield Finding(f"schema_impact.{source.source}.table_unknown", message)
