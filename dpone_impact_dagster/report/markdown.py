"""A page as Markdown that fits in a pull-request comment."""

import re
from collections.abc import Generator, Iterator

from dpone_impact_dagster.report.page import Block, Listing, Notes, Page, one_line, printable

# GitHub refuses a longer comment.
COMMENT_LIMIT = 65_536

# An underscore between letters or digits is inert, and escaping it would spoil searching.
_SYNTAX = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=^\d)[.)]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub links these even when they are escaped; a zero-width space keeps them text.
_AUTOLINK = re.compile(r"(?<=@)(?=\w)|(?<=:)(?=//)|(?<=\bwww)(?=\.)", re.IGNORECASE)


def escape(text: str) -> str:
    return _AUTOLINK.sub("&#8203;", _SYNTAX.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES))


def as_markdown(page: Page, limit: int = COMMENT_LIMIT) -> str:
    """Long blocks are cut, evenly and visibly, until the whole fits in `limit` bytes."""
    rows = 1024
    while True:
        text = "\n".join(_lines(page, rows)) + "\n"
        if len(text.encode()) < limit or not rows:
            return text
        rows = rows * 3 // 4


def _lines(page: Page, rows: int) -> Iterator[str]:
    yield f"## {_cell(page.headline)}"
    if page.facts:
        yield ""
        yield from (f"- **{escape(key)}:** {_cell(value)}" for key, value in page.facts)
    for block in page.filled_blocks():
        yield from ("", f"### {_cell(block.title)}", "")
        if left_out := (yield from _block(block, rows)):
            yield from ("", f"_{left_out:,} more left out. `--format json` has everything._")


def _block(block: Block, rows: int) -> Generator[str, None, int]:
    if isinstance(block, Listing):
        yield f"| {' | '.join(map(escape, block.headers))} |"
        yield "|" + "---|" * len(block.headers)
        yield from (f"| {' | '.join(map(_cell, row))} |" for row in block.rows[:rows])
        return len(block.rows[rows:])
    if isinstance(block, Notes):
        yield from (f"- {_cell(item)}" for item in block.items[:rows])
        return len(block.items[rows:])
    lines = printable(block.text).split("\n")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
    yield from (fence + block.language, *map(_clipped, lines[:rows]), fence)
    return len(lines[rows:])


def _cell(text: str) -> str:
    return escape(_clipped(text))


def _clipped(text: str) -> str:
    return text if len(text) <= 1000 else text[:999] + "…"
