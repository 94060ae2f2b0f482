"""From the `sources` setting to a graph."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dpone_impact_dagster.lineage.graph import Graph
from dpone_impact_dagster.lineage.names import Namer
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Reach, Read
from dpone_impact_dagster.lineage.sources import (
    dbt,
    manifests,
    manual,
    openlineage,
    plugins,
    snapshots,
)
from dpone_impact_dagster.lineage.sources.files import Unreadable
from dpone_impact_dagster.model.sources import Sources
from dpone_impact_dagster.model.waiting import long_work

Reader = Callable[[Evidence, Namer], None]


def load_graph(
    sources: Sources,
    engine: str,
    own_manifest: Path | None = None,
    like: Graph | None = None,
    read_dbt: Reader | None = None,
) -> Graph:
    """Read every configured source. One that is missing or unreadable becomes a gap.

    `like` is a graph of the same dbt manifest, engine and aliases, so that is not read again.
    `read_dbt` takes the place of the plain reading of `sources.dbt_manifest`.
    """
    namer = Namer(engine, sources.aliases)
    nodes: dict[str, Node] = {}
    lent = {e.source: e for e in like.evidence if e.source == "dbt_manifest"} if like else {}
    found = []
    for source, read in _readers(sources, own_manifest, nodes, read_dbt):
        evidence = lent.get(source) or _evidence(source, read, namer)
        for node in evidence.nodes:
            nodes[node.id] = _merged(nodes[node.id], node) if node.id in nodes else node
        found.append(evidence)
    if own_manifest and (route := manifests.own_route(own_manifest, namer)):
        nodes = {node.id: node for node in route} | nodes
    # A live catalog's columns are newer than those of any file.
    found.sort(key=lambda evidence: evidence.source != "database")
    return Graph(namer, nodes.values(), found)


def evidence_files(sources: Sources, own_manifest: Path | None = None) -> tuple[Path, ...]:
    """Every file that the graph would be read from, including those that do not exist yet."""
    files = manifests.files(sources.manifests, own_manifest)
    for manifest in sources.dbt_manifests:
        files += dbt.files(manifest)
    for path in sources.openlineage_paths:
        files += openlineage.files(path)
    files += [Path(path) for path in (sources.database, sources.dagster) if isinstance(path, str)]
    for name, options in sources.plugins.items():
        files += plugins.files(name, options)
    return tuple(sorted(set(files)))


def _evidence(source: str, read: Reader, namer: Namer) -> Evidence:
    evidence = Evidence(source=source)
    try:
        with long_work() as tell:
            tell(f"Reading sources.{source}")
            read(evidence, namer)
    except Unreadable as error:
        evidence.lacks(error.problem, str(error))
    return evidence


def _readers(
    sources: Sources, own: Path | None, known: dict[str, Node], read_dbt: Reader | None
) -> Iterator[tuple[str, Reader]]:
    """dbt comes first, because the later sources may speak of its nodes."""
    if read_dbt or sources.dbt_manifest:
        yield "dbt_manifest", read_dbt or partial(dbt.read, sources.dbt_manifests)
    for source, setting in (("database", sources.database), ("dagster", sources.dagster)):
        if setting:
            yield source, partial(snapshots.read, setting, known)
    if sources.openlineage:
        yield "openlineage", partial(openlineage.read, sources.openlineage_paths, known)
    if sources.manifests:
        yield "manifests", partial(manifests.read, sources.manifests, own)
    for name, options in sorted(sources.plugins.items()):
        yield f"plugins.{name}", partial(plugins.read, name, options, known)
    if sources.manual.consumers:
        yield "manual", partial(manual.read, sources.manual, known)


def _merged(first: Node, second: Node) -> Node:
    """Two accounts of one node: it reads what either says, and the first SQL stands for both."""
    reads = first.reads
    if second.query and not first.query:
        reads = tuple(
            Read(read.table, Reach.AS_ITS_SQL_SAYS) if read.reach is Reach.UNKNOWN else read
            for read in reads
        )
    query = first.query or second.query
    return replace(
        first,
        owner=first.owner or second.owner,
        label=first.label or second.label,
        url=first.url or second.url,
        reads=tuple(dict.fromkeys(reads + second.reads)),
        writes=first.writes or second.writes,
        query=query,
        caveat="" if query else first.caveat or second.caveat,
    )
