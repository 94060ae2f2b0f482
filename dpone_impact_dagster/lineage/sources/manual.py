"""Consumers that people declare under `sources.manual`."""

from collections.abc import Mapping

from dpone_impact_dagster.dialects.names import split_name
from dpone_impact_dagster.lineage.names import Namer, result_of
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Reach, Read, Use
from dpone_impact_dagster.model.sources import Manual

_NO_COLUMNS = "a manual entry lists no columns; add `columns` to its `reads`"


def read(manual: Manual, known: Mapping[str, Node], evidence: Evidence, namer: Namer) -> None:
    declared = {consumer.id for consumer in manual.consumers}
    # Sorted, so that the order of two entries with one id cannot change the plan's id.
    for consumer in sorted(manual.consumers, key=lambda one: (one.id, one.type, one.owner or "")):
        reads: list[Read] = []
        for entry in consumer.reads:
            # A dataset can also be the id of another consumer.
            names = [namer.written(entry.dataset)]
            if entry.dataset in known:
                names += known[entry.dataset].outputs
            elif entry.dataset in declared and entry.dataset != consumer.id:
                names.append(result_of(entry.dataset))
            uses = tuple(Use(".".join(split_name(c))) for c in entry.columns if c != "*")
            reach = Reach.NOTHING if uses and "*" not in entry.columns else Reach.NAMES_ALL
            reads += (Read(name, reach, uses) for name in names)
            evidence.tables[names[0]] = None
        caveat = _NO_COLUMNS if any(one.reach is Reach.NAMES_ALL for one in reads) else ""
        evidence.nodes.append(
            Node(
                id=consumer.id,
                type=consumer.type,
                owner=consumer.owner,
                label=consumer.label,
                url=consumer.url,
                reads=tuple(reads),
                caveat=caveat,
            )
        )
