"""Each consumer as its owner knows it, with what will happen to it and by which paths."""

from msgspec import Struct

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.blast_radius import Consumer
from dpone_impact_dagster.report.page import web_address
from dpone_impact_dagster.report.paths import Paths
from dpone_impact_dagster.report.reach import (
    FATE_WORDS,
    FATES,
    WRITER_WORDS,
    Reached,
    faces_people,
    fate,
    short_name,
    with_short_names,
)

EFFECT_WORDS: dict[str, str] = {**{f: FATE_WORDS[f] for f in FATES}, "writes": WRITER_WORDS}
_FOLLOWERS = ("test", "unit_test", "metric", "saved_query")


class Stake(Struct, frozen=True, kw_only=True):
    entry: Reached
    # A key of `EFFECT_WORDS`.
    effect: str
    name: str
    url: str
    why: str

    @property
    def is_dashboard(self) -> bool:
        return faces_people(self.entry)

    @property
    def outlook(self) -> str:
        return f"{EFFECT_WORDS[self.effect]}: {self.why}"


def stakes(plan: Plan, paths: Paths | None = None) -> list[Stake]:
    """The worst news first, and of that, what people open."""
    paths = paths or Paths(plan)
    nodes = {node.id: node for node in plan.dependency_graph.nodes}

    def stake(entry: Reached, effect: str) -> Stake:
        node, why = nodes.get(entry.id), with_short_names(entry.reason)
        if isinstance(entry, Consumer) and entry.place:
            why += f", at {entry.place}"
        if effect in ("changes", "unknown") and (broken := paths.broken_before(entry)):
            cause = f"the change breaks {short_name(broken)}"
            why += f"; {cause}, so it stops refreshing until that is mended"
        return Stake(
            entry=entry,
            effect=effect,
            name=(node and node.label) or short_name(entry.id),
            url=web_address(node.url if node else None),
            why=why,
        )

    found = [stake(entry, fate(entry)) for entry in paths.reach.nearest_first]
    found += [stake(writer, "writes") for writer in plan.impacted_writers]
    order = list(EFFECT_WORDS)
    return sorted(found, key=lambda one: (order.index(one.effect), not one.is_dashboard))


def breaking(found: list[Stake]) -> list[Stake]:
    """What somebody has to mend. A test follows its model, and dashboards are listed apart."""
    failing = [s for s in found if s.effect in ("breaks", "writes") and not s.is_dashboard]
    return [s for s in failing if s.entry.node_type not in _FOLLOWERS] or failing
