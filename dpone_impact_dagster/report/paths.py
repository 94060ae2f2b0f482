"""The paths from each changed column to each consumer."""

from collections import defaultdict, deque
from itertools import groupby
from typing import NamedTuple

from dpone_impact_dagster.impact.plan import Plan, Subject
from dpone_impact_dagster.model.blast_radius import Consumer
from dpone_impact_dagster.report.reach import Reach, Reached, fate, short_name

# A path with more steps between its ends is folded, and a fold names only so many.
_UNFOLDED = 4
_MOST_NAMED = 50


class Step(NamedTuple):
    name: str
    breaks: bool = False


# A list inside it is a folded run of steps.
Path = list[Step | list[str]]


class _Trail(NamedTuple):
    """How a change gets to one consumer. Trails share their beginnings."""

    last: Reached
    before: "_Trail | None"
    length: int
    # The first consumer on it that breaks.
    broken: str | None


class Paths:
    def __init__(self, plan: Plan) -> None:
        self.reach, self._subjects = Reach(plan), plan.subjects
        # For each consumer, the best trail from each changed column that reaches it.
        self._trails: dict[str, dict[str, _Trail]] = defaultdict(dict)
        self._follow()

    def to(self, entry: Reached) -> list[Path]:
        """One for each changed column and each parent through which that arrives."""
        found = []
        for start, parent in self._routes(entry):
            for column in [start] if start else self._trails[parent] or [parent]:
                trail = _extended(self._trails[parent].get(column), entry)
                found.append([Step(column), *_steps(trail)])
        return found

    def broken_before(self, entry: Reached) -> str | None:
        trails = self._trails[entry.id].values()
        return next((t.broken for t in trails if t.broken not in (None, entry.id)), None)

    def _routes(self, entry: Reached) -> list[tuple[str, str]]:
        """Each column with a parent. With no column, it is whatever reaches that parent."""
        routes = routes_of(entry, len(self._subjects))
        named = ((place_of(self._subjects[cause]), parent) for cause, parent in routes)
        return list(dict.fromkeys(named)) or [("", entry.via)]

    def _follow(self) -> None:
        children: dict[tuple[str, str], list[Reached]] = defaultdict(list)
        queue: deque[tuple[str, _Trail]] = deque()
        for entry in self.reach.nearest_first:
            for start, parent in self._routes(entry):
                if parent in self.reach.depth:
                    children[start, parent].append(entry)
                else:
                    queue.append((start or parent, _extended(None, entry)))
        while queue:
            start, trail = queue.popleft()
            here = trail.last.id
            known = self._trails[here].get(start)
            # The shortest wins, unless a longer one shows what breaks.
            if known is None or (trail.broken and not known.broken):
                self._trails[here][start] = trail
                onward = children.get((start, here), []) + children.get(("", here), [])
                queue += ((start, _extended(trail, child)) for child in onward)


def routes_of(entry: Reached, changes: int) -> list[tuple[int, str]]:
    """Each of the plan's changes that reaches it, with each parent through which it does."""
    if not isinstance(entry, Consumer):
        return []
    routes = entry.routes or [(cause, entry.via) for cause in entry.causes]
    return [(cause, parent) for cause, parent in routes if cause < changes]


def place_of(subject: Subject) -> str:
    parts = (subject.dataset.schema, subject.dataset.table, subject.column)
    return ".".join(filter(None, parts)) or "an unknown table"


def _extended(trail: _Trail | None, entry: Reached) -> _Trail:
    broken = trail.broken if trail else None
    if not broken and fate(entry) == "breaks":
        broken = entry.id
    return _Trail(entry, trail, trail.length + 1 if trail else 1, broken)


def _steps(trail: _Trail) -> Path:
    entries: list[Reached] = []
    rest: _Trail | None = trail
    while rest and len(entries) < _MOST_NAMED:
        entries.insert(0, rest.last)
        rest = rest.before
    path: Path = []
    if rest:
        path += [Step(short_name(rest.broken), breaks=True)] if rest.broken else []
        path.append(Step(f"{rest.length - len(path):,} others"))
    shown = {trail.broken, *(entry.id for entry in entries[-2:])}
    is_short = len(entries) - 1 <= _UNFOLDED
    for is_shown, run in groupby(entries, lambda entry: is_short or entry.id in shown):
        steps = [Step(short_name(entry.id), fate(entry) == "breaks") for entry in run]
        if is_shown or len(steps) == 1:
            path += steps
        else:
            path.append([step.name for step in steps])
    return path
