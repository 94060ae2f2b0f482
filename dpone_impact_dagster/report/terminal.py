"""A page as `text` or as `table`."""

import io
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dpone_impact_dagster.report.page import Listing, Notes, Page, one_line, printable

_STYLES = {"plain": "", "good": "green", "warning": "yellow", "bad": "red"}
_WORDS = {
    **dict.fromkeys(("critical", "breaks", "failed", "blocked", "breaking", "error"), "bold red"),
    **dict.fromkeys(("high", "unknown"), "red"),
    **dict.fromkeys(("medium", "changes", "notice", "partial"), "yellow"),
    **dict.fromkeys(("executed", "applied", "allowed", "passed", "safe"), "green"),
}
# Where no terminal sets a width, lines stay whole, for grep and for logs.
_UNWRAPPED = 100_000


def as_text(page: Page, *, ruled: bool = False, columns: int | None = None) -> str:
    """`columns` is the width of the terminal that will show it, which also turns colour on."""
    file = io.StringIO()
    console = Console(file=file, width=columns or _UNWRAPPED, force_terminal=columns is not None)
    for part in _parts(page, ruled):
        console.print(part, highlight=False)
    return "".join(line.rstrip() + "\n" for line in file.getvalue().splitlines())


def _parts(page: Page, ruled: bool) -> Iterator[RenderableType]:
    yield Text(one_line(page.headline), style=f"bold {_STYLES[page.tone]}")
    if page.facts:
        yield _grid([(Text(key, style="dim"), Text(one_line(value))) for key, value in page.facts])
    for block in page.filled_blocks():
        style = _STYLES[block.tone] if isinstance(block, Notes) else ""
        yield Text("\n" + one_line(block.title), style=f"bold {style}")
        if isinstance(block, Listing):
            rows = [[Text(one_line(c), style=_WORDS.get(c, "")) for c in row] for row in block.rows]
            yield _ruled(block.headers, rows) if ruled else _grid(rows)
        elif isinstance(block, Notes):
            yield _grid([(Text("-"), Text(one_line(item))) for item in block.items], gap=1)
        else:
            yield Padding.indent(Text(printable(block.text), overflow="fold"), 2)


def _grid(rows: Sequence[Sequence[Text]], gap: int = 2) -> RenderableType:
    grid = Table.grid(padding=(0, gap, 0, 0))
    for _ in rows[0]:
        grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return Padding.indent(grid, 2)


def _ruled(headers: Sequence[str], rows: Sequence[Sequence[Text]]) -> Table:
    table = Table(box=box.SQUARE)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table
