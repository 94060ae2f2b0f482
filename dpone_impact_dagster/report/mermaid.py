"""The blast radius as a Mermaid graph, for a pull-request comment."""

import re

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.report.flow import Box, Place, flow_of
from dpone_impact_dagster.report.page import Verbatim
from dpone_impact_dagster.report.picture import COLOURS, INK

# Mermaid reads HTML, Markdown, maths and icons in a label, so only what is known to be inert stays.
_SYNTAX = re.compile(r"[^\w ,·…]|(?<![^\W_])_|_(?![^\W_])")
# Maths and icons are looked for after the codes are read, so a zero-width space splits them.
_LATE_SYNTAX = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=n)")
_LONGEST = 48


def graph_block(plan: Plan) -> Verbatim:
    """Empty, and so left off the page, when no consumer is reached."""
    flow = flow_of(plan)
    boxes = {(c, r): box for c, column in enumerate(flow.columns) for r, box in enumerate(column)}
    kinds = {box.kind for box in boxes.values()}
    lines = [
        *(f'{_id(place)}["{_label(box)}"]:::{box.kind}' for place, box in boxes.items()),
        *(
            f"{_id(start)} {'-.->' if boxes[end].kind == 'stale' else '-->'} {_id(end)}"
            for start, end in flow.links
        ),
        *(
            f"classDef {kind} fill:{fill},stroke:{line},color:{INK}"
            for kind, (fill, line) in COLOURS.items()
            if kind in kinds
        ),
    ]
    text = "\n  ".join(["flowchart LR", *lines]) if flow.links else ""
    return Verbatim("Blast radius", text, "mermaid")


def _id(place: Place) -> str:
    return f"n{place[0]}_{place[1]}"


def _label(box: Box) -> str:
    return "<br>".join(_inert(_brief(line)) for line in (box.title, box.note, box.outcome) if line)


def _inert(text: str) -> str:
    return _SYNTAX.sub(lambda match: f"#{ord(match[0])};", _LATE_SYNTAX.sub("\u200b", text))


def _brief(text: str) -> str:
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[: half - 1]}…{text[-half:]}"
