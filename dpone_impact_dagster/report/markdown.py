"""A page as Markdown that fits in a pull-request comment."""

import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence

from dpone_impact_dagster.report.page import (
    Block,
    Item,
    Items,
    Listing,
    Notes,
    Page,
    Verbatim,
    clipped,
    is_filled,
    one_line,
    printable,
)

# GitHub refuses a longer comment.
COMMENT_LIMIT = 65_536
_SCREENFUL = 30
_LONGEST_LINE = 1000
_FOLD = "Every consumer, the graph, and the rest of the plan"

# An underscore between letters or digits is inert, and escaping it would spoil searching.
_SYNTAX = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# In a code span an address is no link, and can still be copied whole.
_ADDRESS = r"[a-z][a-z0-9+]*://[\w./:@%?&=+~#-]*[\w/=]"
_CODE = re.compile(rf"(?<![^ (])({_ADDRESS}|`[^`|\s](?:[^`|]*[^`|\s])?`(?!`))", re.ASCII)
# GitHub makes mentions, links and emoji of these even when escaped; a zero-width space stops it.
_LIVE = re.compile(
    r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=:)(?=//)|(?<=\bwww)(?=\.)|(?<=:)(?<![\w:]:)(?=[\w+-]+:)",
    re.IGNORECASE,
)


def escape(text: str) -> str:
    parts = _CODE.split(one_line(text).strip(" "))
    escaped = "".join(
        f"`{part.strip('`')}`" if n % 2 else _inert(part) for n, part in enumerate(parts)
    )
    return _LIST_MARKER.sub(r"\1\\", escaped, count=1)


def as_markdown(page: Page, limit: int = COMMENT_LIMIT) -> str:
    """Long blocks are cut, evenly and visibly, until the whole fits in `limit` bytes."""
    rows = 1024
    while len(data := "".join(f"{line}\n" for line in _lines(page, rows)).encode()) >= limit:
        if not rows:
            return data[: limit - 1].decode(errors="ignore").rpartition("\n")[0] + "\n"
        rows = rows * 3 // 4
    return data.decode()


def _lines(page: Page, rows: int) -> Iterator[str]:
    yield f"## {_cell(page.headline)}"
    for paragraph in page.lead:
        yield from ("", _cell(paragraph))
    if page.facts:
        yield ""
        yield from (f"- **{escape(key)}:** {_cell(value)}" for key, value in page.facts)
    yield from _blocks(page.blocks, rows)
    if any(map(is_filled, page.folded)):
        yield from ("", f"<details><summary>{_FOLD}</summary>")
        yield from _blocks(page.folded, rows)
        yield from ("", "</details>")


def _blocks(blocks: Sequence[Block], rows: int) -> Iterator[str]:
    # A long table goes last, where it buries neither the graph nor the next step.
    for block in sorted(filter(is_filled, blocks), key=_is_long_table):
        yield from ("", f"### {_cell(block.title)}", "")
        if left_out := (yield from _block(block, rows)):
            yield from ("", f"_{left_out:,} more left out. `--format json` has everything._")


def item_line(item: Item) -> str:
    """Its `url` is ours, or has been through `web_address`."""
    name = _cell(item.name)
    return f"{f'[{name}]({item.url})' if item.url else name} {_cell(item.text)}".rstrip()


def _is_long_table(block: Block) -> bool:
    return isinstance(block, Listing) and len(block.rows) > _SCREENFUL


def _block(block: Block, rows: int) -> Generator[str, None, int]:
    if isinstance(block, Listing):
        yield f"| {' | '.join(map(escape, block.headers))} |"
        yield "|" + "---|" * len(block.headers)
        yield from (f"| {' | '.join(map(_cell, row))} |" for row in _fair_share(block.rows, rows))
        return len(block.rows[rows:])
    if isinstance(block, Notes):
        yield from (f"- {_cell(item)}" for item in block.items[:rows])
        return len(block.items[rows:])
    if isinstance(block, Items):
        yield from (f"- {item_line(item)}" for item in block.items[:rows])
        return len(block.items[rows:])
    return (yield from _fenced(block, rows))


def _fair_share(rows: Sequence[Sequence[str]], count: int) -> list[Sequence[str]]:
    """The first rows of each value of the first column, so that a cut hides no owner."""
    seen: Counter[str] = Counter()
    turns = []
    for row in rows:
        turns.append(seen[row[0]])
        seen[row[0]] += 1
    return [rows[n] for n in sorted(sorted(range(len(rows)), key=turns.__getitem__)[:count])]


def _fenced(block: Verbatim, rows: int) -> Generator[str, None, int]:
    lines = printable(block.text.replace("\r\n", "\n")).split("\n")
    if block.language == "mermaid":
        # Part of a graph would mislead, so it is the last thing to go, and goes whole.
        shown = lines if rows else []
    else:
        shown = [clipped(line, _LONGEST_LINE) for line in lines[:rows]]
    if shown:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "\n".join(shown)))])
        yield from (fence + block.language, *shown, fence)
    return len(lines) - len(shown)


def _inert(text: str) -> str:
    return _LIVE.sub("&#8203;", _SYNTAX.sub(r"\\\g<0>", text).translate(_ENTITIES))


def _cell(text: str) -> str:
    return escape(clipped(text, _LONGEST_LINE))
