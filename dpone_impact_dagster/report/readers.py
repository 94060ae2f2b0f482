"""The tree of who reads a table or a column."""

from collections import defaultdict

from dpone_impact_dagster.model.blast_radius import BlastRadius, Consumer
from dpone_impact_dagster.model.wording import counted
from dpone_impact_dagster.report.page import Block, Page, Verbatim, one_line
from dpone_impact_dagster.report.review import coverage_line, coverage_notes, notes


def readers_page(name: str, radius: BlastRadius) -> Page:
    blocks: list[Block] = [
        Verbatim("What dropping it would do", _tree(name, radius.consumers)),
        coverage_notes(radius.coverage),
        notes("Warnings", radius.gaps + radius.notices, "warning"),
    ]
    facts = [("Coverage", line)] if (line := coverage_line(radius.coverage)) else []
    headline = f"{name} has {counted(len(radius.consumers), 'known consumer')}"
    return Page(headline, "plain", facts, blocks)


def _tree(root: str, consumers: tuple[Consumer, ...]) -> str:
    ids = {consumer.id for consumer in consumers}
    children: dict[str | None, list[Consumer]] = defaultdict(list)
    for consumer in consumers:
        has_parent = consumer.via in ids and consumer.via != consumer.id
        children[consumer.via if has_parent else None].append(consumer)
    lines = [one_line(root)] if consumers else []
    # A stack, because a chain of models can be deeper than Python recurses.
    stack = [("", c, c is children[None][-1]) for c in reversed(children[None])]
    while stack:
        indent, consumer, last = stack.pop()
        owner = f" ({consumer.owner})" if consumer.owner else ""
        label = one_line(f"{consumer.id}{owner} {consumer.effect}: {consumer.reason}")
        lines.append(f"{indent}{'└── ' if last else '├── '}{label}")
        below = children.pop(consumer.id, [])
        stack += [
            (indent + ("    " if last else "│   "), c, c is below[-1]) for c in reversed(below)
        ]
    return "\n".join(lines)
