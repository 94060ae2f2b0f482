"""Consumers that people declare under `sources.manual`."""

from collections.abc import Mapping, Sequence

from dpone_impact_dagster.dialects.names import split_name
from dpone_impact_dagster.lineage.names import Name, Namer, result_of
from dpone_impact_dagster.lineage.nodes import Evidence, Node, Query, Reach, Read, Use
from dpone_impact_dagster.model.sources import Manual

_NO_COLUMNS = "a manual entry lists no columns; add `columns` to its `reads`, or give its `sql`"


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
            reads += (named_read(name, entry.columns) for name in names)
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
                query=Query(sql=consumer.sql, engine=namer.engine) if consumer.sql else None,
                caveat=caveat,
            )
        )


def named_read(table: Name, columns: Sequence[str], rest: Reach = Reach.NOTHING) -> Read:
    """A read of these columns. With a star, or with none and no SQL to say more, of them all."""
    uses = tuple(Use(".".join(split_name(column))) for column in columns if column != "*")
    is_all = "*" in columns or (not uses and rest is Reach.NOTHING)
    return Read(table, Reach.NAMES_ALL if is_all else rest, uses)
