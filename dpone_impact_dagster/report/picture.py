"""The blast radius as a standalone SVG.

It paints its own light background, because an image cannot tell which theme Dagster is in. Colours
are attributes, so that the HTML page can restyle them by class.
"""

import re
import unicodedata
from collections.abc import Iterator
from html import escape

from dpone_impact_dagster.impact.plan import Plan
from dpone_impact_dagster.model.wording import listed
from dpone_impact_dagster.report.flow import Box, Flow, Kind, Place, flow_of
from dpone_impact_dagster.report.page import one_line
from dpone_impact_dagster.report.review import harm

# Fill and line of each kind of box.
COLOURS: dict[Kind, tuple[str, str]] = {
    "source": ("#eef1f6", "#46536a"),
    "breaks": ("#fdeeec", "#b42d22"),
    "unknown": ("#f3effc", "#6a47b8"),
    "changes": ("#fdf5e2", "#8c5e00"),
    "stale": ("#f7f8fa", "#626c7c"),
}
INK = "#1b2230"
_MUTED = "#565f70"
_FONT = "system-ui,-apple-system,'Segoe UI',Roboto,Helvetica,Arial,sans-serif"
_FULL_WIDTH, _WIDEST_BOX, _NARROWEST_GAP = 1040, 240, 40
_MARGIN, _PADDING, _LINE, _ROW_GAP = 16, 10, 16, 12
_TITLE, _NOTE = 13, 11
_LANE = 6


def as_svg(plan: Plan, widest: int = _FULL_WIDTH) -> str:
    """A picture that is wider than `widest` is scaled down."""
    flow = flow_of(plan)
    if not flow.links:
        # An empty half would read as "safe", which only the verdict can say.
        nobody = Box(kind="stale", title="No known consumer is impacted", note="")
        flow = Flow([flow.columns[0], [nobody]], [])
    sheet = _Sheet(flow)
    scale = min(1.0, widest / sheet.width)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="radius" width="{sheet.width * scale:.0f}" '
        f'height="{sheet.height * scale:.0f}" viewBox="0 0 {sheet.width} {sheet.height}" '
        'role="img" '
        f'aria-label="Blast radius: {_xml(harm(plan))}" font-family="{_FONT}">',
        '<rect class="sheet" width="100%" height="100%" rx="10" fill="#fff"/>',
        '<g fill="none" stroke-width="1.4" stroke-opacity=".55">',
        *(sheet.link(*link) for link in flow.links),
        "</g>",
        *(part for place in sheet.tops for part in sheet.box(place)),
        "</svg>",
    ]
    return "\n".join(parts)


