"""How a change gets to each consumer, and the words that every format uses for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.blast_radius import Bystander, Consumer

Reached = Consumer | Bystander
Fate = Literal["breaks", "unknown", "changes", "stale"]
FATES: tuple[Fate, ...] = ("breaks", "unknown", "changes", "stale")
# Each reads well after a name and after any number.
FATE_WORDS: dict[Fate, str] = {
    "breaks": "will break",
    "unknown": "may break",
    "changes": "may change",
    "stale": "will go stale",
}
WRITER_WORDS = "may fail to write"

_DBT_ID = re.compile(
    r"(?:model|exposure|snapshot|seed|metric|semantic_model|saved_query)\.\w+\.(.+)"
)
_AUDIENCE = ("dashboard", "exposure", "report", "application")


class Reach:
    """The tree that `via` describes, over impacted and stale consumers."""

    def __init__(self, plan: Plan) -> None:
        self._entries: dict[str, Reached] = {}
        everyone: tuple[Reached, ...] = (*plan.impacted_consumers, *plan.stale_consumers)
        for entry in everyone:
            self._entries.setdefault(entry.id, entry)
        self.nearest_first: list[Reached] = []
        self.depth: dict[str, int] = {}
        self._descend()
        # How many consumers lie behind each.
        self.below: Counter[str] = Counter()
        for entry in reversed(self.nearest_first):
            if self.depth[entry.id] > 1:
                self.below[entry.via] += 1 + self.below[entry.id]

    def _descend(self) -> None:
        children = defaultdict(list)
        for entry in self._entries.values():
            children[entry.via].append(entry)
        for root in self._roots():
            level, depth = [root], 1
            while level:
                self.nearest_first += level
                for entry in level:
                    self.depth[entry.id] = depth
                level = [c for e in level for c in children[e.id] if c.id not in self.depth]
                depth += 1

    def _roots(self) -> Iterator[Reached]:
        yield from (entry for entry in self._entries.values() if entry.via not in self._entries)
        # What is left reads itself, or hangs from a cycle.
        yield from (entry for entry in self._entries.values() if entry.id not in self.depth)


def fate(entry: Reached) -> Fate:
    return entry.effect.value if isinstance(entry, Consumer) else "stale"


def faces_people(entry: Reached) -> bool:
    """Whether it is something that people open, rather than a step on the way there."""
    return any(word in _AUDIENCE for word in noun(entry).lower().split())


def short_name(consumer_id: str) -> str:
    """A dbt node without its kind and package. Other ids are their names already."""
    return match[1] if (match := _DBT_ID.fullmatch(consumer_id)) else consumer_id


def with_short_names(sentence: str) -> str:
    return re.sub(r"(?<!\S)\w+\.\w+\.\w+", lambda word: short_name(word[0]), sentence)


def noun(entry: Reached) -> str:
    return entry.node_type.replace("_", " ") or "consumer"
