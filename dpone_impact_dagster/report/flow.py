"""The blast radius, folded into few enough boxes to draw. Each consumer is in exactly one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Literal, TypeVar

from msgspec import Struct

from dpone_impact_dagster.impact.plan import SEVERITIES, Plan, Subject
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import one_line
from dpone_impact_dagster.report.paths import routes_of
from dpone_impact_dagster.report.reach import (
    FATE_WORDS,
    FATES,
    Fate,
    Reach,
    Reached,
    faces_people,
    fate,
    noun,
    short_name,
)

T = TypeVar("T")
Kind = Literal["source"] | Fate

ROWS = 8
# Columns of consumers, after the column of changes.
DEPTH = 4


class Box(Struct, frozen=True, kw_only=True):
    kind: Kind
    title: str
    note: str
    outcome: str = ""
    # The ids of the consumers that it stands for.
    members: tuple[str, ...] = ()


# A box's column, and its place in that column.
Place = tuple[int, int]


class Flow(Struct, frozen=True):
    """Most links join one column to the next. A consumer's other parents can be anywhere."""

    columns: Sequence[Sequence[Box]]
    links: Sequence[tuple[Place, Place]]


# One consumer, followed by those that a long chain hides behind it.
_Strand = list[Reached]


def flow_of(plan: Plan) -> Flow:
    reach = Reach(plan)
    layers = _layers(reach)
    sources, origins = _sources(plan, reach)
    labels = {node.id: node.label for node in plan.dependency_graph.nodes if node.label}
    columns = [sources]
    links: list[tuple[Place, Place]] = []
    row_of: dict[str, int] = {}

    def parent_rows(group: list[_Strand], depth: int) -> set[int]:
        if depth == 1:
            return {row for head, *_ in group for row in origins[head.id]}
        return {row_of[head.via] for head, *_ in group}

    for depth, strands in enumerate(layers, 1):
        fed = [(group, parent_rows(group, depth)) for group in _fold(strands, reach)]
        # Beside its parents, so that few links cross. Piles have many, so they keep to lanes.
        fed.sort(key=lambda pair: sum(pair[1]) / len(pair[1]))
        if len(fed) < len(strands):
            fed.sort(key=lambda pair: FATES.index(_worst(pair[0][0])))
        columns.append([_box(group, labels) for group, _ in fed])
        for row, (_, parents) in enumerate(fed):
            links += [((depth - 1, parent), (depth, row)) for parent in sorted(parents)]
            row_of.update(dict.fromkeys(columns[-1][row].members, row))
    others = _other_links(plan, reach, columns, origins)
    return Flow(columns, [*links, *sorted(others.difference(links))])


def _other_links(
    plan: Plan, reach: Reach, columns: list[list[Box]], origins: dict[str, set[int]]
) -> set[tuple[Place, Place]]:
    """A consumer hangs from one parent, and a change can also arrive through the others."""
    place = {
        member: (number, row)
        for number, column in enumerate(columns)
        for row, box in enumerate(column)
        for member in box.members
    }
    links = {((0, row), place[id_]) for id_, rows in origins.items() for row in rows}
    for entry in reach.nearest_first:
        parents = (parent for _, parent in routes_of(entry, len(plan.subjects)))
        links.update((place[p], place[entry.id]) for p in parents if p in place and p != entry.via)
    return {(start, end) for start, end in links if start != end}


def _layers(reach: Reach) -> list[list[_Strand]]:
    """The middle of a long chain joins one box, so that its end is still in the picture."""
    layers: dict[int, list[_Strand]] = defaultdict(list)
    strand_of: dict[str, _Strand] = {}
    for entry in reach.nearest_first:
        depth = reach.depth[entry.id]
        if depth >= DEPTH and reach.below[entry.id]:
            strand_of[entry.id] = strand_of[entry.via]
            strand_of[entry.id].append(entry)
        else:
            strand_of[entry.id] = [entry]
            layers[min(depth, DEPTH)].append(strand_of[entry.id])
    return [layers[depth] for depth in sorted(layers)]