class _Sheet:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        count = len(flow.columns)
        room = _FULL_WIDTH - 2 * _MARGIN
        self._box_width = min(_WIDEST_BOX, (room - (count - 1) * _NARROWEST_GAP) // count)
        self._gap = min(96, (room - count * self._box_width) // (count - 1))
        self._text_width = self._box_width - 2 * _PADDING
        lines = max(len(self._title(box)) for column in flow.columns for box in column)
        self._box_height = (lines + 2) * _LINE + _PADDING + 2
        self._pitch = self._box_height + _ROW_GAP
        self._rows = max(map(len, flow.columns))
        self.width = self._left(count) - self._gap + _MARGIN
        # A link that skips a column runs under the boxes, so that it seems to touch none.
        self._lanes = sorted({start for start, end in flow.links if end[0] != start[0] + 1})
        self._floor = self._rows * self._pitch + _MARGIN
        self.height = self._floor - _ROW_GAP + _MARGIN + len(self._lanes) * _LANE
        self.tops: dict[Place, int] = {}
        for column in range(count):
            self._stack(column)

    def link(self, start: Place, end: Place) -> str:
        kind = self._flow.columns[end[0]][end[1]].kind
        x1, x2 = self._left(start[0]) + self._box_width, self._left(end[0])
        y1, y2 = (self.tops[place] + self._box_height // 2 for place in (start, end))
        bend = (x1 + x2) // 2
        course = f"C{bend} {y1} {bend} {y2} {x2 - 5} {y2}"
        if end[0] != start[0] + 1:
            lane = self._floor + self._lanes.index(start) * _LANE
            course = f"h{8 + start[1]}V{lane}H{x2 - 12 - end[1]}V{y2}H{x2 - 5}"
        return (
            f'<path class="{kind}" d="M{x1} {y1}{course}h4m-4-3l4 3-4 3" '
            f'stroke="{COLOURS[kind][1]}"{_dashes(kind)}/>'
        )

    def box(self, place: Place) -> Iterator[str]:
        box = self._flow.columns[place[0]][place[1]]
        fill, line = COLOURS[box.kind]
        corner = f"{self._left(place[0])} {self.tops[place]}"
        yield f'<g class="{box.kind}" transform="translate({corner})">'
        yield f"<title>{_xml(listed(m[:200] for m in box.members) or box.title[:200])}</title>"
        # A pile of cards stands for many.
        for offset in (4, 0) if len(box.members) > 1 else (0,):
            yield (
                f'<rect x="{offset}" y="{offset}" width="{self._box_width}" '
                f'height="{self._box_height}" rx="7" fill="{fill}" stroke="{line}" '
                f'stroke-opacity=".6"{_dashes(box.kind)}/>'
            )
        lines = [("name", text, _TITLE, INK) for text in self._title(box)]
        if box.note:
            lines.append(("note", self._note(box.note), _NOTE, _MUTED))
        if box.outcome:
            lines.append(("fate", box.outcome, _NOTE, line))
        top = (self._box_height - len(lines) * _LINE) // 2 + 12
        for number, (role, text, size, colour) in enumerate(lines):
            weight = "" if role == "note" else ' font-weight="600"'
            yield (
                f'<text class="{role}" x="{_PADDING}" y="{top + number * _LINE}" '
                f'font-size="{size}" fill="{colour}"{weight}>{_xml(text)}</text>'
            )
        yield "</g>"

    def _stack(self, column: int) -> None:
        """Keep the boxes together and in order, as near to their parents as there is room."""
        count = len(self._flow.columns[column])
        spare = (self._rows - count) * self._pitch
        pulls = [
            self.tops[a] - b[1] * self._pitch
            for a, b in self._flow.links
            if a[0] + 1 == b[0] == column
        ]
        top = sum(pulls) // len(pulls) if pulls else _MARGIN + spare // 2
        top = max(_MARGIN, min(top, _MARGIN + spare))
        self.tops.update({(column, row): top + row * self._pitch for row in range(count)})

    def _left(self, column: int) -> int:
        return _MARGIN + column * (self._box_width + self._gap)

    def _title(self, box: Box) -> list[str]:
        """Two lines at most. Names differ most at their ends, so a long one loses its middle."""
        room = self._text_width / (_TITLE * 1.08)
        head = _fitting(box.title, room)
        if head == box.title:
            return [head]
        for first in (
            re.sub(r"(?<=[./ ])[^./ ]*$", "", head),
            re.sub(r"(?<=[-_])[^-_]*$", "", head),
        ):
            if _fitting(rest := box.title[len(first) :], room) == rest:
                return [first, rest]
        rest = box.title[len(head) :]
        tail = _fitting(rest[::-1], room - 1)[::-1]
        return [head, tail if tail == rest else "…" + tail]

    def _note(self, text: str) -> str:
        room = self._text_width / _NOTE
        return text if _fitting(text, room) == text else _fitting(text, room - 1) + "…"


def _fitting(text: str, room: float) -> str:
    """The start of `text` that fits in `room` ems. The viewer picks the font, so this errs wide."""
    for index, character in enumerate(text):
        if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%":
            room -= 1.0
        elif character in "fijlrt.,:;|!'/() ·":
            room -= 0.38
        else:
            room -= 0.74 if character.isupper() or character in "&#<>=+~" else 0.62
        if room < 0:
            return text[:index]
    return text


def _dashes(kind: Kind) -> str:
    return ' stroke-dasharray="4 3"' if kind == "stale" else ""


def _xml(text: str) -> str:
    # XML has no way to write these characters, and one of them would void the whole image.
    return escape(re.sub("[\ufffe\uffff]", "\ufffd", one_line(text)))
