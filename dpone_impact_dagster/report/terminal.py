"""A page as `text` or as `table`.

Rich's tables take seconds over thousands of rows, so the columns are laid out here.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells
from rich.color import ColorSystem
from rich.style import Style

from dpone_impact_dagster.report.page import Items, Listing, Notes, Page, one_line, printable

# Takes a text and the name of a Rich style.
_Paint = Callable[[str, str], str]
_Rows = Sequence[Sequence[str]]

_STYLES = {"plain": "", "good": "green", "warning": "yellow", "bad": "red"}
_WORDS = {
    **dict.fromkeys(("critical", "breaks", "failed", "blocked", "breaking", "error"), "bold red"),
    **dict.fromkeys(("high", "unknown"), "red"),
    **dict.fromkeys(("medium", "changes", "notice", "partial"), "yellow"),
    **dict.fromkeys(("executed", "applied", "allowed", "passed", "safe"), "green"),
}
_NARROWEST = 8
# A longer cell pushes its own row out, rather than padding thousands of others.
_WIDEST_PADDING = 120


def as_text(page: Page, *, ruled: bool = False, columns: int | None = None) -> str:
    """`columns` is the width of the terminal that will show it, which also turns colour on.

    Only listings are wrapped. Ids, commands and links stay on one line, to be copied or grepped.
    """
    coloured = columns and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    lines = _lines(page, ruled, columns, _colour if coloured else lambda text, _: text)
    return "".join(line.rstrip() + "\n" for line in lines)


def _lines(page: Page, ruled: bool, columns: int | None, paint: _Paint) -> Iterator[str]:
    yield paint(one_line(page.headline), f"bold {_STYLES[page.tone]}")
    yield from map(one_line, page.lead)
    width = max((cell_len(one_line(key)) for key, _ in page.facts), default=0)
    for key, value in page.facts:
        yield f"  {_padded(one_line(key), width, 'dim', paint)}  {one_line(value)}"
    for block in page.filled_blocks():
        style = _STYLES[block.tone] if isinstance(block, Notes) else ""
        yield from ("", paint(one_line(block.title), f"bold {style}"))
        if isinstance(block, Listing):
            headers, *rows = ([*map(one_line, row)] for row in (block.headers, *block.rows))
            yield from (
                _ruled(headers, rows, columns, paint) if ruled else _grid(rows, columns, paint)
            )
        elif isinstance(block, Notes):
            yield from (f"  - {one_line(item)}" for item in block.items)
        elif isinstance(block, Items):
            yield from (one_line(f"  - {i.name} {i.text} {i.url}") for i in block.items)
        else:
            yield from (f"  {line}" for line in printable(block.text).split("\n"))


def _grid(rows: _Rows, columns: int | None, paint: _Paint) -> Iterator[str]:
    widths = _widths(rows, columns and columns - 2 * len(rows[0]))
    for row in rows:
        for cells in _folded(row, widths, paint, wrap=bool(columns)):
            yield "  " + "  ".join(cells)


def _ruled(
    headers: Sequence[str], rows: _Rows, columns: int | None, paint: _Paint
) -> Iterator[str]:
    widths = _widths([headers, *rows], columns and columns - 3 * len(headers) - 1)

    def rule(left: str, middle: str, right: str) -> str:
        return left + middle.join("─" * (width + 2) for width in widths) + right

    def boxed(row: Sequence[str], style: str = "") -> Iterator[str]:
        for cells in _folded(row, widths, paint, style, wrap=bool(columns)):
            yield f"│ {' │ '.join(cells)} │"

    yield rule("┌", "┬", "┐")
    yield from boxed(headers, "bold")
    yield rule("├", "┼", "┤")
    for row in rows:
        yield from boxed(row)
    yield rule("└", "┴", "┘")


def _widths(rows: _Rows, room: int | None) -> list[int]:
    """The widest columns give way until all fit in `room`."""
    widths = [max(map(cell_len, column)) for column in zip_longest(*rows, fillvalue="")]
    cap = _WIDEST_PADDING
    while room is not None and cap > _NARROWEST and sum(min(w, cap) for w in widths) > room:
        cap -= 1
    return [min(width, cap) for width in widths]


def _folded(
    row: Sequence[str], widths: Sequence[int], paint: _Paint, style: str = "", *, wrap: bool
) -> Iterator[list[str]]:
    """The padded cells of each line that one row takes."""
    cells = [*row, *[""] * (len(widths) - len(row))]
    parts = [_wrapped(c, w) if wrap else [c] for c, w in zip(cells, widths, strict=True)]
    for line in zip_longest(*parts, fillvalue=""):
        yield [
            _padded(text, width, style or _WORDS.get(cell, ""), paint)
            for text, width, cell in zip(line, widths, cells, strict=True)
        ]


def _wrapped(text: str, width: int) -> list[str]:
    """Broken at spaces, else inside a name after a dot or the like, else anywhere."""
    if cell_len(text) <= width:
        return [text]
    lines = [""]
    for word in re.findall(r"\S+ *", text):
        fits = cell_len(word.rstrip()) <= width
        for part in [word] if fits else re.split(r"(?<=[./_])(?=\w)", word):
            if lines[-1] and cell_len(lines[-1] + part.rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return [piece for line in lines for piece in _chopped(line.rstrip(), width)]


def _chopped(text: str, width: int) -> list[str]:
    return [text] if cell_len(text) <= width else chop_cells(text, width)


def _padded(text: str, width: int, style: str, paint: _Paint) -> str:
    return paint(text, style) + " " * (width - cell_len(text))


def _colour(text: str, style: str) -> str:
    return Style.parse(style).render(text, color_system=ColorSystem.STANDARD) if style else text