def _fold(strands: list[_Strand], reach: Reach) -> list[list[_Strand]]:
    def prominence(strand: _Strand) -> tuple[int, bool, int]:
        head = strand[0]
        return -reach.below[head.id], not faces_people(head), FATES.index(_worst(strand))

    ranked = sorted(strands, key=prominence)
    named = ranked[:ROWS] if len(ranked) <= 2 * ROWS else _landmarks(ranked, reach)
    while True:
        ids = {strand[0].id for strand in named}
        rest = (strand for strand in ranked if strand[0].id not in ids)
        piles = _grouped(rest, lambda strand: (_worst(strand), faces_people(strand[0])))
        if len(named) + len(piles) <= ROWS:
            return [*([strand] for strand in named), *piles]
        named.pop()


def _landmarks(crowd: list[_Strand], reach: Reach) -> list[_Strand]:
    """Names picked from a crowd say nothing, unless much depends on one, or it is a rare kind."""
    behind = sum(reach.below[strand[0].id] for strand in crowd)
    few_faces = sum(faces_people(strand[0]) for strand in crowd) <= ROWS // 2
    return [
        strand
        for strand in crowd
        if reach.below[strand[0].id] > behind / 4 or (few_faces and faces_people(strand[0]))
    ]


def _box(group: list[_Strand], labels: dict[str, str]) -> Box:
    entries = [entry for strand in group for entry in strand]
    nouns, owners = {noun(e) for e in entries}, {e.owner or "no owner" for e in entries}
    what = min(nouns) if len(nouns) == 1 else "consumer"
    whose = min(owners) if len(owners) == 1 else counted(len(owners), "owner")
    title, note = labels.get(entries[0].id) or short_name(entries[0].id), f"{what} · {whose}"
    if len(group) > 1:
        title, note = counted(len(entries), what), whose
    elif len(entries) > 1:
        title, note = f"{title} and {len(entries) - 1:,} after it", whose
    worst = _worst(entries)
    hit = sum(fate(entry) == worst for entry in entries)
    return Box(
        kind=worst,
        title=one_line(title),
        note=one_line(note),
        outcome=("" if hit == len(entries) else f"{hit:,} of them ") + FATE_WORDS[worst],
        members=tuple(entry.id for entry in entries),
    )


def _sources(plan: Plan, reach: Reach) -> tuple[list[Box], dict[str, set[int]]]:
    """The changed columns and tables, and which of their rows feed each direct reader."""
    keys = [(_table(subject), subject.column or "") for subject in plan.subjects]
    changes: dict[tuple[str, str], list[Subject]] = defaultdict(list)
    for key, subject in zip(keys, plan.subjects, strict=True):
        changes[key].append(subject)
    feeds = {}
    for entry in reach.nearest_first:
        routes = routes_of(entry, len(keys))
        direct = [keys[cause] for cause, parent in routes if parent not in reach.depth]
        if direct or reach.depth[entry.id] == 1:
            feeds[entry.id] = direct or [(entry.via, "")]
    readers = Counter(key for fed in feeds.values() for key in fed)

    def weight(key: tuple[str, str]) -> tuple[int, int]:
        return readers[key], max((SEVERITIES.index(s.severity) for s in changes[key]), default=0)

    ranked = sorted({**changes, **readers}, key=weight, reverse=True)
    shown = ranked if len(ranked) <= ROWS else ranked[: ROWS - 1]
    boxes = [_source(*key, changes[key]) for key in shown]
    if rest := ranked[len(shown) :]:
        tables = counted(len({table for table, _ in rest}), "table")
        boxes.append(Box(kind="source", title=f"{len(rest):,} more changes", note=f"in {tables}"))
    row = {key: number for number, key in enumerate(shown)}
    return boxes, {id_: {row.get(key, len(shown)) for key in fed} for id_, fed in feeds.items()}


def _source(table: str, column: str, subjects: Sequence[Subject]) -> Box:
    kinds = dict.fromkeys(s.change_type.replace("_", " ").replace("-", " ") for s in subjects)
    title = ".".join(filter(None, (table, column))) or "an unknown table"
    return Box(kind="source", title=one_line(title), note=one_line(", ".join(kinds) or "upstream"))


def _table(subject: Subject) -> str:
    return ".".join(filter(None, (subject.dataset.schema, subject.dataset.table)))


def _worst(entries: Iterable[Reached]) -> Fate:
    return min(map(fate, entries), key=FATES.index)


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
