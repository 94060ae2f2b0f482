"""Where names leave room for doubt, so that "no impact" is never a guess."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Name
from dpone_impact_dagster.lineage.nodes import Node
from dpone_impact_dagster.model.findings import Code, Finding
from dpone_impact_dagster.model.tables import EVERY_TABLE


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
            yield Finding(f"schema_impact.{source.source}.table_unknown", message)
